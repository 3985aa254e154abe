//! Reduces git's diffs to paths, line numbers and hashes.

use hive_protocol::{
    lease::Resource,
    worktree::{FileChange, FileStatus, Fingerprint, Hunk},
};
use sha2::{Digest, Sha256};

use super::key::RepositoryKey;
use crate::platform::git;

const FILE_HEADER: &[u8] = b"diff --git ";

pub struct FileDiff {
    pub change: FileChange,
    /// The file's blob after the change.
    pub blob: Option<Fingerprint>,
}

impl FileDiff {
    fn bare(path: Resource) -> Self {
        Self {
            change: FileChange::bare(path, FileStatus::Modified),
            blob: None,
        }
    }

    fn read_header(&mut self, line: &str, key: &RepositoryKey) {
        let change = &mut self.change;
        if line.starts_with("new file") {
            change.status = FileStatus::Added;
        } else if line.starts_with("deleted file") {
            change.status = FileStatus::Deleted;
        } else if line.starts_with("Binary files") {
            change.is_binary = true;
        } else if let Some(name) = line.strip_prefix("rename from ") {
            change.renamed_from = path(name);
        } else if let Some((old, rest)) = line
            .strip_prefix("index ")
            .and_then(|it| it.split_once(".."))
        {
            let new = rest.split(' ').next().unwrap_or_default();
            change.base = Fingerprint::of_object(old);
            self.blob = Fingerprint::of_object(new);
            change.content = self.blob.map(|_| key.fingerprint(new.as_bytes()));
        }
    }
}

pub fn changes(diffs: Vec<FileDiff>) -> Vec<FileChange> {
    diffs.into_iter().map(|diff| diff.change).collect()
}

/// Reads a patch that was made with `--no-prefix`. A file whose path is too long is left out.
pub fn parse(patch: &[u8], key: &RepositoryKey) -> Vec<FileDiff> {
    let lines: Vec<&[u8]> = patch.split(|byte| *byte == b'\n').collect();
    let sections = lines.chunk_by(|_, next| !next.starts_with(FILE_HEADER));
    let mut files: Vec<FileDiff> = sections.filter_map(|lines| file(lines, key)).collect();
    // A file that became a symlink, or the reverse, comes as a deletion and an addition.
    files.dedup_by(|added, deleted| {
        let is_same = added.change.path == deleted.change.path;
        if is_same {
            deleted.change.status = FileStatus::Modified;
            deleted.change.content = added.change.content;
            deleted.change.is_binary = true;
        }
        is_same
    });
    files
}

/// Reads the output of `--name-status --no-renames -z`.
pub fn parse_names(listing: &[u8]) -> Vec<FileDiff> {
    let fields: Vec<&[u8]> = git::fields(listing).collect();
    let files = fields.as_chunks().0.iter().filter_map(|[status, name]| {
        let mut file = FileDiff::bare(String::from_utf8_lossy(name).parse().ok()?);
        file.change.status = match *status {
            b"A" => FileStatus::Added,
            b"D" => FileStatus::Deleted,
            _ => FileStatus::Modified,
        };
        Some(file)
    });
    files.collect()
}

fn file(lines: &[&[u8]], key: &RepositoryKey) -> Option<FileDiff> {
    let first_hunk = lines.iter().position(|line| line.starts_with(b"@@"));
    let (header, body) = lines.split_at(first_hunk.unwrap_or(lines.len()));
    // The first line has the name twice, unless the file was renamed.
    let names = header.first()?.strip_prefix(FILE_HEADER)?;
    let renamed = header
        .iter()
        .find_map(|line| line.strip_prefix(b"rename to "));
    let name = renamed.unwrap_or(&names[..names.len() / 2]);
    let mut file = FileDiff::bare(path(&String::from_utf8_lossy(name))?);
    for line in header {
        file.read_header(&String::from_utf8_lossy(line), key);
    }
    file.change.hunks = Some(hunks(body, key));
    Some(file)
}

/// Git quotes a name as JSON would. One with control characters stays in its quoted form.
fn path(name: &str) -> Option<Resource> {
    let quoted = name
        .starts_with('"')
        .then(|| serde_json::from_str(name).ok());
    quoted.flatten().or_else(|| name.parse().ok())
}

fn hunks(body: &[&[u8]], key: &RepositoryKey) -> Vec<Hunk> {
    let is_change = |line: &[u8]| matches!(line.first(), Some(b'+' | b'-' | b'\\'));
    let mut hunks = Vec::new();
    let mut start: u32 = 0;
    for run in body.chunk_by(|line, next| is_change(line) && is_change(next)) {
        if !is_change(run[0]) {
            start = lines_before(run[0]).unwrap_or(start.saturating_add(1));
            continue;
        }
        let hunk = hunk(start, run, key.hasher());
        start = hunk.end();
        hunks.extend((hunk.removed > 0 || hunk.added > 0).then_some(hunk));
    }
    hunks
}

fn hunk(start: u32, run: &[&[u8]], mut hasher: Sha256) -> Hunk {
    let mut removed = 0;
    let mut added = 0;
    for line in run {
        match line[0] {
            b'-' => removed += 1,
            b'+' => added += 1,
            _ => {}
        }
        // This takes in the remark that the last added line has no line ending.
        if added > 0 {
            hasher.update(line);
            hasher.update(b"\n");
        }
    }
    Hunk {
        start,
        removed,
        added,
        content: Fingerprint::of_digest(&hasher.finalize()),
    }
}

/// How many lines of the old file precede a hunk's header such as `@@ -12,3 +12,4 @@`.
fn lines_before(header: &[u8]) -> Option<u32> {
    let (range, _) = git::split(header.strip_prefix(b"@@ -")?, b' ')?;
    let (first, count) = git::split(range, b',').unwrap_or((range, b"1"));
    let first: u32 = std::str::from_utf8(first).ok()?.parse().ok()?;
    // An empty range is named by the line before it.
    Some(if count == b"0" {
        first
    } else {
        first.saturating_sub(1)
    })
}
