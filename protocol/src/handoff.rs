//! Handoffs: work offered to a worker or a role, and taken by exactly one.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    address::{Address, Author},
    lease::{Lease, Resource},
    terminal::pluralize,
};

pub const DEFAULT_DEADLINE_SECONDS: u32 = 3_600;

/// The `data` of a `handoff` entry. An offer's body is its summary, and its id is the handoff's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum HandoffStep {
    Offer(Offer),
    Accept {
        handoff: Uuid,
    },
    Decline {
        handoff: Uuid,
    },
    /// Written by the relay when the deadline passes.
    Expire {
        handoff: Uuid,
    },
}

/// More of an answer's `data`. Only its own machine knows which worker has succeeded which, so the
/// relay takes its word.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct AnswersAs {
    /// The worker on the author's machine that the offer named, if that is not the author.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers_as: Option<crate::names::WorkerId>,
}

/// An offer's `data.left_behind`: the work that is only on its sender's machine.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct LeftBehind {
    pub commits: u64,
    pub files: u64,
    /// Submodules and other repositories inside the worktree that have changed.
    #[serde(default)]
    pub repositories: u64,
}

impl std::fmt::Display for LeftBehind {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let counts = [
            (self.commits, "unpushed commit", "unpushed commits"),
            (self.files, "uncommitted file", "uncommitted files"),
            (
                self.repositories,
                "nested repository",
                "nested repositories",
            ),
        ];
        let present = counts.into_iter().filter(|(count, ..)| *count > 0);
        let parts: Vec<_> = present
            .map(|(count, one, many)| pluralize(count, one, many))
            .collect();
        out.write_str(&parts.join(" and "))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Offer {
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// The sender's leases that go with the work.
    pub leases: Vec<Resource>,
    /// One second to 24 hours; an hour if absent.
    pub deadline_seconds: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HandoffState {
    Offered,
    Accepted,
    Declined,
    Expired,
}

impl HandoffState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Offered => "offered",
            Self::Accepted => "accepted",
            Self::Declined => "declined",
            Self::Expired => "expired",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Handoff {
    pub id: Uuid,
    pub from: Author,
    pub to: Address,
    pub summary: String,
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// Once accepted, the leases that did move.
    pub leases: Vec<Resource>,
    pub offered_at: DateTime<Utc>,
    pub deadline: DateTime<Utc>,
    pub state: HandoffState,
    pub answered_by: Option<Author>,
}

impl Handoff {
    /// The named leases that the sender still holds, with all of its leases that overlap them:
    /// leaving a folder behind while a file in it moves would make two holders.
    pub fn offered_among(&self, leases: Vec<Lease>) -> Vec<Lease> {
        let named: Vec<_> = self.leases.iter().map(Resource::pattern).collect();
        let senders = leases
            .into_iter()
            .filter(|lease| lease.holder() == self.from)
            .map(|lease| (lease.resource.pattern(), lease));
        let (mut going, mut staying): (Vec<_>, Vec<_>) =
            senders.partition(|(pattern, _)| named.contains(pattern));
        let mut checked = 0;
        while let Some((pattern, _)) = going.get(checked) {
            let overlapping: Vec<_> = staying
                .extract_if(.., |(other, _)| other.overlaps(pattern))
                .collect();
            going.extend(overlapping);
            checked += 1;
        }
        going.into_iter().map(|(_, lease)| lease).collect()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Handoffs {
    /// Open ones first, then the newest.
    pub handoffs: Vec<Handoff>,
}
