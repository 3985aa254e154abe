//! What a candidate changes: its size, its text, and what it does to protected paths.

use std::path::Path;

use anyhow::{Context, Result};
use hive_protocol::{
    run::{CommitId, DiffSize},
    terminal::one_line,
};

use crate::platform::git::{Git, fields, number, split};

/// Renames are not looked for and the algorithm is named, so that every verifier gets the same
/// figures.
pub async fn measure(git: &Git, base: &CommitId, commit: &CommitId) -> Result<DiffSize> {
    let arguments = [
        "diff-tree",
        "-r",
        "-z",
        "--numstat",
        "--no-renames",
        "--diff-algorithm=myers",
        base.as_str(),
        commit.as_str(),
    ];
    let listing = git.bytes(&arguments, &[]).await?;
    let before = git.sizes(base).await?;
    let after = git.sizes(commit).await?;
    let add = |total: &mut u32, more: u64| {
        *total = total.saturating_add(more.try_into().unwrap_or(u32::MAX))
    };
    let mut size = DiffSize::default();
    for field in fields(&listing) {
        let (added, (removed, path)) = split(field, b'\t')
            .and_then(|(added, rest)| Some((added, split(rest, b'\t')?)))
            .context("git's counts are unreadable")?;
        add(&mut size.files, 1);
        match number(added).zip(number(removed)) {
            Some((added, removed)) => {
                add(&mut size.added, added);
                add(&mut size.removed, removed);
            }
            None => add(
                &mut size.binary_bytes,
                before.get(path).max(after.get(path)).copied().unwrap_or(0),
            ),
        }
    }
    Ok(size)
}

/// The commits' messages and the whole diff, for a reviewer.
pub async fn describe(git: &Git, base: &CommitId, commit: &CommitId) -> Result<String> {
    let messages = git
        .text(&[
            "log",
            "--reverse",
            "--format=commit %h%n%w(0,4,4)%B",
            &format!("{base}..{commit}"),
        ])
        .await?;
    let patch = git
        .text(&[
            "diff-tree",
            "-r",
            "--patch",
            "--stat",
            "--find-renames",
            base.as_str(),
            commit.as_str(),
        ])
        .await?;
    Ok(format!("{messages}\n\n{patch}"))
}

/// Writes the files of `commit` into `folder`, but with the `protected` paths as `trusted` has
/// them.
///
/// Returns the paths that this changed. They are put back in the index and not on disk, where a
/// symbolic link could lead out of the folder.
pub async fn check_out(
    git: &Git,
    commit: &CommitId,
    trusted: &CommitId,
    protected: &[String],
    folder: &Path,
) -> Result<Vec<String>> {
    git.text(&["read-tree", commit.as_str()]).await?;
    let mut edited = Vec::new();
    let mut originals = Vec::new();
    if !protected.is_empty() {
        let mut arguments = Vec::from(
            [
                "diff-tree",
                "-r",
                "-z",
                "--no-renames",
                trusted.as_str(),
                commit.as_str(),
                "--",
            ]
            .map(String::from),
        );
        arguments.extend(protected.iter().flat_map(|path| pathspecs(path)));
        let listing = git.bytes(&arguments, &[]).await?;
        for [change, path] in fields(&listing).collect::<Vec<_>>().as_chunks().0 {
            // ":old-mode new-mode old-id new-id status". An old mode of zeros removes the file.
            let change: Vec<_> = change[1..].split(|byte| *byte == b' ').collect();
            let [mode, _, id, ..] = change[..] else {
                anyhow::bail!("git's list of changes is unreadable")
            };
            originals.extend([mode, b" ", id, b"\t", path, b"\0"].concat());
            edited.push(one_line(&String::from_utf8_lossy(path)));
        }
    }
    let in_folder = git.with_work_tree(folder);
    in_folder
        .bytes(&["update-index", "-z", "--index-info"], &originals)
        .await?;
    in_folder.text(&["checkout-index", "--all"]).await?;
    Ok(edited)
}

/// Whether a protected path matches any file of `commit`.
pub async fn has_match(git: &Git, commit: &CommitId, protected: &str) -> Result<bool> {
    let nothing = git.empty_tree().await?;
    let [itself, within] = pathspecs(protected);
    Ok(!git
        .holds(&[
            "diff-tree",
            "-r",
            "--quiet",
            &nothing,
            commit.as_str(),
            "--",
            &itself,
            &within,
        ])
        .await?)
}

/// The second takes in what lies under a folder that a glob matches. Letter case is ignored, since
/// on some disks `Tests/a` would take the place of `tests/a`.
fn pathspecs(protected: &str) -> [String; 2] {
    let path = protected.trim_end_matches('/');
    [
        format!(":(glob,icase){path}"),
        format!(":(glob,icase){path}/**"),
    ]
}
