//! Finds one entry, and how far it has got.

use anyhow::{Context, Result, bail};
use hive_protocol::{problem::Code, raw::LogEntry, receipt::Receipts};
use serde::Serialize;
use uuid::Uuid;

use crate::{
    home::vault_id::VaultId,
    outbound::post,
    relay::SHORT_TIMEOUT,
    store::{
        journal,
        outbox::{self, State},
    },
    workstation::Workstation,
};

/// A whole id, or the start of one that this machine has seen.
pub fn resolve_id(workstation: &Workstation, text: &str) -> Result<Uuid> {
    let digits = text.trim().replace('-', "");
    if !(4..=32).contains(&digits.len()) || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        bail!(
            "that is not an entry's id; `hive log` shows each in hexadecimal digits, of which the first four may do"
        );
    }
    match (
        digits.parse(),
        workstation
            .store
            .read(|db| journal::ids_starting(db, &digits))?
            .as_slice(),
    ) {
        (Ok(id), _) | (_, &[id]) => Ok(id),
        (_, []) => {
            bail!("this machine has seen no entry whose id starts with {digits}; give the whole id")
        }
        _ => bail!("several ids start with {digits}; give more of it"),
    }
}

/// An entry, and how far it has got.
#[derive(Serialize)]
pub struct Tracked {
    #[serde(flatten)]
    pub entry: LogEntry,
    /// `queued`, `stored`, `local` or `refused`.
    pub state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// Absent unless it is stored and the relay answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipts: Option<Receipts>,
}

pub async fn track(workstation: &Workstation, vault: &VaultId, id: Uuid) -> Result<Tracked> {
    let (in_journal, row) = workstation
        .store
        .read(|db| Ok((journal::find(db, id)?, outbox::find(db, id)?)))?;
    let routes = workstation.routes(vault)?;
    let entry = match (in_journal.map(|found| found.entry), &row) {
        (Some(entry), row) => LogEntry {
            seq: entry.seq.or(row.as_ref().and_then(|row| row.seq)),
            ..entry
        },
        (None, Some(row)) => post::as_entry(
            workstation.credentials(&row.vault)?,
            row,
            workstation.store.clock,
        ),
        (None, None) => match routes.entry(id).await {
            Err(failure) if failure.code() == Some(Code::NotFound) => {
                return Err(failure).with_context(|| format!("no entry {id} in {vault}"));
            }
            entry => entry?,
        },
    };
    let state = row.as_ref().map_or(
        if entry.seq.is_some() {
            State::Stored
        } else {
            State::Local
        },
        |row| row.state,
    );
    let receipts = match state {
        State::Stored => routes.within(SHORT_TIMEOUT).receipts(id).await.ok(),
        _ => None,
    };
    Ok(Tracked {
        entry,
        state,
        failure: row.and_then(|row| row.failure),
        receipts,
    })
}

impl Tracked {
    pub fn progress(&self) -> String {
        let mut lines = vec![match (self.state, self.entry.seq) {
            (State::Stored, Some(seq)) => format!("stored as entry {seq}"),
            (State::Stored, None) => "stored".into(),
            (State::Queued | State::Deferred, _) => "queued on this machine".into(),
            (State::Local, _) => "kept on this machine".into(),
            (State::Refused, _) => "refused".into(),
        }];
        lines.extend(
            self.failure
                .iter()
                .map(|failure| format!("did not get through: {failure}")),
        );
        if let Some(Receipts {
            delivered,
            awaited,
            read,
        }) = &self.receipts
        {
            lines.extend(
                delivered
                    .iter()
                    .map(|machine| format!("delivered to {machine}")),
            );
            lines.extend(
                awaited
                    .iter()
                    .map(|machine| format!("not yet fetched by {machine}")),
            );
            lines.extend(
                read.iter()
                    .map(|reader| format!("read by @{}/{}", reader.machine, reader.worker)),
            );
        }
        lines.join("\n")
    }
}
