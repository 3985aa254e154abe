//! Finds the agent that encloses a process, and whether it still runs.

use std::{
    cell::Cell,
    env::consts::EXE_SUFFIX,
    fs,
    path::{Path, PathBuf},
    sync::{LazyLock, Mutex, PoisonError},
    time::{Duration, Instant, UNIX_EPOCH},
};

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::machine::PID_NAMESPACE;

/// Programs that only stand between an agent and what it runs.
const WRAPPERS: [&str; 14] = [
    "sh",
    "bash",
    "dash",
    "zsh",
    "fish",
    "ash",
    "cmd",
    "powershell",
    "pwsh",
    "env",
    "timeout",
    "nice",
    "sudo",
    "hive",
];
const INTERPRETERS: [&str; 3] = ["node", "bun", "MainThread"];
const REMEMBERED_FOR: Duration = Duration::from_millis(10);
const MAX_ANCESTORS: usize = 32;
const SECONDS_FROM_1601_TO_1970: u64 = 11_644_473_600;

/// The table of processes, and the time from which it counts their starts.
static PROCESSES: LazyLock<Option<(Mutex<System>, u64)>> = LazyLock::new(|| {
    // Linux counts from boot and sysinfo adds the time of boot, which moves whenever the clock is
    // set.
    let origin = if cfg!(target_os = "linux") {
        System::boot_time().ok()?
    } else {
        0
    };
    Some((Mutex::new(System::new().ok()?), origin))
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Process {
    pub pid: i32,
    /// In seconds. Tells it from a later process with the same pid; 0 where that is not known.
    pub started: i64,
    /// A pid means nothing outside its namespace, and containers and sandboxes have their own.
    pub namespace: u64,
}

#[derive(Debug, Clone)]
pub struct Ancestor {
    pub process: Process,
    name: String,
    parent: i32,
}

impl Process {
    /// A process in this namespace that is known only by its pid.
    pub fn with_pid(pid: i32) -> Self {
        Self {
            pid,
            started: 0,
            namespace: *PID_NAMESPACE,
        }
    }

    /// `start` is as the kernel gives it: hundredths of a second since boot on Linux, tenths of a
    /// microsecond since 1601 on Windows, and microseconds since 1970 on macOS.
    pub fn with_kernel_start(pid: i32, start: u64) -> Self {
        let seconds = if cfg!(target_os = "linux") {
            start / 100
        } else if cfg!(windows) {
            (start / 10_000_000).saturating_sub(SECONDS_FROM_1601_TO_1970)
        } else {
            start / 1_000_000
        };
        Self {
            started: seconds.cast_signed(),
            ..Self::with_pid(pid)
        }
    }

    pub fn is_visible(self) -> bool {
        self.namespace == *PID_NAMESPACE
    }

    /// False only if it can be seen to have ended.
    pub fn is_running(self) -> bool {
        !self.is_visible()
            || describe(self.pid).is_some_and(|found| self.started == 0 || found.process == self)
    }

    pub fn kill(self) {
        inspect(self.pid, ProcessRefreshKind::nothing(), |found| {
            Some(found.kill())
        });
    }

    /// Its command line, starting with the program.
    pub fn arguments(self) -> Vec<String> {
        let details = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
        let words = |found: &sysinfo::Process| {
            found
                .cmd()
                .iter()
                .map(|word| word.to_string_lossy().into())
                .collect()
        };
        inspect(self.pid, details, |found| Some(words(found))).unwrap_or_default()
    }

    pub fn has_argument(self, wanted: &[&str]) -> bool {
        self.arguments()
            .iter()
            .skip(1)
            .any(|argument| wanted.contains(&argument.as_str()))
    }

    /// As `has_argument`, unless it is the value of one of these options.
    pub fn has_subcommand(self, wanted: &[&str], options: &[&str]) -> bool {
        self.arguments()
            .windows(2)
            .any(|pair| wanted.contains(&pair[1].as_str()) && !options.contains(&pair[0].as_str()))
    }

    /// The value of `option` on its command line.
    pub fn option(self, option: &str) -> Option<String> {
        let arguments = self.arguments();
        let joined = arguments
            .iter()
            .find_map(|argument| argument.strip_prefix(option)?.strip_prefix('='));
        joined.map(str::to_owned).or_else(|| {
            arguments
                .iter()
                .skip_while(|argument| *argument != option)
                .nth(1)
                .cloned()
        })
    }

    /// The file that it runs.
    pub fn program(self) -> Option<PathBuf> {
        inspect(
            self.pid,
            ProcessRefreshKind::nothing().with_exe(UpdateKind::Always),
            |found| found.exe().map(Into::into),
        )
    }

    pub fn folder(self) -> Option<PathBuf> {
        inspect(
            self.pid,
            ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always),
            |found| found.cwd().map(Into::into),
        )
    }

    /// The 8-second period in which its terminal was last typed at; the kernel keeps no more. Linux
    /// only.
    pub fn last_typed_in(self) -> Option<u64> {
        let input = fs::read_link(format!("/proc/{}/fd/0", self.pid)).ok()?;
        let is_terminal =
            input.starts_with("/dev/pts") || input.to_string_lossy().starts_with("/dev/tty");
        let terminal = fs::metadata(input).ok().filter(|_| is_terminal)?;
        let typed_at = terminal.accessed().ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some(typed_at.as_secs() / 8)
    }
}

impl Ancestor {
    /// The names that its program goes by, which for an interpreter include the script's.
    pub fn program_names(&self) -> Vec<String> {
        if !INTERPRETERS.contains(&self.name.as_str()) {
            return vec![self.name.clone()];
        }
        let file_name = |word: &String| Some(Path::new(word).file_name()?.to_str()?.to_owned());
        self.process
            .arguments()
            .iter()
            .take(3)
            .filter_map(file_name)
            .collect()
    }
}

/// The processes above `pid`, nearest first.
pub fn ancestors(pid: i32) -> impl Iterator<Item = Ancestor> {
    // On Windows a process keeps the pid of a parent that has ended, and another may have it now.
    let parent = |child: &Ancestor| {
        describe(child.parent)
            .filter(|it| cfg!(unix) || it.process.started <= child.process.started)
    };
    std::iter::successors(describe(pid), parent)
        .skip(1)
        .take(MAX_ANCESTORS)
}

/// The program that started `pid` as its hook or server.
pub fn host_of(pid: i32) -> Option<Ancestor> {
    ancestors(pid).find(|ancestor| !WRAPPERS.contains(&ancestor.name.as_str()))
}

pub fn named(name: &str) -> Vec<Process> {
    let Ok(mut all) = System::new() else {
        return Vec::new();
    };
    all.refresh_processes_specifics(
        ProcessesToUpdate::All,
        true,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let file_name = format!("{name}{EXE_SUFFIX}");
    let found = all.processes_by_exact_name(file_name.as_ref());
    found
        .filter_map(|found| Some(describe(found.pid().as_u32().cast_signed())?.process))
        .collect()
}

pub fn own_pid() -> i32 {
    std::process::id().cast_signed()
}

/// `None` for a process that has ended, even if nobody has collected it yet.
#[allow(
    clippy::missing_const_for_thread_local,
    reason = "it is; the lint is wrong for MinGW"
)]
pub fn describe(pid: i32) -> Option<Ancestor> {
    // One command asks about its host half a dozen times, and each answer is three files.
    thread_local!(static LAST: Cell<Option<(Instant, Ancestor)>> = const { Cell::new(None) });
    let last = LAST
        .take()
        .filter(|(at, last)| last.process.pid == pid && at.elapsed() < REMEMBERED_FOR);
    let (at, found) = last.or_else(|| Some((Instant::now(), look_up(pid)?)))?;
    LAST.set(Some((at, found.clone())));
    Some(found)
}

fn look_up(pid: i32) -> Option<Ancestor> {
    let (_, origin) = PROCESSES.as_ref()?;
    inspect(pid, ProcessRefreshKind::nothing(), |found| {
        let started = found.start_time().saturating_sub(*origin).cast_signed();
        let name = found.name().to_string_lossy();
        (found.status() != ProcessStatus::Zombie).then(|| Ancestor {
            process: Process {
                started,
                ..Process::with_pid(pid)
            },
            name: name.strip_suffix(EXE_SUFFIX).unwrap_or(&name).into(),
            parent: found
                .parent()
                .map_or(0, |parent| parent.as_u32().cast_signed()),
        })
    })
}

fn inspect<T>(
    pid: i32,
    details: ProcessRefreshKind,
    read: impl FnOnce(&sysinfo::Process) -> Option<T>,
) -> Option<T> {
    let pid = Pid::from_u32(pid.try_into().ok()?);
    let mut processes = PROCESSES
        .as_ref()?
        .0
        .lock()
        .unwrap_or_else(PoisonError::into_inner);
    processes.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        true,
        details.without_tasks(),
    );
    read(processes.process(pid)?)
}
