//! What the radar asks git about a worktree.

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
/// As many as are sure to fit on a command line.
pub const MOST_PATHS: usize = 1_000;

#[derive(Clone)]
pub struct Repository {
    pub git: Git,
}

impl Repository {
    pub fn at(root: &Path) -> Self {
        Self {
            git: Git::in_background(root),
        }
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
