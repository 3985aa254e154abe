//! The radar's work, on a thread of its own since comparing many worktrees takes a while.

mod captures;
mod schedule;

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use hive_protocol::names::WorkerId;
use tokio::{sync::Notify, time::sleep};

use self::captures::Captures;
use super::{RESCAN, Shared, every::Every};
use crate::{
    home::vault_id::VaultId,
    platform::clock::Millis,
    radar::{
        diff_cache::DiffCache,
        review::Review,
        warning,
        watched::{forget_unwatched, is_recent, links_with_radar, own_rows},
        worktrees::{Worktrees, live_workers},
    },
    store::{Db, edits, shared_worktrees},
    workstation::Workstation,
};

/// Every entry wakes the connector, and a flood of them must not keep this thread busy.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// After comparing, it pauses this many times as long as that took.
const PAUSE_PER_REVIEW: u32 = 3;

/// `workstation` has a connection to the state of its own.
pub async fn run(shared: &Shared, workstation: &Workstation) {
    let vaults = workstation.vaults();
    let forget = || {
        vaults
            .iter()
            .try_for_each(|vault| forget_unwatched(workstation, vault))
    };
    if links_with_radar(workstation).next().is_none() {
        return shared.record("radar", &forget());
    }
    let file_events = Arc::new(Notify::new());
    let mut captures = Captures::new(workstation, file_events.clone());
    let mut work = shared.work.subscribe();
    let mut rescans = Every::new(RESCAN);
    let mut reviewed = HashMap::new();
    let topic = |root: &Path| format!("radar:{}", root.display());
    loop {
        work.mark_unchanged();
        if rescans.is_due() {
            for root in captures.find_worktrees() {
                shared.record(&topic(&root), &Ok(()));
            }
            shared.record("radar", &forget());
        }
        shared.record("edits", &captures.note_activity());
        let round = Instant::now();
        while let Some((_, root)) = captures.next().filter(|(at, _)| *at <= round) {
            shared.record(&topic(&root), &captures.capture(&root).await);
        }
        let started = Instant::now();
        for vault in &vaults {
            let outcome = review(
                shared,
                workstation,
                vault,
                reviewed.entry(vault.clone()).or_default(),
            )
            .await;
            shared.record(&format!("overlaps:{}", vault.as_str()), &outcome);
        }
        sleep(
            SHORTEST_PAUSE
                .max(started.elapsed() * PAUSE_PER_REVIEW)
                .min(RESCAN),
        )
        .await;
        let next = captures.next().map_or(started + RESCAN, |(at, _)| at);
        tokio::select! {
            _ = work.changed() => {}
            () = file_events.notified() => {}
            () = tokio::time::sleep_until(next.into()) => {}
        }
    }
}

/// All that a vault's reviews depend on, in a form that is quick to read.
#[derive(PartialEq)]
struct Situation {
    own: Vec<(PathBuf, Millis)>,
    shared: BTreeSet<i64>,
    workers: Vec<(WorkerId, Option<PathBuf>)>,
    edits: Vec<(PathBuf, Millis)>,
}

impl Situation {
    fn of(workstation: &Workstation, db: &Db, vault: &VaultId) -> Result<Self> {
        let own = own_rows(workstation, db, vault)?.into_iter();
        let workers = live_workers(db, vault)?.into_iter();
        Ok(Self {
            own: own.map(|row| (row.root, row.changed_at)).collect(),
            shared: shared_worktrees::versions(db, vault)?,
            workers: workers.map(|worker| (worker.id, worker.root)).collect(),
            edits: edits::latest(db)?,
        })
    }
}

/// What is kept from one review of a vault to the next.
#[derive(Default)]
struct Reviewed {
    settled: Option<Situation>,
    cache: DiffCache,
}

/// Compares the vault's worktrees, unless nothing has changed since that last left no guess open.
async fn review(
    shared: &Shared,
    workstation: &Workstation,
    vault: &VaultId,
    Reviewed { settled, cache }: &mut Reviewed,
) -> Result<()> {
    let store = &workstation.store;
    let situation = store.read(|db| Situation::of(workstation, db, vault))?;
    if situation.own.is_empty() || settled.as_ref() == Some(&situation) {
        return Ok(());
    }
    let all = store.read(|db| Worktrees::load(workstation, db, vault))?;
    let mut is_settled = true;
    cache.begin_round();
    for own in &all.own {
        let review = Review::of(own, &all, cache).await;
        let saved = review.save(store, own)?;
        if saved.is_new {
            shared.summaries.send_replace(());
        }
        if is_recent(&own.row, all.now) {
            warning::send(store, vault, own, &review.warnings)?;
        }
        // The other worktrees here have yet to see a new summary.
        is_settled &= !(review.is_unsettled || (saved.is_new && all.own.len() > 1));
    }
    *settled = is_settled.then_some(situation);
    Ok(())
}
