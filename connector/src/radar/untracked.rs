//! Brings untracked files into a diff, through a copy of the index. Git then finds a file that was
//! moved with `mv`, and converts line endings as a commit would.

use std::{
    fs::{self, File},
    path::Path,
};

use anyhow::Result;
use hive_protocol::{
    run::CommitId,
    terminal::pluralize,
    worktree::{FileChange, FileStatus},
};

use super::{key::RepositoryKey, repository::Repository};
use crate::platform::{
    checkout::Checkout,
    files,
    git::{self, BIG_FILE_BYTES},
};

const MOST_FILES: usize = 2_000;

/// The worktree's changes since `base`, committed or not.
pub async fn changes_with_untracked(
    repository: &Repository,
    checkout: &Checkout,
    base: &CommitId,
    key: &RepositoryKey,
    notes: &mut Vec<String>,
) -> Result<Vec<FileChange>> {
    let arguments = ["ls-files", "--others", "--exclude-standard", "-z"];
    let listing = repository.git.bytes(&arguments, &[]).await?;
    // A name with a final slash is another repository.
    let mut paths: Vec<&[u8]> = git::fields(&listing)
        .filter(|it| !it.ends_with(b"/"))
        .collect();
    if paths.len() > MOST_FILES {
        let left_out = pluralize((paths.len() - MOST_FILES) as u64, "file is", "files are");
        notes.push(format!(
            "Of the untracked files, {left_out} left out; add what is generated to .gitignore."
        ));
        paths.sort_by_cached_key(|path| path.iter().filter(|byte| **byte == b'/').count());
        paths.truncate(MOST_FILES);
    }
    let (read, unread) = split_by_size(&checkout.root, paths);

    let folder = tempfile::tempdir()?;
    let mut repository = repository.clone();
    if !read.is_empty() {
        let index = folder.path().join("index");
        copy_index(checkout, &index)?;
        repository.git = repository.git.with_index(&index);
        // Any id will do, since git reads a file whose times the index does not have.

        let entries = read
            .iter()
            .map(|path| [b"100644 ", base.as_str().as_bytes(), b"\t", path, b"\0"].concat());
        let entries: Vec<u8> = entries.flatten().collect();
        repository
            .git
            .bytes(&["update-index", "--add", "-z", "--index-info"], &entries)
            .await?;
    }
    let diffs = repository.changes_since(base, key).await?;
    let unread = unread.into_iter().filter_map(|path| {
        let path = String::from_utf8_lossy(path).parse().ok()?;
        Some(FileChange::bare(path, FileStatus::Added))
    });
    Ok(diffs
        .into_iter()
        .map(|diff| diff.change)
        .chain(unread)
        .collect())
}

/// The smallest files are read, as many as come to the size of one big file.
fn split_by_size<'a>(root: &Path, paths: Vec<&'a [u8]>) -> (Vec<&'a [u8]>, Vec<&'a [u8]>) {
    let mut sized: Vec<(u64, &[u8])> = paths
        .into_iter()
        .filter_map(|path| {
            let file = root
                .join(files::path_from_bytes(path))
                .symlink_metadata()
                .ok()?;
            Some((file.len(), path))
        })
        .collect();
    sized.sort_unstable();
    let mut total = 0;
    let fitting = sized.iter().take_while(|(bytes, _)| {
        total += bytes;
        total <= BIG_FILE_BYTES
    });
    let fitting = fitting.count();
    let mut read: Vec<&[u8]> = sized.into_iter().map(|(_, path)| path).collect();
    let unread = read.split_off(fitting);
    (read, unread)
}

/// Git tells from the index's own time which files may have changed in the instant it was written.
fn copy_index(checkout: &Checkout, copy: &Path) -> Result<()> {
    let Some(index) = checkout.git_file("index") else {
        return Ok(());
    };
    let modified = index.metadata()?.modified()?;
    fs::copy(index, copy)?;
    Ok(File::options()
        .write(true)
        .open(copy)?
        .set_modified(modified)?)
}
