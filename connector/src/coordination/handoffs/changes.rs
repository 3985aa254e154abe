//! Packs what a worktree has and its remotes lack: commits, and staged, unstaged and untracked
//! files. It all happens in a scratch repository, so the checkout is not touched.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use hive_protocol::{
    blob::Changes, handoff::LeftBehind, limits, run::CommitId, terminal::one_line,
};

use super::status::{Paths, Status};
use crate::{
    home::{Home, blobs},
    outbound::screening,
    platform::{
        checkout::Checkout,
        files,
        git::{self, Git, Scratch, Version, fetch},
    },
};

/// How much the changed files may come to before they are compressed.
pub const UNPACKED_BYTES: u64 = 128 * 1024 * 1024;
/// With no date, the same files give the same commit.
const SIGNATURE: &str = "Hive <hive@localhost> 0 +0000";

/// What a receiver that has only the remotes would lack of `commit`, and of the files on top of it.
pub async fn only_here(root: &Path, commit: Option<&str>) -> Result<Option<LeftBehind>> {
    let checkout = Git::checkout(root);
    let commit = checkout.commit(commit.unwrap_or("HEAD")).await?;
    let unpushed = [
        "rev-list",
        "--count",
        commit.as_str(),
        "--not",
        pushed(&checkout).await?,
    ];
    let left = LeftBehind {
        commits: checkout.text(&unpushed).await?.parse()?,
        files: match commit == checkout.commit("HEAD").await? {
            true => checkout.uncommitted_changes().await?.lines().count() as u64,
            false => 0,
        },
        repositories: 0,
    };
    Ok(Some(left).filter(|left| left.commits + left.files > 0))
}

/// Returns once the pack is among this machine's blobs.
pub async fn pack(home: &Home, root: &Path) -> Result<(Changes, Option<LeftBehind>)> {
    let checkout = Git::checkout(root);
    checkout.require_version(Version::FULL).await?;
    if let Some(operation) = Checkout::containing(root).and_then(|it| it.operation_in_progress()) {
        bail!("{operation} is in progress; finish or abort it first");
    }
    let head = checkout
        .commit("HEAD")
        .await
        .context("changes need a commit to build on; make one")?;
    let bases = pushed_bases(&checkout, &head).await?;
    for base in &bases {
        fetch::files(&checkout, base).await?;
        fetch::files_since(&checkout, base, &head).await?;
    }
    let mut status = Status::of(&checkout).await?;
    status
        .add_committed(&checkout, touched_paths(&checkout, &head, &bases).await?)
        .await?;
    let scratch = Scratch::borrowing(&checkout).await?;
    let snapshot = snapshot(&checkout, &scratch, &head, &status).await?;

    let revisions = revisions(&snapshot, &bases);
    let revisions: Vec<_> = revisions.iter().map(String::as_str).collect();
    if let Some(found) = screening::credential_in_commits(&scratch.git, &revisions).await? {
        bail!(
            "{found}; take it out of the file and of every unpushed commit, or have git ignore the file"
        );
    }
    let draft = blobs::draft(home)?;
    let arguments = [
        "pack-objects",
        "--revs",
        "--thin",
        "--delta-base-offset",
        "--stdout",
        "-q",
    ];
    let output = tokio::fs::File::from_std(draft.reopen()?);
    scratch
        .git
        .stream(&arguments, (revisions.join("\n") + "\n").as_bytes(), output)
        .await?;
    let size = draft.as_file().metadata()?.len();
    ensure!(
        size <= limits::BLOB_BYTES,
        "the changes come to {}, over the limit of {}; push the commits, or have git ignore large files",
        ByteSize(size),
        ByteSize(limits::BLOB_BYTES)
    );
    let blob = blobs::keep(home, draft)?;
    let left_behind = (!status.nested.is_empty()).then(|| LeftBehind {
        repositories: status.nested.len() as u64,
        ..LeftBehind::default()
    });
    Ok((
        Changes {
            snapshot,
            bases,
            blob,
        },
        left_behind,
    ))
}

/// The commits that another clone can be expected to fetch. A second remote may be a private fork.
async fn pushed(checkout: &Git) -> Result<&'static str> {
    let has_origin = checkout
        .text(&["remote"])
        .await?
        .lines()
        .any(|it| it == "origin");
    Ok(if has_origin {
        "--remotes=origin"
    } else {
        "--remotes"
    })
}

/// The newest commits below `head` that a remote has.
async fn pushed_bases(checkout: &Git, head: &CommitId) -> Result<Vec<CommitId>> {
    let listing = checkout
        .text(&[
            "rev-list",
            "--boundary",
            head.as_str(),
            "--not",
            pushed(checkout).await?,
        ])
        .await?;
    if listing.is_empty() {
        return Ok(vec![head.clone()]);
    }
    let boundary = listing.lines().filter_map(|line| line.strip_prefix('-'));
    Ok(boundary.map(str::parse).collect::<Result<_, _>>()?)
}

fn revisions(tip: &CommitId, bases: &[CommitId]) -> Vec<String> {
    let excluded = bases.iter().map(|base| format!("^{base}"));
    excluded.chain([tip.to_string()]).collect()
}

/// The files that any commit after the bases changes.
pub async fn touched_paths(git: &Git, tip: &CommitId, bases: &[CommitId]) -> Result<Paths> {
    let log = [
        "log",
        "--name-only",
        "--no-renames",
        "--no-show-signature",
        "--format=",
        "-z",
        "-m",
    ];
    let arguments = [log.map(String::from).into(), revisions(tip, bases)].concat();
    Ok(git::fields(&git.bytes(&arguments, &[]).await?)
        .map(Vec::from)
        .collect())
}

async fn snapshot(
    checkout: &Git,
    scratch: &Scratch,
    head: &CommitId,
    status: &Status,
) -> Result<CommitId> {
    let root = checkout.folder();
    let git = scratch.git.with_work_tree(root);
    // Where the disk keeps no modes or links, the index says what each file is.
    for setting in ["core.fileMode", "core.symlinks"] {
        let value = checkout
            .text(&["config", "--type=bool", "--default=true", setting])
            .await?;
        scratch.git.text(&["config", setting, &value]).await?;
    }
    let set_entries = ["update-index", "-z", "--index-info"];
    git.text(&["read-tree", head.as_str()]).await?;
    git.bytes(&set_entries, &git::terminated(&status.staged))
        .await?;
    let index = commit_index(&git, head, "Staged files").await?;

    git.bytes(&set_entries, &git::terminated(&status.deleted))
        .await?;
    let read = ["update-index", "--add", "--replace", "-z", "--stdin"];
    git.bytes(
        &read,
        &git::terminated(files_within_limit(root, &status.changed)?),
    )
    .await?;
    commit_index(&git, &index, "Working files").await
}

/// It leaves out a file that has gone meanwhile.
fn files_within_limit<'a>(root: &Path, paths: &'a Paths) -> Result<Vec<&'a Vec<u8>>> {
    let sized = paths.iter().filter_map(|path| {
        let file = root
            .join(files::path_from_bytes(path))
            .symlink_metadata()
            .ok()?;
        (!file.is_dir()).then_some((file.len(), path))
    });
    let sized: Vec<_> = sized.collect();
    let total: u64 = sized.iter().map(|(bytes, _)| bytes).sum();
    if let Some((_, largest)) = sized.iter().max().filter(|_| total > UNPACKED_BYTES) {
        bail!(
            "the changed files come to {}, over the limit of {}, and the largest is {}; have git \
             ignore what is generated",
            ByteSize(total),
            ByteSize(UNPACKED_BYTES),
            one_line(&String::from_utf8_lossy(largest))
        );
    }
    Ok(sized.into_iter().map(|(_, path)| path).collect())
}

async fn commit_index(git: &Git, parent: &CommitId, message: &str) -> Result<CommitId> {
    let tree = git.text(&["write-tree"]).await?;
    let commit = format!(
        "tree {tree}\nparent {parent}\nauthor {SIGNATURE}\ncommitter {SIGNATURE}\n\n{message}\n"
    );
    let write = ["hash-object", "-t", "commit", "-w", "--stdin"];
    Ok(git.feed(&write, commit.as_bytes()).await?.parse()?)
}
