//! An implementer's own worktree. Git remembers where it is, so Hive does not have to.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use hive_protocol::{run::CommitId, terminal::escape_controls};

use crate::platform::{checkout::RUN_MARKER, files::RealPath, git::Git};

/// The worktree that has `branch` checked out, else the one that was made for it and has since left
/// it.
async fn find(checkout: &Git, branch: &str) -> Result<Option<PathBuf>> {
    let worktrees = checkout.worktrees().await?;
    if let Some((path, _)) = worktrees
        .iter()
        .find(|(_, it)| it.as_deref() == Some(branch))
    {
        return Ok(Some(path.clone()));
    }
    for (path, _) in worktrees {
        if is_made_for(&path, branch).await {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

pub async fn is_made_for(path: &Path, branch: &str) -> bool {
    let marker = Git::checkout(path).path_of(RUN_MARKER).await;
    marker.is_ok_and(|marker| fs::read(marker).is_ok_and(|made_for| made_for == branch.as_bytes()))
}

/// The worktree of `branch`, made at `path` if there is none. Work that is already there is kept.
pub async fn ensure(checkout: &Git, branch: &str, base: &CommitId, path: &Path) -> Result<PathBuf> {
    match find(checkout, branch).await? {
        Some(found) if found.is_dir() => return Ok(found),
        Some(deleted) => drop(
            checkout
                .bytes(
                    &["worktree".as_ref(), "remove".as_ref(), deleted.as_os_str()],
                    &[],
                )
                .await?,
        ),
        None => {}
    }
    if !checkout.has_branch(branch).await? {
        checkout
            .text(&["branch", "--no-track", branch, base.as_str()])
            .await?;
    }
    let path = std::path::absolute(path)?;
    checkout
        .bytes(
            &[
                "worktree".as_ref(),
                "add".as_ref(),
                path.as_os_str(),
                branch.as_ref(),
            ],
            &[],
        )
        .await?;
    fs::write(Git::checkout(&path).path_of(RUN_MARKER).await?, branch)?;
    Ok(path.real_path()?)
}

/// What the worktree of `branch` stands at, provided that it holds nothing uncommitted; with no
/// worktree, the branch.
pub async fn finished_work(checkout: &Git, branch: &str) -> Result<CommitId> {
    let Some(path) = find(checkout, branch).await?.filter(|path| path.is_dir()) else {
        let tip = checkout.commit(&format!("refs/heads/{branch}")).await.ok();
        return tip.context(
            "there is no work to submit here; `hive run take` the run first, or name a --commit",
        );
    };
    let worktree = Git::checkout(&path);
    let status = worktree.uncommitted_changes().await?;
    ensure!(
        status.is_empty(),
        "{} has uncommitted changes; commit or remove them, or name a --commit:\n{}",
        path.display(),
        escape_controls(&status.lines().take(10).collect::<Vec<_>>().join("\n"))
    );
    worktree.commit("HEAD").await
}
