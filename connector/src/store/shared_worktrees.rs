//! This machine's copy of the summaries that the relay holds.

use std::collections::BTreeSet;

use anyhow::Result;
use hive_protocol::{names::MachineName, worktree::SharedWorktree};
use uuid::Uuid;

use super::{Db, Millis, required};
use crate::home::vault_id::VaultId;

pub struct SharedRow {
    pub id: Uuid,
    pub machine: MachineName,
    pub received_at: Millis,
}

pub fn all(db: &Db, vault: &VaultId) -> Result<Vec<SharedRow>> {
    let sql = "select id, machine, received_at from shared_worktrees where vault = ? order by 2, 1";
    db.all(sql, [vault.as_str()], |row| {
        Ok(SharedRow {
            id: Uuid::from_bytes(row.get(0)?),
            machine: required(row, 1)?,
            received_at: row.get(2)?,
        })
    })
}

/// As its machine sent it, so it need not be valid.
pub fn summary(db: &Db, vault: &VaultId, id: Uuid) -> Result<Option<String>> {
    let sql = "select summary from shared_worktrees where vault = ? and id = ?";
    db.value(sql, (vault.as_str(), id.as_bytes()))
}

pub fn versions(db: &Db, vault: &VaultId) -> Result<BTreeSet<i64>> {
    let sql = "select version from shared_worktrees where vault = ?";
    let versions = db.all(sql, [vault.as_str()], |row| Ok(row.get(0)?))?;
    Ok(versions.into_iter().collect())
}

pub fn save(db: &Db, vault: &VaultId, worktree: &SharedWorktree) -> Result<()> {
    db.wake_connector();
    db.wake_readers();
    db.run(
        "insert into shared_worktrees values (?1, ?2, ?3, ?4, ?5, ?6)
         on conflict
         do update set machine = ?3, version = ?4, received_at = ?5, summary = ?6
         where version <> ?4",
        (
            vault.as_str(),
            worktree.id.as_bytes(),
            worktree.machine.as_str(),
            worktree.version,
            db.now(),
            worktree.summary.get(),
        ),
    )
    .map(drop)
}

pub fn remove(db: &Db, vault: &VaultId, id: Uuid) -> Result<()> {
    let sql = "delete from shared_worktrees where vault = ? and id = ?";
    db.run(sql, (vault.as_str(), id.as_bytes())).map(drop)
}

pub fn keep_only(db: &Db, vault: &VaultId, versions: &[i64]) -> Result<()> {
    let sql = "delete from shared_worktrees
        where vault = ? and version not in (select value from json_each(?))";
    if db.run(sql, (vault.as_str(), serde_json::to_string(versions)?))? > 0 {
        db.wake_connector();
    }
    Ok(())
}
