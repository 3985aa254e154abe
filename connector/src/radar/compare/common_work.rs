//! Work that two worktrees have in common is no conflict, though it is not in both their bases.

use std::{collections::HashMap, sync::Arc};

use hive_protocol::{
    lease::Resource,
    worktree::{ChangeSummary, FileChange, Fingerprint, SinceCommit},
};

use super::{Comparer, Finding, hunks_of};
use crate::{
    platform::checkout::Checkout,
    radar::{
        lines, patch,
        rule::{self, Verdict},
        untracked::changes_with_untracked,
        worktrees::Peer,
    },
};

fn by_path(files: &[FileChange]) -> HashMap<&Resource, &FileChange> {
    files.iter().map(|file| (&file.path, file)).collect()
}

impl Comparer<'_> {
    /// Whether all that one worktree has changed is in the other's base, as after a squash merge.
    /// With anything left, it will be merged again, and git will then see the conflict.
    pub(super) async fn is_merged(&mut self, older: &Peer, newer: &Peer) -> bool {
        let capture = &self.own.capture;
        let [old, new] = [older, newer].map(|it| it.summary.base.as_str());
        let diff = async {
            let diffs = self
                .repository
                .changes_between(old, new, &[], &capture.key)
                .await;
            diffs.ok().map(patch::changes)
        };
        let in_trunk = self
            .cache
            .get(format!("{old}..{new}"), diff)
            .await
            .unwrap_or_default();
        let in_trunk = by_path(&in_trunk);
        let is_merged = older.summary.files.iter().all(|file| {
            in_trunk.get(&file.path).is_some_and(|it| {
                (it.status, it.content) == (file.status, file.content)
                    || lines::are_among(file.hunks.as_deref(), hunks_of(it))
            })
        });
        if is_merged && older.id != self.own.peer.id {
            self.evidence
                .merged
                .push(self.hash_of_changes(&older.summary));
        }
        is_merged
    }

    /// A worktree's id would not do, since it may change more while the other machine is away.
    pub(super) fn hash_of_changes(&self, summary: &ChangeSummary) -> Fingerprint {
        let files: Vec<_> = summary
            .files
            .iter()
            .map(|it| (&it.path, it.status, it.content))
            .collect();
        let json = serde_json::to_vec(&(&summary.base, files)).unwrap_or_default();
        self.own.capture.key.fingerprint(&json)
    }

    /// Git merges two branches from the last commit that they share, so the conflicts in the files
    /// which such commits changed are judged again from there.
    pub(super) async fn judge_from_common_commit(
        &mut self,
        other: &ChangeSummary,
        findings: &mut [Finding<'_>],
    ) {
        let commits = &self.own.capture.summary.commits;
        let Some(&commit) = commits.iter().find(|it| other.commits.contains(it)) else {
            return;
        };
        let Some(mine) = self.changes_since(commit).await else {
            return;
        };
        let mine = by_path(&mine);
        self.share_since(
            commit,
            findings
                .iter()
                .filter_map(|it| mine.get(&it.pair.mine.path).copied()),
        );
        let theirs = other.since_commits.iter().find(|it| it.commit == commit);
        let theirs = theirs.map(|since| by_path(&since.files));
        for finding in findings.iter_mut().filter(|it| it.is_conflict()) {
            let mine = mine.get(&finding.pair.mine.path);
            if mine.is_some_and(|it| it.base == finding.pair.mine.base) {
                continue;
            }
            finding.is_guess = mine.is_some() && theirs.is_none();
            finding.verdict = Verdict::SameFile;
            let theirs = theirs
                .as_ref()
                .and_then(|it| it.get(&finding.pair.theirs.path));
            if let Some((mine, theirs)) = mine.zip(theirs) {
                let judgement = rule::judge(mine, theirs, hunks_of(theirs));
                finding.verdict = judgement.verdict;
                finding.lines = lines::numbers(&judgement.hunks, hunks_of(mine));
            }
        }
    }

    async fn changes_since(&mut self, commit: Fingerprint) -> Option<Arc<[FileChange]>> {
        let own = self.own;
        let diff = async {
            let checkout = Checkout::containing(&own.row.root)?;
            let commit = self.repository.git.commit(&commit.to_string()).await.ok()?;
            let mut notes = Vec::new();
            changes_with_untracked(
                &self.repository,
                &checkout,
                &commit,
                &own.capture.key,
                &mut notes,
            )
            .await
            .ok()
        };
        self.cache
            .get(
                format!("{commit}..{} at {}", own.row.id, own.row.changed_at),
                diff,
            )
            .await
    }

    fn share_since<'b>(
        &mut self,
        commit: Fingerprint,
        files: impl Iterator<Item = &'b FileChange>,
    ) {
        let shared = &mut self.evidence.since_commits;
        let earlier = shared
            .extract_if(.., |it| it.commit == commit)
            .flat_map(|it| it.files);
        let mut files: Vec<FileChange> = earlier.chain(files.cloned()).collect();
        files.sort_by(|one, other| one.path.cmp(&other.path));
        files.dedup();
        shared.push(SinceCommit { commit, files });
    }
}
