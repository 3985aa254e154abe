//! Finds the checkout that a folder is in. It reads git's files, since starting git is too slow for
//! a hook.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::files::RealPath;

/// Names the branch that a run's worktree was made for, in git's own folder for that worktree.
pub const RUN_MARKER: &str = "hive-branch";

/// While git keeps one of these, the files on disk are partly another branch's.
const OPERATIONS: [(&str, &str); 6] = [
    ("rebase-merge", "a rebase"),
    ("rebase-apply", "a rebase"),
    ("MERGE_HEAD", "a merge"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("BISECT_LOG", "a bisection"),
];

#[derive(Debug, Clone, PartialEq)]
pub struct Checkout {
    /// The top of this worktree, or the folder itself outside a repository. Free of symlinks.
    pub root: PathBuf,
    /// What all worktrees of the repository share.
    pub git_dir: Option<PathBuf>,
    /// This worktree's own `HEAD` and index.
    pub worktree_git_dir: Option<PathBuf>,
}

impl Checkout {
    /// `None` if the folder does not exist.
    pub fn containing(folder: &Path) -> Option<Self> {
        let folder = folder.real_path().ok()?;
        let repository = folder.ancestors().find_map(|root| {
            let own = worktree_git_dir(root)?;
            let shared = first_line(&own.join("commondir"))
                .and_then(|shared| own.join(shared).real_path().ok());
            Some(Self {
                root: root.into(),
                git_dir: Some(shared.unwrap_or_else(|| own.clone())),
                worktree_git_dir: Some(own),
            })
        });
        Some(repository.unwrap_or(Self {
            root: folder,
            git_dir: None,
            worktree_git_dir: None,
        }))
    }

    pub fn branch(&self) -> Option<String> {
        let head = first_line(&self.worktree_git_dir.as_ref()?.join("HEAD"))?;
        // A repository in the reftable format keeps `.invalid` in HEAD.
        head.trim_end()
            .strip_prefix("ref: refs/heads/")
            .filter(|branch| {
                !matches!(*branch, "" | ".invalid") && !branch.contains(char::is_control)
            })
            .map(str::to_owned)
    }

    /// Where git keeps `name` for this worktree, if it is there.
    pub fn git_file(&self, name: &str) -> Option<PathBuf> {
        Some(self.worktree_git_dir.as_ref()?.join(name)).filter(|file| file.exists())
    }

    /// Such as "a rebase".
    pub fn operation_in_progress(&self) -> Option<&'static str> {
        let found = OPERATIONS
            .iter()
            .find(|(name, _)| self.git_file(name).is_some());
        found.map(|(_, operation)| *operation)
    }

    /// The other worktrees of the repository at `git_dir`.
    pub fn added_worktrees(git_dir: &Path) -> impl Iterator<Item = Self> {
        let records = fs::read_dir(git_dir.join("worktrees"))
            .into_iter()
            .flatten()
            .flatten();
        records.filter_map(|record| {
            Self::containing(
                record
                    .path()
                    .join(first_line(&record.path().join("gitdir"))?)
                    .parent()?,
            )
        })
    }
}

fn worktree_git_dir(root: &Path) -> Option<PathBuf> {
    let dot_git = root.join(".git");
    let folder = if dot_git.is_dir() {
        dot_git
    } else {
        root.join(first_line(&dot_git)?.strip_prefix("gitdir: ")?)
    };
    folder.real_path().ok()
}

fn first_line(file: &Path) -> Option<String> {
    Some(fs::read_to_string(file).ok()?.lines().next()?.to_owned())
}
