//! Building and running the real binaries.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tempfile::TempDir;

use crate::eventually;

/// `HIVE_TEST_BIN_DIR` names binaries to use as they are. Otherwise they are built in this run's
/// profile.
pub fn binary(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> =
        LazyLock::new(|| env::var_os("HIVE_TEST_BIN_DIR").map_or_else(build, PathBuf::from));
    FOLDER.join(name)
}

fn build() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args([
        "build",
        "--quiet",
        "--workspace",
        "--bins",
    ]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    // These describe the test crate, and would make build scripts that watch them run again.
    for (name, _) in env::vars().filter(|(name, _)| {
        ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
    }) {
        cargo.env_remove(name);
    }
    assert!(
        cargo.status().expect("cargo runs").success(),
        "the binaries do not build"
    );
    let this = env::current_exe().unwrap();
    this.ancestors()
        .skip(1)
        .find(|folder| folder.join("hive-relay").is_file())
        .expect("binaries beside the tests")
        .into()
}

/// A folder with a short path free of symlinks, removed on drop.
pub fn scratch() -> TempDir {
    tempfile::Builder::new()
        .prefix("hive-")
        .tempdir_in(Path::new("/tmp").canonicalize().unwrap())
        .unwrap()
}

/// The most bytes that a process has had in memory. It needs Linux.
pub fn peak_memory(pid: Pid) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kibibytes = status
        .split_once("VmHWM:")
        .unwrap()
        .1
        .split_whitespace()
        .next();
    kibibytes.unwrap().parse::<u64>().unwrap() * 1024
}

/// A command that sees nothing of the developer's own Hive, LeanCTX, git settings or proxy.
pub(crate) fn isolated(program: impl AsRef<std::ffi::OsStr>, home: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("HOME", home)
        .env("USER", "dev")
        .env("GIT_CONFIG_NOSYSTEM", "1");
    command.envs(
        ["PATH", "HIVE_POSTGRES_BIN"]
            .into_iter()
            .filter_map(|name| Some((name, env::var_os(name)?))),
    );
    for role in ["AUTHOR", "COMMITTER"] {
        command
            .env(format!("GIT_{role}_NAME"), "Test")
            .env(format!("GIT_{role}_EMAIL"), "test@example.com");
    }
    command
}

/// A finished command.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Its output, if it succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.ok();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"))
    }

    /// What it printed as JSON, if it ended with `code`.
    #[track_caller]
    pub fn json_with_code(self, code: i32) -> Value {
        assert_eq!(self.code, Some(code), "{self:#?}");
        serde_json::from_str(&self.stdout).unwrap_or_default()
    }

    /// Asserts that it failed without panicking, and said `expected`.
    #[track_caller]
    pub fn fails_with(&self, expected: &str) {
        assert!(!matches!(self.code, Some(0 | 101) | None), "{self:#?}");
        assert!(
            self.stderr.contains(expected) || self.stdout.contains(expected),
            "expected {expected:?} in {self:#?}"
        );
    }
}

pub trait Run {
    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Ran;

    fn run(&mut self) -> Ran {
        self.run_with_input("")
    }
}

impl Run for Command {
    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Ran {
        self.stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = self
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", self.get_program()));
        // A command may fail before it reads its input.
        child.stdin.take().unwrap().write_all(input.as_ref()).ok();
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

/// A process in the background. It is stopped on drop, and its log is shown if the test is failing.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    pub fn spawn(command: &mut Command, log: PathBuf) -> Self {
        let file = fs::File::create(&log).unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn();
        Self {
            child: child
                .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program())),
            log,
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// The rest of the first whole line that holds `marker`.
    #[track_caller]
    pub fn wait_for(&mut self, marker: &str) -> String {
        eventually(&format!("the log says {marker:?}"), || {
            let running = self.is_running();
            let found = self
                .log()
                .split_once(marker)
                .and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            assert!(
                running || found.is_some(),
                "it exited before saying {marker:?}"
            );
            found
        })
    }

    /// Returns the exit code.
    pub fn end(&mut self, signal: Signal) -> Option<i32> {
        if self.is_running() {
            kill(self.pid(), signal).unwrap();
        }
        self.child.wait().unwrap().code()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.end(Signal::SIGTERM);
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- {} ---\n{}",
                self.log.display(),
                lines[lines.len().saturating_sub(30)..].join("\n")
            );
        }
    }
}
