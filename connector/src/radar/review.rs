//! Compares one of this machine's worktrees with all the others, and saves what it is to share.

use anyhow::Result;
use hive_protocol::{
    lease::Resource,
    limits,
    worktree::{ChangeSummary, Fingerprint, OtherWorktree, PredictedConflict, TRUNK},
};
use serde::{Serialize, Serializer};

pub use super::rule::Verdict;
use super::{
    compare::{Comparer, Evidence, Finding},
    diff_cache::DiffCache,
    pairs::Pair,
    summary,
    worktrees::{Own, Worktrees},
};
use crate::{
    platform::clock::Millis,
    store::{Store, worktrees},
};

/// How long the other machine is given to share what turns a guess into a verdict.
pub const SETTLING: Millis = 2_000;

const LOCK_FILES: [&str; 4] = [
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "go.sum",
];
const CHANGELOGS: [&str; 6] = [
    "changelog",
    "changes",
    "history",
    "news",
    "release-notes",
    "release_notes",
];
const TEXT_EXTENSIONS: [&str; 5] = ["", "md", "rst", "txt", "adoc"];

#[derive(Debug, Clone, Serialize)]
pub struct Overlap {
    pub path: Resource,
    pub verdict: Verdict,
    /// `None` for the trunk.
    #[serde(serialize_with = "as_address")]
    pub with: Option<OtherWorktree>,
    /// In this worktree's file. For a conflict, those that collide; else those of the other side.
    pub lines: Vec<[u32; 2]>,
    /// The file's path and blob in the base.
    #[serde(skip)]
    pub origin: (Resource, Option<Fingerprint>),
    /// The verdict needs something that the other machine has yet to share.
    #[serde(skip)]
    pub is_guess: bool,
    /// One side's lines are not known.
    #[serde(skip)]
    pub is_by_path: bool,
}

fn as_address<S: Serializer>(with: &Option<OtherWorktree>, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&name_of(with.as_ref()))
}

pub fn name_of(with: Option<&OtherWorktree>) -> String {
    with.map_or(TRUNK.into(), |other| other.address.to_string())
}

impl Overlap {
    fn of(
        Finding {
            pair,
            verdict,
            lines,
            is_guess,
        }: Finding,
        with: Option<OtherWorktree>,
    ) -> Self {
        let Pair { mine, theirs } = pair;
        Self {
            path: mine.path.clone(),
            verdict,
            with,
            lines,
            origin: (mine.old_path().clone(), mine.base),
            is_guess,
            is_by_path: mine.hunks.is_none() || theirs.hunks.is_none(),
        }
    }

    /// Conflicts in changelogs and lock files are common, and settled without thought.
    fn deserves_warning(&self) -> bool {
        let name = self
            .path
            .as_str()
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .to_lowercase();
        let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
        let is_routine = extension == "lock"
            || LOCK_FILES.contains(&name.as_str())
            || (CHANGELOGS.contains(&stem) && TEXT_EXTENSIONS.contains(&extension));
        self.verdict == Verdict::Conflict && !is_routine
    }

    fn is_listed_in(&self, summary: &ChangeSummary) -> bool {
        let id = |with: &Option<OtherWorktree>| with.as_ref().map(|other| other.id);
        summary
            .conflicts
            .iter()
            .any(|it| it.path == self.origin.0 && id(&it.with) == id(&self.with))
    }
}

pub struct Review {
    /// Conflicts come first.
    pub overlaps: Vec<Overlap>,
    /// Those that are counted, and that agents are told of.
    pub warnings: Vec<Overlap>,
    /// A guess may yet be corrected, so the review should be repeated.
    pub is_unsettled: bool,
    evidence: Evidence,
}

pub struct Saved {
    pub is_new: bool,
    /// It did not have to be cut down to fit.
    pub is_whole: bool,
}

impl Review {
    pub async fn of(own: &Own, all: &Worktrees, cache: &mut DiffCache) -> Self {
        let mut comparer = Comparer::new(own, cache);
        let with_trunk = comparer
            .with_trunk()
            .into_iter()
            .map(|it| Overlap::of(it, None));
        let mut overlaps: Vec<Overlap> = with_trunk.collect();
        let mut warnings: Vec<_> = overlaps
            .iter()
            .filter(|it| it.deserves_warning())
            .cloned()
            .collect();
        let mut is_unsettled = false;
        for peer in all.peers_of(own) {
            let is_fresh = all.now - peer.changed_at.max(own.peer.changed_at) < SETTLING;
            for finding in comparer.with_worktree(peer).await {
                let with = peer.contact(finding.pair.theirs);
                let overlap = Overlap::of(finding, Some(with));
                let is_open = overlap.is_guess && is_fresh;
                is_unsettled |= is_open;
                let has_room = warnings.len() < limits::CONFLICTS_PER_SUMMARY;
                if has_room
                    && overlap.deserves_warning()
                    && (!is_open || overlap.is_listed_in(&own.peer.summary))
                {
                    warnings.push(overlap.clone());
                }
                overlaps.push(overlap);
            }
        }
        warnings.truncate(limits::CONFLICTS_PER_SUMMARY);
        overlaps.sort_by(|one, other| (one.verdict, &one.path).cmp(&(other.verdict, &other.path)));
        Self {
            overlaps,
            warnings,
            is_unsettled,
            evidence: comparer.evidence,
        }
    }

    /// Saves the summary that is to be shared.
    pub fn save(&self, store: &Store, own: &Own) -> Result<Saved> {
        let conflicts = self.warnings.iter().map(|it| PredictedConflict {
            path: it.origin.0.clone(),
            with: it.with.clone(),
        });
        let mut summary = ChangeSummary {
            base_diffs: self.evidence.base_diffs.all().into(),
            since_commits: self.evidence.since_commits.clone(),
            merged: self.evidence.merged.clone(),
            conflicts: conflicts.collect(),
            ..own.peer.summary.clone()
        };
        let with_others = self.overlaps.iter().filter(|it| it.with.is_some());
        let is_whole = summary::fit(&mut summary, &with_others.map(|it| &it.path).collect());
        let json = serde_json::to_string(&summary)?;
        let is_new = store.write_lazily(|db| worktrees::save_summary(db, &own.row, &json))?;
        Ok(Saved { is_new, is_whole })
    }
}
