//! Finds the trunk, and the commit at which a worktree left it.

use std::cmp::Reverse;

use anyhow::{Context, Result, bail};
use hive_protocol::run::CommitId;

use super::{NotReady, repository::Repository};

/// In the order in which they are preferred.
const NAMES: [&str; 5] = ["HEAD", "main", "master", "trunk", "develop"];

#[derive(Clone)]
pub struct Trunk {
    /// Such as `refs/remotes/origin/main`.
    pub name: String,
    pub tip: CommitId,
}

pub async fn with_base(
    repository: &Repository,
    notes: &mut Vec<String>,
) -> Result<(Trunk, CommitId)> {
    let trunk = find(repository).await;
    if let Ok(Some(trunk)) = &trunk
        && let Some(base) = repository.merge_base("HEAD", trunk.tip.as_str()).await
    {
        if trunk.name.starts_with("refs/heads/") {
            notes.push(format!(
                "No remote has a main branch, so changes count from the local {}; `git remote \
                 set-head REMOTE BRANCH` names one.",
                trunk.name.trim_start_matches("refs/heads/")
            ));
        }
        return Ok((trunk.clone(), base));
    }
    let head = repository
        .git
        .attempt(&["rev-parse", "--verify", "--quiet", "HEAD"], &[])
        .await?;
    if !head.succeeded() && head.stderr.is_empty() {
        bail!(NotReady("this branch has no commit yet".into()));
    }
    trunk.context("cannot find the trunk")?;
    notes.push(
        "No commit is shared with a trunk, so only uncommitted changes count; `git remote \
         set-head REMOTE BRANCH` names the trunk."
            .into(),
    );
    let tip: CommitId = String::from_utf8_lossy(&head.stdout).trim().parse()?;
    Ok((
        Trunk {
            name: "refs/heads/HEAD".into(),
            tip: tip.clone(),
        },
        tip,
    ))
}

/// Another remote counts only if neither of the usual two is there, since it may be a colleague's
/// or one for deploying.
async fn find(repository: &Repository) -> Result<Option<Trunk>> {
    let folders = ["refs/remotes/*/", "refs/heads/"];
    let patterns = folders.map(|folder| NAMES.map(|name| format!("{folder}{name}")));
    let mut arguments = vec!["for-each-ref", "--format=%(objectname) %(refname)"];
    arguments.extend(patterns.iter().flatten().map(String::as_str));
    let listing = repository.git.text(&arguments).await?;
    let branches: Vec<(&str, &str)> = listing
        .lines()
        .filter_map(|it| it.split_once(' '))
        .collect();
    let first_in = |folder: &str| {
        let (tip, name) = NAMES.iter().find_map(|wanted| {
            let is_wanted =
                |name: &str| name.starts_with(folder) && name.rsplit('/').next() == Some(wanted);
            branches.iter().find(|(_, name)| is_wanted(name))
        })?;
        Some(Trunk {
            name: name.to_string(),
            tip: tip.parse().ok()?,
        })
    };
    match ["refs/remotes/origin/", "refs/remotes/upstream/"].map(first_in) {
        [Some(origin), Some(upstream)] => {
            let is_origin =
                distance(repository, &origin).await? <= distance(repository, &upstream).await?;
            Ok(Some(if is_origin { origin } else { upstream }))
        }
        [origin, upstream] => Ok(origin
            .or(upstream)
            .or_else(|| first_in("refs/remotes/"))
            .or_else(|| first_in("refs/heads/"))),
    }
}

/// Either remote can be the stale one. The better lacks fewer of the worktree's commits, and then
/// has more of its own.
async fn distance(repository: &Repository, trunk: &Trunk) -> Result<(u64, Reverse<u64>)> {
    let range = format!("HEAD...{}", trunk.tip);
    let counts = repository
        .git
        .text(&["rev-list", "--left-right", "--count", &range, "--"])
        .await?;
    let (ahead, behind) = counts.split_once('\t').context("git gave no counts")?;
    Ok((ahead.parse()?, Reverse(behind.parse()?)))
}
