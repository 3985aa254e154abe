//! One implementer's work, and what others made of it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{BundleHash, CheckOutcome, CheckReport, CommitId, Decision, RunPhase, RunTerms};
use crate::{
    address::{Address, Author},
    names::Role,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Working,
    Sealed,
    /// Waiting for a review or a check.
    Pending,
    /// Objected to, with a revision left.
    Revising,
    /// Approved and passing.
    Qualified,
    Rejected,
    Withdrawn,
    /// Nothing was submitted in time.
    Absent,
}

impl Standing {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Working => "working",
            Self::Sealed => "sealed",
            Self::Pending => "pending",
            Self::Revising => "revising",
            Self::Qualified => "qualified",
            Self::Rejected => "rejected",
            Self::Withdrawn => "withdrawn",
            Self::Absent => "absent",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Candidate {
    pub implementer: Address,
    pub standing: Standing,
    pub taken_by: Option<Author>,
    /// Oldest first. Only the last one's reviews and checks count.
    pub submissions: Vec<Submission>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Submission {
    pub commit: CommitId,
    pub bundle: BundleHash,
    pub by: Author,
    pub seq: u64,
    pub at: DateTime<Utc>,
    /// Oldest first. Each worker's last one counts.
    pub reviews: Vec<Review>,
    /// Oldest first. Each machine's last one counts.
    pub checks: Vec<Check>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Review {
    pub id: Uuid,
    pub by: Author,
    pub role: Option<Role>,
    pub at: DateTime<Utc>,
    pub decision: Decision,
    pub comment: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Check {
    pub id: Uuid,
    pub by: Author,
    pub at: DateTime<Utc>,
    #[serde(flatten)]
    pub report: CheckReport,
    pub output: String,
}

impl Candidate {
    pub fn latest(&self) -> Option<&Submission> {
        self.submissions.last()
    }

    pub fn revisions_left(&self, terms: &RunTerms) -> usize {
        (terms.revisions as usize).saturating_sub(self.submissions.len().saturating_sub(1))
    }

    /// Its last submission, if that passed the check and was not withdrawn. A person may apply it
    /// whatever its reviews say.
    pub fn passing(&self) -> Option<&Submission> {
        self.latest().filter(|latest| {
            self.standing != Standing::Withdrawn
                && !latest.checks.is_empty()
                && latest.failed_check().is_none()
        })
    }

    /// The reviewers who have yet to answer on the latest commit.
    pub fn awaited_reviewers<'a>(
        &'a self,
        terms: &'a RunTerms,
    ) -> impl Iterator<Item = &'a Address> {
        let reviews = self.latest().map_or(&[][..], |latest| &latest.reviews);
        terms.reviewers_of(&self.implementer).filter(move |seat| {
            !reviews
                .iter()
                .any(|review| seat.includes(&review.by, review.role.as_ref()))
        })
    }

    pub(super) fn standing_in(&self, phase: RunPhase, terms: &RunTerms) -> Standing {
        match (phase, self.latest()) {
            _ if self.standing == Standing::Withdrawn => Standing::Withdrawn,
            (RunPhase::Cancelled, _) => self.standing,
            (RunPhase::Implementing, None) => Standing::Working,
            (RunPhase::Implementing, Some(_)) => Standing::Sealed,
            (_, None) => Standing::Absent,
            (RunPhase::Reviewing, Some(latest)) if latest.objection().is_some() => {
                match self.revisions_left(terms) {
                    0 => Standing::Rejected,
                    _ => Standing::Revising,
                }
            }
            (RunPhase::Reviewing, Some(latest))
                if latest.checks.is_empty() || self.awaited_reviewers(terms).next().is_some() =>
            {
                Standing::Pending
            }
            (_, Some(latest)) if latest.shortfall().is_some() => Standing::Rejected,
            (_, Some(_)) => Standing::Qualified,
        }
    }
}

impl Submission {
    pub fn counted_reviews(&self) -> impl Iterator<Item = &Review> {
        last_of_each(&self.reviews, |a, b| a.by == b.by)
    }

    pub fn counted_checks(&self) -> impl Iterator<Item = &Check> {
        last_of_each(&self.checks, |a, b| a.by.machine == b.by.machine)
    }

    /// Why it cannot win, if it cannot.
    pub(super) fn shortfall(&self) -> Option<String> {
        self.objection()
            .or_else(|| {
                self.reviews
                    .is_empty()
                    .then(|| "nobody approved it in time".into())
            })
            .or_else(|| {
                self.checks
                    .is_empty()
                    .then(|| "nobody checked it in time".into())
            })
    }

    fn failed_check(&self) -> Option<&Check> {
        self.counted_checks()
            .find(|check| check.report.outcome != CheckOutcome::Passed)
    }

    fn objection(&self) -> Option<String> {
        let refused = self
            .counted_reviews()
            .find(|review| review.decision != Decision::Approve);
        self.failed_check()
            .map(|check| format!("the check on {} {}", check.by.machine, check.report.outcome))
            .or_else(|| refused.map(|review| format!("{} {}", review.by, review.decision)))
    }
}

fn last_of_each<T>(items: &[T], same: fn(&T, &T) -> bool) -> impl Iterator<Item = &T> {
    let is_last =
        move |index: usize, item: &T| !items[index + 1..].iter().any(|later| same(item, later));
    items
        .iter()
        .enumerate()
        .filter(move |(index, item)| is_last(*index, item))
        .map(|(_, item)| item)
}
