//! Decides whether two changes to one file will conflict, as git's merge would. It is pure.

use hive_protocol::worktree::{FileChange, FileStatus, Hunk};
use serde::Serialize;

use super::lines;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Conflict,
    SameFile,
}

pub struct Judgement {
    pub verdict: Verdict,
    /// In a conflict, my hunks that collide; there are none if it is about the whole file.
    /// Otherwise, theirs.
    pub hunks: Vec<Hunk>,
}

impl Judgement {
    pub fn same_file(hunks: &[Hunk]) -> Self {
        Self {
            verdict: Verdict::SameFile,
            hunks: hunks.into(),
        }
    }

    fn of_whole_file(is_conflict: bool) -> Self {
        let verdict = if is_conflict {
            Verdict::Conflict
        } else {
            Verdict::SameFile
        };
        Self {
            verdict,
            hunks: Vec::new(),
        }
    }
}

/// `their_hunks` are counted in the lines of my base.
pub fn judge(mine: &FileChange, theirs: &FileChange, their_hunks: &[Hunk]) -> Judgement {
    let both = [mine, theirs];
    let are_known = both.iter().all(|file| file.hunks.is_some());
    let deletions = both
        .iter()
        .filter(|file| file.status == FileStatus::Deleted)
        .count();
    if deletions > 0 {
        // In a list of names alone, a rename looks like a deletion.
        let is_sure = both
            .iter()
            .any(|file| file.status == FileStatus::Deleted && file.hunks.is_some());
        return Judgement::of_whole_file(deletions == 1 && is_sure);
    }
    if mine.path != theirs.path && both.iter().all(|file| file.renamed_from.is_some()) {
        return Judgement::of_whole_file(true);
    }
    let differ = mine.content != theirs.content;
    let is_inside =
        |file: &FileChange, other: &FileChange| file.folders().any(|it| it == other.path.as_str());
    let are_new = both.iter().all(|file| file.is_new_path());
    if are_new && (is_inside(mine, theirs) || is_inside(theirs, mine)) {
        return Judgement::of_whole_file(true);
    }
    if mine.path == theirs.path && mine.old_path() != theirs.old_path() {
        // Two files that were only renamed have no content to tell them apart by.
        return Judgement::of_whole_file(
            are_new && are_known && (differ || mine.content.is_none()),
        );
    }
    // A file that was only renamed, or made executable, has no content of its own.
    if !differ || both.iter().any(|file| file.content.is_none()) || !are_known {
        return Judgement::same_file(their_hunks);
    }
    if mine.is_binary || theirs.is_binary {
        return Judgement::of_whole_file(true);
    }
    let collides = |hunk: &&Hunk| lines::touching(their_hunks, hunk).any(|other| other != *hunk);
    let hunks: Vec<Hunk> = mine
        .hunks
        .iter()
        .flatten()
        .filter(collides)
        .copied()
        .collect();
    if hunks.is_empty() {
        Judgement::same_file(their_hunks)
    } else {
        Judgement {
            verdict: Verdict::Conflict,
            hunks,
        }
    }
}
