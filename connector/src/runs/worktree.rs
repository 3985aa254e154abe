//! An implementer's own worktree. Git remembers where it is, so Hive does not have to.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use hive_protocol::{run::CommitId, terminal::harmless};

use super::git::{Git, fields};

async fn find(checkout: &Git, branch: &str) -> Result<Option<PathBuf>> {
    let listing = checkout.bytes(&["worktree", "list", "--porcelain", "-z"], &[]).await?;
    let wanted = format!("branch refs/heads/{branch}");
    let mut path = None;
    for field in fields(&listing) {
        path = field.strip_prefix(b"worktree ").or(path);
        if field == wanted.as_bytes() {
            return Ok(path.map(|path| OsStr::from_bytes(path).into()));
        }
    }
    Ok(None)
}

/// The worktree of `branch`, made at `path` if there is none. Work that is already there is kept.
pub async fn ensure(checkout: &Git, branch: &str, base: &CommitId, path: &Path) -> Result<PathBuf> {
    checkout.require_base(base).await?;
    match find(checkout, branch).await? {
        Some(found) if found.is_dir() => return Ok(found),
        Some(deleted) => {
            drop(checkout.bytes(&["worktree".as_ref(), "remove".as_ref(), deleted.as_os_str()], &[]).await?)
        }
        None => {}
    }
    if !checkout.has_branch(branch).await? {
        checkout.text(&["branch", "--no-track", branch, base.as_str()]).await?;
    }
    let path = std::path::absolute(path)?;
    checkout.bytes(&["worktree".as_ref(), "add".as_ref(), path.as_os_str(), branch.as_ref()], &[]).await?;
    Ok(path)
}

/// The tip of `branch`, provided that its worktree holds nothing uncommitted.
pub async fn finished_work(checkout: &Git, branch: &str) -> Result<CommitId> {
    let tip = checkout.commit(&format!("refs/heads/{branch}")).await.ok();
    let tip = tip.context("there is no work to submit here; `hive run take` the run first, or name a --commit")?;
    if let Some(path) = find(checkout, branch).await?.filter(|path| path.is_dir()) {
        let status = Git::checkout(&path).text(&["status", "--porcelain"]).await?;
        ensure!(
            status.is_empty(),
            "{} has uncommitted changes; commit or remove them, or name a --commit:\n{}",
            path.display(),
            harmless(&status.lines().take(10).collect::<Vec<_>>().join("\n"))
        );
    }
    Ok(tip)
}
