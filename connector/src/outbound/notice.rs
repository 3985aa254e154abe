//! Tells workers on this machine what became of their entries. A notice never leaves and causes no
//! other.

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use hive_protocol::{
    address::Address,
    entry::NewEntry,
    limits,
    names::{Key, Kind, MachineName, WorkerId},
    raw::LogEntry,
    time::stamp,
};
use uuid::Uuid;

use crate::{
    home::vault_id::VaultId,
    store::{
        Db,
        clock::lifetime,
        inbox, journal,
        outbox::OutboxRow,
        routing::{Envelope, Reader, Target},
        workers::{self, Worker},
    },
};

const EXCERPT_BYTES: usize = 60;

pub fn of_failure(db: &Db, row: &OutboxRow) -> Result<()> {
    let body = format!(
        "{} did not get through: {}",
        describe(row),
        row.failure.as_deref().unwrap_or_default()
    );
    send(db, &row.vault, Some(&row.entry.worker), Some(row.id), body)
}

/// For an entry that may still get through.
pub fn warn_sender(db: &Db, row: &OutboxRow, warning: &str) -> Result<()> {
    let body = format!("{} has not been read. {warning}", describe(row));
    send(db, &row.vault, Some(&row.entry.worker), Some(row.id), body)
}

fn describe(row: &OutboxRow) -> String {
    let entry = &row.entry;
    let to = entry
        .to
        .as_ref()
        .map_or("the vault".into(), Address::to_string);
    let excerpt = &entry.body[..entry.body.floor_char_boundary(EXCERPT_BYTES)];
    let excerpt = if excerpt.is_empty() {
        String::new()
    } else {
        format!(", starting {excerpt:?},")
    };
    format!(
        "Your entry of {} to {to}{excerpt}",
        stamp(entry.sent_at.unwrap_or_default())
    )
}

/// With no `worker`, it goes to all of the vault's workers on this machine.
pub fn send(
    db: &Db,
    vault: &VaultId,
    worker: Option<&WorkerId>,
    about: Option<Uuid>,
    body: String,
) -> Result<()> {
    let entry = notice(worker, about, body);
    let envelope = Envelope {
        target: worker.cloned().map_or(Target::Everyone, Target::Name),
        ..Envelope::default()
    };
    let readers = Reader::all_live(&workers::as_recorded(db, vault)?, db.now());
    journal::add(
        db,
        vault,
        &entry,
        &envelope,
        db.now() + lifetime(&entry.sent),
        &readers,
    )
}

/// For a worker that has finished, in case it comes back. It wakes nobody, and no successor gets
/// it.
pub fn leave_for(db: &Db, worker: &Worker, body: String) -> Result<()> {
    let entry = notice(Some(&worker.id), None, body);
    let envelope = Envelope {
        target: Target::Nobody,
        ..Envelope::default()
    };
    journal::add(
        db,
        &worker.vault,
        &entry,
        &envelope,
        db.now() + lifetime(&entry.sent),
        &[],
    )?;
    journal::position_of(db, entry.id)?
        .map_or(Ok(()), |position| inbox::assign(db, worker, position))
}

fn notice(worker: Option<&WorkerId>, about: Option<Uuid>, body: String) -> LogEntry {
    let id = Uuid::new_v4();
    let sent = NewEntry {
        kind: Kind::known(Kind::NOTICE),
        category: Some(Kind::NOTICE.into()),
        to: Some(worker.cloned().map_or(Address::Local, Address::LocalWorker)),
        reply_to: about,
        ..NewEntry::message(
            Key::nearest(&id.to_string()),
            WorkerId::nearest(Kind::NOTICE),
            body,
        )
    };
    let stored_at = Utc::now();
    let expires_at = stored_at + TimeDelta::seconds(limits::DEFAULT_TTL_SECONDS.into());
    LogEntry {
        id,
        seq: None,
        machine: MachineName::hive(),
        machine_id: Uuid::nil(),
        stored_at,
        expires_at,
        sent: sent.into(),
    }
}

/// What a worker is told about entries that were read before it came.
pub fn earlier(count: u64) -> String {
    format!(
        "{} came while you were away and went to other workers or expired; see `hive log`.",
        hive_protocol::terminal::pluralize(count, "earlier entry", "earlier entries")
    )
}
