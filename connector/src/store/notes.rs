//! This machine's copy of each vault's notes.

use std::collections::BTreeMap;

use anyhow::Result;
use hive_protocol::{
    names::NoteName,
    note::{Note, NotePage},
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Db, json, redactions, vaults, workers::Worker};
use crate::home::vault_id::VaultId;

/// It repeats the index's condition, so that no other note is parsed.
const VISIBLE: &str = "from notes indexed by notes_foremost
    where vault = ? and (not note ->> 'removed' or note -> 'conflicts' <> '[]')";

/// Enough of a note to say what an edit was made from.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct View {
    pub version: u64,
    pub id: Option<Uuid>,
    pub conflicts: Vec<Uuid>,
}

pub fn all(db: &Db, vault: &VaultId) -> Result<BTreeMap<NoteName, Note>> {
    let notes: Vec<Note> = db.all(
        "select note from notes where vault = ?",
        [vault.as_str()],
        |row| json(row, 0),
    )?;
    Ok(notes
        .into_iter()
        .map(|note| (note.name.clone(), note))
        .collect())
}

pub fn find(db: &Db, vault: &VaultId, name: &NoteName) -> Result<Option<Note>> {
    let sql = "select note from notes where vault = ? and name = ?";
    db.first(sql, (vault.as_str(), name.as_str()), |row| json(row, 0))
}

/// The first of the visible notes, by type and then newest first.
pub fn foremost(db: &Db, vault: &VaultId, limit: usize) -> Result<Vec<Note>> {
    let sql = format!(
        "select note {VISIBLE} order by note ->> 'type', note ->> 'written_at' desc limit ?"
    );
    db.all(&sql, (vault.as_str(), limit), |row| json(row, 0))
}

pub fn count_visible(db: &Db, vault: &VaultId) -> Result<u64> {
    db.count(&format!("select count(*) {VISIBLE}"), [vault.as_str()])
}

/// Records that the log holds a note entry at `seq`.
pub fn mark_wanted(db: &Db, vault: &VaultId, seq: u64) -> Result<()> {
    vaults::ensure(db, vault)?;
    db.run(
        "update vaults set notes_wanted_seq = max(notes_wanted_seq, ?) where name = ?",
        (seq, vault.as_str()),
    )
    .map(drop)
}

/// For a note that was passed over because its key had not come.
pub fn fetch_again_from(db: &Db, vault: &VaultId, seq: u64) -> Result<()> {
    let sql = "update vaults set notes_seq = min(notes_seq, max(? - 1, 0)) where name = ?";
    db.run(sql, (seq, vault.as_str())).map(drop)
}

/// The first page of a history replaces whatever was known from another.
pub fn save_page(db: &Db, vault: &VaultId, page: &NotePage) -> Result<()> {
    vaults::ensure(db, vault)?;
    db.run(
        "delete from notes
         where vault = ?1 and (select notes_seq is null from vaults where name = ?1)",
        [vault.as_str()],
    )?;
    for note in &page.notes {
        db.run(
            "insert or replace into notes values (?, ?, ?)",
            (
                vault.as_str(),
                note.name.as_str(),
                serde_json::to_string(&redactions::without_redacted_versions(db, vault, note)?)?,
            ),
        )?;
    }
    db.run(
        "update vaults set notes_seq = ? where name = ?",
        (page.next, vault.as_str()),
    )
    .map(drop)
}

pub fn forget(db: &Db, vault: &VaultId) -> Result<()> {
    db.run("delete from notes where vault = ?", [vault.as_str()])?;
    let sql = "delete from note_views where worker in (select number from workers where vault = ?)";
    db.run(sql, [vault.as_str()]).map(drop)
}

pub fn view(db: &Db, worker: &Worker, name: &NoteName) -> Result<Option<View>> {
    db.first(
        "select view from note_views where worker = ? and name = ?",
        (worker.number, name.as_str()),
        |row| json(row, 0),
    )
}

pub fn set_view(db: &Db, worker: &Worker, name: &NoteName, view: &View) -> Result<()> {
    db.run(
        "insert or replace into note_views values (?, ?, ?)",
        (worker.number, name.as_str(), serde_json::to_string(view)?),
    )
    .map(drop)
}
