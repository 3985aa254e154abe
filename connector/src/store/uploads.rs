//! The blobs that the outbox's entries name, and which of them the relay may lack.

use std::collections::HashSet;

use anyhow::Result;
use hive_protocol::{blob::BlobHash, raw::RawEntry};
use uuid::Uuid;

use super::{Db, parsed, required};
use crate::home::vault_id::VaultId;

/// A file follows its entry to the relay. A bundle goes ahead of its step, which waits for it after
/// a restore.
pub(super) const DUE: &str =
    "uploads u indexed by uploads_due cross join outbox o on o.id = u.entry
    where u.vault = ?1 and is_due and o.state = iif(run is null, 'stored', 'parked')";

pub struct Upload {
    pub entry: Uuid,
    pub hash: BlobHash,
    /// In an encrypted vault, the blob that goes in its place once its entry is sealed.
    pub sealed_hash: Option<BlobHash>,
    pub run: Option<Uuid>,
}

pub(super) fn add(db: &Db, vault: &VaultId, id: Uuid, entry: &RawEntry) -> Result<()> {
    for (owner, hash) in entry.blobs(id) {
        let run = (owner != id).then(|| owner.to_string());
        let values = (id.as_bytes(), hash.as_str(), vault.as_str(), run);
        db.run(
            "insert or replace into uploads values (?, ?, ?, ?, true, null)",
            values,
        )?;
    }
    Ok(())
}

/// In the order of their entries.
pub fn due(db: &Db, vault: &VaultId) -> Result<Vec<Upload>> {
    let sql = format!("select u.entry, hash, run, sealed_hash from {DUE} order by position");
    db.all(&sql, [vault.as_str()], |row| {
        Ok(Upload {
            entry: Uuid::from_bytes(row.get(0)?),
            hash: required(row, 1)?,
            run: parsed(row, 2)?,
            sealed_hash: parsed(row, 3)?,
        })
    })
}

pub fn is_due(db: &Db, entry: Uuid) -> Result<bool> {
    Ok(db.count(
        "select count(*) from uploads where entry = ? and is_due",
        [entry.as_bytes()],
    )? > 0)
}

pub fn record_sent(db: &Db, upload: &Upload) -> Result<()> {
    db.wake_readers();
    let sql = "update uploads set is_due = false where entry = ? and hash = ?";
    db.run(sql, (upload.entry.as_bytes(), upload.hash.as_str()))
        .map(drop)
}

pub fn give_up(db: &Db, upload: &Upload) -> Result<()> {
    db.wake_readers();
    let sql = "delete from uploads where entry = ? and hash = ?";
    db.run(sql, (upload.entry.as_bytes(), upload.hash.as_str()))
        .map(drop)
}

/// A restore that loses only blobs shows in no cursor, so this also runs after any outage. Offering
/// a blob that the relay has costs one small request.
pub fn offer_again(db: &Db, vault: &VaultId) -> Result<()> {
    db.wake_connector();
    let sql = "update uploads set is_due = true where vault = ? and not is_due";
    db.run(sql, [vault.as_str()]).map(drop)
}

pub fn hashes(db: &Db) -> Result<HashSet<String>> {
    let hashes = db.all("select hash from uploads union select sealed_hash from uploads where sealed_hash is not null", [], |row| Ok(row.get(0)?))?;
    Ok(hashes.into_iter().collect())
}
