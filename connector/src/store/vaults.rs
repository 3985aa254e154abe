//! How far this machine has got in each vault's log.

use anyhow::Result;
use chrono::{DateTime, Utc};
use hive_protocol::raw::RawPage;
use uuid::Uuid;

use super::{Db, Millis};
use crate::home::vault_id::{RelayNumber, VaultId};

#[derive(Debug, Clone, Default)]
pub struct Progress {
    pub cursor: Option<String>,
    pub fetched_seq: u64,
    pub head: u64,
    pub witness: Option<String>,
    pub epoch: i64,
    /// `None` until the notes have been fetched once.
    pub notes_seq: Option<u64>,
    pub notes_wanted_seq: u64,
    pub contact_at: Option<Millis>,
}

impl Progress {
    /// It goes with a request as the witness, by which the relay notices that it was restored.
    pub fn newest_cursor(&self) -> Option<String> {
        self.witness.as_ref().or(self.cursor.as_ref()).cloned()
    }
}

pub fn progress(db: &Db, vault: &VaultId) -> Result<Progress> {
    let sql =
        "select cursor, fetched_seq, head, witness, epoch, notes_seq, notes_wanted_seq, contact_at
         from vaults
         where name = ?";
    let found = db.first(sql, [vault.as_str()], |row| {
        Ok(Progress {
            cursor: row.get(0)?,
            fetched_seq: row.get(1)?,
            head: row.get(2)?,
            witness: row.get(3)?,
            epoch: row.get(4)?,
            notes_seq: row.get(5)?,
            notes_wanted_seq: row.get(6)?,
            contact_at: row.get(7)?,
        })
    })?;
    Ok(found.unwrap_or_default())
}

pub(super) fn ensure(db: &Db, vault: &VaultId) -> Result<()> {
    db.run(
        "insert or ignore into vaults (name) values (?)",
        [vault.as_str()],
    )
    .map(drop)
}

/// `checked` is the witness that the page was read with. Once the cursor is past it, the cursor
/// vouches for it.
pub fn advance(db: &Db, vault: &VaultId, page: &RawPage, checked: Option<&str>) -> Result<()> {
    ensure(db, vault)?;
    db.run(
        "update vaults
         set cursor = ?2, fetched_seq = ?3, head = ?4, contact_at = ?5,
             witness = iif(witness = ?6 and witness_seq <= ?3, null, witness)
         where name = ?1",
        (
            vault.as_str(),
            &page.cursor,
            page.next,
            page.head,
            db.now(),
            checked,
        ),
    )?;
    Ok(())
}

/// The machine that the relay's outbox and cursors belong to. The first release did not record it.
pub fn identity(db: &Db, relay: RelayNumber) -> Result<Option<Uuid>> {
    Ok(db
        .setting(&of_relay("identity", relay))?
        .map(Uuid::from_bytes))
}

pub fn set_identity(db: &Db, relay: RelayNumber, machine: Uuid) -> Result<()> {
    db.set(&of_relay("identity", relay), machine.as_bytes())
}

fn of_relay(setting: &str, relay: RelayNumber) -> String {
    format!("{setting}{}", relay.suffix())
}

pub fn start(db: &Db, vault: &VaultId) -> Result<Option<DateTime<Utc>>> {
    Ok(db
        .value(
            "select starts_at from vaults where name = ?",
            [vault.as_str()],
        )?
        .and_then(DateTime::from_timestamp_micros))
}

pub fn set_start(db: &Db, vault: &VaultId, start: DateTime<Utc>) -> Result<()> {
    ensure(db, vault)?;
    db.run(
        "update vaults set starts_at = ? where name = ?",
        (start.timestamp_micros(), vault.as_str()),
    )
    .map(drop)
}

pub fn witnessed(db: &Db, vault: &VaultId, cursor: &str, seq: u64) -> Result<()> {
    ensure(db, vault)?;
    db.run(
        "update vaults set witness = ?2, witness_seq = ?3 where name = ?1",
        (vault.as_str(), cursor, seq),
    )
    .map(drop)
}

/// Reads the log again from where deliveries start. Entries already here are recognised by their
/// ids.
pub fn reread(db: &Db, vault: &VaultId) -> Result<()> {
    ensure(db, vault)?;
    let sql = "update vaults
        set witness_seq = iif(witness is null, fetched_seq, witness_seq),
            witness = coalesce(witness, cursor), cursor = null, fetched_seq = 0, epoch = epoch + 1
        where name = ?";
    db.run(sql, [vault.as_str()]).map(drop)
}

/// Forgets everything that was numbered by a history which the relay no longer has.
pub fn forget_history(db: &Db, vault: &VaultId) -> Result<()> {
    reread(db, vault)?;
    db.run(
        "update vaults
         set witness = null, head = 0, notes_seq = null, notes_wanted_seq = 0
         where name = ?",
        [vault.as_str()],
    )?;
    db.run(
        "update entries set seq = null where vault = ?",
        [vault.as_str()],
    )
    .map(drop)
}
