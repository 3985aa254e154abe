//! How overlaps are put to an agent or a person.

use hive_protocol::{terminal::table, time::stamp};

use super::{
    overlap::Report,
    review::{Overlap, Verdict, name_of},
};

const CONFLICTS_SHOWN: usize = 5;
const RANGES_SHOWN: usize = 3;

impl Report {
    /// `fence` is given the part that may hold other machines' text.
    pub fn text(&self, fence: impl Fn(&str) -> String) -> String {
        let overlaps = self.overlaps.iter().map(|it| {
            let (verdict, lines) = match it.verdict {
                Verdict::Conflict => ("conflict", place(&it.lines)),
                Verdict::SameFile if it.lines.is_empty() => ("same file", String::new()),
                Verdict::SameFile => ("same file", place(&it.lines)),
            };
            [
                verdict.into(),
                it.path.to_string(),
                name_of(it.with.as_ref()),
                lines,
            ]
        });
        let leases = self.leases.iter().map(|it| {
            let until = format!("until {}", stamp(it.expires_at));
            [
                "leased".into(),
                it.resource.to_string(),
                it.holder().to_string(),
                until,
            ]
        });
        let rows: Vec<[String; 4]> = overlaps.chain(leases).collect();
        let answer = if rows.is_empty() {
            "No overlap was found.".into()
        } else {
            fence(&table(["VERDICT", "PATH", "WITH", "WHERE"], rows))
        };
        [&[answer], &self.notes[..]].concat().join("\n")
    }
}

/// The paths are this worktree's own, and an address has no room for a sentence.
pub fn warning(conflicts: &[&Overlap]) -> String {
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
fn place(ranges: &[[u32; 2]]) -> String {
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
