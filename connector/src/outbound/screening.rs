//! Screens files and commits. It looks at the parts that are text, and holds little at a time.

use std::io::{self, BufRead, BufReader, Read, Seek};

use anyhow::Result;
pub use hive_protocol::screening::{credential_in, credential_in_entry};
use hive_protocol::terminal::one_line;

use crate::platform::git::Git;

const WINDOW_BYTES: usize = 128 * 1024;
/// Longer than a credential, so that none is missed where two windows meet.
const OVERLAP_BYTES: usize = 8 * 1024;

pub fn credential_in_file(mut file: impl Read) -> io::Result<Option<&'static str>> {
    let mut window = Vec::new();
    while (&mut file)
        .take(WINDOW_BYTES as u64)
        .read_to_end(&mut window)?
        > 0
    {
        if let Some(credential) = screen_and_advance(&mut window) {
            return Ok(Some(credential));
        }
    }
    Ok(None)
}

/// Looks at all that the commits would publish. That includes what a later one removes again, but
/// not the lines of a file that is only renamed. Returns a clause that says what is where.
pub async fn credential_in_commits(git: &Git, revisions: &[&str]) -> Result<Option<String>> {
    let found =
        |place: &str, credential| Ok(Some(format!("{place} holds what looks like {credential}")));
    let messages = git
        .bytes(&[&["log", "--format=raw"], revisions].concat(), &[])
        .await?;
    if let Some(credential) = credential_in(&messages) {
        return found("a commit message", credential);
    }
    let mut patches = tempfile::tempfile()?;
    let log = [
        "log",
        "--patch",
        "-m",
        "--text",
        "--find-renames",
        "--unified=0",
        "--format=",
    ];
    let output = tokio::fs::File::from_std(patches.try_clone()?);
    git.stream(&[&log, revisions].concat(), tokio::io::empty(), output)
        .await?;
    patches.rewind()?;

    let mut patches = BufReader::new(patches);
    let (mut path, mut window) = (String::new(), Vec::new());
    let (mut piece, mut is_line_start, mut is_added) = (Vec::new(), true, false);
    loop {
        piece.clear();
        (&mut patches)
            .take(WINDOW_BYTES as u64)
            .read_until(b'\n', &mut piece)?;
        let header = piece.strip_prefix(b"diff --git ").filter(|_| is_line_start);
        let is_due = piece.is_empty() || header.is_some() || window.len() >= WINDOW_BYTES;
        if let Some(credential) = is_due.then(|| screen_and_advance(&mut window)).flatten() {
            return found(&path, credential);
        }
        if piece.is_empty() {
            return Ok(None);
        }
        if is_line_start {
            is_added = piece.starts_with(b"+");
        }
        if let Some(paths) = header {
            window = paths.into();
            let paths = String::from_utf8_lossy(paths.trim_ascii_end());
            path = one_line(paths.rsplit_once(" b/").map_or(&*paths, |(_, path)| path));
        } else if is_added {
            window.extend(&piece[usize::from(is_line_start)..]);
        }
        is_line_start = piece.ends_with(b"\n");
    }
}

fn screen_and_advance(window: &mut Vec<u8>) -> Option<&'static str> {
    let credential = is_text(window).then(|| credential_in(window)).flatten();
    window.drain(..window.len().saturating_sub(OVERLAP_BYTES));
    credential
}

/// A tenth of compressed bytes are control characters that text has no use for. NUL is not counted,
/// since UTF-16 and crashed programs' logs are full of it.
fn is_text(bytes: &[u8]) -> bool {
    let is_odd = |byte: &&u8| matches!(byte, 1..=6 | 14..=26 | 28..=31);
    bytes.starts_with(b"\xff\xfe") || bytes.iter().filter(is_odd).count() <= bytes.len() / 20
}
