//! Tells a worktree's agents of its conflicts, each once.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{review::Overlap, text, worktrees::Own};
use crate::{
    outbound::notice,
    store::{Db, Store, edits, workers::Worker},
};

pub fn send(store: &Store, own: &Own, conflicts: &[Overlap]) -> Result<()> {
    if store.read(|db| untold(db, own, conflicts))?.is_empty() {
        return Ok(());
    }
    store.write_lazily(|db| {
        for (worker, conflicts) in untold(db, own, conflicts)?.into_values() {
            for conflict in &conflicts {
                edits::record_warning(db, worker, &identity(conflict))?;
            }
            notice::send(
                db,
                &worker.vault,
                Some(&worker.id),
                None,
                text::warning(&conflicts),
            )?;
        }
        Ok(())
    })
}

type ByWorker<'a> = BTreeMap<i64, (&'a Worker, Vec<&'a Overlap>)>;

fn untold<'a>(db: &Db, own: &'a Own, conflicts: &'a [Overlap]) -> Result<ByWorker<'a>> {
    let mut untold = ByWorker::new();
    for conflict in conflicts {
        for worker in own.workers_on(conflict.path.as_str()) {
            if !edits::was_warned(db, worker, &identity(conflict))? {
                untold
                    .entry(worker.number)
                    .or_insert((worker, Vec::new()))
                    .1
                    .push(conflict);
            }
        }
    }
    Ok(untold)
}

/// Once the trunk has a new version of the file, a conflict in it is a new one.
fn identity(conflict: &Overlap) -> String {
    let (path, blob) = &conflict.origin;
    let other = conflict
        .with
        .as_ref()
        .map(|other| other.id)
        .unwrap_or_default();
    let blob = blob.map(|blob| blob.to_string()).unwrap_or_default();
    format!("{other} {blob} {path}")
}
