//! Per-hour counters of agents obstructing each other.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::names::{MachineName, Role, Signal, WorkerId};

pub const CLAIM_REFUSED: &str = "claim_refused";
pub const CLAIM_EXPIRED: &str = "claim_expired";
pub const REGISTRATION_RENEWED: &str = "registration_renewed";
pub const WAIT_TIMEOUT: &str = "wait_timeout";
pub const MERGE_CONFLICT: &str = "merge_conflict";
pub const REPLY_LOOP: &str = "reply_loop";
pub const RUN_REVISION: &str = "run_revision";
pub const CHECK_REPEATED: &str = "check_repeated";
pub const CONFLICT_PREDICTED: &str = "conflict_predicted";
pub const EDIT_UNDER_LEASE: &str = "edit_under_lease";
pub const QUESTION_UNANSWERED: &str = "question_unanswered";
pub const TASK_STRANDED: &str = "task_stranded";

/// The name that summaries count a signal under.
pub fn family(signal: &str) -> &str {
    if signal.starts_with(CLAIM_REFUSED) {
        CLAIM_REFUSED
    } else {
        signal
    }
}

/// Whether a signal means only that an agent had nothing to do.
pub fn is_idling(signal: &str) -> bool {
    signal == WAIT_TIMEOUT
}

/// Whether only a team that takes leases can have this signal.
pub fn is_from_leases(signal: &str) -> bool {
    [CLAIM_REFUSED, CLAIM_EXPIRED, EDIT_UNDER_LEASE].contains(&family(signal))
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Counter {
    pub hour: DateTime<Utc>,
    pub worker: WorkerId,
    #[serde(default)]
    pub role: Option<Role>,
    pub signal: Signal,
    pub count: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Activity {
    pub hour: DateTime<Utc>,
    pub worker: WorkerId,
    #[serde(default)]
    pub role: Option<Role>,
    pub seconds: u64,
}

/// A machine's totals for each hour. The relay keeps the highest it has seen.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct FrictionReport {
    pub counters: Vec<Counter>,
    #[serde(default)]
    pub activity: Vec<Activity>,
    /// Everything up to this time has been counted; now, if absent. The start of 1970 vouches for
    /// nothing.
    #[serde(default)]
    pub reported_through: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FrictionAccepted {
    /// Rows that the report added or raised.
    pub changed: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Bucket {
    #[default]
    Hour,
    Day,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Csv,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct FrictionQuery {
    /// `30m`, `12h`, `7d` or seconds, ending now. 24 hours if no window is given.
    pub since: Option<String>,
    #[serde(default, deserialize_with = "crate::time::in_query")]
    pub from: Option<DateTime<Utc>>,
    /// Exclusive. Now if absent.
    #[serde(default, deserialize_with = "crate::time::in_query")]
    pub to: Option<DateTime<Utc>>,
    #[param(inline)]
    pub bucket: Option<Bucket>,
    /// Any of `signal,worker,role,machine`; `signal` if absent.
    pub group_by: Option<String>,
    /// This filter and the next three each take one value, or several with commas between.
    pub signal: Option<String>,
    pub worker: Option<String>,
    pub role: Option<String>,
    pub machine: Option<String>,
    #[param(inline)]
    pub format: Option<Format>,
}

/// Holds the fields named in `group_by`. `role` is left out for workers that declared none.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FrictionRow {
    pub start: DateTime<Utc>,
    pub count: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FrictionTable {
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub bucket: Bucket,
    pub rows: Vec<FrictionRow>,
    pub totals: BTreeMap<String, u64>,
    pub agent_seconds: u64,
    pub reported_through: BTreeMap<MachineName, DateTime<Utc>>,
}
