//! The task queue, as a worker uses it.

mod next;
pub mod text;

use std::{collections::HashSet, path::PathBuf};

use anyhow::{Result, ensure};
use hive_protocol::{
    blob::Files,
    capability,
    entry::{NewEntry, Priority},
    limits,
    names::{Key, Kind, Role},
    problem::Code,
    task::{NewTask, Task, TaskQuery, TaskState, TaskStep, Tasks},
};
use serde::Serialize;
use uuid::Uuid;

pub use self::next::{Next, Outcome, next};
use super::roster;
use crate::{
    encryption::Routes,
    home::vault_id::VaultId,
    outbound::{self, attachments},
    relay::Failure,
    store::workers::Via,
    worker::session::{NotApplied, Session},
    workstation::Workstation,
};

/// Asking also shows that the relay is there, so that nothing is queued while it is away.
async fn routes<'a>(workstation: &'a Workstation, vault: &'a VaultId) -> Result<Routes<'a>> {
    let routes = workstation.routes(vault)?;
    routes.require(&capability::for_kind(Kind::TASK)).await?;
    Ok(routes)
}

pub struct Addition {
    pub text: String,
    pub terms: NewTask,
    pub priority: Option<Priority>,
    pub attachments: Vec<PathBuf>,
    pub key: Option<Key>,
}

pub async fn add(session: &Session, addition: Addition) -> Result<Task> {
    #[derive(Serialize)]
    struct Data {
        #[serde(flatten)]
        step: TaskStep,
        #[serde(flatten)]
        files: Files,
    }
    let routes = routes(&session.workstation, &session.scope.vault).await?;
    let data = Data {
        step: TaskStep::Add(addition.terms),
        files: attachments::keep_all(&session.workstation.home, &addition.attachments)?,
    };
    let entry = session.record(Kind::TASK, &data, addition.text)?;
    let row = session
        .submit(NewEntry {
            key: addition.key.unwrap_or_else(|| entry.key.clone()),
            priority: addition.priority,
            ..entry
        })
        .await?;
    Ok(routes.task(row.id).await?)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Done,
    Release,
    /// Releases it whoever has it.
    Reclaim,
    Cancel,
}

/// A task that went on as a handoff is ended as that. Repeating a `Done` or a `Cancel` does nothing.
pub async fn end(session: &Session, id: Uuid, ending: Ending, words: &str) -> Result<Task> {
    let is_refusal = |error: &anyhow::Error| {
        matches!(error.downcast_ref(), Some(NotApplied::Refused(_)))
            || error.downcast_ref().and_then(Failure::code) == Some(Code::NotFound)
    };
    match try_ending(session, id, ending, words).await {
        // A restore may have lost the step that took it.
        Err(error) if is_refusal(&error) => {
            outbound::tasks::supply_lost_steps(&session.workstation, &session.scope.vault).await?;
            try_ending(session, id, ending, words).await
        }
        outcome => outcome,
    }
}

async fn try_ending(session: &Session, id: Uuid, ending: Ending, words: &str) -> Result<Task> {
    let workstation = &session.workstation;
    let vault = &session.scope.vault;
    let routes = routes(workstation, vault).await?;
    let mut task = routes.task(id).await?;
    let mut followed = HashSet::new();
    while let Some(handoff) = task.handed_off_in.filter(|_| ending != Ending::Cancel) {
        ensure!(
            followed.insert(handoff),
            "the relay says that the handoffs of task {id} go round in a circle; tell its operator"
        );
        task = routes.task(handoff).await?;
    }
    let me = session.author();
    let attempt = task.current_attempt();
    let (step, usual_words, state) = match ending {
        Ending::Done => (TaskStep::Done(attempt), "Done.", TaskState::Done),
        Ending::Release => (TaskStep::Release(attempt), "Released.", TaskState::Open),
        Ending::Reclaim => (TaskStep::Reclaim(attempt), "Reclaimed.", TaskState::Open),
        Ending::Cancel => (
            TaskStep::Cancel { task: id },
            "Cancelled.",
            TaskState::Cancelled,
        ),
    };
    let is_repeat = task.state == state
        && (ending == Ending::Cancel
            || (ending == Ending::Done && task.worker.as_ref() == Some(&me)));
    if is_repeat {
        return Ok(task);
    }
    ensure!(
        attempt.attempt > 0 || ending == Ending::Cancel,
        NotApplied::Refused(text::never_taken(&task))
    );
    // Whoever added it wants to know that it is done, and whoever handed it off that it is not.
    let is_news = ending == Ending::Done || (ending == Ending::Release && task.handoff.is_some());
    let to = match is_news && task.from != me {
        true => roster::address_of(workstation, vault, &task.from).await?,
        false => None,
    };
    let body = if words.is_empty() { usual_words } else { words };
    let mut entry = session.record(Kind::TASK, &step, body)?;
    if session.worker.via == Via::Person && ending == Ending::Cancel {
        entry.role = Some(Role::HUMAN.into());
    }
    let reply_to = Some(task.id);
    session
        .submit(NewEntry {
            to,
            reply_to,
            ..entry
        })
        .await?;
    let worker = task.worker.clone().filter(|_| state != TaskState::Open);
    Ok(Task {
        state,
        machine_id: task.machine_id.filter(|_| worker.is_some()),
        worker,
        is_stalled: ending == Ending::Reclaim,
        ..task
    })
}

pub async fn list(workstation: &Workstation, vault: &VaultId, limit: u32) -> Result<Tasks> {
    let routes = routes(workstation, vault).await?;
    let mut tasks = Vec::new();
    let mut offset = 0;
    loop {
        let query = TaskQuery {
            offset: Some(offset),
            limit: Some(limit.saturating_sub(offset).min(limits::TASKS_PER_PAGE)),
            ..TaskQuery::default()
        };
        let (Tasks { tasks: page, total }, served) = routes.tasks(&query).await?;
        tasks.extend(page);
        offset += served as u32;
        if served == 0 || u64::from(offset) >= total.min(limit.into()) {
            return Ok(Tasks { tasks, total });
        }
    }
}

/// Those that this worker has taken, or is handing off.
pub async fn own(session: &Session) -> Result<Vec<Task>> {
    let query = TaskQuery {
        worker: Some(session.author()),
        ..TaskQuery::default()
    };
    let routes = routes(&session.workstation, &session.scope.vault).await?;
    Ok(routes.tasks(&query).await?.0.tasks)
}
