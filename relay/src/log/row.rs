//! An entry on its way into the database, and on its way out.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use hive_protocol::{
    entry::entry_id,
    names::{Kind, MachineName, VaultName},
    raw::RawEntry,
    redaction,
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::cursor::Cursor;
use crate::{
    access::MachineRef,
    error::{Error, Result},
};

/// What is stored of an entry, less what the commit decides.
#[derive(Clone, sqlx::FromRow)]
pub struct NewRow {
    pub id: Uuid,
    pub machine_id: Uuid,
    pub private_to: Option<Uuid>,
    pub ttl_seconds: i32,
    pub payload: Vec<u8>,
}

impl NewRow {
    pub fn new(vault: &VaultName, sender: &MachineRef, entry: &RawEntry) -> Self {
        Self {
            id: entry_id(vault, sender.id, &entry.worker, &entry.key),
            machine_id: sender.id,
            // Visible to the sender alone until its recipient has been looked up.
            private_to: entry.is_private().then_some(sender.id),
            ttl_seconds: i32::try_from(entry.lifetime_seconds()).unwrap_or(i32::MAX),
            payload: payload(&sender.name, entry),
        }
    }

    /// Puts the entry's marker in its place.
    pub fn redact(&mut self) -> Result<()> {
        #[derive(Deserialize)]
        struct Stored {
            machine: MachineName,
        }
        let stored = serde_json::from_slice(&self.payload).ok();
        let Stored { machine } =
            stored.ok_or_else(|| Error::internal("a stored entry has no machine"))?;
        self.payload = payload(&machine, &redaction::marker_for(&self.entry()?)?);
        Ok(())
    }

    pub fn announces_redaction(&self) -> bool {
        self.machine_id.is_nil()
            && self
                .entry()
                .is_ok_and(|it| it.kind.as_str() == Kind::REDACTION)
    }

    pub fn entry(&self) -> Result<RawEntry> {
        // The cause could quote an entry, and entries stay out of the log.
        let entry = str::from_utf8(&self.payload)
            .ok()
            .and_then(|json| RawEntry::parse(json).ok());
        entry.ok_or_else(|| Error::internal("a stored entry is unreadable"))
    }

    /// Lets the recipient read it, if it is private.
    pub fn bind_to(&mut self, recipient: Uuid) {
        self.private_to = self.private_to.and(Some(recipient));
    }
}

fn payload(machine: &MachineName, entry: &RawEntry) -> Vec<u8> {
    // A machine's name needs no escaping.
    let members = entry.json().strip_prefix('{').unwrap_or_default();
    [r#"{"machine":""#, machine.as_str(), r#"","#, members]
        .concat()
        .into_bytes()
}

#[derive(sqlx::FromRow)]
pub struct Row {
    pub seq: i64,
    pub mark: i64,
    pub stored_at: DateTime<Utc>,
    #[sqlx(flatten)]
    pub new_row: NewRow,
}

impl Row {
    pub fn cursor(&self) -> Cursor {
        Cursor {
            seq: self.seq,
            mark: self.mark,
        }
    }

    /// `machine` is `None` for script and admin tokens, which see no private entry.
    pub fn is_visible_to(&self, machine: Option<Uuid>) -> bool {
        self.new_row.private_to.is_none_or(|recipient| {
            machine == Some(recipient) || machine == Some(self.new_row.machine_id)
        })
    }

    /// Writes the wire form by splicing the stored JSON, so that reading never parses a body.
    pub fn write_json(&self, out: &mut Vec<u8>) -> Result<()> {
        #[derive(Serialize)]
        struct Columns {
            id: Uuid,
            seq: i64,
            machine_id: Uuid,
            stored_at: DateTime<Utc>,
            expires_at: DateTime<Utc>,
        }
        let NewRow {
            id,
            machine_id,
            ttl_seconds,
            ref payload,
            ..
        } = self.new_row;
        let expires_at = self.stored_at + TimeDelta::seconds(ttl_seconds.into());
        serde_json::to_writer(
            &mut *out,
            &Columns {
                id,
                seq: self.seq,
                machine_id,
                stored_at: self.stored_at,
                expires_at,
            },
        )?;
        out.pop();
        out.push(b',');
        out.extend_from_slice(payload.get(1..).unwrap_or_default());
        Ok(())
    }
}

/// Consecutive rows, private ones included.
pub struct Slice {
    pub after: Cursor,
    pub rows: Vec<Arc<Row>>,
}

impl Slice {
    pub fn end(&self) -> Cursor {
        self.rows.last().map_or(self.after, |row| row.cursor())
    }
}
