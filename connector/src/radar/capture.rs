//! Finds out what a worktree has changed since it left the trunk.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use hive_protocol::{
    limits,
    names::is_plain,
    run::CommitId,
    terminal::pluralize,
    worktree::{ChangeSummary, FileChange, FileStatus},
};
use serde::{Deserialize, Serialize};

use super::{
    NotReady,
    key::RepositoryKey,
    patch,
    repository::{MOST_PATHS, Repository},
    trunk,
    untracked::changes_with_untracked,
};
use crate::{
    home::{config::Link, vault_id::VaultId},
    outbound::screening::credential_in,
    platform::{checkout::Checkout, files, git},
    store::{Db, worktrees},
    workstation::Workstation,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Capture {
    pub key: RepositoryKey,
    /// Without the workers, and what comparing it with others adds.
    pub summary: ChangeSummary,
    pub trunk_name: String,
    trunk_tip: CommitId,
    /// What the trunk has changed since the base.
    pub trunk_files: Vec<FileChange>,
    /// Why the answer is weaker than it could be.
    pub notes: Vec<String>,
}

impl Capture {
    pub fn load(db: &Db, vault: &VaultId, root: &Path) -> Result<Option<Self>> {
        let json = worktrees::capture(db, vault, root)?;
        Ok(json.and_then(|json| serde_json::from_str(&json).ok()))
    }

    /// Captures a worktree and saves the result. Also returns whether that differs from the last.
    pub async fn refresh(
        workstation: &Workstation,
        link: &Link,
        checkout: &Checkout,
    ) -> Result<(Self, bool)> {
        let store = &workstation.store;
        let began_at = store.clock.now();
        let previous = store.read(|db| Self::load(db, &link.vault, &checkout.root))?;
        let capture = Self::take(checkout, previous.as_ref()).await?;
        let json = serde_json::to_string(&capture)?;
        store.write_lazily(|db| {
            worktrees::save_capture(db, link, &checkout.root, &json, began_at)
        })?;
        let has_changed = previous.as_ref() != Some(&capture);
        Ok((capture, has_changed))
    }

    pub async fn take(checkout: &Checkout, previous: Option<&Self>) -> Result<Self> {
        let git_dir = checkout.git_dir.as_ref();
        let git_dir = git_dir.ok_or(NotReady("this folder is not a git repository".into()))?;
        require_no_operation(checkout)?;
        let repository = Repository::at(&checkout.root);
        let mut notes = Vec::new();
        let (trunk, base) = trunk::with_base(&repository, &mut notes).await?;
        let is_shallow = git_dir.join("shallow").exists();
        if is_shallow {
            notes.push(
                "This clone is shallow, so a change that both sides made can look like a \
                 conflict; `git fetch --unshallow` mends that."
                    .into(),
            );
        }
        let previous =
            previous.filter(|it| it.summary.base == base && !it.summary.is_shallow && !is_shallow);
        let key = match previous {
            Some(previous) => previous.key,
            None => repository.key(&base).await?,
        };
        let trunk_changes = async |paths: &[&str]| {
            repository
                .changes_between(base.as_str(), trunk.tip.as_str(), paths, &key)
                .await
        };
        let mut trunk_files = match previous.filter(|it| it.trunk_tip == trunk.tip) {
            Some(previous) => previous.trunk_files.clone(),
            None if trunk.tip == base => Vec::new(),
            None => patch::changes(trunk_changes(&[]).await?),
        };
        let mut files =
            changes_with_untracked(&repository, checkout, &base, &key, &mut notes).await?;
        // If the trunk's whole diff was too much, its part in these files may not be.
        let unread = unread_among(&trunk_files, &files);
        if !unread.is_empty() {
            let read = patch::changes(trunk_changes(&unread).await?);
            trunk_files.retain(|file| !unread.contains(&file.path.as_str()));
            trunk_files.extend(read);
        }
        let commits = repository.commits_since(&base).await?;
        require_no_operation(checkout)?;
        withhold_credentials(&mut files, &mut notes);
        let may_leave = |branch: &String| {
            is_plain(branch, limits::STATUS_BYTES) && credential_in(branch.as_bytes()).is_none()
        };
        let summary = ChangeSummary {
            repository: key.fingerprint(b"repository"),
            is_shallow,
            base,
            branch: checkout.branch().filter(may_leave),
            commits,
            worker: None,
            files,
            base_diffs: Vec::new(),
            since_commits: Vec::new(),
            merged: Vec::new(),
            conflicts: Vec::new(),
        };
        Ok(Self {
            key,
            summary,
            trunk_name: trunk.name,
            trunk_tip: trunk.tip,
            trunk_files,
            notes,
        })
    }

    /// The folders in which a change could alter the capture. Ignored ones are not among them.
    pub async fn folders(&self, checkout: &Checkout) -> Result<BTreeSet<PathBuf>> {
        let arguments = [
            "ls-tree",
            "-r",
            "-d",
            "--name-only",
            "-z",
            self.summary.base.as_str(),
        ];
        let listing = Repository::at(&checkout.root)
            .git
            .bytes(&arguments, &[])
            .await?;
        let tracked = git::fields(&listing).map(files::path_from_bytes);
        let changed = self.summary.files.iter().flat_map(FileChange::folders);
        let inside = tracked.chain(changed.map(PathBuf::from));
        let mut folders: BTreeSet<_> = inside.map(|folder| checkout.root.join(folder)).collect();
        folders.insert(checkout.root.clone());
        folders.extend(checkout.worktree_git_dir.clone());
        folders.extend(checkout.git_file("logs"));
        if let Some(git_dir) = &checkout.git_dir {
            folders.extend(git_dir.join(&self.trunk_name).parent().map(PathBuf::from));
            folders.insert(git_dir.join("reftable"));
        }
        Ok(folders)
    }
}

/// The paths of `own` in which the trunk's lines are not known.
fn unread_among<'a>(trunk: &[FileChange], own: &'a [FileChange]) -> Vec<&'a str> {
    let unread = trunk
        .iter()
        .filter(|it| it.hunks.is_none() && it.status == FileStatus::Modified);
    let unread: BTreeSet<_> = unread.map(|file| &file.path).collect();
    let paths = own
        .iter()
        .map(FileChange::old_path)
        .filter(|path| unread.contains(path));
    paths.map(|path| path.as_str()).take(MOST_PATHS).collect()
}

fn require_no_operation(checkout: &Checkout) -> Result<()> {
    match checkout.operation_in_progress() {
        Some(operation) => bail!(NotReady(format!("{operation} is in progress"))),
        None => Ok(()),
    }
}

fn withhold_credentials(files: &mut Vec<FileChange>, notes: &mut Vec<String>) {
    let has_credential = |file: &mut FileChange| {
        let paths = file.renamed_from.iter().chain([&file.path]);
        paths
            .into_iter()
            .any(|path| credential_in(path.as_str().as_bytes()).is_some())
    };
    let count = files.extract_if(.., has_credential).count();
    if count > 0 {
        let paths = pluralize(count as u64, "path is", "paths are");
        notes.push(format!(
            "{paths} left out for holding what looks like a credential."
        ));
    }
}
