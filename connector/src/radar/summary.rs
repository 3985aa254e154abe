//! Cuts a summary down to the size that the relay takes. It is pure.

use std::collections::BTreeSet;

use hive_protocol::{
    lease::Resource,
    limits,
    worktree::{ChangeSummary, FileChange},
};
use serde::Serialize;

fn bytes(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// Drops the lines of the files that have the most, and then whole files. The `contested` ones,
/// which others have changed too, go last. Returns whether it fitted as it was.
pub fn fit(summary: &mut ChangeSummary, contested: &BTreeSet<&Resource>) -> bool {
    let mut excess = bytes(summary).saturating_sub(limits::SUMMARY_BYTES);
    if excess == 0 {
        return true;
    }
    let hunk_count = |hunks: &Option<Vec<_>>| hunks.as_ref().map_or(0, Vec::len);
    summary
        .files
        .sort_by_key(|it| (!contested.contains(&it.path), hunk_count(&it.hunks)));
    let mut uncontested = summary.files.split_off(
        summary
            .files
            .partition_point(|it| contested.contains(&it.path)),
    );
    drop_lines(&mut uncontested, &mut excess);
    drop_items(&mut uncontested, &mut excess);
    drop_items(&mut summary.since_commits, &mut excess);
    drop_items(&mut summary.base_diffs, &mut excess);
    drop_lines(&mut summary.files, &mut excess);
    drop_items(&mut summary.files, &mut excess);
    summary.files.extend(uncontested);
    false
}

fn drop_lines(files: &mut [FileChange], excess: &mut usize) {
    for file in files.iter_mut().rev() {
        if *excess == 0 {
            return;
        }
        let before = bytes(file);
        (file.hunks, file.base, file.content) = (None, None, None);
        *excess = excess.saturating_sub(before - bytes(file));
    }
}

fn drop_items(list: &mut Vec<impl Serialize>, excess: &mut usize) {
    while let Some(last) = list.pop_if(|_| *excess > 0) {
        *excess = excess.saturating_sub(bytes(&last));
    }
}
