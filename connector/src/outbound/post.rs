//! The one way in which an entry leaves a worker: checked, screened, queued, and shown to its
//! neighbours.

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use hive_protocol::{
    address::Address,
    entry::{NewEntry, entry_id},
    names::{Key, Kind},
    raw::{LogEntry, RawEntry},
    redaction,
};
use uuid::Uuid;

use super::{notice, screening};
use crate::{
    home::{credentials::Credentials, vault_id::VaultId},
    platform::clock::Millis,
    store::{
        Db, access,
        clock::{Clock, lifetime},
        journal,
        outbox::{self, OutboxRow, State},
        routing::{Envelope, Reader, Target},
        workers,
    },
    workstation::Workstation,
};

const OUTBOX_BYTES: u64 = 1024 * 1024 * 1024;
/// After a directed entry expires, how long its last receipt may take to arrive.
pub const RECEIPT_GRACE: Millis = 3_000;

/// Where an entry came from, as far as that changes what is done with it.
#[derive(Default)]
pub struct Origin {
    /// The root whose bus already shows it.
    pub shown_in: Option<String>,
    pub shown_to: Option<Target>,
    /// Whether a refusal goes straight back to the sender, who then needs no notice.
    pub is_answered: bool,
    /// How long the sender will wait for the relay's answer.
    pub awaited_until: Option<Millis>,
    /// Whether its neighbours were given it when it was first posted.
    pub is_resent: bool,
    /// A fault that the caller found while making the entry.
    pub fault: Option<String>,
    /// The machine that a private entry is for, where that is known better than by its name.
    pub recipient_id: Option<Uuid>,
}

pub enum Outcome {
    Accepted(OutboxRow),
    /// The same key and content were posted before.
    Duplicate(OutboxRow),
    Refused(String),
}

pub fn new_key() -> Key {
    Key::nearest(&Uuid::new_v4().simple().to_string())
}

pub fn post(
    workstation: &Workstation,
    db: &Db,
    vault: &VaultId,
    mut entry: NewEntry,
    origin: Origin,
) -> Result<Outcome> {
    let id = entry_id(
        vault.name(),
        workstation.credentials(vault)?.machine_id,
        &entry.worker,
        &entry.key,
    );
    entry.sent_at.get_or_insert_with(Utc::now);
    let is_local = entry.to.as_ref().is_some_and(Address::is_local);
    let credential = if is_local {
        None
    } else {
        screening::credential_in_entry(&entry)
    };
    let mut entry = RawEntry::from(entry);
    if let Some(name) = entry
        .to
        .as_ref()
        .and_then(Address::machine)
        .filter(|_| entry.is_unbound())
        && let Some(machine) = origin.recipient_id.or(access::member_id(db, vault, name)?)
    {
        entry.bind_to(machine);
    }
    match outbox::find(db, id)? {
        Some(first) if first.state == State::Refused => outbox::remove(db, id)?,
        Some(first) if first.entry.has_content_of(&entry) => return Ok(Outcome::Duplicate(first)),
        Some(first) if redaction::is_marker(&first.entry) => {
            return Ok(Outcome::Refused(
                "the entry with that key was redacted, so nothing was sent".into(),
            ));
        }
        Some(_) => {
            return Ok(Outcome::Refused(
                "conflict: this worker already used that key for other content; send it under a \
                 new key"
                    .into(),
            ));
        }
        None => {}
    }
    let fault = match origin
        .fault
        .clone()
        .or_else(|| entry.validate(vault.name()).err().map(|invalid| invalid.0))
    {
        None if !is_local => leaving_fault(workstation, db, credential)?,
        fault => fault,
    };
    let mut row = OutboxRow {
        state: if is_local {
            State::Local
        } else {
            State::Queued
        },
        awaited_until: origin.awaited_until,
        receipt_due: (is_local && entry.is_directed())
            .then(|| db.now() + lifetime(&entry) + RECEIPT_GRACE),
        ..OutboxRow::queued(vault.clone(), id, db.now(), entry)
    };
    if let Some(fault) = fault {
        // Only enough is kept to say which entry it was: the rest may be a secret, or huge.
        let NewEntry {
            key,
            worker,
            to,
            sent_at,
            ..
        } = NewEntry::clone(&row.entry);
        row.entry = NewEntry {
            to,
            sent_at,
            ..NewEntry::message(key, worker, "")
        }
        .into();
        let refused = OutboxRow {
            state: State::Refused,
            receipt_due: None,
            awaited_until: None,
            failure: Some(fault.clone()),
            ..row
        };
        outbox::insert(db, &refused)?;
        if !origin.is_answered {
            notice::of_failure(db, &refused)?;
        }
        return Ok(Outcome::Refused(fault));
    }
    outbox::insert(db, &row)?;
    // Other kinds mean nothing until the relay has applied them, so they arrive with the log.
    // So does a key that was used before, since only the relay knows whether it has lapsed.
    if matches!(row.entry.kind.as_str(), Kind::MESSAGE | Kind::UNANSWERED)
        && (is_local || journal::position_of(db, id)?.is_none())
    {
        show_neighbours(workstation, db, &row, origin)?;
    }
    Ok(Outcome::Accepted(row))
}

fn leaving_fault(
    workstation: &Workstation,
    db: &Db,
    credential: Option<&str>,
) -> Result<Option<String>> {
    if let Some(credential) = credential {
        return Ok(Some(format!(
            "it was withheld because it holds what looks like {credential}; take that out and \
             send it again"
        )));
    }
    let (entries, bytes) = outbox::size(db)?;
    let is_full = entries >= workstation.config.outbox_limit() || bytes >= OUTBOX_BYTES;
    Ok(is_full.then(|| {
        format!(
            "the outbox is full with {entries} entries that are waiting for the relay; `hive \
             doctor` says why they wait"
        )
    }))
}

fn show_neighbours(
    workstation: &Workstation,
    db: &Db,
    row: &OutboxRow,
    origin: Origin,
) -> Result<()> {
    let me = workstation.credentials(&row.vault)?;
    let sent = &row.entry;
    let everyone = workers::as_recorded(db, &row.vault)?;
    let sender = workers::find(db, &row.vault, &sent.worker)?.map(|worker| worker.reader());
    let target = if origin.is_resent {
        Target::Nobody
    } else {
        Target::of_entry(sent, &me.name)
    };
    let envelope = Envelope {
        target,
        sender,
        shown_in: origin.shown_in,
        shown_to: origin.shown_to,
    };
    let entry = as_entry(me, row, db.clock);
    journal::add(
        db,
        &row.vault,
        &entry,
        &envelope,
        row.posted_at + lifetime(sent),
        &Reader::all_live(&everyone, db.now()),
    )
}

/// How an entry reads on this machine until the relay's copy has come.
pub fn as_entry(me: &Credentials, row: &OutboxRow, clock: Clock) -> LogEntry {
    let stored_at = clock.on_wall(row.posted_at);
    LogEntry {
        id: row.id,
        seq: row.seq,
        machine: me.name.clone(),
        machine_id: me.machine_id,
        stored_at,
        expires_at: stored_at + TimeDelta::milliseconds(lifetime(&row.entry)),
        sent: row.entry.clone(),
    }
}
