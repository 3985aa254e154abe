//! The steps of a run, as entries carry them.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{BundleHash, CommitId, RunPhase, RunTerms};
use crate::{
    address::{Address, Author},
    names::Role,
    terminal::pluralize,
};

/// What a changed binary file weighs against a changed line.
const BINARY_BYTES_PER_LINE: u64 = 64;

/// The `data` of a `run` entry.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StepData {
    /// The id of the entry that opened the run. Absent from that entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Uuid>,
    /// The newest step that the author had seen. After a database restore, this step waits for that
    /// one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Uuid>,
    #[serde(flatten)]
    pub step: RunStep,
}

/// A candidate is named by its implementer, as the terms spell it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum RunStep {
    /// The entry's body is the task. Repeated with a later edition of the `rules` and otherwise the
    /// same terms, it moves the run to that edition.
    Open(RunTerms),
    Take {
        candidate: Address,
    },
    /// Says nothing of the change, because rivals read the log.
    Submit {
        candidate: Address,
        commit: CommitId,
        bundle: BundleHash,
    },
    Withdraw {
        candidate: Address,
    },
    /// The entry's body is the comment. From edition 2, an approval whose last line is
    /// `Hive-Preferred: yes` prefers the candidate to the others.
    Review {
        candidate: Address,
        commit: CommitId,
        decision: Decision,
    },
    /// The entry's body is the end of the check's output.
    Check {
        candidate: Address,
        commit: CommitId,
        report: CheckReport,
    },
    /// Written by the relay when the time for `phase` is up.
    Deadline {
        phase: RunPhase,
    },
    /// Someone made the winner into the commit `merge`, on a local branch. From edition 2, a body
    /// whose last line is `Hive-Applied: CANDIDATE` names another candidate that passed its check.
    Apply {
        merge: CommitId,
    },
    Cancel,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Approve,
    RequestChanges,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckOutcome {
    Passed,
    Failed,
    TimedOut,
    TooMuchOutput,
    /// The bundle does not hold a sound commit on top of the base, so nothing ran.
    BadBundle,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CheckReport {
    pub outcome: CheckOutcome,
    /// From the base to the commit, protected paths included.
    pub diff: DiffSize,
    /// The first protected files that the candidate changed. The check ran without those changes.
    #[serde(default)]
    pub protected_edits: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct DiffSize {
    pub files: u32,
    pub added: u32,
    pub removed: u32,
    /// For each changed binary file, the larger of its two sizes.
    pub binary_bytes: u32,
}

impl DiffSize {
    /// The figure that selection compares.
    pub fn lines(self) -> u64 {
        u64::from(self.added)
            + u64::from(self.removed)
            + u64::from(self.binary_bytes).div_ceil(BINARY_BYTES_PER_LINE)
    }
}

/// What a run keeps of one entry.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunRecord {
    pub id: Uuid,
    pub seq: u64,
    pub at: DateTime<Utc>,
    pub by: Author,
    pub role: Option<Role>,
    pub body: String,
    pub data: StepData,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Journal {
    /// In log order.
    pub steps: Vec<RunRecord>,
}

impl fmt::Display for Decision {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Approve => "approved",
            Self::RequestChanges => "asked for changes",
        })
    }
}

impl fmt::Display for CheckOutcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::TimedOut => "timed out",
            Self::TooMuchOutput => "printed too much",
            Self::BadBundle => "found an unusable bundle",
        })
    }
}

impl fmt::Display for DiffSize {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "+{} -{} in {}",
            self.added,
            self.removed,
            pluralize(self.files.into(), "file", "files")
        )?;
        if self.binary_bytes > 0 {
            write!(out, ", {} binary bytes", self.binary_bytes)
        } else {
            Ok(())
        }
    }
}
