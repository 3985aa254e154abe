//! Tells a worktree's agents of its conflicts, each once.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{
    review::{Overlap, name_of},
    worktrees::Own,
};
use crate::{
    outbound::notice,
    store::{Db, Store, edits, workers::Worker},
};

const CONFLICTS_SHOWN: usize = 5;
const RANGES_SHOWN: usize = 3;

pub fn send(store: &Store, own: &Own, conflicts: &[Overlap]) -> Result<()> {
    if store.read(|db| untold(db, own, conflicts))?.is_empty() {
        return Ok(());
    }
    store.write_lazily(|db| {
        for (worker, conflicts) in untold(db, own, conflicts)?.into_values() {
            for conflict in &conflicts {
                edits::record_warning(db, worker, &identity(conflict))?;
            }
            notice::send(db, &worker.vault, Some(&worker.id), None, text(&conflicts))?;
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

/// The paths are this worktree's own, and an address has no room for a sentence.
fn text(conflicts: &[&Overlap]) -> String {
    let mut lines = vec!["Your changes will conflict when they are merged:".to_owned()];
    let shown = &conflicts[..conflicts.len().min(CONFLICTS_SHOWN)];
    lines.extend(shown.iter().map(|conflict| {
        let other = name_of(conflict.with.as_ref());
        format!(
            "- {}, {}, with {other}",
            conflict.path,
            place(&conflict.lines)
        )
    }));
    if conflicts.len() > shown.len() {
        let more = conflicts.len() - shown.len();
        lines.push(format!("- and {more} more, which `hive overlap` lists"));
    }
    if let Some(other) = shown.iter().find_map(|conflict| conflict.with.as_ref()) {
        lines.push(format!(
            "Agree who changes what: hive send --to {} '...'",
            other.address
        ));
    }
    if shown.iter().any(|conflict| conflict.with.is_none()) {
        lines.push("The trunk has been fetched, so you can merge it or rebase now.".into());
    }
    lines.join("\n")
}

/// Such as `lines 3-5, 9`.
pub fn place(ranges: &[[u32; 2]]) -> String {
    let mut shown: Vec<String> = ranges
        .iter()
        .take(RANGES_SHOWN)
        .map(|[first, last]| {
            if first == last {
                first.to_string()
            } else {
                format!("{first}-{last}")
            }
        })
        .collect();
    shown.extend((ranges.len() > RANGES_SHOWN).then(|| "...".into()));
    match ranges {
        [] => "the whole file".into(),
        [[first, last]] if first == last => format!("line {first}"),
        _ => format!("lines {}", shown.join(", ")),
    }
}
