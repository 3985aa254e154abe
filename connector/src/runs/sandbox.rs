//! Runs a check on a stranger's code, with no network, home folder or credential.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use hive_protocol::{
    run::{CheckOutcome, CommitId, TEXT_BYTES},
    terminal::shell_word,
};
use tokio::process::Command;

use super::{changes, definitions::Definition};
use crate::{
    home::Home,
    platform::{
        advice, environment,
        files::{self, RealPath},
        git::Git,
        runner::{self, Ending, Finished, Limits},
    },
};

const OUTPUT_BYTES: u64 = 8 * 1024 * 1024;
const PROBE_TIME: Duration = Duration::from_secs(120);
/// Where the candidate's files are, inside bubblewrap.
const WORK: &str = "/work";
const SYSTEM: [&str; 15] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/hosts",
    "/etc/nsswitch.conf",
    "/etc/passwd",
    "/etc/group",
    "/etc/ssl/certs",
];

pub struct Sandbox<'a> {
    definition: &'a Definition,
    /// Hive's own folder.
    state: PathBuf,
    home: Option<PathBuf>,
}

pub struct CheckOutput {
    pub outcome: CheckOutcome,
    /// The end of what it printed.
    pub output: String,
    /// The protected files that were put back.
    pub edited: Vec<String>,
}

impl<'a> Sandbox<'a> {
    /// Shows that the sandbox starts and finds the command, so that a fault here is never blamed on
    /// a candidate.
    pub async fn prove(definition: &'a Definition, state: &Home) -> Result<Self> {
        let home = std::env::home_dir().and_then(|home| home.real_path().ok());
        let sandbox = Self {
            definition,
            state: state.folder().real_path()?,
            home,
        };
        for shown in &definition.read {
            let real = shown
                .real_path()
                .with_context(|| format!("cannot show {} to the check", shown.display()))?;
            ensure!(
                !real.starts_with(&sandbox.state)
                    && !sandbox.private().any(|private| private.starts_with(&real)),
                "{} would show the check your home folder or Hive's credential; name a narrower \
                 folder",
                shown.display()
            );
        }
        let empty = tempfile::tempdir()?;
        // A relative path, such as ./test.sh, is one of the candidate's files.
        let script = r#"echo ready; case "$1" in [!/]*/*) ;; *) command -v "$1" ;; esac"#;
        let advice = format!("no check runs without a sandbox: {}", advice::SANDBOX);
        let probe = sandbox
            .shell(empty.path(), script, PROBE_TIME)
            .await
            .context(advice.clone())?;
        ensure!(
            String::from_utf8_lossy(&probe.stdout).contains("ready"),
            "{advice}: it did not start: {}",
            probe.complaint()
        );
        ensure!(
            probe.succeeded(),
            "the program {} is not in the sandbox; check its name, or show it with --read FOLDER \
             and --env PATH=...",
            shell_word(definition.command.first().map_or("", String::as_str))
        );
        Ok(sandbox)
    }

    /// Runs the check on `commit`, with the `protected` paths as `trusted` has them.
    pub async fn try_commit(
        &self,
        git: &Git,
        commit: &CommitId,
        trusted: &CommitId,
        protected: &[String],
    ) -> Result<CheckOutput> {
        let scratch = tempfile::Builder::new().prefix("hive-check-").tempdir()?;
        let folder = scratch.path();
        let edited = changes::check_out(git, commit, trusted, protected, folder).await?;
        let time = Duration::from_secs(self.definition.timeout_seconds.into());
        let Finished {
            ending,
            mut stdout,
            stderr,
        } = self.shell(folder, r#"exec "$@" 2>&1"#, time).await?;
        files::make_removable(folder).await;
        stdout.extend(stderr);
        let output = String::from_utf8_lossy(&stdout).replace(&*folder.to_string_lossy(), WORK);
        let outcome = match ending {
            Ending::Exited(Some(0)) => CheckOutcome::Passed,
            Ending::Exited(_) => CheckOutcome::Failed,
            Ending::TimedOut => CheckOutcome::TimedOut,
            Ending::TooMuchOutput => CheckOutcome::TooMuchOutput,
        };
        Ok(CheckOutput {
            outcome,
            edited,
            output: output
                [output.ceil_char_boundary(output.len().saturating_sub(TEXT_BYTES / 2))..]
                .into(),
        })
    }

    /// Runs `script` inside, with the check's command as its arguments.
    async fn shell(&self, folder: &Path, script: &str, time: Duration) -> Result<Finished> {
        let mut command = match self.definition.wrapper.split_first() {
            None => self.bubblewrap(folder),
            Some((program, arguments)) => {
                let mut command = Command::new(program);
                command.args(
                    arguments
                        .iter()
                        .map(|argument| argument.replace("{dir}", &folder.to_string_lossy())),
                );
                command
            }
        };
        command
            .env_clear()
            .envs(environment::essential())
            .current_dir(folder);
        command.arg("env").args(
            self.definition
                .env
                .iter()
                .map(|(name, value)| format!("{name}={value}")),
        );
        command
            .args(["/bin/sh", "-c", script, "check"])
            .args(&self.definition.command);
        let program = command.as_std().get_program().display().to_string();
        let limits = Limits {
            time,
            output_bytes: OUTPUT_BYTES,
        };
        runner::run(command, &[], limits)
            .await
            .with_context(|| format!("cannot start {program}"))
    }

    fn bubblewrap(&self, folder: &Path) -> Command {
        let mut command = Command::new("bwrap");
        command.args([
            "--unshare-all",
            "--die-with-parent",
            "--new-session",
            "--cap-drop",
            "ALL",
            "--hostname",
            "check",
        ]);
        command.args([
            "--proc",
            "/proc",
            "--dev",
            "/dev",
            "--tmpfs",
            "/tmp",
            "--dir",
            "/tmp/home",
        ]);
        command.args([
            "--setenv",
            "HOME",
            "/tmp/home",
            "--setenv",
            "LANG",
            "C.UTF-8",
        ]);
        command.args(["--setenv", "PATH", "/usr/local/bin:/usr/bin:/bin"]);
        for path in SYSTEM {
            command.args(["--ro-bind-try", path, path]);
        }
        let is_shown = |private: &&PathBuf| {
            SYSTEM
                .iter()
                .filter_map(|path| Path::new(path).real_path().ok())
                .any(|path| private.starts_with(path))
        };
        for private in self.private().filter(is_shown) {
            command.arg("--tmpfs").arg(private);
        }
        for path in &self.definition.read {
            command.arg("--ro-bind").args([path, path]);
        }
        command
            .arg("--bind")
            .arg(folder)
            .args([WORK, "--chdir", WORK, "--"]);
        command
    }

    fn private(&self) -> impl Iterator<Item = &PathBuf> {
        self.home.iter().chain([&self.state])
    }
}
