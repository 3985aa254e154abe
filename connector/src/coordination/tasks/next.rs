//! Takes the next task: the relay names one, and an entry makes it this worker's.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::Result;
use hive_protocol::{
    entry::NewEntry,
    lease::Resource,
    limits,
    names::Kind,
    problem::Code,
    task::{NextRequest, NextTask, Task, TaskQuery, TaskState, TaskStep, Tasks},
    worktree::ChangeSummary,
};

use crate::{
    coordination::handoffs::{self, WorkOutOfReach},
    home::wakeup::Wakeup,
    outbound::{self, post::Origin},
    relay::Failure,
    store::{journal, shared_worktrees, vaults},
    worker::session::{NotApplied, Session},
};

/// Keeps many waiting workers from asking after every entry in a busy vault.
const SPACING: Duration = Duration::from_millis(200);
/// A task that is lost to another worker is followed by the next, but not for ever.
const MAX_REFUSALS: usize = 20;
/// Healing mostly takes a few seconds, which even a worker that does not wait can spare.
const HEALING_WAIT: Duration = Duration::from_secs(10);

pub struct Outcome {
    pub next: Next,
    /// Why each handoff was passed over.
    pub obstacles: BTreeSet<String>,
}

pub enum Next {
    Taken {
        task: Box<Task>,
        /// Where a handoff's changes were put.
        worktree: Option<PathBuf>,
        /// The task that a handoff goes back to.
        original: Option<Box<Task>>,
    },
    None,
    /// The queue waits for the machines to heal after a restore.
    Paused,
}

pub async fn next(session: &Session, wait: Duration) -> Result<Outcome> {
    let mut obstacles = BTreeSet::new();
    let started = Instant::now();
    let mut news = None;
    loop {
        let outcome = try_next(session, &mut obstacles).await;
        let wait = match &outcome {
            Ok(Next::None) => wait,
            Ok(Next::Paused) => wait.max(HEALING_WAIT),
            Err(error) if error.downcast_ref().is_some_and(Failure::is_outage) => wait,
            _ => Duration::ZERO,
        };
        let Some(left) = wait.checked_sub(started.elapsed()) else {
            return outcome.map(|next| Outcome { next, obstacles });
        };
        let news = news.get_or_insert_with(|| Wakeup::Readers.listen(&session.workstation.home));
        tokio::time::sleep(SPACING.min(left)).await;
        tokio::time::timeout(left, session.wait_for_news(news))
            .await
            .unwrap_or(Ok(()))?;
    }
}

async fn try_next(session: &Session, obstacles: &mut BTreeSet<String>) -> Result<Next> {
    let workstation = &session.workstation;
    let vault = &session.scope.vault;
    let routes = super::routes(workstation, vault).await?;
    let changed = match routes.encrypted() {
        Some(_) => paths_being_changed(session).await?,
        None => Vec::new(),
    };
    let mut refusals = 0;
    loop {
        let progress = workstation.store.read(|db| vaults::progress(db, vault))?;
        let request = NextRequest {
            worker: session.worker.id.clone(),
            role: session.worker.role.clone(),
            witness: progress.newest_cursor(),
            changed: changed.clone(),
        };
        let reserved = match routes.reserve_task(&request).await {
            Err(failure) if failure.code() == Some(Code::CursorDiverged) => {
                outbound::tasks::supply_lost_steps(workstation, vault).await?;
                return Ok(Next::Paused);
            }
            reserved => reserved?,
        };
        let task = match reserved {
            NextTask {
                task: Some(task), ..
            } => task,
            NextTask {
                is_paused: true, ..
            } => return Ok(Next::Paused),
            NextTask { .. } => return Ok(Next::None),
        };
        refusals += 1;
        match take(session, task).await {
            Err(error)
                if refusals < MAX_REFUSALS
                    && matches!(error.downcast_ref(), Some(NotApplied::Refused(_))) => {}
            Err(error) if refusals < MAX_REFUSALS && error.is::<WorkOutOfReach>() => {
                obstacles.insert(format!("Passed over: {error:#}."));
            }
            outcome => return outcome,
        }
    }
}

/// The paths of open tasks that other workers are changing. The relay knows the paths, but cannot
/// read an encrypted vault's summaries.
async fn paths_being_changed(session: &Session) -> Result<Vec<Resource>> {
    let (workstation, vault) = (&session.workstation, &session.scope.vault);
    let changed = workstation.store.read(|db| {
        let mut changed = Vec::new();
        for row in shared_worktrees::all(db, vault)? {
            let summary = ChangeSummary::parse(
                &shared_worktrees::summary(db, vault, row.id)?.unwrap_or_default(),
            );
            changed.extend(
                summary
                    .iter()
                    .flat_map(|it| it.changed_by_others(&row.machine, &session.author())),
            );
        }
        Ok(changed)
    })?;
    if changed.is_empty() {
        return Ok(Vec::new());
    }
    let (Tasks { tasks, .. }, _) = workstation
        .routes(vault)?
        .tasks(&TaskQuery::default())
        .await?;
    let open = tasks
        .into_iter()
        .filter(|task| task.state == TaskState::Open);
    let is_changed = |path: &Resource| {
        let pattern = path.pattern();
        changed.iter().any(|other| other.overlaps(&pattern))
    };
    Ok(open
        .flat_map(|task| task.paths)
        .filter(is_changed)
        .take(limits::LEASES_PER_REQUEST)
        .collect())
}

async fn take(session: &Session, task: Task) -> Result<Next> {
    let attempt = task.next_attempt();
    let original = original_of(session, &task).await;
    let step = |step, body| {
        anyhow::Ok(NewEntry {
            reply_to: Some(task.id),
            ..session.record(Kind::TASK, &step, body)?
        })
    };
    let taken = match task.handoff {
        Some(_) => handoffs::accept(session, task.id, "", None)
            .await
            .map(|it| it.worktree),
        None => session
            .submit(step(TaskStep::Take(attempt), "Taken.")?)
            .await
            .map(|_| None),
    };
    // A worker that is not told of its task must not have it.
    if taken
        .as_ref()
        .is_err_and(|error| matches!(error.downcast_ref(), Some(NotApplied::NoRuling)))
    {
        let release = step(
            TaskStep::Release(attempt),
            "Released: the relay's answer came too late.",
        )?;
        session.post(release, Origin::default())?;
        return Err(anyhow::Error::from(NotApplied::NoRuling)
            .context("you have no task; if the relay gives you one late, it is released at once"));
    }
    let me = session.workstation.credentials(&session.scope.vault)?;
    let task = task.taken(attempt.attempt, session.author(), me.machine_id);
    let worktree = taken?;
    if task.handoff.is_some() && !session.is_subagent {
        let offer = session
            .workstation
            .store
            .read(|db| journal::position_of(db, task.id))?;
        session.mark_shown(offer)?;
    }
    Ok(Next::Taken {
        task: task.into(),
        worktree,
        original: original.map(Box::new),
    })
}

/// A handoff's summary says what remains, and the task that it continues says what is wanted.
async fn original_of(session: &Session, task: &Task) -> Option<Task> {
    let routes = session.workstation.routes(&session.scope.vault).ok()?;
    let mut original = routes.task(task.handoff.as_ref()?.continues?).await.ok()?;
    while let Some(earlier) = original.handoff.as_ref().and_then(|it| it.continues) {
        original = routes.task(earlier).await.ok()?;
    }
    Some(original)
}
