//! Tasks: work that one worker at a time has, until it is done. A handoff is a task with an
//! addressee and a deadline.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::{
    address::{Address, Author},
    blob::Files,
    entry::{NewEntry, Priority},
    handoff::{Handoff, HandoffState},
    lease::Resource,
    names::{Key, Kind, Role, WorkerId},
};

/// The `data` of an entry of kind `hive:task`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum TaskStep {
    /// The entry's body, id and priority are the task's.
    Add(NewTask),
    Take(Attempt),
    Done(Attempt),
    /// Its worker gives it back.
    Release(Attempt),
    /// Anybody takes it from a worker that has ended or stalled. The relay does so itself for a
    /// machine that is silent or revoked.
    Reclaim(Attempt),
    Cancel {
        task: Uuid,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct NewTask {
    /// Only a worker with this role is given it.
    pub role: Option<Role>,
    /// Leased to whoever takes it.
    pub paths: Vec<Resource>,
    /// Tasks that must be done first.
    pub after: Vec<Uuid>,
}

/// One worker's time with a task. The number keeps a late step from acting on a later worker's.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    pub task: Uuid,
    /// From 1.
    pub attempt: u32,
}

impl Attempt {
    /// The entry that takes the task from its worker.
    pub fn reclaiming(self, key: Key, worker: WorkerId, cause: &str) -> NewEntry {
        NewEntry {
            kind: Kind::known(Kind::TASK),
            data: Some(serde_json::json!(TaskStep::Reclaim(self))),
            reply_to: Some(self.task),
            ..NewEntry::message(key, worker, format!("Reclaimed: {cause}."))
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    Open,
    /// A prerequisite is not done.
    Blocked,
    Taken,
    /// It goes on as the handoff in `handed_off_in`, and is done when that is.
    HandedOff,
    Done,
    Cancelled,
    Declined,
    Expired,
}

impl TaskState {
    pub fn has_ended(self) -> bool {
        matches!(
            self,
            Self::Done | Self::Cancelled | Self::Declined | Self::Expired
        )
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Blocked => "blocked",
            Self::Taken => "taken",
            Self::HandedOff => "handed off",
            Self::Done => "done",
            Self::Cancelled => "cancelled",
            Self::Declined => "declined",
            Self::Expired => "expired",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Task {
    pub id: Uuid,
    pub text: String,
    pub from: Author,
    pub added_at: DateTime<Utc>,
    pub role: Option<Role>,
    pub paths: Vec<Resource>,
    pub priority: Priority,
    pub after: Vec<Uuid>,
    /// The prerequisites that are not done.
    pub waiting_for: Vec<Uuid>,
    pub state: TaskState,
    /// It was reclaimed and nobody has taken it since, or a prerequisite was cancelled.
    pub is_stalled: bool,
    /// How often it has been taken.
    pub attempt: u32,
    /// Who has it, or finished it.
    pub worker: Option<Author>,
    pub machine_id: Option<Uuid>,
    pub handed_off_in: Option<Uuid>,
    /// Null for a task of the queue.
    pub handoff: Option<HandoffTerms>,
    #[serde(flatten)]
    pub files: Files,
}

/// What a handoff has beyond a task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HandoffTerms {
    pub to: Address,
    pub deadline: DateTime<Utc>,
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub declined_by: Vec<Author>,
    /// The task that its sender had, and passes on.
    pub continues: Option<Uuid>,
}

impl Task {
    /// An open task for anybody.
    pub fn new(id: Uuid, text: String, from: Author, added_at: DateTime<Utc>) -> Self {
        Self {
            id,
            text,
            from,
            added_at,
            role: None,
            paths: Vec::new(),
            priority: Priority::Normal,
            after: Vec::new(),
            waiting_for: Vec::new(),
            state: TaskState::Open,
            is_stalled: false,
            attempt: 0,
            worker: None,
            machine_id: None,
            handed_off_in: None,
            handoff: None,
            files: Files::default(),
        }
    }

    pub fn current_attempt(&self) -> Attempt {
        Attempt {
            task: self.id,
            attempt: self.attempt,
        }
    }

    pub fn next_attempt(&self) -> Attempt {
        Attempt {
            task: self.id,
            attempt: self.attempt.saturating_add(1),
        }
    }

    pub fn taken(self, attempt: u32, worker: Author, machine_id: Uuid) -> Self {
        Self {
            state: TaskState::Taken,
            attempt,
            worker: Some(worker),
            machine_id: Some(machine_id),
            is_stalled: false,
            ..self
        }
    }

    /// A handoff's states know nothing of what follows its acceptance, or of a cancellation.
    pub fn as_handoff(&self) -> Option<Handoff> {
        let terms = self.handoff.clone()?;
        let (state, answered_by) = match (self.state, &self.worker) {
            (TaskState::Open, _) => (HandoffState::Offered, None),
            (TaskState::Declined, _) => (HandoffState::Declined, terms.declined_by.last()),
            (_, Some(worker)) => (HandoffState::Accepted, Some(worker)),
            (_, None) => (HandoffState::Expired, None),
        };
        Some(Handoff {
            id: self.id,
            from: self.from.clone(),
            summary: self.text.clone(),
            leases: self.paths.clone(),
            offered_at: self.added_at,
            state,
            answered_by: answered_by.cloned(),
            to: terms.to,
            branch: terms.branch,
            commit: terms.commit,
            deadline: terms.deadline,
        })
    }
}

/// More of an offer's or an acceptance's `data`, which ties the handoff to the task queue.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AsTask {
    /// In an offer: the task that the sender has, and passes on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continues: Option<Attempt>,
    /// In an acceptance: it makes the handoff a task that its worker must finish or give back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HandoffDetail {
    #[serde(flatten)]
    pub handoff: Handoff,
    /// It also tells a handoff that is done or cancelled. An older relay leaves it out.
    pub task_state: Option<TaskState>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Handoffs)]
pub struct HandoffDetails {
    /// Open ones first, then the newest.
    pub handoffs: Vec<HandoffDetail>,
}

/// A handoff that was accepted without an attempt counts as done, since its worker cannot say so.
impl From<Handoff> for Task {
    fn from(handoff: Handoff) -> Self {
        let (state, worker, declined_by) = match handoff.state {
            HandoffState::Offered => (TaskState::Open, None, None),
            HandoffState::Accepted => (TaskState::Done, handoff.answered_by, None),
            HandoffState::Declined => (TaskState::Declined, None, handoff.answered_by),
            HandoffState::Expired => (TaskState::Expired, None, None),
        };
        Self {
            paths: handoff.leases,
            state,
            attempt: worker.is_some().into(),
            worker,
            handoff: Some(HandoffTerms {
                to: handoff.to,
                deadline: handoff.deadline,
                branch: handoff.branch,
                commit: handoff.commit,
                declined_by: declined_by.into_iter().collect(),
                continues: None,
            }),
            ..Self::new(
                handoff.id,
                handoff.summary,
                handoff.from,
                handoff.offered_at,
            )
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TaskQuery {
    /// Only what this `@machine/worker` has taken or is handing off.
    #[param(value_type = Option<String>)]
    pub worker: Option<Author>,
    /// Only the stalled ones.
    pub stalled: Option<bool>,
    /// How many to leave out at the start.
    pub offset: Option<u32>,
    /// At most 200, which is also the default.
    pub limit: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Tasks {
    /// Those that have a worker, then the rest of the queue in its order, then the last to end.
    pub tasks: Vec<Task>,
    /// How many match.
    pub total: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NextRequest {
    pub worker: WorkerId,
    #[serde(default)]
    pub role: Option<Role>,
    /// The machine's newest cursor, by which the relay learns of a restore.
    #[serde(default)]
    pub witness: Option<String>,
    /// Up to 100 paths that others are changing, where the relay cannot read that in their summaries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<Resource>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NextTask {
    /// It is named to nobody else for 10 seconds. A `take` makes it the worker's.
    pub task: Option<Task>,
    /// After a restore, the queue waits for the machines to say what they have taken.
    pub is_paused: bool,
}

/// How far a machine is in offering its tasks' steps again after a restore.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HealingReport {
    pub is_done: bool,
    #[serde(default)]
    pub witness: Option<String>,
}
