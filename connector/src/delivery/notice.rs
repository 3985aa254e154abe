//! Tells workers on this machine what became of their entries. A notice never leaves and causes no other.

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use hive_protocol::{
    address::Address,
    entry::{Entry, NewEntry},
    limits,
    names::{Key, Kind, MachineName, VaultName, WorkerId},
    time::stamp,
};
use uuid::Uuid;

use crate::{
    store::{
        Db, journal,
        outbox::Posted,
        routing::{Envelope, Reader},
        workers,
    },
    system::clock::time,
};

const EXCERPT_BYTES: usize = 60;

pub fn of_failure(db: &Db, posted: &Posted) -> Result<()> {
    let entry = &posted.entry;
    let to = entry.to.as_ref().map_or("the vault".into(), Address::to_string);
    let excerpt = &entry.body[..entry.body.floor_char_boundary(EXCERPT_BYTES)];
    let excerpt = if excerpt.is_empty() { String::new() } else { format!(", starting {excerpt:?},") };
    let sent_at = stamp(entry.sent_at.unwrap_or(time(posted.posted_at)));
    let body = format!(
        "Your entry of {sent_at} to {to}{excerpt} did not get through: {}",
        posted.failure.as_deref().unwrap_or_default()
    );
    tell(db, &posted.vault, Some(&entry.worker), Some(posted.id), body)
}

/// With no `worker`, it goes to all of the vault's workers on this machine.
pub fn tell(db: &Db, vault: &VaultName, worker: Option<&WorkerId>, about: Option<Uuid>, body: String) -> Result<()> {
    let (id, stored_at) = (Uuid::new_v4(), Utc::now());
    let sent = NewEntry {
        kind: Kind::known(Kind::NOTICE),
        category: Some(Kind::NOTICE.into()),
        to: Some(worker.cloned().map_or(Address::Local, Address::LocalWorker)),
        reply_to: about,
        ..NewEntry::message(Key::nearest(&id.to_string()), WorkerId::nearest(Kind::NOTICE), body)
    };
    let expires_at = stored_at + TimeDelta::seconds(limits::DEFAULT_TTL_SECONDS.into());
    let entry =
        Entry { id, seq: None, machine: MachineName::hive(), machine_id: Uuid::nil(), stored_at, expires_at, sent };
    let envelope = Envelope { target: worker.map(WorkerId::to_string), ..Envelope::default() };
    journal::add(
        db,
        vault,
        &entry,
        &envelope,
        expires_at.timestamp_millis(),
        &Reader::all_live(&workers::all(db, vault)?),
    )
}

/// What a worker is told about entries that were read before it came.
pub fn earlier(count: u64) -> String {
    format!(
        "{} came while you were away and went to other workers or expired; see `hive log`.",
        hive_protocol::terminal::counted(count, "earlier entry", "earlier entries")
    )
}
