//! What the radar asks git about a worktree. None of it writes to the repository.

use std::path::Path;

use anyhow::{Context, Result};
use hive_protocol::{limits, run::CommitId, worktree::Fingerprint};

use super::{
    key::RepositoryKey,
    patch::{self, FileDiff},
};
use crate::platform::git::Git;

/// The diff that git's merge would make. With no line of context, git would place hunks otherwise.
const AS_IN_A_MERGE: [&str; 9] = [
    "--patch",
    "--unified=1",
    "--histogram",
    "--no-indent-heuristic",
    "--find-renames",
    "-l7000",
    "--irreversible-delete",
    "--full-index",
    "--no-prefix",
];
const NAMES_ONLY: [&str; 4] = ["-r", "--name-status", "--no-renames", "-z"];
/// In the order in which they are preferred.
const TRUNK_NAMES: [&str; 5] = ["HEAD", "main", "master", "trunk", "develop"];

#[derive(Clone)]
pub struct Repository {
    pub git: Git,
}

#[derive(Clone)]
pub struct Trunk {
    /// Such as `refs/remotes/origin/main`.
    pub name: String,
    pub tip: CommitId,
}

impl Repository {
    pub fn at(root: &Path) -> Self {
        Self {
            git: Git::in_background(root),
        }
    }

    /// A remote's main branch, else a local one. Of several remotes, the one that lacks the fewest
    /// of this worktree's commits counts, so a stale fork does not.
    pub async fn trunk(&self) -> Result<Option<Trunk>> {
        let patterns = TRUNK_NAMES.map(|name| format!("refs/remotes/*/{name}"));
        let mut on_remotes = self.branches(&patterns).await?;
        let folder = |trunk: &Trunk| trunk.name.rsplit_once('/').map(|it| it.0.to_owned());
        on_remotes.sort_by_key(|trunk| (!trunk.name.contains("/origin/"), folder(trunk)));
        on_remotes.dedup_by_key(|trunk| folder(trunk));
        if on_remotes.is_empty() {
            let local = TRUNK_NAMES.map(|name| format!("refs/heads/{name}"));
            return Ok(self.branches(&local).await?.into_iter().next());
        }
        if on_remotes.len() == 1 {
            return Ok(on_remotes.pop());
        }
        let mut ranked = Vec::new();
        for trunk in on_remotes {
            let range = format!("{}..HEAD", trunk.tip);
            let ahead: u64 = self
                .git
                .text(&["rev-list", "--count", &range])
                .await?
                .parse()?;
            ranked.push((ahead, trunk));
        }
        Ok(ranked
            .into_iter()
            .min_by_key(|(ahead, _)| *ahead)
            .map(|(_, trunk)| trunk))
    }

    /// In the order of [`TRUNK_NAMES`].
    async fn branches(&self, patterns: &[String]) -> Result<Vec<Trunk>> {
        let mut arguments = vec!["for-each-ref", "--format=%(objectname) %(refname)"];
        arguments.extend(patterns.iter().map(String::as_str));
        let listing = self.git.text(&arguments).await?;
        let mut ranked: Vec<(usize, Trunk)> = listing
            .lines()
            .filter_map(|line| {
                let (tip, name) = line.split_once(' ')?;
                let rank = TRUNK_NAMES
                    .iter()
                    .position(|it| name.rsplit('/').next() == Some(it))?;
                Some((
                    rank,
                    Trunk {
                        name: name.into(),
                        tip: tip.parse().ok()?,
                    },
                ))
            })
            .collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        Ok(ranked.into_iter().map(|(_, trunk)| trunk).collect())
    }

    /// `None` if the repository lacks one of them, or they have no commit in common.
    pub async fn merge_base(&self, one: &str, other: &str) -> Option<CommitId> {
        self.git
            .text(&["merge-base", one, other])
            .await
            .ok()?
            .parse()
            .ok()
    }

    pub async fn key(&self, base: &CommitId) -> Result<RepositoryKey> {
        let arguments = [
            "rev-list",
            "--first-parent",
            "--max-parents=0",
            base.as_str(),
            "--",
        ];
        let first = self.git.text(&arguments).await?;
        let text = self.git.bytes(&["cat-file", "commit", &first], &[]).await?;
        Ok(RepositoryKey::of_first_commit(&text))
    }

    /// Newest first.
    pub async fn commits_since(&self, base: &CommitId) -> Result<Vec<Fingerprint>> {
        let most = format!("--max-count={}", limits::COMMITS_PER_SUMMARY);
        let listing = self
            .git
            .text(&["rev-list", &most, &format!("{base}..HEAD"), "--"])
            .await?;
        Ok(listing.lines().filter_map(Fingerprint::of_object).collect())
    }

    /// From a commit to the files on disk. Plain `git diff` would rewrite the index.
    pub async fn changes_since(
        &self,
        base: &CommitId,
        key: &RepositoryKey,
    ) -> Result<Vec<FileDiff>> {
        self.diff("diff-index", &[base.as_str(), "--"], key).await
    }

    /// With no `paths`, in all files.
    pub async fn changes_between(
        &self,
        old: &str,
        new: &str,
        paths: &[&str],
        key: &RepositoryKey,
    ) -> Result<Vec<FileDiff>> {
        self.diff("diff-tree", &[&[old, new, "--"], paths].concat(), key)
            .await
    }

    /// A diff that is too slow or too large, or lacks a blob, gives only the files' names.
    async fn diff(
        &self,
        verb: &str,
        operands: &[&str],
        key: &RepositoryKey,
    ) -> Result<Vec<FileDiff>> {
        let command =
            |format: &[_]| [&[verb, "--ignore-submodules=dirty"], format, operands].concat();
        let whole = self.git.attempt(&command(&AS_IN_A_MERGE), &[]).await?;
        if whole.succeeded() {
            return Ok(patch::parse(&whole.stdout, key));
        }
        let names = self.git.bytes(&command(&NAMES_ONLY), &[]).await;
        Ok(patch::parse_names(
            &names.context("cannot list the changed files")?,
        ))
    }
}
