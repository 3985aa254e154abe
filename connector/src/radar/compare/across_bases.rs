//! Pairs the files of two worktrees that left the trunk at different commits.

use std::time::Instant;

use hive_protocol::worktree::{ChangeSummary, FileChange, FileStatus};

use super::Comparer;
use crate::radar::{
    base_diffs::{self, BaseDiffs},
    pairs::Pair,
};

impl<'a> Comparer<'a> {
    /// Asks git for the base diffs that neither this machine knows nor the other has `shared`.
    pub(super) async fn pair_across_bases(
        &mut self,
        other: &'a ChangeSummary,
        shared: &BaseDiffs,
    ) -> Vec<Pair<'a>> {
        let own = &self.own.capture.summary;
        let pair_up = |this: &Self| {
            this.index
                .pair(&other.files, this.known.renames().chain(shared.renames()))
        };
        let (pairs, unpaired) = pair_up(self);
        let lacks_their_base = self.base_orders.get(other.base.as_str()) == Some(&None);
        if own.files.is_empty() || lacks_their_base || Instant::now() > self.git_deadline {
            return pairs;
        }
        let is_unknown = |pair: &&Pair| {
            pair.needs_base_diff() && self.known.between(pair).or(shared.between(pair)).is_none()
        };
        let unknown = pairs
            .iter()
            .filter(is_unknown)
            .flat_map(|pair| [pair.mine, pair.theirs]);
        let mut wanted: Vec<&FileChange> = unknown.collect();
        // A file that is not here under their name for it may be here under another.
        let is_absent = |file: &&FileChange| {
            file.status != FileStatus::Added
                && !self.own.row.root.join(file.old_path().as_str()).exists()
        };
        let absent: Vec<_> = unpaired.into_iter().filter(is_absent).collect();
        if !absent.is_empty() {
            wanted.extend(absent.into_iter().chain(&own.files));
        }
        if wanted.is_empty() {
            return pairs;
        }
        let bases = base_diffs::in_order(&self.repository, &own.base, &other.base).await;
        if let Some(bases) = &bases {
            let paths: Vec<&str> = wanted.iter().map(|file| file.old_path().as_str()).collect();
            self.known.extend(
                base_diffs::compute(&self.repository, &self.own.capture.key, bases, &paths).await,
            );
        }
        self.base_orders.insert(other.base.as_str(), bases);
        pair_up(self).0
    }
}
