//! Compares one worktree with another, or with the trunk.

mod across_bases;
mod common_work;

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use hive_protocol::{
    run::CommitId,
    worktree::{FileChange, Fingerprint, Hunk, SinceCommit},
};

use super::{
    base_diffs::BaseDiffs,
    diff_cache::DiffCache,
    lines,
    pairs::{FileIndex, Pair},
    repository::Repository,
    rule::{self, Judgement, Verdict},
    worktrees::{Own, Peer},
};

/// After this long, the remaining worktrees are compared without asking git about their bases.
const TIME_FOR_GIT: Duration = Duration::from_secs(2);

/// A file that both sides have changed.
pub struct Finding<'a> {
    pub pair: Pair<'a>,
    pub verdict: Verdict,
    pub lines: Vec<[u32; 2]>,
    /// The verdict needs something that the other machine has yet to share.
    pub is_guess: bool,
}

impl<'a> Finding<'a> {
    fn new(pair: Pair<'a>, judgement: &Judgement) -> Self {
        let lines = lines::numbers(&judgement.hunks, hunks_of(pair.mine));
        Self {
            pair,
            verdict: judgement.verdict,
            lines,
            is_guess: false,
        }
    }

    fn is_conflict(&self) -> bool {
        self.verdict == Verdict::Conflict
    }
}

fn hunks_of(file: &FileChange) -> &[Hunk] {
    file.hunks.as_deref().unwrap_or_default()
}

/// What this machine has worked out, and the other sides need in order to agree with it.
#[derive(Default)]
pub struct Evidence {
    pub base_diffs: BaseDiffs,
    pub since_commits: Vec<SinceCommit>,
    pub merged: Vec<Fingerprint>,
}

pub struct Comparer<'a> {
    own: &'a Own,
    repository: Repository,
    index: FileIndex<'a>,
    cache: &'a mut DiffCache,
    /// Those that this machine has worked out, in this review or the last.
    known: BaseDiffs,
    /// Each other base and this one, the older first. `None` for a commit that is not here.
    base_orders: HashMap<&'a str, Option<[CommitId; 2]>>,
    git_deadline: Instant,
    pub evidence: Evidence,
}

impl<'a> Comparer<'a> {
    pub fn new(own: &'a Own, cache: &'a mut DiffCache) -> Self {
        Self {
            own,
            repository: Repository::at(&own.row.root),
            index: FileIndex::of(&own.capture.summary.files),
            cache,
            known: BaseDiffs::of(&own.peer.summary.base_diffs),
            base_orders: HashMap::new(),
            git_deadline: Instant::now() + TIME_FOR_GIT,
            evidence: Evidence::default(),
        }
    }

    pub fn with_trunk(&self) -> Vec<Finding<'a>> {
        let (pairs, _) = self
            .index
            .pair(&self.own.capture.trunk_files, std::iter::empty());
        let judge = |pair: Pair<'a>| {
            let judgement = rule::judge(pair.mine, pair.theirs, hunks_of(pair.theirs));
            Finding::new(pair, &judgement)
        };
        one_for_each_file(pairs.into_iter().map(judge).collect())
    }

    pub async fn with_worktree(&mut self, peer: &'a Peer) -> Vec<Finding<'a>> {
        let own = &self.own.capture.summary;
        let other = &peer.summary;
        let shared = BaseDiffs::of(&other.base_diffs);
        let pairs = if own.base == other.base {
            self.index.pair(&other.files, std::iter::empty()).0
        } else {
            self.pair_across_bases(other, &shared).await
        };
        let mut findings = Vec::new();
        // A shallow clone cannot say which repository it is of, so it takes a blob in common.
        let mut is_related = own.repository == other.repository || own.base == other.base;
        let mut maybe_merged = None;
        for pair in pairs {
            self.evidence
                .base_diffs
                .extend(self.known.used_by(&pair).cloned());
            let between = self.known.between(&pair).or_else(|| shared.between(&pair));
            is_related |= between.is_some()
                || (pair.mine.base.is_some() && pair.mine.base == pair.theirs.base);
            if let Some(between) = between.filter(|it| it.holds_older_change(&pair)) {
                maybe_merged = Some(if between.is_mine_newer {
                    [peer, &self.own.peer]
                } else {
                    [&self.own.peer, peer]
                });
            }
            let moved = between.map(|it| it.to_my_base(hunks_of(pair.theirs)));
            let judgement = rule::judge(
                pair.mine,
                pair.theirs,
                moved.as_deref().unwrap_or(hunks_of(pair.theirs)),
            );
            let is_guess = pair.needs_base_diff() && between.is_none();
            findings.push(Finding {
                is_guess,
                ..Finding::new(pair, &judgement)
            });
        }
        let mut findings = one_for_each_file(findings);
        if !findings.iter().any(Finding::is_conflict) {
            return findings;
        }
        let mut is_merged =
            !other.merged.is_empty() && other.merged.contains(&self.hash_of_changes(own));
        if let Some([older, newer]) = maybe_merged.filter(|_| !is_merged) {
            is_merged = self.is_merged(older, newer).await;
        }
        if is_merged || !is_related {
            findings
                .iter_mut()
                .for_each(|it| it.verdict = Verdict::SameFile);
        } else {
            self.judge_from_common_commit(other, &mut findings).await;
        }
        findings
    }
}

fn one_for_each_file(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|it| (&it.pair.mine.path, it.verdict));
    findings.dedup_by_key(|it| &it.pair.mine.path);
    findings
}
