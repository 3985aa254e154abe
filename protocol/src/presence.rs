//! Who is working in a vault.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::names::{MachineName, Person, Role, WorkerId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Present {
    pub worker: WorkerId,
    pub role: Option<Role>,
    pub status: Option<String>,
    pub branch: Option<String>,
    /// How long ago it last did anything.
    #[serde(default)]
    pub idle_seconds: u32,
}

/// All of a machine's live workers. One that is left out has finished.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PresenceReport {
    pub workers: Vec<Present>,
    /// How long the report holds: 1 to 3,600 seconds, 90 if absent.
    pub ttl_seconds: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PresenceReceipt {
    /// Workers whose presence had run out before this report.
    pub renewed: Vec<WorkerId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "postgres", derive(sqlx::FromRow))]
pub struct Worker {
    pub machine: MachineName,
    pub worker: WorkerId,
    pub role: Option<Role>,
    pub status: Option<String>,
    pub branch: Option<String>,
    pub last_seen_at: DateTime<Utc>,
    /// False once its machine has stopped renewing it.
    pub live: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "postgres", derive(sqlx::FromRow))]
pub struct Member {
    pub machine: MachineName,
    pub joined_at: DateTime<Utc>,
    pub last_seen_at: DateTime<Utc>,
    /// Entries that it has not fetched yet.
    #[cfg_attr(feature = "postgres", sqlx(try_from = "i64"))]
    pub lag: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Roster {
    pub workers: Vec<Worker>,
    pub machines: Vec<Member>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "postgres", derive(sqlx::Type))]
#[cfg_attr(
    feature = "postgres",
    sqlx(type_name = "text", rename_all = "lowercase")
)]
pub enum WorkerState {
    Working,
    /// Its turn has ended.
    Idle,
    /// For an answer, an entry, a lease or a task.
    Waiting,
}

impl WorkerState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Working => "working",
            Self::Idle => "idle",
            Self::Waiting => "waiting",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PresentDetail {
    #[serde(flatten)]
    pub present: Present,
    pub state: Option<WorkerState>,
}

/// All of a machine's live workers. One that is left out has finished.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = PresenceReport)]
pub struct DetailedReport {
    pub workers: Vec<PresentDetail>,
    /// How long the report holds: 1 to 3,600 seconds, 90 if absent.
    pub ttl_seconds: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "postgres", derive(sqlx::FromRow))]
pub struct WorkerDetail {
    #[serde(flatten)]
    #[cfg_attr(feature = "postgres", sqlx(flatten))]
    pub worker: Worker,
    /// Null where its machine cannot tell.
    pub state: Option<WorkerState>,
    pub person: Option<Person>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "postgres", derive(sqlx::FromRow))]
pub struct MemberDetail {
    #[serde(flatten)]
    #[cfg_attr(feature = "postgres", sqlx(flatten))]
    pub member: Member,
    pub person: Option<Person>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Roster)]
pub struct DetailedRoster {
    pub workers: Vec<WorkerDetail>,
    pub machines: Vec<MemberDetail>,
}
