//! Gets from a checkout's own remotes the commits that it lacks, or the files that a partial clone
//! left out. It moves no ref.

use anyhow::{Context, Result, anyhow, ensure};
use hive_protocol::run::CommitId;

use super::Git;

/// Afterwards the checkout holds `commit`.
pub async fn commit(checkout: &Git, commit: &CommitId) -> Result<()> {
    match checkout.commit(commit.as_str()).await {
        Ok(_) => Ok(()),
        Err(_) => from_remotes(checkout, commit, None).await,
    }
}

/// Afterwards the checkout holds every file of `commit`. A scratch repository reads the checkout's
/// objects directly, and so fetches none on demand.
pub async fn files(checkout: &Git, commit: &CommitId) -> Result<()> {
    if !lacks_objects(checkout, &["--no-walk", commit.as_str()]).await? {
        return Ok(());
    }
    // To count lines, git fetches all the missing files in one request.
    let nothing = checkout.empty_tree().await?;
    checkout
        .text(&["diff-tree", "-r", "--shortstat", &nothing, commit.as_str()])
        .await
        .map(drop)
        .with_context(|| {
            format!(
                "this partial clone lacks files of {} and could not fetch them; try again once \
                 `git fetch` works",
                commit.short()
            )
        })
}

/// The same for each commit after `base` up to `tip`.
pub async fn files_since(checkout: &Git, base: &CommitId, tip: &CommitId) -> Result<()> {
    let range = format!("{base}..{tip}");
    if lacks_objects(checkout, &[&range]).await? {
        for commit in checkout.text(&["rev-list", &range]).await?.lines() {
            files(checkout, &commit.parse()?).await?;
        }
    }
    Ok(())
}

async fn lacks_objects(checkout: &Git, revisions: &[&str]) -> Result<bool> {
    let listing = ["rev-list", "--objects", "--quiet", "--missing=print"];
    let missing = checkout.text(&[&listing, revisions].concat()).await?;
    Ok(!missing.is_empty())
}

/// Asks each remote for `commit` until one supplies it. The error is the last remote's.
pub async fn from_remotes(checkout: &Git, commit: &CommitId, option: Option<&str>) -> Result<()> {
    let remotes = checkout.text(&["remote"]).await?;
    let mut remotes: Vec<_> = remotes.lines().collect();
    remotes.sort_by_key(|remote| *remote != "origin");
    let mut fault = anyhow!("it has no remote");
    for remote in remotes {
        fault = match from_remote(checkout, remote, commit, option).await {
            Ok(()) if checkout.commit(commit.as_str()).await.is_ok() => return Ok(()),
            Ok(()) => anyhow!("no branch of {remote} has it"),
            Err(fault) => fault,
        };
    }
    Err(fault)
}

async fn from_remote(
    checkout: &Git,
    remote: &str,
    commit: &CommitId,
    option: Option<&str>,
) -> Result<()> {
    let mut fetch = vec![
        "fetch",
        "--quiet",
        "--stdin",
        "--refmap=",
        "--no-tags",
        "--no-prune",
        "--no-write-fetch-head",
        "--no-recurse-submodules",
        "--no-auto-gc",
    ];
    fetch.extend(option.into_iter().chain(["--", remote]));
    if checkout
        .feed(&fetch, commit.as_str().as_bytes())
        .await
        .is_ok()
    {
        return Ok(());
    }
    // Some servers give out only what a ref names.
    let listing = checkout
        .text(&["ls-remote", "--heads", "--", remote])
        .await?;
    let branches: Vec<_> = listing
        .lines()
        .filter_map(|line| Some(line.split_once('\t')?.1))
        .collect();
    ensure!(!branches.is_empty(), "{remote} has no branch");
    checkout
        .feed(&fetch, branches.join("\n").as_bytes())
        .await
        .map(drop)
}
