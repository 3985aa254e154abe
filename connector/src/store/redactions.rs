//! Takes a redacted entry's text out of the state, and remembers what is left to do elsewhere.

use anyhow::Result;
use hive_protocol::{
    access::REVOCATIONS_KEPT_DAYS,
    blob::{BlobHash, Files},
    names::Key,
    note::Note,
    raw::{LogEntry, RawEntry},
    redaction::{self, Redacted},
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{DAY, Db, entry, json, outbox, required};
use crate::home::vault_id::VaultId;

/// Where else on this machine an entry may be.
#[derive(Default, Serialize, Deserialize)]
pub struct Traces {
    pub blobs: Vec<BlobHash>,
    /// If this machine sent it. It names the post that the entry was made from.
    pub own_key: Option<Key>,
}

pub fn apply(db: &Db, vault: &VaultId, id: Uuid, proof: Option<&str>) -> Result<()> {
    db.wake_connector();
    db.wake_readers();
    let of_entry = (vault.as_str(), id.as_bytes());
    let sql = "select traces from redactions where vault = ? and id = ? and traces is not null";
    let mut traces: Traces = db
        .first(sql, of_entry, |row| json(row, 0))?
        .unwrap_or_default();
    let sql = "select sealed_hash from uploads where entry = ? and sealed_hash is not null";
    traces
        .blobs
        .extend(db.all(sql, [id.as_bytes()], |row| required::<BlobHash>(row, 0))?);
    let mut marker_for = |entry: &RawEntry| {
        traces
            .blobs
            .extend(Files::of(entry).blobs().map(|blob| blob.sha256.clone()));
        redaction::marker_for(entry)
    };
    // Notices about an entry quote its start.
    let sql = "select position, entry from entries indexed by entries_by_id where vault = ?1 and id = ?2
        union all
        select position, entry from entries
        where position > coalesce((select min(position) from entries where id = ?2), 1 << 62)
            and vault = ?1 and seq is null and instr(entry, ?3) and instr(entry, '\"kind\":\"notice\"')";
    let held = db.all(
        sql,
        (vault.as_str(), id.as_bytes(), id.to_string()),
        |row| Ok((row.get::<_, i64>(0)?, entry(row, 1, LogEntry::parse)?)),
    )?;
    for (position, entry) in held {
        let marker = LogEntry {
            sent: marker_for(&entry.sent)?,
            ..entry
        };
        db.run(
            "update entries set entry = ?, unclaimed = false where position = ?",
            (marker.json(), position),
        )?;
        db.run("delete from pending where position = ?", [position])?;
    }
    if let Some(mut row) = outbox::find(db, id)? {
        row.entry = marker_for(&row.entry)?;
        row.receipt_due = None;
        outbox::save_entry(db, &row)?;
        outbox::update(db, &row)?;
        traces.own_key = Some(row.entry.key.clone());
    }
    for sql in [
        "delete from uploads where entry = ?",
        "delete from open_questions where id = ?",
        "delete from reader_checks where id = ?",
    ] {
        db.run(sql, [id.as_bytes()])?;
    }
    db.run(
        "delete from notifications where subject = ?",
        [id.to_string()],
    )?;
    let sql = "delete from unreadable_entries where vault = ? and instr(entry, ?)";
    db.run(sql, (vault.as_str(), format!(r#""id":"{id}""#)))?;
    redact_notes(db, vault, id)?;
    let sql = "insert into redactions values (?1, ?2, ?3, ?4, ?5)
        on conflict do update set proof = coalesce(?3, proof), traces = ?5";
    db.run(
        sql,
        (
            vault.as_str(),
            id.as_bytes(),
            proof,
            db.now(),
            serde_json::to_string(&traces)?,
        ),
    )
    .map(drop)
}

fn redact_notes(db: &Db, vault: &VaultId, id: Uuid) -> Result<()> {
    let sql = "select note from notes where vault = ? and instr(note, ?)";
    for mut note in db.all(sql, (vault.as_str(), id.to_string()), |row| {
        json::<Note>(row, 0)
    })? {
        redaction::redact_version(&mut note, id);
        let values = (
            serde_json::to_string(&note)?,
            vault.as_str(),
            note.name.as_str(),
        );
        db.run(
            "update notes set note = ? where vault = ? and name = ?",
            values,
        )?;
    }
    Ok(())
}

/// For a note that comes from a relay which a restore has set back.
pub(super) fn without_redacted_versions(db: &Db, vault: &VaultId, note: &Note) -> Result<Note> {
    let mut clean = note.clone();
    for version in note.conflicts.iter().chain([&note.current]) {
        let sql = "select count(*) from redactions where vault = ? and id = ?";
        if db.count(sql, (vault.as_str(), version.id.as_bytes()))? > 0 {
            redaction::redact_version(&mut clean, version.id);
        }
    }
    Ok(clean)
}

pub fn unfinished(db: &Db) -> Result<Vec<(Uuid, Traces)>> {
    let sql = "select id, traces from redactions indexed by redactions_unfinished where traces is not null";
    db.all(sql, [], |row| {
        Ok((Uuid::from_bytes(row.get(0)?), json(row, 1)?))
    })
}

pub fn record_finished(db: &Db, id: Uuid) -> Result<()> {
    db.wake_readers();
    let sql = "update redactions indexed by redactions_unfinished set traces = null where id = ? and traces is not null";
    db.run(sql, [id.as_bytes()]).map(drop)
}

pub fn proven(db: &Db, vault: &VaultId) -> Result<Vec<Redacted>> {
    let sql = "select id, proof from redactions where vault = ? and proof is not null";
    db.all(sql, [vault.as_str()], |row| {
        Ok(Redacted {
            id: Uuid::from_bytes(row.get(0)?),
            proof: row.get(1)?,
        })
    })
}

pub fn forget(db: &Db, vault: &VaultId) -> Result<()> {
    let sql = "delete from redactions where vault = ? and traces is null";
    db.run(sql, [vault.as_str()]).map(drop)
}

pub(super) fn prune(db: &Db) -> Result<()> {
    let sql = "delete from redactions where learnt_at < ? and traces is null";
    db.run(sql, [db.now() - REVOCATIONS_KEPT_DAYS * DAY])
        .map(drop)
}
