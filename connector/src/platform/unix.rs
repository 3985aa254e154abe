//! What Linux and macOS do in their own way. `windows.rs` has the same items.

pub use std::os::unix::net::UnixStream as LocalSocket;
use std::{
    ffi::OsStr,
    fs::{self, DirBuilder, File, Metadata, OpenOptions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use nix::{
    sys::{
        resource::{UsageWho, getrusage},
        signal::{Signal, kill},
        time::TimeValLike,
    },
    unistd::{Pid, User, gethostname, getuid},
};
use process_wrap::tokio::{CommandWrap, ProcessGroup};
use rustix::time::{ClockId, clock_gettime};
use tokio::signal::unix::{SignalKind, signal};

pub fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.mode(0o600);
    options
}

pub fn private_folder() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.mode(0o700);
    builder
}

pub fn make_executable(file: &Path) -> io::Result<()> {
    let mode = fs::metadata(file)?.permissions().mode();
    fs::set_permissions(file, fs::Permissions::from_mode(mode | 0o100))
}

/// A path as git prints it.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

pub fn inode_at(_: &Path, metadata: &Metadata) -> io::Result<u64> {
    Ok(metadata.ino())
}

pub fn inode_of(_: &File, metadata: &Metadata) -> io::Result<u64> {
    Ok(metadata.ino())
}

/// Puts `new` in the place of `old`, which the caller may have open.
pub fn rename_over(new: &Path, old: &Path) -> io::Result<()> {
    fs::rename(new, old)
}

pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Milliseconds since the machine started, sleep included. Nobody can set it.
pub fn uptime() -> i64 {
    #[cfg(target_os = "linux")]
    let time = clock_gettime(ClockId::Boottime);
    #[cfg(not(target_os = "linux"))]
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec * 1_000 + time.tv_nsec / 1_000_000
}

/// Used so far by this thread, and by the programs that this process has run.
pub fn processor_time() -> Duration {
    let own = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let children = getrusage(UsageWho::RUSAGE_CHILDREN).map(|it| it.user_time() + it.system_time());
    own + Duration::from_micros(children.map_or(0, |it| it.num_microseconds().unsigned_abs()))
}

/// Changes when the machine restarts. On macOS it may also change when the wall clock is set.
pub fn boot_id() -> String {
    if cfg!(target_os = "linux") {
        let id = fs::read_to_string("/proc/sys/kernel/random/boot_id");
        id.unwrap_or_default().trim().into()
    } else {
        sysinfo::System::boot_time().unwrap_or_default().to_string()
    }
}

pub fn host_name() -> String {
    gethostname().unwrap_or_default().to_string_lossy().into()
}

pub fn user_name() -> Option<String> {
    Some(User::from_uid(getuid()).ok()??.name)
}

pub fn machine_identity() -> String {
    let id = fs::read_to_string("/etc/machine-id").ok();
    format!("{:?}{id:?}", gethostname())
}

pub fn device_of(metadata: &Metadata) -> u64 {
    metadata.dev()
}

/// Listens from now on, and completes when this process is asked to stop.
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    })
}

/// Makes a write past a file size limit fail like one to a full disk, and not end the process.
pub fn survive_oversized_writes() -> io::Result<()> {
    signal(SignalKind::from_raw(Signal::SIGXFSZ as i32)).map(drop)
}

/// Returns whether the request could be made.
pub fn ask_to_stop(pid: i32) -> bool {
    kill(Pid::from_raw(pid), Signal::SIGTERM).is_ok()
}

/// Keeps this process running when the terminal that started it closes.
pub fn leave_terminal() {
    nix::unistd::setsid().ok();
}

/// Runs `command` in place of this program. It returns only if that fails.
pub fn replace_with(command: &mut Command) -> io::Error {
    command.exec()
}

/// Starts it with no input, and with its output in `log` or nowhere.
pub fn start_in_background(command: &mut Command, log: Option<File>) -> io::Result<()> {
    let output = || log.as_ref().map(File::try_clone).transpose();
    let mut child = command
        .stdin(Stdio::null())
        .stdout(output()?.map_or_else(Stdio::null, Stdio::from))
        .stderr(output()?.map_or_else(Stdio::null, Stdio::from))
        .spawn()?;
    // A parent that lives long, such as the MCP server, must collect a child when it ends.
    std::thread::spawn(move || child.wait());
    Ok(())
}

/// The same, and it goes on when this process's group is ended.
pub fn start_in_own_group(command: &mut Command) -> io::Result<()> {
    start_in_background(command.process_group(0), None)
}

/// Lets all that the command starts be killed with it.
pub fn group_children(command: &mut CommandWrap) -> &mut CommandWrap {
    command.wrap(ProcessGroup::leader())
}

/// A command line for the system's shell.
pub fn shell_command(command_line: &str) -> tokio::process::Command {
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-c", &format!("exec {command_line}")]);
    shell
}

/// Removes the file of this very program.
pub fn remove_running(program: &Path) -> io::Result<()> {
    fs::remove_file(program)
}
