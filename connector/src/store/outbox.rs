//! Entries that were posted here. They stay after they are stored, so that a restored relay can be
//! healed.

use anyhow::Result;
use hive_protocol::{names::Kind, raw::RawEntry};
use rusqlite::Row;
use uuid::Uuid;

use super::{DAY, Damaged, Db, Millis, ON_RELAY, entry, required, uploads};
use crate::home::vault_id::{RelayNumber, VaultId};

/// How far back entries and counters are offered again after a restore.
pub const HEALING_SPAN: Millis = 7 * DAY;
/// Bounds how many deferred entries are sent in front of new ones.
const DEFERRED_PER_BATCH: u32 = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Queued,
    /// Offered again after a restore, and waiting for another machine to supply what it builds on.
    #[serde(rename = "queued")]
    Deferred,
    Stored,
    /// Addressed to this machine only.
    Local,
    Refused,
}

const STATES: [(State, &str); 5] = [
    (State::Queued, "queued"),
    (State::Deferred, "parked"),
    (State::Stored, "stored"),
    (State::Local, "local"),
    (State::Refused, "refused"),
];

impl State {
    fn name(self) -> &'static str {
        STATES[self as usize].1
    }
}

#[derive(Debug, Clone)]
pub struct OutboxRow {
    pub vault: VaultId,
    pub id: Uuid,
    pub state: State,
    pub seq: Option<u64>,
    pub posted_at: Millis,
    pub requeued_at: Option<Millis>,
    pub awaited_until: Option<Millis>,
    pub receipt_due: Option<Millis>,
    pub failure: Option<String>,
    pub entry: RawEntry,
}

impl OutboxRow {
    pub fn queued(vault: VaultId, id: Uuid, posted_at: Millis, entry: RawEntry) -> Self {
        Self {
            vault,
            id,
            state: State::Queued,
            seq: None,
            posted_at,
            requeued_at: None,
            awaited_until: None,
            receipt_due: None,
            failure: None,
            entry,
        }
    }

    /// Whether its sender is still waiting for the answer, and so needs no notice of it.
    pub fn is_awaited(&self, now: Millis) -> bool {
        self.awaited_until.is_some_and(|until| now < until)
    }
}

const COLUMNS: &str =
    "vault, id, state, seq, posted_at, requeued_at, awaited_until, receipt_due, failure, entry";

fn state(row: &Row, column: usize) -> Result<State> {
    let stored = row.get_ref(column)?.as_str()?;
    Ok(STATES
        .into_iter()
        .find(|(_, name)| *name == stored)
        .ok_or(Damaged)?
        .0)
}

fn outbox_row(row: &Row) -> Result<OutboxRow> {
    Ok(OutboxRow {
        vault: required(row, 0)?,
        id: Uuid::from_bytes(row.get(1)?),
        state: state(row, 2)?,
        seq: row.get(3)?,
        posted_at: row.get(4)?,
        requeued_at: row.get(5)?,
        awaited_until: row.get(6)?,
        receipt_due: row.get(7)?,
        failure: row.get(8)?,
        entry: entry(row, 9, RawEntry::parse)?,
    })
}

pub fn insert(db: &Db, outbox_row: &OutboxRow) -> Result<()> {
    let OutboxRow {
        vault,
        id,
        state,
        seq,
        posted_at,
        requeued_at,
        awaited_until,
        receipt_due,
        failure,
        entry,
    } = outbox_row;
    db.wake_connector();
    uploads::add(db, vault, *id, entry)?;
    let values = (
        vault.as_str(),
        id.as_bytes(),
        state.name(),
        seq,
        posted_at,
        requeued_at,
        awaited_until,
        receipt_due,
        failure,
        entry.json(),
    );
    db.run(
        &format!("insert into outbox ({COLUMNS}) values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"),
        values,
    )
    .map(drop)
}

/// Saves everything that can change after posting.
pub fn update(db: &Db, outbox_row: &OutboxRow) -> Result<()> {
    db.wake_readers();
    let values = (
        outbox_row.state.name(),
        outbox_row.seq,
        outbox_row.receipt_due,
        outbox_row.awaited_until,
        &outbox_row.failure,
        outbox_row.id.as_bytes(),
        db.now(),
    );
    let sql = "update outbox
        set state = ?1, seq = ?2, receipt_due = ?3, awaited_until = ?4, failure = ?5,
            stored_at = coalesce(stored_at, iif(?1 = 'stored', ?7, null))
        where id = ?6";
    db.run(sql, values).map(drop)
}

pub fn find(db: &Db, id: Uuid) -> Result<Option<OutboxRow>> {
    db.first(
        &format!("select {COLUMNS} from outbox where id = ?"),
        [id.as_bytes()],
        outbox_row,
    )
}

pub fn state_of(db: &Db, id: Uuid) -> Result<Option<State>> {
    db.first(
        "select state from outbox where id = ?",
        [id.as_bytes()],
        |row| state(row, 0),
    )
}

pub fn remove(db: &Db, id: Uuid) -> Result<()> {
    db.run("delete from outbox where id = ?", [id.as_bytes()])
        .map(drop)
}

/// Entries and bytes that are waiting, in all vaults.
pub fn size(db: &Db) -> Result<(u64, u64)> {
    Ok(db
        .first("select entries, bytes from outbox_size", [], |row| {
            Ok((row.get(0)?, row.get(1)?))
        })?
        .unwrap_or_default())
}

/// The entries that the relay lacks, or whose files it lacks.
pub fn waiting(db: &Db, vault: &VaultId) -> Result<u64> {
    let sql = format!(
        "select (select count(*) from outbox where vault = ?1 and state in ('queued', 'parked'))
             + (select count(distinct u.entry) from {} and run is null)",
        uploads::DUE
    );
    db.count(&sql, [vault.as_str()])
}

/// Whether any step of a task or a handoff has still to reach the relay.
pub fn has_waiting_task_steps(db: &Db, vault: &VaultId) -> Result<bool> {
    let sql = "select exists (
        select 1
        from outbox
        where vault = ? and state in ('queued', 'parked') and entry ->> 'kind' in (?, ?)
    )";
    Ok(db.count(sql, (vault.as_str(), Kind::TASK, Kind::HANDOFF))? > 0)
}

/// The oldest waiting entries, in the order they were posted. There is one even if it alone is over
/// `max_bytes`.
pub fn next_batch(
    db: &Db,
    vault: &VaultId,
    max_entries: usize,
    max_bytes: usize,
) -> Result<Vec<OutboxRow>> {
    let in_state = |state: &str, limit: &str| {
        format!(
            "select *
             from (
                 select position
                 from outbox
                 where vault = ?1 and state in ('queued', 'parked') and state = '{state}'
                 order by position limit {limit}
             )"
        )
    };
    let sql = format!(
        "select {COLUMNS} from outbox where position in ({} union all {}) order by position",
        in_state("parked", "?2"),
        in_state("queued", "?3")
    );
    let mut statement = db.connection.prepare_cached(&sql)?;
    let mut rows = statement.query((
        vault.as_str(),
        DEFERRED_PER_BATCH.min(max_entries as u32 / 2 + 1),
        max_entries,
    ))?;
    let mut batch = Vec::new();
    let mut bytes = 0;
    while let Some(row) = rows.next()? {
        bytes += row.get_ref(9)?.as_bytes()?.len();
        if !batch.is_empty() && (bytes > max_bytes || batch.len() == max_entries) {
            break;
        }
        batch.push(outbox_row(row)?);
    }
    Ok(batch)
}

/// Queues again what a restored relay may have lost. Keeping their positions puts them before
/// anything new.
pub fn requeue_recent(db: &Db, vault: &VaultId) -> Result<usize> {
    let sql = "update outbox
        set state = 'queued', requeued_at = ?2, awaited_until = null
        where vault = ?1 and state in ('stored', 'parked')
            and (stored_at > ?3 or state = 'parked')";
    db.wake_connector();
    let requeued = db.run(sql, (vault.as_str(), db.now(), db.now() - HEALING_SPAN))?;
    db.run(
        "update outbox set seq = null where vault = ? and seq is not null",
        [vault.as_str()],
    )?;
    Ok(requeued)
}

/// A key lapses when retention removes its entry. If that was directed, the row stays until it is
/// known whether anybody had read it.
pub fn lapse_before(db: &Db, vault: &VaultId, oldest: u64) -> Result<()> {
    let lapsed = "vault = ?1 and seq < ?2";
    let sql = format!("update outbox set receipt_due = ?3 where {lapsed} and receipt_due > ?3");
    if db.run(&sql, (vault.as_str(), oldest, db.now()))? > 0 {
        db.wake_connector();
    }
    let sql = format!("delete from outbox where {lapsed} and receipt_due is null");
    db.run(&sql, (vault.as_str(), oldest)).map(drop)
}

pub fn remove_before(db: &Db, vault: &VaultId, oldest: u64) -> Result<()> {
    let sql = "delete from outbox where vault = ? and seq < ?";
    db.run(sql, (vault.as_str(), oldest)).map(drop)
}

/// Saves an entry that has been bound to its recipient or redacted since it was posted.
pub fn save_entry(db: &Db, row: &OutboxRow) -> Result<()> {
    let values = (row.id.as_bytes(), row.entry.json());
    let growth = "select octet_length(?2) - octet_length(entry) from outbox
        where id = ?1 and state = 'queued'";
    db.run(
        &format!("update outbox_size set bytes = bytes + coalesce(({growth}), 0)"),
        values,
    )?;
    db.run(
        "update outbox set entry = ?2, sealed = null where id = ?1",
        values,
    )
    .map(drop)
}

pub fn receipts_due(db: &Db, vault: &VaultId) -> Result<Vec<OutboxRow>> {
    let sql = format!(
        "select {COLUMNS}
         from outbox indexed by outbox_receipts
         where receipt_due <= ? and vault = ? and state in ('stored', 'local') limit 100"
    );
    db.all(&sql, (db.now(), vault.as_str()), outbox_row)
}

/// Newest first.
pub fn failures(db: &Db, limit: u32) -> Result<Vec<OutboxRow>> {
    db.all(
        &format!(
            "select {COLUMNS} from outbox where failure is not null order by position desc limit ?"
        ),
        [limit],
        outbox_row,
    )
}

/// Entries of one kind that the relay has not numbered, or has numbered above `seq`.
pub fn of_kind_after(db: &Db, vault: &VaultId, kind: &str, seq: u64) -> Result<Vec<OutboxRow>> {
    let sql = format!(
        "select {COLUMNS}
         from outbox
         where entry ->> 'kind' = ?3
             and position in (
                 select position
                 from outbox
                 where vault = ?1 and state in ('queued', 'parked')
                 union all
                 select position
                 from outbox
                 where vault = ?1 and seq > ?2
             )
         order by position"
    );
    db.all(&sql, (vault.as_str(), seq, kind), outbox_row)
}

pub fn never_stored(db: &Db, relay: RelayNumber) -> Result<Vec<OutboxRow>> {
    db.all(
        &format!(
            "select {COLUMNS}
             from outbox
             where state = 'queued' and requeued_at is null and {ON_RELAY}
             order by position"
        ),
        [relay.suffix()],
        outbox_row,
    )
}

/// Refusals that their senders were waiting for, and did not stay to hear.
pub fn unreported_refusals(db: &Db, vault: &VaultId) -> Result<Vec<OutboxRow>> {
    let sql = format!(
        "select {COLUMNS}
         from outbox
         where failure is not null and state = 'refused' and vault = ? and awaited_until < ?"
    );
    db.all(&sql, (vault.as_str(), db.now() - 2_000), outbox_row)
}

pub(super) fn at(db: &Db, position: i64) -> Result<Option<OutboxRow>> {
    db.first(
        &format!("select {COLUMNS} from outbox where position = ?"),
        [position],
        outbox_row,
    )
}
