//! The connector's work on this machine's files, on a thread of its own since it waits for locks.

use std::{path::Path, sync::mpsc::Receiver, time::Duration};

use anyhow::Result;

use super::{RESCAN, Shared, every::Every};
use crate::{
    home::{control, wakeup::watch_folder},
    leanctx::{self, Adapter, Install, SyncOutcome},
    outbound::notice,
    platform::files::FileVersion,
    redaction,
    store::{
        journal, recovery,
        recovery::{RESUME_FILE, ResumePoints},
        retention, workers,
    },
    worker::agent,
    workstation::Workstation,
};

/// Catches what no event announces, such as a bus agent's process ending.
const FULL_PASS: Duration = Duration::from_secs(10);
const PRUNING: Duration = Duration::from_secs(600);

/// `workstation` has a connection to the state of its own, so that a long read here holds up
/// nothing.
pub fn run(shared: &Shared, workstation: &Workstation, wakes: &Receiver<()>) {
    shared.record("loss", &tell_of_loss(workstation));
    shared.record("friction", &workstation.adopt_friction());
    let mut adapter = Adapter::new(workstation);

    let mut resume_points = ResumePoints::new();
    let mut rescans = Every::new(RESCAN);
    let mut full_passes = Every::new(FULL_PASS);
    let mut prunings = Every::new(PRUNING);
    let mut watched = None;
    let mut watcher = None;
    let mut is_woken = true;
    let mut has_erasure_failed = false;
    while !shared.ending.is_cancelled() {
        let is_full = full_passes.is_due();
        if is_full && Install::find(&workstation.config) != adapter.install {
            adapter = Adapter::new(workstation);
            // The new adapter must have seen the files before it prunes.
            rescans = Every::new(RESCAN);
        }
        // LeanCTX may be installed later, or have its folder removed and made again.
        let folder = adapter.install.agents_dir();
        let inode = FileVersion::of(&folder).map(|stamp| stamp.inode);
        if inode != watched || (is_full && watcher.is_none()) {
            let wake = shared.local_work.clone();
            (watched, watcher) = (
                inode,
                inode.and_then(|_| {
                    watch_folder(&folder, leanctx::WATCHED_FILES.into(), move || {
                        _ = wake.try_send(())
                    })
                }),
            );
        }

        if is_woken || is_full || adapter.has_news() {
            let pass = adapter.sync(workstation, true);
            shared.record("bus", &pass);
            if pass.is_ok_and(|pass| pass == SyncOutcome::Unfinished) {
                shared.local_work.try_send(()).ok();
            }
        }
        // A failure is not tried again at each wake, since the attempt rewrites the whole state.
        if is_full || !has_erasure_failed {
            let erased = redaction::erase_traces(workstation, &mut adapter);
            has_erasure_failed = erased.is_err();
            shared.record("redactions", &erased);
        }
        if rescans.is_due() {
            shared.record("workers", &agent::record_ended(workstation));
            // Nobody waits for these, so their many files are not watched.
            shared.record("memory", &adapter.memory.sync(workstation, true));
        }
        if is_full {
            shared.record("upkeep", &tidy(workstation, &mut resume_points));
        }
        if prunings.is_due() {
            shared.record("pruning", &prune(workstation, &mut adapter));
        }
        is_woken = wakes.recv_timeout(RESCAN).is_ok();
    }
}

/// Whose entries a damaged state has lost is not known, so every worker is told.
fn tell_of_loss(workstation: &Workstation) -> Result<()> {
    workstation.store.write_lazily(|db| {
        let Some(loss) = recovery::take_untold_loss(db)? else {
            return Ok(());
        };
        let tell = |vault| notice::send(db, vault, None, None, loss.clone());
        workstation.vaults().iter().try_for_each(tell)
    })
}

fn tidy(workstation: &Workstation, saved: &mut ResumePoints) -> Result<()> {
    let mut points = ResumePoints::new();
    workstation.store.read(|db| {
        for vault in &workstation.vaults() {
            points.extend(
                journal::resume_point(db, vault)?.map(|point| (vault.as_str().into(), point)),
            );
        }
        Ok(())
    })?;
    if points != *saved && !points.is_empty() {
        workstation.home.write_json(RESUME_FILE, &points)?;
        *saved = points;
    }
    control::trim_log(&workstation.home);
    Ok(())
}

fn prune(workstation: &Workstation, adapter: &mut Adapter) -> Result<()> {
    workstation.store.write_in_turns(retention::prune)?;
    // Under the write lock, so that no worker appears between the list and the removal.
    workstation.store.write_lazily(|db| {
        let remembered = workers::numbers(db)?;
        workstation
            .home
            .remove_worker_lock_files(|worker| !remembered.contains(&worker));
        adapter.forget_old_posts(db)
    })?;
    let is_gone = |root: &Path| root.try_exists().is_ok_and(|exists| !exists);
    adapter.memory.remove_copies(workstation, is_gone)
}
