//! How the trunk changed files between two worktrees' bases. Only a machine that has both commits
//! can work that out, so it shares what it finds.

use std::collections::{BTreeMap, HashMap};

use hive_protocol::{
    lease::Resource,
    run::CommitId,
    worktree::{BaseDiff, FileChange, Fingerprint, Hunk},
};

use super::{
    key::RepositoryKey,
    lines,
    pairs::Pair,
    repository::{MOST_PATHS, Repository},
};

/// A file's blob in the older base and in the newer.
type Blobs = (Option<Fingerprint>, Option<Fingerprint>);

#[derive(Default)]
pub struct BaseDiffs {
    diffs: Vec<BaseDiff>,
    by_blobs: HashMap<Blobs, usize>,
    by_paths: BTreeMap<[Resource; 2], usize>,
}

/// The base diff that lies between the two sides of a pair.
#[derive(Clone, Copy)]
pub struct Between<'a> {
    pub diff: &'a BaseDiff,
    pub is_mine_newer: bool,
}

impl BaseDiffs {
    pub fn of(diffs: &[BaseDiff]) -> Self {
        let mut all = Self::default();
        all.extend(diffs.iter().cloned());
        all
    }

    pub fn extend(&mut self, diffs: impl IntoIterator<Item = BaseDiff>) {
        for diff in diffs {
            let index = self.diffs.len();
            let by_blobs = *self.by_blobs.entry((diff.old, diff.new)).or_insert(index);
            let by_paths = diff
                .renamed
                .clone()
                .map(|paths| *self.by_paths.entry(paths).or_insert(index));
            if by_blobs == index || by_paths == Some(index) {
                self.diffs.push(diff);
            }
        }
    }

    pub fn all(&self) -> &[BaseDiff] {
        &self.diffs
    }

    pub fn renames(&self) -> impl Iterator<Item = &BaseDiff> {
        self.by_paths.values().map(|index| &self.diffs[*index])
    }

    pub fn between(&self, Pair { mine, theirs }: &Pair) -> Option<Between<'_>> {
        if mine.base == theirs.base {
            return None;
        }
        let find = |blobs, is_mine_newer| {
            let diff = &self.diffs[*self.by_blobs.get(&blobs)?];
            Some(Between {
                diff,
                is_mine_newer,
            })
        };
        find((theirs.base, mine.base), true).or_else(|| find((mine.base, theirs.base), false))
    }

    /// Those that the other side of a pair needs.
    pub fn used_by(&self, pair: &Pair) -> impl Iterator<Item = &BaseDiff> {
        let [mine, theirs] = [pair.mine, pair.theirs].map(FileChange::old_path);
        let orders = (mine != theirs).then(|| {
            [
                [mine.clone(), theirs.clone()],
                [theirs.clone(), mine.clone()],
            ]
        });
        let renames = orders
            .into_iter()
            .flatten()
            .filter_map(|paths| self.by_paths.get(&paths));
        renames
            .map(|index| &self.diffs[*index])
            .chain(self.between(pair).map(|between| between.diff))
    }
}

impl Between<'_> {
    /// Counts the other side's hunks in the lines of my base.
    pub fn to_my_base(self, theirs: &[Hunk]) -> Vec<Hunk> {
        if self.is_mine_newer {
            lines::moved(theirs, &self.diff.hunks)
        } else {
            lines::moved(theirs, &lines::inverted(&self.diff.hunks))
        }
    }

    /// Whether the older side's change to the file is in the newer base already.
    pub fn holds_older_change(self, pair: &Pair) -> bool {
        let older = if self.is_mine_newer {
            pair.theirs
        } else {
            pair.mine
        };
        lines::are_among(older.hunks.as_deref(), &self.diff.hunks)
    }
}

/// The two bases with the older first. `None` if this repository lacks theirs.
pub async fn in_order(
    repository: &Repository,
    mine: &CommitId,
    theirs: &CommitId,
) -> Option<[CommitId; 2]> {
    let common = repository
        .merge_base(mine.as_str(), theirs.as_str())
        .await?;
    let ordered = if common == *mine {
        [mine, theirs]
    } else {
        [theirs, mine]
    };
    Some(ordered.map(Clone::clone))
}

pub async fn compute(
    repository: &Repository,
    key: &RepositoryKey,
    [old, new]: &[CommitId; 2],
    paths: &[&str],
) -> Vec<BaseDiff> {
    let paths = &paths[..paths.len().min(MOST_PATHS)];
    let diffs = repository
        .changes_between(old.as_str(), new.as_str(), paths, key)
        .await;
    let diffs = diffs.into_iter().flatten().filter_map(|diff| {
        let FileChange {
            path,
            renamed_from,
            base,
            hunks,
            ..
        } = diff.change;
        Some(BaseDiff {
            renamed: renamed_from.map(|from| [from, path]),
            old: base,
            new: diff.blob,
            hunks: hunks?,
        })
    });
    diffs.collect()
}
