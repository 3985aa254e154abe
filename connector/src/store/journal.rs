//! This machine's copy of the entries that it has seen, in the order they arrived.

use anyhow::Result;
use chrono::{DateTime, Utc};
use hive_protocol::{raw::LogEntry, redaction};
use rusqlite::Row;
use uuid::Uuid;

use super::{
    Db, Millis, entry, notifications, outbox, parsed, questions, required, routing,
    routing::{Envelope, Reader, Target},
};
use crate::home::vault_id::VaultId;

#[derive(Debug, Clone)]
pub struct JournalRow {
    pub position: i64,
    pub expires_at: Millis,
    pub entry: LogEntry,
}

const SELECT: &str = "select position, expires_at, seq, entry from entries";

fn journal_row(row: &Row) -> Result<JournalRow> {
    Ok(JournalRow {
        position: row.get(0)?,
        expires_at: row.get(1)?,
        entry: LogEntry {
            seq: row.get(2)?,
            ..entry(row, 3, LogEntry::parse)?
        },
    })
}

/// Keeps an entry, and assigns it to each live reader that it is for.
pub fn add(
    db: &Db,
    vault: &VaultId,
    entry: &LogEntry,
    envelope: &Envelope,
    expires_at: Millis,
    readers: &[Reader],
) -> Result<()> {
    let Envelope {
        target,
        sender,
        shown_in,
        shown_to,
    } = envelope;
    let shown_to = shown_to.as_ref().map(Target::to_string);
    db.wake_connector();
    db.wake_readers();
    let now = db.now();
    let stored_at = entry.stored_at.timestamp_micros();
    let is_important = routing::is_important(&entry.sent);
    let is_due = *target != Target::Nobody && expires_at > now;
    db.run(
        "insert into entries (
             vault, id, seq, target, sender, shown_in, shown_to, unclaimed, arrived_at, expires_at,
             stored_at, entry, important
         )
         values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            vault.as_str(),
            entry.id.as_bytes(),
            entry.seq,
            target.stored(),
            sender,
            shown_in,
            &shown_to,
            is_due,
            now,
            expires_at,
            stored_at,
            entry.json(),
            is_important,
        ),
    )?;
    let position = db.connection.last_insert_rowid();
    questions::track(db, position, entry, is_due)?;
    notifications::track(db, vault, entry, target, expires_at)?;
    for reader in readers
        .iter()
        .filter(|reader| is_due && reader.accepts(envelope))
    {
        db.run(
            "insert into pending values (?, ?, ?, ?)",
            (reader.number, position, expires_at, is_important),
        )?;
    }
    // A conversation that has ended can be resumed, and its own mail waits for it even if a
    // successor reads that too.
    if let (Target::Name(id), true) = (target, is_due) {
        let sql = "insert or ignore into pending
            select number, ?3, ?4, true
            from workers
            where vault = ?1 and id = ?2 and number is not ?5 and id is not ?6
                and exists (select 1 from conversations where worker = ?2)";
        db.run(
            sql,
            (
                vault.as_str(),
                id.as_str(),
                position,
                expires_at,
                sender,
                shown_to,
            ),
        )?;
    }
    Ok(())
}

/// The row that an entry from the relay may repeat: the one of the same sending, else the newest
/// with its id.
pub fn counterpart(db: &Db, vault: &VaultId, entry: &LogEntry) -> Result<Option<JournalRow>> {
    let sql = format!("{SELECT} indexed by entries_by_id where id = ? and vault = ?");
    let rows = db.all(&sql, (entry.id.as_bytes(), vault.as_str()), journal_row)?;
    Ok(rows
        .into_iter()
        .max_by_key(|row| (row.entry.sent.sent_at == entry.sent.sent_at, row.position)))
}

/// Whether the relay's entry is the one that its [`counterpart`] holds. If so, that takes the
/// relay's number.
///
/// The same id comes again after a restore, as the echo of an entry sent from here, and when a key
/// is used anew after retention. Only the last is a new entry.
pub fn recognise(db: &Db, counterpart: JournalRow, entry: &LogEntry, is_own: bool) -> Result<bool> {
    let JournalRow {
        position,
        entry: held,
        ..
    } = counterpart;
    let is_same_sending = held.sent.sent_at == entry.sent.sent_at
        && (held.sent.sent_at.is_some() || held.seq.is_none() || held.seq == entry.seq);
    // The relay may have answered `duplicate` to this machine's later sending of an old key.
    let is_echo = !is_same_sending
        && is_own
        && held.seq.is_none()
        && outbox::find(db, entry.id)?.is_none_or(|sent| sent.entry.sent_at == held.sent.sent_at);
    let is_redacted = redaction::is_marker(&held.sent) || redaction::is_marker(&entry.sent);
    if !(is_same_sending || is_echo) || !(is_redacted || held.sent.has_content_of(&entry.sent)) {
        return Ok(false);
    }
    // A restored relay has the text again for a while, and a redaction needs to see what it removes.
    let renumbered;
    let mut entry = entry;
    if is_redacted {
        renumbered = LogEntry {
            sent: held.sent,
            ..entry.clone()
        };
        entry = &renumbered;
    }
    let values = (
        entry.seq,
        entry.stored_at.timestamp_micros(),
        entry.json(),
        position,
    );
    db.run(
        "update entries set seq = ?, stored_at = ?, entry = ? where position = ?",
        values,
    )?;
    Ok(true)
}

pub fn find(db: &Db, id: Uuid) -> Result<Option<JournalRow>> {
    db.first(
        &format!("{SELECT} where id = ? order by position desc"),
        [id.as_bytes()],
        journal_row,
    )
}

pub fn position_of(db: &Db, id: Uuid) -> Result<Option<i64>> {
    db.value(
        "select max(position) from entries where id = ?",
        [id.as_bytes()],
    )
}

/// The entry that a copy stands for. A lapsed key gives several entries one id, so a copy of any
/// but the first has its position noted.
pub fn position_of_copy(db: &Db, id: Uuid, noted: Option<i64>) -> Result<Option<i64>> {
    db.value(
        "select coalesce(max(position) filter (where position = ?2), min(position))
         from entries where id = ?1",
        (id.as_bytes(), noted),
    )
}

/// A row with all that [`add`] was given for it.
pub(super) struct WholeRow {
    pub row: JournalRow,
    pub vault: VaultId,
    pub envelope: Envelope,
    pub arrived_at: Millis,
}

pub(super) fn whole_at(db: &Db, position: i64) -> Result<Option<WholeRow>> {
    let sql = "select position, expires_at, seq, entry, vault, target, sender, shown_in, shown_to,
            arrived_at
        from entries where position = ?";
    db.first(sql, [position], |row| {
        let envelope = Envelope {
            target: parsed(row, 5)?.unwrap_or_default(),
            sender: row.get(6)?,
            shown_in: row.get(7)?,
            shown_to: parsed(row, 8)?,
        };
        Ok(WholeRow {
            row: journal_row(row)?,
            vault: required(row, 4)?,
            envelope,
            arrived_at: row.get(9)?,
        })
    })
}

pub fn is_for_everyone(db: &Db, position: i64) -> Result<bool> {
    Ok(db.count(
        "select target is null from entries where position = ?",
        [position],
    )? > 0)
}

pub fn at(db: &Db, position: i64) -> Result<Option<JournalRow>> {
    db.first(
        &format!("{SELECT} where position = ?"),
        [position],
        journal_row,
    )
}

/// Ids that start with the given hexadecimal digits; at most two.
pub fn ids_starting(db: &Db, digits: &str) -> Result<Vec<Uuid>> {
    let bound = |filler: &str| {
        hex::decode(format!(
            "{digits}{}",
            filler.repeat(32_usize.saturating_sub(digits.len()))
        ))
    };
    db.all(
        "select distinct id from entries where id between ? and ? limit 2",
        (bound("0")?, bound("f")?),
        |row| Ok(Uuid::from_bytes(row.get(0)?)),
    )
}

/// Up to `limit` entries before `position`, newest first.
pub fn before(db: &Db, vault: &VaultId, position: i64, limit: u32) -> Result<Vec<JournalRow>> {
    db.all(
        &format!("{SELECT} where vault = ? and position < ? order by position desc limit ?"),
        (vault.as_str(), position, limit),
        journal_row,
    )
}

/// Up to `limit` entries after `position`, oldest first.
pub fn after(db: &Db, vault: &VaultId, position: i64, limit: u32) -> Result<Vec<JournalRow>> {
    db.all(
        &format!("{SELECT} where vault = ? and position > ? order by position limit ?"),
        (vault.as_str(), position, limit),
        journal_row,
    )
}

/// The entries after `position` that have `id` in `reply_to`, oldest first.
pub fn replies(db: &Db, id: Uuid, position: i64) -> Result<Vec<JournalRow>> {
    db.all(
        &format!("{SELECT} where position > ? and entry ->> 'reply_to' = ? order by position"),
        (position, id.to_string()),
        journal_row,
    )
}

pub fn last_position(db: &Db) -> Result<i64> {
    Ok(db
        .value("select max(position) from entries", [])?
        .unwrap_or(0))
}

/// Forgets the unread broadcasts from before a new link's start, so that reaching back can fetch
/// them again.
pub fn skip_before(db: &Db, vault: &VaultId, start: DateTime<Utc>) -> Result<()> {
    let sql = "delete from entries
        where vault = ? and unclaimed and seq is not null and stored_at < ?
            and coalesce(entry ->> 'to', '#') like '#%'
            and position not in (select position from pending)";
    db.run(sql, (vault.as_str(), start.timestamp_micros()))
        .map(drop)
}

/// Removes an entry that is about to be sent under another id, unless a worker here has still to
/// read it.
pub fn remove(db: &Db, id: Uuid) -> Result<()> {
    let sql = "delete from entries
        where id = ? and not unclaimed and position not in (select position from pending)";
    db.run(sql, [id.as_bytes()]).map(drop)
}

/// Notices that no worker has read.
pub fn unread_notices(db: &Db) -> Result<Vec<JournalRow>> {
    db.all(
        &format!(
            "{SELECT}
             where unclaimed and seq is null and entry ->> 'kind' = 'notice'
             order by position limit 50"
        ),
        [],
        journal_row,
    )
}

/// The relay's time from which a rebuilt state would have to read to miss nothing unread.
pub fn resume_point(db: &Db, vault: &VaultId) -> Result<Option<DateTime<Utc>>> {
    let sql = "select coalesce(
            (
                select stored_at
                from entries indexed by entries_unclaimed
                where vault = ?1 and unclaimed and sender is null and seq is not null
                order by position limit 1
            ),
            (
                select stored_at + 1
                from entries
                where vault = ?1 and sender is null and seq is not null
                order by position desc limit 1
            )
        )";
    Ok(db
        .value(sql, [vault.as_str()])?
        .and_then(DateTime::from_timestamp_micros))
}
