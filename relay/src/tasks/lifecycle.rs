//! The changes of state that tasks and handoffs share, with what each does to leases and to other
//! tasks.

use chrono::TimeDelta;
use hive_protocol::{
    handoff::DEFAULT_DEADLINE_SECONDS,
    problem::{Code, Rejection},
    ruling::Ruling,
    task::{Attempt, Task, TaskState},
};
use uuid::Uuid;

use super::store;
use crate::{
    error::Result,
    leases,
    log::{PendingAppend, VaultTransaction},
};

pub const SEE_LIST: &str = "`hive task list` shows where each task stands.";

pub async fn find(transaction: &mut VaultTransaction, id: Uuid) -> Result<Result<Task, Rejection>> {
    let missing =
        || Rejection::new(Code::OutOfTurn, format!("The vault has no task {id}")).then(SEE_LIST);
    Ok(store::load(transaction, id).await?.ok_or_else(missing))
}

pub fn describe(task: &Task) -> String {
    match (task.state, &task.worker, task.handed_off_in) {
        (TaskState::HandedOff, _, Some(handoff)) => {
            format!("The task went on as handoff {handoff}")
        }
        (TaskState::Taken | TaskState::Done, Some(worker), _) => {
            format!("The task is {} by {worker}", task.state.as_str())
        }
        (state, ..) => format!("The task is {}", state.as_str()),
    }
}

/// Refuses a step that is not about the attempt that is under way.
pub fn check_attempt(task: &Task, attempt: Attempt) -> Result<(), Rejection> {
    if attempt.attempt > task.attempt {
        let detail = "The relay does not have the step that took this task";
        return Err(Rejection::new(Code::OutOfTurn, detail));
    }
    if attempt.attempt < task.attempt || task.state != TaskState::Taken {
        let detail = format!("{}, so it is not this worker's to end", describe(task));
        return Err(Rejection::new(Code::IllegalStep, detail).then(SEE_LIST));
    }
    Ok(())
}

/// Refuses a step by anybody but the task's worker.
pub fn check_worker(
    task: &Task,
    attempt: Attempt,
    step: &PendingAppend<'_>,
) -> Result<(), Rejection> {
    check_attempt(task, attempt)?;
    if task.machine_id != Some(step.machine_id) || task.worker.as_ref() != Some(&step.author) {
        let detail = format!("{}, and not by {}", describe(task), step.author);
        return Err(Rejection::new(Code::IllegalStep, detail).then(SEE_LIST));
    }
    Ok(())
}

pub async fn free_leases(transaction: &mut VaultTransaction, task: &Task) -> Result<()> {
    let Some(worker) = task.worker.as_ref().filter(|_| !task.paths.is_empty()) else {
        return Ok(());
    };
    let still_needed = store::paths_beside(transaction, task).await?;
    let mut paths = task.paths.clone();
    paths.retain(|path| !still_needed.iter().any(|other| other.is_same(path)));
    leases::free(transaction, worker, &paths).await
}

/// Takes a task from its worker. A handoff is offered again for the usual time.
pub async fn reopen(
    transaction: &mut VaultTransaction,
    mut task: Task,
    is_stalled: bool,
) -> Result<()> {
    free_leases(transaction, &task).await?;
    if let Some(terms) = &mut task.handoff {
        terms.deadline = transaction.now + TimeDelta::seconds(DEFAULT_DEADLINE_SECONDS.into());
        terms.declined_by.clear();
    }
    let open = Task {
        state: TaskState::Open,
        worker: None,
        machine_id: None,
        handed_off_in: None,
        is_stalled,
        ..task
    };
    store::save(transaction, &open).await
}

/// The task is done, and so is each that it continues as a handoff. `step` is the entry that says so.
pub async fn finish(transaction: &mut VaultTransaction, mut task: Task, step: Uuid) -> Result<()> {
    let handoff = task.id;
    while let Some(earlier) = close(transaction, &mut task, TaskState::Done).await? {
        if earlier.from != task.from {
            let ruling = Ruling::DoneAsHandoff {
                task: earlier.id,
                from: earlier.from.clone(),
                handoff,
                step,
            };
            transaction.announce(&ruling.entry()).await?;
        }
        task = Task {
            worker: task.worker,
            machine_id: task.machine_id,
            ..earlier
        };
    }
    Ok(())
}

/// Ends a task that is not done. One that it continues as a handoff goes back to its worker.
pub async fn end(
    transaction: &mut VaultTransaction,
    mut task: Task,
    state: TaskState,
) -> Result<()> {
    let Some(earlier) = close(transaction, &mut task, state).await? else {
        return Ok(());
    };
    // Its earlier worker was told that the work had gone, and may have moved on.
    if task.attempt > 0 {
        return reopen(transaction, earlier, true).await;
    }
    let back = Task {
        state: TaskState::Taken,
        handed_off_in: None,
        ..earlier
    };
    store::save(transaction, &back).await
}

/// Returns the task that it continues.
async fn close(
    transaction: &mut VaultTransaction,
    task: &mut Task,
    state: TaskState,
) -> Result<Option<Task>> {
    match task.as_handoff().filter(|_| task.state == TaskState::Open) {
        Some(offer) => leases::hand_back(transaction, &offer).await?,
        None if task.state == TaskState::Taken => free_leases(transaction, task).await?,
        None => {}
    }
    task.state = state;
    task.waiting_for.clear();
    store::save(transaction, task).await?;
    store::update_dependants(transaction, task).await?;
    continued_by(transaction, task).await
}

async fn continued_by(transaction: &mut VaultTransaction, handoff: &Task) -> Result<Option<Task>> {
    let Some(id) = handoff.handoff.as_ref().and_then(|terms| terms.continues) else {
        return Ok(None);
    };
    Ok(store::load(transaction, id).await?.filter(|earlier| {
        earlier.state == TaskState::HandedOff && earlier.handed_off_in == Some(handoff.id)
    }))
}
