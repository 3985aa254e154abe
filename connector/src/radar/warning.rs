//! Tells a worktree's agents, and the machine's webhooks, of its conflicts, each once.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{
    review::{Overlap, name_of},
    text,
    worktrees::Own,
};
use crate::{
    home::{vault_id::VaultId, webhook::Event},
    outbound::notice,
    store::{
        Db, Store, edits,
        notifications::{self, Notification},
        workers::Worker,
    },
};

pub fn send(store: &Store, vault: &VaultId, own: &Own, conflicts: &[Overlap]) -> Result<()> {
    notify_people(store, vault, own, conflicts)?;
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

fn notify_people(store: &Store, vault: &VaultId, own: &Own, conflicts: &[Overlap]) -> Result<()> {
    for conflict in conflicts {
        let subject = format!("{} {}", own.row.id, identity(conflict));
        if !store.read(|db| notifications::was_raised(db, vault, &subject))? {
            let title = format!(
                "A conflict with {} is predicted",
                name_of(conflict.with.as_ref())
            );
            let text = format!("Both are changing the same lines of {}.", conflict.path);
            let notification = Notification::new(Event::Conflict, title, &text);
            store.write_lazily(|db| notifications::raise(db, vault, &subject, &notification))?;
        }
    }
    Ok(())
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
