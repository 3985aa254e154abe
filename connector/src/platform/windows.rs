//! What Windows does in its own way. `unix.rs` has the same items, and says what each is for.

use std::{
    fs::{self, DirBuilder, File, Metadata, OpenOptions},
    io,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use process_wrap::tokio::{CommandWrap, JobObject};
pub use uds_windows::UnixStream as LocalSocket;
use windows_registry::LOCAL_MACHINE;
use windows_spawn::{CreationFlags, SpawnOptions, Stdio};

use super::environment::variable;

/// How long a reader or a virus scanner may keep a file from being replaced.
const SHARING_TIMEOUT: Duration = Duration::from_secs(1);
const ERROR_SHARING_VIOLATION: i32 = 32;

/// A file takes the access rules of its folder, and a user's profile is closed to others.
pub fn private_file() -> OpenOptions {
    File::options()
}

pub fn private_folder() -> DirBuilder {
    DirBuilder::new()
}

pub fn make_executable(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

pub fn inode_at(path: &Path, metadata: &Metadata) -> io::Result<u64> {
    inode_of(
        winapi_util::Handle::from_path_any(path)?.as_file(),
        metadata,
    )
}

pub fn inode_of(file: &File, _: &Metadata) -> io::Result<u64> {
    Ok(winapi_util::file::information(file)?.file_index())
}

pub fn rename_over(new: &Path, old: &Path) -> io::Result<()> {
    let is_in_use = |error: &io::Error| {
        error.kind() == io::ErrorKind::PermissionDenied
            || error.raw_os_error() == Some(ERROR_SHARING_VIOLATION)
    };
    let started = Instant::now();
    loop {
        match fs::rename(new, old) {
            Err(error) if is_in_use(&error) && started.elapsed() < SHARING_TIMEOUT => {}
            outcome => return outcome,
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// NTFS journals a rename, and a folder cannot be opened to sync it.
pub fn sync_folder(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn uptime() -> i64 {
    winsafe::GetTickCount64().cast_signed()
}

/// Windows keeps no total for a process's children, so the time that has passed stands in.
pub fn processor_time() -> Duration {
    Duration::from_millis(winsafe::GetTickCount64())
}

pub fn boot_id() -> String {
    let key = LOCAL_MACHINE.open(
        r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters",
    );
    let count = key.and_then(|key| key.get_u32("BootId"));
    count.unwrap_or_default().to_string()
}

pub fn host_name() -> String {
    sysinfo::System::host_name().unwrap_or_default()
}

pub fn user_name() -> Option<String> {
    variable("USERNAME")
}

pub fn machine_identity() -> String {
    let key = LOCAL_MACHINE.open(r"SOFTWARE\Microsoft\Cryptography");
    let id = key.and_then(|key| key.get_string("MachineGuid"));
    host_name() + &id.unwrap_or_default()
}

pub fn device_of(_: &Metadata) -> u64 {
    0
}

pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}

pub fn survive_oversized_writes() -> io::Result<()> {
    Ok(())
}

/// No signal reaches a process on another console.
pub fn ask_to_stop(_: i32) -> bool {
    false
}

/// It was started with a hidden console of its own.
pub fn leave_terminal() {}

pub fn replace_with(command: &mut Command) -> io::Error {
    match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}

/// The standard library lets a child inherit every handle of this process. A host would then wait
/// for a hook's output to close for as long as the child runs.
pub fn start_in_background(command: &mut Command, log: Option<File>) -> io::Result<()> {
    let output = || log.as_ref().map(File::try_clone).transpose();
    let mut detached = windows_spawn::Command::new(command.get_program());
    detached
        .args(command.get_args())
        .stdin(Stdio::null())
        .stdout(output()?.map_or_else(Stdio::null, Stdio::from))
        .stderr(output()?.map_or_else(Stdio::null, Stdio::from));
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => detached.env(name, value),
            None => detached.env_remove(name),
        };
    }
    if let Some(folder) = command.get_current_dir() {
        detached.current_dir(folder);
    }
    let mut start = |flags| detached.spawn_with(SpawnOptions::new().creation_flags(flags));
    let apart = CreationFlags::NO_WINDOW | CreationFlags::NEW_PROCESS_GROUP;
    // A host's job may forbid its processes to leave.
    start(apart | CreationFlags::BREAKAWAY_FROM_JOB)
        .or_else(|_| start(apart))
        .map(drop)
}

pub fn start_in_own_group(command: &mut Command) -> io::Result<()> {
    start_in_background(command, None)
}

pub fn group_children(command: &mut CommandWrap) -> &mut CommandWrap {
    command.wrap(JobObject)
}

pub fn shell_command(command_line: &str) -> tokio::process::Command {
    let mut shell = tokio::process::Command::new("cmd");
    shell.raw_arg(format!("/d /s /c \"{command_line}\""));
    shell
}

pub fn remove_running(program: &Path) -> io::Result<()> {
    self_replace::self_delete_at(program)
}
