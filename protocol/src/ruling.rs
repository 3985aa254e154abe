//! What the relay announces in its own name.
//!
//! The relay signs nothing. So each announcement is made from a few typed values, which it also
//! carries as `data.ruling`, and a machine in an encrypted vault words it again from those.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    address::{Address, Author},
    entry::NewEntry,
    handoff::HandoffStep,
    lease::Resource,
    names::{Key, Kind, WorkerId},
    raw::{LogEntry, RawEntry},
    run::{Run, RunPhase, RunStep, StepData},
    task::{Attempt, TaskStep},
    terminal::pluralize,
};

/// Each `step` is the id of the member's entry that it follows from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    /// The relay's own step that takes a task from a machine that is away.
    Stranded {
        attempt: Attempt,
        cause: Cause,
    },
    /// For the worker that had the task.
    Reclaimed {
        attempt: Attempt,
        worker: Author,
        cause: Cause,
    },
    /// For the sender of a handoff that was reclaimed.
    HandoffReopened {
        attempt: Attempt,
        worker: Author,
        from: Author,
        to: Address,
    },
    Cancelled {
        task: Uuid,
        worker: Author,
        by: Author,
        step: Uuid,
    },
    DoneAsHandoff {
        task: Uuid,
        from: Author,
        handoff: Uuid,
        step: Uuid,
    },
    HandoffStillOpen {
        handoff: Uuid,
        from: Author,
        to: Address,
        undecided: u64,
        step: Uuid,
    },
    HandoffExpired {
        handoff: Uuid,
        from: Author,
        to: Address,
        is_late: bool,
        /// The task that it continued goes back to the queue, and not to the sender.
        is_requeued: bool,
    },
    LeaseEnded {
        resource: Resource,
        token: u64,
        holder: Author,
        by: Author,
    },
    RunDeadline {
        run: Uuid,
        phase: RunPhase,
    },
}

/// Why a task was taken from its worker.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    MachineSilent,
    MachineLeft,
    Step { by: Author, step: Uuid },
}

impl Cause {
    fn words(&self, worker: Option<&Author>) -> String {
        match self {
            Self::MachineSilent => "its worker's machine has been silent".into(),
            Self::MachineLeft => "its worker's machine has left the vault".into(),
            Self::Step { by, .. } if Some(by) == worker => "its worker has ended".into(),
            Self::Step { by, .. } => format!("{by} reclaimed it"),
        }
    }
}

/// The key makes it the same entry after a restore.
fn notice(worker: &str, key: String, to: &Author, body: String) -> NewEntry {
    NewEntry {
        kind: Kind::known(Kind::NOTICE),
        category: Some(Kind::NOTICE.into()),
        to: Some(to.address()),
        ..NewEntry::message(Key::nearest(&key), WorkerId::nearest(worker), body)
    }
}

fn task_notice(task: Uuid, key: &str, to: &Author, body: String) -> NewEntry {
    NewEntry {
        reply_to: Some(task),
        ..notice("tasks", format!("{key}:{task}"), to, body)
    }
}

impl Ruling {
    pub fn of(entry: &RawEntry) -> Option<Self> {
        #[derive(Deserialize)]
        struct Data {
            ruling: Ruling,
        }
        Some(entry.data_as::<Data>().ok()?.ruling)
    }

    pub fn entry(&self) -> NewEntry {
        let mut entry = self.words();
        entry.data.get_or_insert(Value::Null)["ruling"] = json!(self);
        entry
    }

    fn words(&self) -> NewEntry {
        match self {
            Self::Stranded { attempt, cause } => attempt.reclaiming(
                Key::nearest(&format!("reclaim:{}:{}", attempt.attempt, attempt.task)),
                WorkerId::nearest("tasks"),
                &cause.words(None),
            ),
            Self::Reclaimed {
                attempt: Attempt { task, attempt },
                worker,
                cause,
            } => {
                let cause = cause.words(Some(worker));
                let body =
                    format!("Task {task} is open again, because {cause}. It is no longer yours.");
                task_notice(*task, &format!("reclaimed:{attempt}"), worker, body)
            }
            Self::HandoffReopened {
                attempt: Attempt { task, attempt },
                worker,
                from,
                to,
            } => {
                let body = format!(
                    "{worker} did not finish handoff {task}, so it is open to {to} again for an \
                     hour. If the work is not needed any more: hive handoff cancel {task}"
                );
                task_notice(*task, &format!("reclaimed:{attempt}:sender"), from, body)
            }
            Self::Cancelled {
                task, worker, by, ..
            } => {
                let body = format!("{by} cancelled task {task}. Stop work on it.");
                task_notice(*task, "cancelled", worker, body)
            }
            Self::DoneAsHandoff {
                task,
                from,
                handoff,
                ..
            } => {
                let body = format!("Task {task} is done, as handoff {handoff}.");
                task_notice(*task, "done", from, body)
            }
            Self::HandoffStillOpen {
                handoff,
                from,
                to,
                undecided,
                step,
            } => {
                let workers = pluralize(*undecided, "worker has", "workers have");
                let body =
                    format!("Handoff {handoff} stays open: at {to}, {workers} not answered.");
                task_notice(*handoff, &format!("still-open:{step}"), from, body)
            }
            Self::HandoffExpired {
                handoff,
                from,
                to,
                is_late,
                is_requeued,
            } => {
                let outcome = match is_requeued {
                    true => "Its task is back in the queue, for anybody to take.",
                    false => "The work is still yours.",
                };
                let cause = match is_late {
                    true => format!("Nobody at {to} answered handoff {handoff} in time."),
                    false => format!(
                        "The machine of {to} has left, so nobody can answer handoff {handoff}."
                    ),
                };
                NewEntry {
                    kind: Kind::known(Kind::HANDOFF),
                    data: Some(json!(HandoffStep::Expire { handoff: *handoff })),
                    to: Some(from.address()),
                    reply_to: Some(*handoff),
                    ..NewEntry::message(
                        Key::nearest(&format!("expire:{handoff}")),
                        WorkerId::nearest("handoffs"),
                        format!("{cause} {outcome}"),
                    )
                }
            }
            Self::LeaseEnded {
                resource,
                token,
                holder,
                by,
            } => {
                let body = format!(
                    "{by} ended the lease of {holder} on {} by force. Acquire it again before \
                     going on there.",
                    resource.reduced()
                );
                notice("leases", format!("force-release:{token}"), holder, body)
            }
            &Self::RunDeadline { run, phase } => {
                let name = phase.as_str();
                NewEntry {
                    kind: Kind::known(Kind::RUN),
                    data: Some(json!(StepData::deadline(run, phase))),
                    ..NewEntry::message(
                        Key::nearest(&format!("deadline:{run}:{name}")),
                        Run::clerk(),
                        format!("The time for {name} is up."),
                    )
                }
            }
        }
    }

    /// The member's entry that it reports, if it reports one.
    pub fn step(&self) -> Option<Uuid> {
        match self {
            Self::Stranded {
                cause: Cause::Step { step, .. },
                ..
            }
            | Self::Reclaimed {
                cause: Cause::Step { step, .. },
                ..
            }
            | Self::Cancelled { step, .. }
            | Self::DoneAsHandoff { step, .. }
            | Self::HandoffStillOpen { step, .. } => Some(*step),
            _ => None,
        }
    }

    /// Whether the entry that [`Self::step`] names says what this reports.
    pub fn follows_from(&self, step: &LogEntry) -> bool {
        let kind = step.sent.kind.as_str();
        let of_task: Option<TaskStep> = step.sent.data_as().ok().filter(|_| kind == Kind::TASK);
        let of_handoff: Option<HandoffStep> =
            step.sent.data_as().ok().filter(|_| kind == Kind::HANDOFF);
        match self {
            Self::Reclaimed {
                attempt,
                cause: Cause::Step { by, .. },
                ..
            } => step.author() == *by && of_task == Some(TaskStep::Reclaim(*attempt)),
            Self::Cancelled { task, by, .. } => {
                step.author() == *by && of_task == Some(TaskStep::Cancel { task: *task })
            }
            &Self::DoneAsHandoff { handoff, .. } => {
                matches!(of_task, Some(TaskStep::Done(done)) if done.task == handoff)
            }
            &Self::HandoffStillOpen { handoff, .. } => {
                of_handoff == Some(HandoffStep::Decline { handoff })
            }
            _ => false,
        }
    }
}

impl StepData {
    pub fn deadline(run: Uuid, phase: RunPhase) -> Self {
        Self {
            run: Some(run),
            after: None,
            step: RunStep::Deadline { phase },
        }
    }
}
