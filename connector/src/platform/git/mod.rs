//! The git command, in the user's repository or in a disposable one.

pub mod fetch;
mod scratch;

use std::{
    collections::HashMap,
    ffi::OsStr,
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use hive_protocol::{run::CommitId, terminal::one_line};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    process::Command,
};

pub use self::scratch::Scratch;
use super::{
    environment, files,
    runner::{self, Finished, Limits},
};

const LIMITS: Limits = Limits {
    time: Duration::from_secs(300),
    output_bytes: 256 * 1024 * 1024,
};

const BACKGROUND_LIMITS: Limits = Limits {
    time: Duration::from_secs(5),
    output_bytes: 32 * 1024 * 1024,
};

/// Git treats a larger file as binary when it runs in the background.
pub const BIG_FILE_BYTES: u64 = 8 * 1024 * 1024;

/// Git's major and minor version.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u32, u32);

impl Version {
    /// Enough for all that Hive asks of git, of which `merge-tree --write-tree` is the newest.
    pub const FULL: Self = Self(2, 38);
    /// Enough to read and check a run's candidates: it has `rev-parse --path-format`.
    pub const CHECKING: Self = Self(2, 31);

    /// The version in what `git version` prints, and its name there.
    fn printed_in(text: &str) -> Option<(Self, &str)> {
        let name = text
            .strip_prefix("git version ")?
            .split_whitespace()
            .next()?;
        let mut numbers = name.split('.').map(|number| number.parse().ok());
        Some((Self(numbers.next()??, numbers.next()??), name))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.0, self.1)
    }
}

#[derive(Clone)]
pub struct Git {
    folder: PathBuf,
    settings: Settings,
    /// Used in place of the worktree's own index.
    index: Option<PathBuf>,
    /// The files that a bare repository works on.
    work_tree: Option<PathBuf>,
}

/// Whose settings and variables git runs with.
#[derive(Clone, Copy, PartialEq)]
enum Settings {
    User,
    Background,
    Hook,
    None,
}

impl Git {
    fn new(folder: &Path, settings: Settings) -> Self {
        Self {
            folder: folder.into(),
            settings,
            index: None,
            work_tree: None,
        }
    }

    /// The user's repository, with the user's settings.
    pub fn checkout(folder: &Path) -> Self {
        Self::new(folder, Settings::User)
    }

    /// The same, for work that nobody asked for. It ends soon, fetches nothing and runs no hook.
    pub fn in_background(folder: &Path) -> Self {
        Self::new(folder, Settings::Background)
    }

    /// The repository whose hook has started this process, with the index of the commit that is
    /// being made.
    pub fn of_running_hook(folder: &Path) -> Self {
        Self::new(folder, Settings::Hook)
    }

    /// With none of the user's settings, so that no filter, driver or hook of theirs meets a
    /// stranger's files.
    pub fn disposable(folder: &Path) -> Self {
        Self::new(folder, Settings::None)
    }

    pub fn with_index(&self, index: &Path) -> Self {
        Self {
            index: Some(index.into()),
            ..self.clone()
        }
    }

    pub fn with_work_tree(&self, folder: &Path) -> Self {
        Self {
            work_tree: Some(folder.into()),
            ..self.clone()
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn command(&self, arguments: &[impl AsRef<OsStr>]) -> (Command, Limits) {
        let mut command = Command::new("git");
        if self.settings == Settings::None {
            command.env_clear().envs(environment::essential());
            // The limit stops a small delta that expands into a huge object.
            command.envs([
                ("GIT_CONFIG_NOSYSTEM", "1"),
                ("GIT_ATTR_NOSYSTEM", "1"),
                ("GIT_ALLOC_LIMIT", "512m"),
            ]);
        }
        // Set when Hive runs from a git hook, and they would point at another repository.
        if self.settings != Settings::Hook {
            for name in [
                "GIT_DIR",
                "GIT_WORK_TREE",
                "GIT_INDEX_FILE",
                "GIT_COMMON_DIR",
            ] {
                command.env_remove(name);
            }
        }
        command.envs(self.index.iter().map(|index| ("GIT_INDEX_FILE", index)));
        // Outside the terminal's process group, a prompt for a password would stop git unseen.
        command.envs([
            ("GIT_TERMINAL_PROMPT", "0"),
            ("SSH_ASKPASS_REQUIRE", "force"),
        ]);
        let mut limits = LIMITS;
        if self.settings == Settings::Background {
            limits = BACKGROUND_LIMITS;
            keep_in_background(&mut command);
        }
        // It takes no lock that an agent's own git could run into.
        command
            .args(["--no-optional-locks", "-c", "core.fsmonitor=false", "-C"])
            .arg(&self.folder);
        if let Some(folder) = &self.work_tree {
            command.arg("--work-tree").arg(folder);
        }
        command.args(arguments);
        (command, limits)
    }

    /// Fails only if git cannot start.
    pub async fn attempt(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Finished> {
        let (command, limits) = self.command(arguments);
        runner::run(command, input, limits)
            .await
            .with_context(cannot_run)
    }

    pub async fn bytes(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        self.stream(arguments, input, &mut output).await?;
        Ok(output)
    }

    pub async fn stream(
        &self,
        arguments: &[impl AsRef<OsStr>],
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
    ) -> Result<()> {
        let (command, limits) = self.command(arguments);
        let finished = runner::stream(command, input, output, limits)
            .await
            .with_context(cannot_run)?;
        let verb = arguments
            .first()
            .map(|verb| verb.as_ref().to_string_lossy())
            .unwrap_or_default();
        ensure!(
            finished.succeeded(),
            "git {verb} failed: {}",
            finished.complaint()
        );
        Ok(())
    }

    pub async fn text(&self, arguments: &[&str]) -> Result<String> {
        self.feed(arguments, &[]).await
    }

    pub async fn feed(&self, arguments: &[&str], input: &[u8]) -> Result<String> {
        Ok(
            String::from_utf8_lossy(&self.bytes(arguments, input).await?)
                .trim_end_matches('\n')
                .into(),
        )
    }

    /// For commands that answer with their exit code.
    pub async fn holds(&self, arguments: &[&str]) -> Result<bool> {
        Ok(self.attempt(arguments, &[]).await?.succeeded())
    }

    /// A line for each, whatever the user's settings hide.
    pub async fn uncommitted_changes(&self) -> Result<String> {
        self.text(&["status", "--porcelain", "--untracked-files=normal"])
            .await
    }

    pub async fn commit(&self, revision: &str) -> Result<CommitId> {
        let found = self
            .text(&[
                "rev-parse",
                "--verify",
                "--end-of-options",
                &format!("{revision}^{{commit}}"),
            ])
            .await;
        Ok(found
            .with_context(|| {
                format!(
                    "{} is not a commit in {}",
                    one_line(revision),
                    self.folder.display()
                )
            })?
            .parse()?)
    }

    /// Fails with both versions named if git is older than `needed`.
    pub async fn require_version(&self, needed: Version) -> Result<()> {
        let printed = self.text(&["version"]).await?;
        // One that words its version in an unknown way gets the benefit of the doubt.
        if let Some((found, name)) = Version::printed_in(&printed) {
            ensure!(
                found >= needed,
                "git {} is too old: this needs git {needed} or later; install a newer one",
                one_line(name)
            );
        }
        Ok(())
    }

    pub async fn empty_tree(&self) -> Result<String> {
        self.text(&["hash-object", "-t", "tree", "--stdin"]).await
    }

    pub async fn descends(&self, commit: &CommitId, ancestor: &CommitId) -> Result<bool> {
        self.holds(&[
            "merge-base",
            "--is-ancestor",
            ancestor.as_str(),
            commit.as_str(),
        ])
        .await
    }

    pub async fn has_branch(&self, branch: &str) -> Result<bool> {
        self.holds(&[
            "show-ref",
            "--verify",
            "--quiet",
            &format!("refs/heads/{branch}"),
        ])
        .await
    }

    /// Each worktree, with the branch that it has checked out.
    pub async fn worktrees(&self) -> Result<Vec<(PathBuf, Option<String>)>> {
        let listing = self
            .bytes(&["worktree", "list", "--porcelain", "-z"], &[])
            .await?;
        let mut found = Vec::new();
        for field in fields(&listing) {
            if let Some(path) = field.strip_prefix(b"worktree ") {
                found.push((files::path_from_bytes(path), None));
            } else if let Some((name, (_, branch))) = field
                .strip_prefix(b"branch refs/heads/")
                .zip(found.last_mut())
            {
                *branch = Some(String::from_utf8_lossy(name).into());
            }
        }
        Ok(found)
    }

    /// The size of each of a commit's files, by path.
    pub async fn sizes(&self, commit: &CommitId) -> Result<HashMap<Vec<u8>, u64>> {
        let listing = self
            .bytes(&["ls-tree", "-r", "-l", "-z", commit.as_str()], &[])
            .await?;
        let file = |field| {
            let (details, path) = split(field, b'\t')?;
            Some((
                path.to_vec(),
                number(details.rsplit(|byte| *byte == b' ').next()?)?,
            ))
        };
        Ok(fields(&listing).filter_map(file).collect())
    }

    /// Where the repository keeps `name`, such as `objects`.
    pub async fn path_of(&self, name: &str) -> Result<PathBuf> {
        let line = self
            .bytes(
                &["rev-parse", "--path-format=absolute", "--git-path", name],
                &[],
            )
            .await?;
        Ok(files::path_from_bytes(
            line.strip_suffix(b"\n").unwrap_or(&line),
        ))
    }
}

fn cannot_run() -> String {
    format!("cannot run git; install version {} or later", Version::FULL)
}

fn keep_in_background(command: &mut Command) {
    command
        .envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_LITERAL_PATHSPECS", "1")])
        .env_remove("GIT_DIFF_OPTS");
    let big_files = format!("core.bigFileThreshold={BIG_FILE_BYTES}");
    for setting in [
        &big_files,
        "protocol.allow=never",
        "core.hooksPath=/dev/null",
        "core.preloadIndex=false",
        "core.quotePath=false",
        // A split index has a part that is written to the repository.
        "core.splitIndex=false",
    ] {
        command.args(["-c", setting]);
    }
}

/// The fields of output that was asked for with `-z`.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output
        .split(|byte| *byte == 0)
        .filter(|field| !field.is_empty())
}

/// Splits a field at its first `separator`.
pub fn split(field: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = field.iter().position(|byte| *byte == separator)?;
    Some((&field[..at], &field[at + 1..]))
}

pub fn number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// Fields as git reads them with `-z`.
pub fn terminated(fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut input = Vec::new();
    for field in fields {
        input.extend(field.as_ref());
        input.push(0);
    }
    input
}
