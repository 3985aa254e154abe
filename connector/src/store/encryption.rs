//! What the state holds for encrypted vaults: sealed entries, and what the relay was caught at.

use anyhow::Result;
use chrono::{DateTime, Utc};
use hive_protocol::{encryption::files::SealedFile, raw::RawEntry};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Db, entry,
    outbox::{self, OutboxRow},
    problems,
};
use crate::home::vault_id::VaultId;

pub fn sealed(db: &Db, id: Uuid) -> Result<Option<RawEntry>> {
    let sql = "select sealed from outbox where id = ? and sealed is not null";
    db.first(sql, [id.as_bytes()], |row| entry(row, 0, RawEntry::parse))
}

/// Returns false if the entry has meanwhile been sealed by another process, or redacted.
pub fn save_sealed(
    db: &Db,
    row: &OutboxRow,
    before: Option<&RawEntry>,
    sealed: &RawEntry,
    files: &[SealedFile],
) -> Result<bool> {
    let id = row.id.as_bytes();
    let body = |entry: &RawEntry| entry.body.clone();
    let is_unchanged = outbox::find(db, row.id)?
        .is_some_and(|now| now.entry.has_content_of(&row.entry))
        && self::sealed(db, row.id)?.as_ref().map(body) == before.map(body);
    if !is_unchanged {
        return Ok(false);
    }
    db.run(
        "update outbox set sealed = ? where id = ?",
        (sealed.json(), id),
    )?;
    for file in files {
        let sql = "update uploads set sealed_hash = ? where entry = ? and hash = ?";
        db.run(sql, (file.sealed.sha256.as_str(), id, file.plain.as_str()))?;
    }
    Ok(true)
}

/// Tells the user, unless `subject` has been reported. `hive status` shows the newest of each `kind`.
pub fn report(db: &Db, vault: &VaultId, kind: &str, subject: &str, message: &str) -> Result<()> {
    let sql = "insert or ignore into forgeries values (?, ?, ?)";
    if db.run(sql, (vault.as_str(), subject, db.now()))? == 0 {
        return Ok(());
    }
    problems::event(
        db,
        &problems::topic(&format!("forged-{kind}"), vault),
        message,
    )
}

/// The last time that this machine had read the whole log after learning of new records.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct CaughtUp {
    /// How long its key log was. A machine that those records remove has no more to say.
    pub records: usize,
    pub relay_time: DateTime<Utc>,
}

fn caught_up_setting(vault: &VaultId) -> String {
    format!("caught_up:{}", vault.as_str())
}

pub fn caught_up(db: &Db, vault: &VaultId) -> Result<Option<CaughtUp>> {
    let saved = db.setting::<String>(&caught_up_setting(vault))?;
    Ok(saved.and_then(|json| serde_json::from_str(&json).ok()))
}

pub fn set_caught_up(db: &Db, vault: &VaultId, now: CaughtUp) -> Result<()> {
    if caught_up(db, vault)?.is_some_and(|before| before.records == now.records) {
        return Ok(());
    }
    db.set(&caught_up_setting(vault), serde_json::to_string(&now)?)
}
