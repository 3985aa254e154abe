//! What a worktree has changed, as the conflict radar shares it: paths and line numbers, no code.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::{
    Invalid,
    address::{Address, Author},
    lease::Resource,
    limits,
    names::{MachineName, WorkerId, is_plain},
    path_pattern::PathPattern,
    require,
    run::CommitId,
};

/// What stands in place of an address for the branch that all work is merged into.
pub const TRUNK: &str = "trunk";

/// The first 48 bits of a hash, which any JSON reader holds exactly.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn of_digest(digest: &[u8]) -> Self {
        let start = digest.iter().take(6);
        Self(start.fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
    }

    /// `None` for the id of zeros, by which git means no object.
    pub fn of_object(id: &str) -> Option<Self> {
        let start = u64::from_str_radix(id.get(..12)?, 16).ok()?;
        (start != 0).then_some(Self(start))
    }
}

/// As git abbreviates an object's id.
impl fmt::Display for Fingerprint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:012x}", self.0)
    }
}

/// One run of changed lines. It travels as a list of its four numbers.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "HunkNumbers", into = "HunkNumbers")]
pub struct Hunk {
    /// How many lines of the old file come before it.
    pub start: u32,
    pub removed: u32,
    pub added: u32,
    /// Of the added lines, under the repository's key.
    pub content: Fingerprint,
}

type HunkNumbers = (u32, u32, u32, Fingerprint);

impl Hunk {
    pub fn end(&self) -> u32 {
        self.start.saturating_add(self.removed)
    }

    /// Git merges two changes only if an unchanged line lies between them.
    pub fn touches(&self, other: &Self) -> bool {
        self.start <= other.end() && other.start <= self.end()
    }
}

impl From<HunkNumbers> for Hunk {
    fn from((start, removed, added, content): HunkNumbers) -> Self {
        Self {
            start,
            removed,
            added,
            content,
        }
    }
}

impl From<Hunk> for HunkNumbers {
    fn from(hunk: Hunk) -> Self {
        (hunk.start, hunk.removed, hunk.added, hunk.content)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum FileStatus {
    Added,
    Modified,
    Deleted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FileChange {
    pub path: Resource,
    pub status: FileStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<Resource>,
    /// The file's blob in the base commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Fingerprint>,
    /// Of the file as it is now, under the repository's key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Fingerprint>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_binary: bool,
    /// Each is `[start, removed, added, content]`, in order. Absent where the lines are not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<Vec<u64>>>)]
    pub hunks: Option<Vec<Hunk>>,
    /// Who edited it, if that is not the worktree's worker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<WorkerId>,
}

impl FileChange {
    /// Of a file whose content is not known.
    pub fn bare(path: Resource, status: FileStatus) -> Self {
        Self {
            path,
            status,
            renamed_from: None,
            base: None,
            content: None,
            is_binary: false,
            hunks: None,
            worker: None,
        }
    }

    /// Whether the base has no file at its path.
    pub fn is_new_path(&self) -> bool {
        self.status == FileStatus::Added || self.renamed_from.is_some()
    }

    /// The folders that it is in, outermost first.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        let path = self.path.as_str();
        path.match_indices('/').map(|(end, _)| &path[..end])
    }

    /// Its path in the base commit.
    pub fn old_path(&self) -> &Resource {
        self.renamed_from.as_ref().unwrap_or(&self.path)
    }
}

/// How the trunk changed a file between two worktrees' bases. A machine that has both shares it
/// with one that has only the older.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BaseDiff {
    /// Its path in the older base and in the newer, if they differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<Resource>>)]
    pub renamed: Option<[Resource; 2]>,
    /// The file's blob in the older base and in the newer.
    pub old: Option<Fingerprint>,
    pub new: Option<Fingerprint>,
    #[schema(value_type = Vec<Vec<u64>>)]
    pub hunks: Vec<Hunk>,
}

/// What a worktree has changed since a commit that another one has too, in the files that both have
/// changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SinceCommit {
    pub commit: Fingerprint,
    pub files: Vec<FileChange>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OtherWorktree {
    pub id: Uuid,
    pub address: Address,
}

/// A conflict that the worktree's machine predicts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PredictedConflict {
    /// The file's path in the base commit.
    pub path: Resource,
    /// Null for the trunk.
    pub with: Option<OtherWorktree>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ChangeSummary {
    /// The same in every whole clone of a repository.
    pub repository: Fingerprint,
    #[serde(default)]
    pub is_shallow: bool,
    /// The commit at which the worktree left the trunk.
    pub base: CommitId,
    pub branch: Option<String>,
    /// Its newest commits since the base, newest first.
    #[serde(default)]
    pub commits: Vec<Fingerprint>,
    /// Who works in it.
    pub worker: Option<WorkerId>,
    pub files: Vec<FileChange>,
    #[serde(default)]
    pub base_diffs: Vec<BaseDiff>,
    #[serde(default)]
    pub since_commits: Vec<SinceCommit>,
    /// A hash of the changes of each worktree that are all in its base already, as after a squash
    /// merge.
    #[serde(default)]
    pub merged: Vec<Fingerprint>,
    #[serde(default)]
    pub conflicts: Vec<PredictedConflict>,
}

impl ChangeSummary {
    pub fn parse(json: &str) -> Result<Self, Invalid> {
        Self::parse_within(json, limits::SUMMARY_BYTES)
    }

    pub fn parse_within(json: &str, max_bytes: usize) -> Result<Self, Invalid> {
        require!(
            json.len() <= max_bytes,
            "a summary is at most {max_bytes} bytes"
        );
        // The parser's message could quote the summary.
        let summary: Self = serde_json::from_str(json).map_err(|error| {
            Invalid(format!(
                "the summary does not fit the schema ChangeSummary, at column {}",
                error.column()
            ))
        })?;
        let branch = summary.branch.as_deref();
        require!(
            branch.is_none_or(|branch| is_plain(branch, limits::STATUS_BYTES)),
            "a branch is 1-{} bytes with no control characters",
            limits::STATUS_BYTES
        );
        require!(
            summary.commits.len() <= limits::COMMITS_PER_SUMMARY
                && summary.conflicts.len() <= limits::CONFLICTS_PER_SUMMARY,
            "a summary lists at most {} commits and {} conflicts",
            limits::COMMITS_PER_SUMMARY,
            limits::CONFLICTS_PER_SUMMARY
        );
        let since = summary.since_commits.iter().flat_map(|since| &since.files);
        let in_files = summary
            .files
            .iter()
            .chain(since)
            .flat_map(|file| &file.hunks);
        let mut lists = in_files.chain(summary.base_diffs.iter().map(|diff| &diff.hunks));
        require!(
            lists.all(|hunks| hunks.is_sorted_by(|one, next| one.end() < next.start)),
            "a file's hunks are in order, with an unchanged line between each two"
        );
        Ok(summary)
    }

    /// Who answers for one of its files.
    pub fn worker_of<'a>(&'a self, file: &'a FileChange) -> Option<&'a WorkerId> {
        file.worker.as_ref().or(self.worker.as_ref())
    }

    /// The files that anybody but this worker changes, if the summary is that of `machine`. A
    /// worktree with no worker counts as its machine's own.
    pub fn changed_by_others(&self, machine: &MachineName, worker: &Author) -> Vec<PathPattern> {
        let is_others = |file: &&FileChange| {
            *machine != worker.machine
                || self.worker_of(file).is_some_and(|it| *it != worker.worker)
        };
        let files = self.files.iter().filter(is_others);
        files.map(|file| file.path.pattern()).collect()
    }
}

/// The address of a worktree's worker, or of its machine while nobody works in it.
pub fn address_of(machine: &MachineName, worker: Option<&WorkerId>) -> Address {
    match worker {
        Some(worker) => Address::Named(machine.clone(), worker.clone()),
        None => Address::Machine(machine.clone()),
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SharedWorktree {
    pub id: Uuid,
    pub machine: MachineName,
    /// Microseconds since 1970 at which it was stored. No two in a vault have the same.
    pub version: i64,
    /// As its machine sent it.
    #[schema(value_type = ChangeSummary)]
    pub summary: Box<RawValue>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct WorktreeReceipt {
    pub version: i64,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WorktreeQuery {
    /// Only worktrees with a higher `version`.
    pub after: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct WorktreePage {
    /// In the order of their versions, as many as fit.
    pub worktrees: Vec<SharedWorktree>,
    /// The version of every worktree in the vault, in order. Any other was replaced or removed.
    pub versions: Vec<i64>,
    /// The relay's clock.
    pub now: DateTime<Utc>,
}
