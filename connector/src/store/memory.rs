//! How far each root has been given the other machines' diaries and shared knowledge.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hive_protocol::{names::Kind, raw::LogEntry};

use super::{Db, entry, routing::Target};
use crate::home::vault_id::VaultId;

/// How many of the journal's rows are searched at a time.
const ROWS_AT_ONCE: u32 = 2_000;

/// One root's place in the journal.
pub struct Cursor<'a> {
    /// LeanCTX's `agents` folder.
    pub folder: &'a Path,
    pub root: &'a str,
    pub vault: &'a VaultId,
}

pub struct Page {
    /// Oldest first. There may be none.
    pub entries: Vec<LogEntry>,
    /// The last position that was searched.
    pub through: i64,
}

impl Cursor<'_> {
    /// `None` at the journal's end.
    pub fn next_page(&self, db: &Db) -> Result<Option<Page>> {
        let sql = "select position from memory_cursors where folder = ? and root = ? and vault = ?";
        let key = (
            self.folder.to_string_lossy(),
            self.root,
            self.vault.as_str(),
        );
        let after: i64 = db.value(sql, key)?.unwrap_or(0);
        let sql = "select max(position)
            from (select position from entries where position > ? order by position limit ?)";
        let Some(through) = db.value(sql, (after, ROWS_AT_ONCE))? else {
            return Ok(None);
        };
        // A sender can nest a field more deeply than SQLite parses, so the kind is read here.
        let sql = "select entry from entries not indexed
            where position > ? and position <= ? and vault = ? and target = ? and instr(entry, ?)
            order by position";
        let values = (
            after,
            through,
            self.vault.as_str(),
            Target::Nobody.stored(),
            Kind::MEMORY,
        );
        let mut entries = db.all(sql, values, |row| entry(row, 0, LogEntry::parse))?;
        entries.retain(|entry| entry.sent.kind.as_str() == Kind::MEMORY);
        Ok(Some(Page { entries, through }))
    }

    pub fn advance(&self, db: &Db, page: &Page) -> Result<()> {
        let values = (
            self.folder.to_string_lossy(),
            self.root,
            self.vault.as_str(),
            page.through,
        );
        db.run(
            "insert or replace into memory_cursors values (?, ?, ?, ?)",
            values,
        )
        .map(drop)
    }
}

/// The roots that may have been given something in `folder`.
pub fn roots(db: &Db, folder: &Path) -> Result<Vec<PathBuf>> {
    db.all(
        "select distinct root from memory_cursors where folder = ?",
        [folder.to_string_lossy()],
        |row| Ok(row.get::<_, String>(0)?.into()),
    )
}

pub fn forget_root(db: &Db, folder: &Path, root: &Path) -> Result<()> {
    db.run(
        "delete from memory_cursors where folder = ? and root = ?",
        (folder.to_string_lossy(), root.to_string_lossy()),
    )
    .map(drop)
}
