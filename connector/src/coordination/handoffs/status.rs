//! Finds the files that go with a handoff.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use crate::platform::git::{self, Git};

const ABSENT: &[u8] = b"000000";

pub type Paths = BTreeSet<Vec<u8>>;

/// How a worktree differs from `HEAD`. The lines are for `git update-index --index-info`.
#[derive(Default)]
pub struct Status {
    pub staged: Vec<Vec<u8>>,
    pub deleted: Vec<Vec<u8>>,
    /// The files to read from disk.
    pub changed: Paths,
    /// Submodules with changes of their own, and other repositories inside the worktree.
    pub nested: Paths,
}

impl Status {
    pub async fn of(checkout: &Git) -> Result<Self> {
        let arguments = [
            "status",
            "--porcelain=v2",
            "-z",
            "--untracked-files=all",
            "--no-renames",
        ];
        let listing = checkout.bytes(&arguments, &[]).await?;
        let mut status = Self::default();
        for line in git::fields(&listing).filter(|line| !line.starts_with(b"#")) {
            match line.strip_prefix(b"? ") {
                Some(path) if path.ends_with(b"/") => drop(status.nested.insert(path.into())),
                Some(path) => drop(status.changed.insert(path.into())),
                None => status.add_tracked(line)?,
            }
        }
        Ok(status)
    }

    fn add_tracked(&mut self, line: &[u8]) -> Result<()> {
        let parts: Vec<_> = line.splitn(9, |byte| *byte == b' ').collect();
        let [
            b"1",
            &[in_index, _],
            kind,
            _,
            staged_mode,
            disk_mode,
            _,
            id,
            path,
        ] = parts[..]
        else {
            bail!("the worktree has unresolved conflicts; resolve them and `git add` the files");
        };
        let entry = |mode: &[u8]| [mode, b" ", id, b"\t", path].concat();
        if in_index != b'.' {
            self.staged.push(entry(staged_mode));
        }
        if disk_mode == ABSENT {
            self.deleted.push(entry(ABSENT));
        } else if kind.starts_with(b"S") {
            self.nested.insert(path.into());
        } else {
            self.changed.insert(path.into());
        }
        Ok(())
    }

    /// Adds the files of unpushed commits, since `.gitattributes` may have changed their line
    /// endings, and Git LFS has pushed none of them. It leaves those whose form on disk is this
    /// machine's own affair.
    pub async fn add_committed(&mut self, checkout: &Git, committed: Paths) -> Result<()> {
        let tracked = checkout
            .bytes(&["ls-files", "--stage", "-v", "-z"], &[])
            .await?;
        let mut plain = Vec::new();
        for (details, path) in git::fields(&tracked).filter_map(|it| git::split(it, b'\t')) {
            match details {
                _ if !committed.contains(path) => {}
                _ if details.starts_with(b"H 160000") => drop(self.nested.insert(path.into())),
                // Any other letter marks a file whose changes git is told to overlook.
                [b'H', ..] => plain.push(path),
                _ => {}
            }
        }
        if checkout
            .text(&["config", "--default=false", "core.autocrlf"])
            .await?
            == "true"
        {
            return Ok(());
        }
        let filters = checkout
            .bytes(
                &["check-attr", "-z", "--stdin", "filter"],
                &git::terminated(plain),
            )
            .await?;
        for [path, _, filter] in git::fields(&filters).collect::<Vec<_>>().as_chunks().0 {
            if matches!(*filter, b"unspecified" | b"unset" | b"lfs") {
                self.changed.insert(path.to_vec());
            }
        }
        Ok(())
    }
}
