//! Compares one worktree with another, or with the trunk.

use std::{
    collections::HashMap,
    path::Path,
    time::{Duration, Instant},
};

use hive_protocol::{
    run::CommitId,
    worktree::{ChangeSummary, FileChange, FileStatus, Fingerprint},
};

use super::{
    base_diffs::{self, BaseDiffs},
    capture::Capture,
    lines,
    pairs::{FileIndex, Pair},
    repository::Repository,
    rule::{self, Judgement, Verdict},
};

/// After this long, the remaining worktrees are compared without asking git about their bases.
const TIME_FOR_GIT: Duration = Duration::from_secs(2);

/// A file that both sides have changed.
pub struct Finding<'a> {
    pub pair: Pair<'a>,
    pub judgement: Judgement,
    /// The bases hold different versions of the file, and neither side has said how they differ.
    pub is_guess: bool,
}

pub struct Comparer<'a> {
    root: &'a Path,
    capture: &'a Capture,
    repository: Repository,
    index: FileIndex<'a>,
    /// Those that this machine has worked out, and those of them that are still needed.
    known: BaseDiffs,
    pub used: BaseDiffs,
    base_orders: HashMap<&'a str, Option<[CommitId; 2]>>,
    git_deadline: Instant,
}

impl<'a> Comparer<'a> {
    pub fn new(root: &'a Path, capture: &'a Capture, known: BaseDiffs) -> Self {
        Self {
            root,
            capture,
            repository: Repository::at(root),
            index: FileIndex::of(&capture.summary.files),
            known,
            used: BaseDiffs::default(),
            base_orders: HashMap::new(),
            git_deadline: Instant::now() + TIME_FOR_GIT,
        }
    }

    pub fn with_trunk(&self) -> Vec<Finding<'a>> {
        let (pairs, _) = self
            .index
            .pair(&self.capture.trunk_files, std::iter::empty());
        let judge = |pair: Pair<'a>| {
            let hunks = pair.theirs.hunks.as_deref().unwrap_or_default();
            let judgement = rule::judge(pair.mine, pair.theirs, hunks);
            Finding {
                pair,
                judgement,
                is_guess: false,
            }
        };
        pairs.into_iter().map(judge).collect()
    }

    pub async fn with_worktree(&mut self, other: &'a ChangeSummary) -> Vec<Finding<'a>> {
        let own = &self.capture.summary;
        let shared = BaseDiffs::of(&other.base_diffs);
        let pairs = if own.base == other.base {
            self.index.pair(&other.files, std::iter::empty()).0
        } else {
            self.pair_across_bases(other, &shared).await
        };
        let between = |pair: &Pair| self.known.between(pair).or_else(|| shared.between(pair));
        let is_merged = pairs
            .iter()
            .all(|pair| between(pair).is_some_and(|it| it.is_merged(pair)));
        // A shallow clone cannot say which repository it is of.
        let has_common_blob = |pair: &Pair| {
            (pair.mine.base.is_some() && pair.mine.base == pair.theirs.base)
                || between(pair).is_some()
        };
        let is_related = own.repository == other.repository
            || own.base == other.base
            || pairs.iter().any(has_common_blob);
        let mut findings = Vec::new();
        for pair in pairs {
            self.used.extend(self.known.used_by(&pair).cloned());
            let hunks = pair.theirs.hunks.as_deref().unwrap_or_default();
            let between = between(&pair);
            let hunks = between.map_or_else(|| hunks.into(), |it| it.to_my_base(hunks));
            let judgement = if is_merged || !is_related {
                Judgement::same_file(&hunks)
            } else {
                rule::judge(pair.mine, pair.theirs, &hunks)
            };
            let is_guess = pair.needs_base_diff() && between.is_none();
            findings.push(Finding {
                pair,
                judgement,
                is_guess,
            });
        }
        self.discount_common_commits(other, &mut findings).await;
        findings.sort_by_key(|it| (&it.pair.mine.path, it.judgement.verdict));
        findings.dedup_by_key(|it| &it.pair.mine.path);
        findings
    }

    async fn pair_across_bases(
        &mut self,
        other: &'a ChangeSummary,
        shared: &BaseDiffs,
    ) -> Vec<Pair<'a>> {
        let pair_up = |this: &Self| {
            this.index
                .pair(&other.files, this.known.renames().chain(shared.renames()))
        };
        let (pairs, unpaired) = pair_up(self);
        let is_unknown = |pair: &&Pair| {
            pair.needs_base_diff() && self.known.between(pair).or(shared.between(pair)).is_none()
        };
        let unknown = pairs
            .iter()
            .filter(is_unknown)
            .flat_map(|pair| [pair.mine, pair.theirs]);
        let mut wanted: Vec<&FileChange> = unknown.collect();
        if self.capture.summary.files.is_empty()
            || self.base_orders.get(other.base.as_str()) == Some(&None)
        {
            return pairs;
        }
        // A file that is not here under their name for it may be here under another.
        let is_absent = |file: &&FileChange| {
            file.status != FileStatus::Added && !self.root.join(file.old_path().as_str()).exists()
        };
        let absent: Vec<_> = unpaired.into_iter().filter(is_absent).collect();
        if !absent.is_empty() {
            wanted.extend(absent.into_iter().chain(&self.capture.summary.files));
        }
        if wanted.is_empty() || Instant::now() > self.git_deadline {
            return pairs;
        }
        let bases =
            base_diffs::in_order(&self.repository, &self.capture.summary.base, &other.base).await;
        if let Some(bases) = &bases {
            let paths: Vec<&str> = wanted.iter().map(|file| file.old_path().as_str()).collect();
            self.known.extend(
                base_diffs::compute(&self.repository, &self.capture.key, bases, &paths).await,
            );
        }
        self.base_orders.insert(other.base.as_str(), bases);
        pair_up(self).0
    }

    /// Where one branch was started from the other, what their common commits changed is no
    /// conflict, whatever either has made of it since.
    async fn discount_common_commits(&self, other: &ChangeSummary, findings: &mut [Finding<'a>]) {
        let is_conflict = |finding: &Finding| finding.judgement.verdict == Verdict::Conflict;
        let commits = &self.capture.summary.commits;
        let Some(common) = commits.iter().find(|it| other.commits.contains(it)) else {
            return;
        };
        if !findings.iter().any(is_conflict) {
            return;
        }
        let changes = self.changes_up_to(*common).await;
        let changes = changes.as_deref().map(|files| {
            let by_path = files.iter().map(|file| (file.old_path().as_str(), file));
            by_path.collect::<HashMap<_, _>>()
        });
        for Finding {
            pair, judgement, ..
        } in findings.iter_mut().filter(|it| is_conflict(it))
        {
            let file = changes
                .as_ref()
                .map(|it| it.get(pair.mine.old_path().as_str()));
            let common_hunks = match file {
                Some(None) => continue,
                Some(Some(file)) if file.base == pair.mine.base => file.hunks.as_deref(),
                _ => None,
            };
            judgement.hunks.retain(|hunk| {
                common_hunks.is_some_and(|it| lines::touching(it, hunk).next().is_none())
            });
            if judgement.hunks.is_empty() {
                judgement.verdict = Verdict::SameFile;
            }
        }
    }

    async fn changes_up_to(&self, commit: Fingerprint) -> Option<Vec<FileChange>> {
        let commit = commit.to_string();
        let start = self
            .repository
            .merge_base(self.capture.summary.base.as_str(), &commit)
            .await?;
        let diffs = self
            .repository
            .changes_between(start.as_str(), &commit, &[], &self.capture.key)
            .await;
        Some(diffs.ok()?.into_iter().map(|diff| diff.change).collect())
    }
}
