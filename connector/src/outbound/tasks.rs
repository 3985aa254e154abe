//! What the connector tells the task queue unasked: that a worker has ended, and that this machine
//! has healed after a restore.

use std::time::{Duration, Instant};

use anyhow::Result;
use hive_protocol::{
    address::Author,
    capability,
    log::ReadQuery,
    names::{Key, Kind},
    problem::Code,
    task::{HealingReport, Task, TaskQuery, TaskState},
};

use super::{
    heal_after_restore,
    post::{self, Origin},
    push_until,
};
use crate::{
    home::vault_id::VaultId,
    relay::LONG_TIMEOUT,
    store::{
        Db, outbox, vaults,
        workers::{self, Worker},
    },
    workstation::Workstation,
};

/// Well within the minute that the relay waits for a silent machine.
const PROGRESS_SPACING: Duration = Duration::from_secs(10);

/// Returns the tasks of a finished worker to the queue. Returns whether one may yet come back to it,
/// because it is offered in a handoff.
pub async fn reclaim_from(
    workstation: &Workstation,
    worker: &Worker,
    author: Author,
) -> Result<bool> {
    let routes = workstation.routes(&worker.vault)?;
    if !routes.has(&capability::for_kind(Kind::TASK)).await? {
        return Ok(false);
    }
    let query = TaskQuery {
        worker: Some(author),
        ..TaskQuery::default()
    };
    let (held, served) = routes.tasks(&query).await?;
    let mut may_come_back = held.total > served as u64;
    for task in held.tasks {
        match (task.state, task.handed_off_in) {
            (TaskState::Taken, _) => reclaim(workstation, worker, &task)?,
            (_, Some(handoff)) => may_come_back |= routes.task(handoff).await?.attempt == 0,
            _ => {}
        }
    }
    Ok(may_come_back)
}

fn reclaim(workstation: &Workstation, worker: &Worker, task: &Task) -> Result<()> {
    let key = Key::nearest(&format!("ended:{}:{}", task.id, task.attempt));
    let entry = task
        .current_attempt()
        .reclaiming(key, worker.id.clone(), "its worker has ended");
    workstation.store.write(|db| {
        if workers::by_number(db, worker.number)?.is_none_or(|now| now.finished) {
            post::post(workstation, db, &worker.vault, entry, Origin::default())?;
        }
        Ok(())
    })
}

/// For a command, which cannot wait for the connector to notice a restore and may run without one.
pub async fn supply_lost_steps(workstation: &Workstation, vault: &VaultId) -> Result<()> {
    let progress = workstation.store.read(|db| vaults::progress(db, vault))?;
    let query = ReadQuery {
        last: Some(0),
        witness: progress.newest_cursor(),
        ..ReadQuery::default()
    };
    match workstation.routes(vault)?.read(&query).await {
        Err(failure) if failure.code() == Some(Code::CursorDiverged) => workstation
            .store
            .write(|db| heal_after_restore(db, vault, progress.epoch))?,
        page => drop(page?),
    }
    let is_supplied = |db: &Db| Ok(!outbox::has_waiting_task_steps(db, vault)?);
    push_until(
        workstation,
        std::slice::from_ref(vault),
        LONG_TIMEOUT,
        is_supplied,
    )
    .await?;
    HealingReporter::default().report(workstation, vault).await
}

/// The queue is paused after a restore until each machine has made this report.
#[derive(Default)]
pub struct HealingReporter {
    healed_epoch: Option<i64>,
    last_progress: Option<Instant>,
}

impl HealingReporter {
    pub async fn report(&mut self, workstation: &Workstation, vault: &VaultId) -> Result<()> {
        let unreported = workstation.store.read(|db| {
            let progress = vaults::progress(db, vault)?;
            if self.healed_epoch == Some(progress.epoch) {
                return Ok(None);
            }
            Ok(Some((
                progress,
                !outbox::has_waiting_task_steps(db, vault)?,
            )))
        })?;
        let is_recent = self
            .last_progress
            .is_some_and(|at| at.elapsed() < PROGRESS_SPACING);
        let Some((progress, is_done)) = unreported.filter(|(_, is_done)| *is_done || !is_recent)
        else {
            return Ok(());
        };
        let report = HealingReport {
            is_done,
            witness: progress.newest_cursor(),
        };
        match workstation.routes(vault)?.report_healing(&report).await {
            // An older relay has no queue.
            Err(failure) if failure.code() == Some(Code::NotFound) => {}
            // The fetching loop finds that out too, and starts a new epoch.
            Err(failure) if failure.code() == Some(Code::CursorDiverged) => return Ok(()),
            outcome => outcome?,
        }
        self.healed_epoch = is_done.then_some(progress.epoch);
        self.last_progress = Some(Instant::now());
        Ok(())
    }
}
