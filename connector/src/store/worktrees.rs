//! This machine's worktrees, as the radar last captured them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hive_protocol::limits;
use uuid::Uuid;

use super::{DAY, Db, Millis, required};
use crate::home::{config::Link, vault_id::VaultId};

pub struct WorktreeRow {
    pub root: PathBuf,
    /// The path of the link that it falls under.
    pub link: PathBuf,
    pub id: Uuid,
    pub changed_at: Millis,
    /// Unlike `changed_at`, a fetch of the trunk does not move it.
    pub active_at: Millis,
}

/// The most recently changed come first.
pub fn all(db: &Db, vault: &VaultId) -> Result<Vec<WorktreeRow>> {
    let sql = "select root, link, id, changed_at, active_at
        from worktrees
        where vault = ?
        order by active_at desc";
    db.all(sql, [vault.as_str()], |row| {
        Ok(WorktreeRow {
            root: required(row, 0)?,
            link: required(row, 1)?,
            id: Uuid::from_bytes(row.get(2)?),
            changed_at: row.get(3)?,
            active_at: row.get(4)?,
        })
    })
}

pub fn capture(db: &Db, vault: &VaultId, root: &Path) -> Result<Option<String>> {
    let sql = "select capture from worktrees where vault = ? and root = ?";
    db.value(sql, (vault.as_str(), root.to_string_lossy()))
}

pub fn summary(db: &Db, vault: &VaultId, root: &Path) -> Result<Option<String>> {
    let sql = "select summary from worktrees where vault = ? and root = ?";
    db.value(sql, (vault.as_str(), root.to_string_lossy()))
}

/// It does nothing if a capture that began later has been saved.
pub fn save_capture(
    db: &Db,
    link: &Link,
    root: &Path,
    capture: &str,
    began_at: Millis,
) -> Result<()> {
    db.wake_connector();
    db.run(
        "insert into worktrees values (?1, ?2, ?3, ?4, ?5, ?6, ?6, ?6, null)
         on conflict
         do update set link = ?3, capture = ?5, captured_at = ?6,
             changed_at = iif(capture = ?5, changed_at, ?6),
             active_at = iif(capture -> 'summary' = ?5 -> 'summary', active_at, ?6)
         where captured_at < ?6",
        (
            link.vault.as_str(),
            root.to_string_lossy(),
            link.path.to_string_lossy(),
            Uuid::new_v4().as_bytes(),
            capture,
            began_at,
        ),
    )
    .map(drop)
}

/// Returns false if it is the same as before, or the worktree has changed since its row was read.
pub fn save_summary(db: &Db, worktree: &WorktreeRow, summary: &str) -> Result<bool> {
    let sql = "update worktrees set summary = ?1
        where id = ?2 and changed_at = ?3 and summary is not ?1";
    let is_new = db.run(sql, (summary, worktree.id.as_bytes(), worktree.changed_at))? > 0;
    if is_new {
        db.wake_connector();
    }
    Ok(is_new)
}

pub fn make_inactive(db: &Db, vault: &VaultId, root: &Path) -> Result<()> {
    db.wake_connector();
    let sql =
        "update worktrees set active_at = ?1 - ?2, changed_at = ?1 where vault = ?3 and root = ?4";
    let long_ago = limits::SUMMARY_KEPT_DAYS * DAY;
    db.run(
        sql,
        (db.now(), long_ago, vault.as_str(), root.to_string_lossy()),
    )
    .map(drop)
}

pub fn remove(db: &Db, worktree: &WorktreeRow) -> Result<()> {
    db.wake_connector();
    db.run(
        "delete from worktrees where id = ?",
        [worktree.id.as_bytes()],
    )
    .map(drop)
}
