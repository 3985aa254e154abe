//! Applies the steps of the task queue.

use hive_protocol::{
    blob::Files,
    friction::TASK_STRANDED,
    limits,
    problem::{Code, Rejection},
    question::is_from_person,
    ruling::{Cause, Ruling},
    task::{Attempt, NewTask, Task, TaskState, TaskStep},
};
use uuid::Uuid;

use super::{
    APPLIED,
    lifecycle::{self, SEE_LIST},
    next, refuse, restores, store,
};
use crate::{
    error::Result,
    friction, leases,
    log::{Applied, PendingAppend, VaultTransaction, or_refuse},
};

pub async fn apply(
    transaction: &mut VaultTransaction,
    step: &PendingAppend<'_>,
) -> Result<Applied> {
    match or_refuse!(step.entry.data_as()) {
        TaskStep::Add(new) => add(transaction, step, new).await,
        TaskStep::Take(attempt) => take(transaction, step, attempt).await,
        TaskStep::Done(attempt) => {
            let task = or_refuse!(lifecycle::find(transaction, attempt.task).await?);
            or_refuse!(lifecycle::check_worker(&task, attempt, step));
            lifecycle::finish(transaction, task, step.id).await?;
            APPLIED
        }
        TaskStep::Release(attempt) => {
            let task = or_refuse!(lifecycle::find(transaction, attempt.task).await?);
            or_refuse!(lifecycle::check_worker(&task, attempt, step));
            lifecycle::reopen(transaction, task, false).await?;
            APPLIED
        }
        TaskStep::Reclaim(attempt) => {
            let task = or_refuse!(lifecycle::find(transaction, attempt.task).await?);
            or_refuse!(lifecycle::check_attempt(&task, attempt));
            let cause = Cause::Step {
                by: step.author.clone(),
                step: step.id,
            };
            reclaim(transaction, task, cause).await
        }
        TaskStep::Cancel { task } => cancel(transaction, step, task).await,
    }
}

async fn add(
    transaction: &mut VaultTransaction,
    step: &PendingAppend<'_>,
    NewTask { role, paths, after }: NewTask,
) -> Result<Applied> {
    if step.entry.body.trim().is_empty() {
        return refuse(
            Code::InvalidEntry,
            "The task has no text",
            "Say what is to be done.",
        );
    }
    if paths.len() > limits::LEASES_PER_REQUEST || after.len() > limits::PREREQUISITES_PER_TASK {
        let detail = format!(
            "A task has at most {} paths and {} prerequisites",
            limits::LEASES_PER_REQUEST,
            limits::PREREQUISITES_PER_TASK
        );
        return refuse(
            Code::InvalidEntry,
            detail,
            "Name folders, or split the task.",
        );
    }
    if store::load(transaction, step.id).await?.is_some() {
        return Ok(Err(Rejection::new(
            Code::KeyConflict,
            "That key already made a task",
        )));
    }
    if store::is_queue_full(transaction).await? {
        let most = limits::UNFINISHED_TASKS_PER_VAULT;
        let detail = format!("A vault has at most {most} unfinished tasks");
        return refuse(Code::LimitReached, detail, "Finish or cancel some first.");
    }
    let mut waiting_for = Vec::new();
    for id in &after {
        match or_refuse!(lifecycle::find(transaction, *id).await?).state {
            TaskState::Done => {}
            state if state.has_ended() && !restores::is_healing(transaction).await? => {
                let detail = format!("The prerequisite {id} is {}", state.as_str());
                return refuse(Code::IllegalStep, detail, "Add the task without it.");
            }
            _ => waiting_for.push(*id),
        }
    }
    let task = Task {
        role,
        paths,
        after,
        waiting_for,
        priority: step.entry.priority.unwrap_or_default(),
        files: Files::of(step.entry),
        ..Task::new(
            step.id,
            step.entry.body.clone(),
            step.author.clone(),
            transaction.now,
        )
    };
    store::save(transaction, &task).await?;
    APPLIED
}

async fn take(
    transaction: &mut VaultTransaction,
    step: &PendingAppend<'_>,
    Attempt { task: id, attempt }: Attempt,
) -> Result<Applied> {
    let task = or_refuse!(lifecycle::find(transaction, id).await?);
    if step.machine_id.is_nil() {
        return refuse(
            Code::IllegalStep,
            "Only a worker takes a task",
            "Run `hive task next`.",
        );
    }
    if task.handoff.is_some() {
        let next_step = format!("Answer it with `hive handoff accept {id}`.");
        return refuse(Code::IllegalStep, "The task is a handoff", &next_step);
    }
    let role = step.entry.declared_role();
    if let Some(wanted) = task.role.as_ref().filter(|_| task.role != role) {
        let detail = format!("The task is for the role {wanted}");
        return refuse(Code::IllegalStep, detail, "Take it with that role.");
    }
    // Machines offer their steps again in any order, and the relay's own are lost. The later
    // attempt is the one that stood.
    let is_healing = restores::is_healing(transaction).await?;
    match task.state {
        TaskState::Open if attempt > task.attempt => {}
        TaskState::Taken if attempt > task.attempt && is_healing => {
            lifecycle::free_leases(transaction, &task).await?;
        }
        TaskState::Blocked | TaskState::HandedOff if attempt > task.attempt => {
            return refuse(Code::OutOfTurn, lifecycle::describe(&task), SEE_LIST);
        }
        _ => return refuse(Code::IllegalStep, lifecycle::describe(&task), SEE_LIST),
    }
    if !is_healing
        && let Some(refusal) = leases::refusal(transaction, &step.author, &task.paths).await?
    {
        next::end_reservation(transaction, id).await?;
        return Ok(Err(refusal));
    }
    leases::grant_free(transaction, step, &task.paths).await?;
    let task = task.taken(attempt, step.author.clone(), step.machine_id);
    store::save(transaction, &task).await?;
    APPLIED
}

/// Returns a taken task to the queue.
pub(super) async fn reclaim(
    transaction: &mut VaultTransaction,
    task: Task,
    cause: Cause,
) -> Result<Applied> {
    let Some(worker) = task.worker.clone() else {
        return APPLIED;
    };
    let attempt = task.current_attempt();
    let lost = Ruling::Reclaimed {
        attempt,
        worker: worker.clone(),
        cause,
    };
    let reopened = task.handoff.as_ref().map(|terms| Ruling::HandoffReopened {
        attempt,
        worker: worker.clone(),
        from: task.from.clone(),
        to: terms.to.clone(),
    });
    let notices = [lost].iter().chain(&reopened).map(Ruling::entry).collect();
    let vault = transaction.vault.id;
    let now = transaction.now;
    let role = task.role.as_ref();
    friction::observe(
        transaction.connection(),
        vault,
        &worker,
        role,
        TASK_STRANDED,
        now,
    )
    .await?;
    lifecycle::reopen(transaction, task, true).await?;
    Ok(Ok(notices))
}

async fn cancel(
    transaction: &mut VaultTransaction,
    step: &PendingAppend<'_>,
    id: Uuid,
) -> Result<Applied> {
    let task = or_refuse!(lifecycle::find(transaction, id).await?);
    if task.state.has_ended() {
        return refuse(Code::IllegalStep, lifecycle::describe(&task), SEE_LIST);
    }
    if let Some(handoff) = task.handed_off_in {
        let next_step = format!("Cancel that first, with `hive handoff cancel {handoff}`.");
        return refuse(Code::OutOfTurn, lifecycle::describe(&task), &next_step);
    }
    let is_senders = task.from.machine == step.author.machine;
    if task.handoff.is_some() && !is_senders && !is_from_person(&step.author, step.entry) {
        let detail = format!(
            "Only a person or the machine of {} cancels its handoff",
            task.from
        );
        let next_step = format!(
            "Send it back with `hive handoff decline {id}`, or `hive task release {id}` if you \
             have accepted it."
        );
        return refuse(Code::IllegalStep, detail, &next_step);
    }
    let others = task.worker.iter().filter(|worker| **worker != step.author);
    let cancelled = others.map(|worker| Ruling::Cancelled {
        task: id,
        worker: worker.clone(),
        by: step.author.clone(),
        step: step.id,
    });
    let notices = cancelled.map(|ruling| ruling.entry()).collect();
    lifecycle::end(transaction, task, TaskState::Cancelled).await?;
    Ok(Ok(notices))
}
