//! What a window of friction comes to, and what to try.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    address::Address,
    friction::{is_from_leases, is_idling},
    lease::Resource,
    names::MachineName,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Figures {
    /// Every signal, with `claim_refused*` as one.
    pub totals: BTreeMap<String, u64>,
    /// All signals but idling.
    pub total: u64,
    /// Waits that ended empty.
    pub idling: u64,
    pub agent_seconds: u64,
    /// `total` per hour of agent presence; null with less than a minute of presence.
    pub signals_per_agent_hour: Option<f64>,
}

impl Figures {
    /// `None` with less than a minute of presence.
    pub fn per_agent_hour(&self, count: u64) -> Option<f64> {
        (self.agent_seconds >= 60).then(|| count as f64 / (self.agent_seconds as f64 / 3_600.0))
    }

    fn scored(&self) -> u64 {
        let totals = self.totals.iter();
        let scored = totals.filter(|(signal, _)| !is_idling(signal) && !is_from_leases(signal));
        scored.fold(0, |sum, (_, count)| sum.saturating_add(*count))
    }
}

/// `None` if there was nothing before to compare with.
pub fn percent_change(now: f64, before: f64) -> Option<f64> {
    (before > 0.0).then(|| (now - before) / before * 100.0)
}

/// Against the window of the same length just before. Null where that one gives nothing to compare
/// with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub total: i64,
    pub total_percent: Option<f64>,
    pub rate_percent: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RoleCount {
    pub role: String,
    pub count: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WorkerCount {
    pub machine: String,
    pub worker: String,
    pub count: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HourCount {
    pub start: DateTime<Utc>,
    pub count: u64,
}

/// An hour far above the vault's own history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UnusualHour {
    pub start: DateTime<Utc>,
    pub count: u64,
    /// The median of the working hours that it was compared with.
    pub usual: u64,
    pub leading_signal: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "postgres", derive(sqlx::FromRow))]
pub struct ContendedLease {
    pub resource: String,
    #[cfg_attr(feature = "postgres", sqlx(try_from = "i64"))]
    pub refusals: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Advice {
    pub signal: String,
    pub count: u64,
    pub meaning: String,
    pub what_helps: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    #[serde(flatten)]
    pub figures: Figures,
    pub previous: Figures,
    pub change: Change,
    pub worst_roles: Vec<RoleCount>,
    pub worst_workers: Vec<WorkerCount>,
    pub worst_hours: Vec<HourCount>,
    pub unusual_hours: Vec<UnusualHour>,
    /// False while the vault has too little history for any hour to be called unusual.
    pub has_baseline: bool,
    pub contended_leases: Vec<ContendedLease>,
    /// For the leading signals, most frequent first.
    pub advice: Vec<Advice>,
    pub reported_through: BTreeMap<MachineName, DateTime<Utc>>,
}

/// The figure to compare teams and weeks by. It leaves out the signals that come from leases, so
/// that taking no leases cannot improve it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Score {
    pub signals: u64,
    pub per_agent_hour: Option<f64>,
    pub previous_signals: u64,
    pub previous_per_agent_hour: Option<f64>,
    /// How much `per_agent_hour` has changed.
    pub rate_percent: Option<f64>,
}

impl Score {
    pub fn of(summary: &Summary) -> Self {
        let signals = summary.figures.scored();
        let previous_signals = summary.previous.scored();
        let rate = summary.figures.per_agent_hour(signals);
        let previous_rate = summary.previous.per_agent_hour(previous_signals);
        Self {
            signals,
            per_agent_hour: rate,
            previous_signals,
            previous_per_agent_hour: previous_rate,
            rate_percent: rate
                .zip(previous_rate)
                .and_then(|(now, before)| percent_change(now, before)),
        }
    }
}

/// The conflicts that the radar predicted in a window, and how they ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PredictedConflicts {
    pub predicted: u64,
    /// One side changed its edit before either was merged.
    pub cleared: u64,
    /// It still stood when one side was merged, or took in the trunk.
    pub merged: u64,
    /// Those between a worktree and the trunk.
    pub with_trunk: u64,
    pub hottest_files: Vec<HotFile>,
    pub colliding_pairs: Vec<CollidingPair>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "postgres", derive(sqlx::FromRow))]
pub struct HotFile {
    pub path: Resource,
    #[cfg_attr(feature = "postgres", sqlx(try_from = "i64"))]
    pub conflicts: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CollidingPair {
    #[schema(value_type = Vec<Address>)]
    pub workers: [Address; 2],
    pub conflicts: u64,
}

/// What the summary route answers.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Insight {
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(default)]
    pub score: Score,
    #[serde(default)]
    pub conflicts: PredictedConflicts,
}
