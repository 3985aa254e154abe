//! Appending to a vault's log and reading it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::{
    access::EpochQuery,
    entry::{Entry, NewEntry},
    names::VaultName,
    problem::{Problem, Rejection},
};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AppendRequest {
    pub entries: Vec<NewEntry>,
    /// A cursor that must still be part of the log, or nothing is stored. It keeps new entries
    /// from overtaking ones that a database restore has lost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witness: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AppendResponse {
    /// In request order.
    pub results: Vec<AppendResult>,
    /// Vouches for every result: pass it as the next `witness`.
    pub cursor: String,
    /// The `seq` that `cursor` stands at.
    pub head: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum AppendStatus {
    Stored,
    Duplicate,
    Conflict,
    Rejected,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AppendResult {
    /// Empty if the entry had no readable key.
    pub key: String,
    pub status: AppendStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<Uuid>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Rejection>,
}

/// Give at most one of `after`, `cursor`, `from` and `last`. With none, reading starts at the
/// oldest entry.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
pub struct ReadQuery {
    /// Start after this `seq`.
    pub after: Option<u64>,
    /// Start where an earlier page ended, if the history up to there is unchanged.
    pub cursor: Option<String>,
    /// Start at the first entry stored at or after this time.
    #[serde(default, deserialize_with = "crate::time::in_query")]
    pub from: Option<DateTime<Utc>>,
    /// Start this many entries before the head.
    pub last: Option<u64>,
    /// 1 to 1,000 entries; 100 if absent.
    pub limit: Option<usize>,
    /// Seconds to wait if there is nothing to read; at most 60.
    pub wait: Option<u64>,
    /// A second cursor that must still be part of the log.
    pub witness: Option<String>,
    /// Record that this machine holds everything up to `cursor`.
    pub ack: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Page {
    pub entries: Vec<Entry>,
    /// The following `after`.
    pub next: u64,
    /// The following `cursor`.
    pub cursor: String,
    /// The newest `seq` in the vault.
    pub head: u64,
    /// The lowest `seq` that retention has not removed.
    pub oldest: u64,
    /// The relay's clock.
    pub now: DateTime<Utc>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Reads {
    /// Each vault once. Those that come first are served first.
    pub reads: Vec<VaultRead>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct VaultRead {
    pub vault: VaultName,
    #[serde(flatten)]
    pub query: ReadQuery,
    #[serde(flatten)]
    pub epochs: EpochQuery,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ReadResults {
    /// A read that has no result here has nothing yet.
    pub results: Vec<ReadResult>,
}

/// It has either a page or a problem.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ReadResult {
    pub vault: VaultName,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page: Option<Page>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
}
