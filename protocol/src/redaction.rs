//! Taking back what an entry said. A marker stays in its place, so that the log keeps its order.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    Invalid,
    entry::NewEntry,
    names::{Key, Kind, NoteName, WorkerId},
    note::Note,
    raw::{LogEntry, RawEntry},
    terminal::pluralize,
};

/// A marker's body.
pub const MARKER: &str = "[redacted]";
/// In a marker's `metadata`. It tells one from an entry that merely has the same text.
const FLAG: &str = "hive:redacted";
/// As many as fit in one entry's `data`.
pub const PROOFS_AT_ONCE: usize = 400;

/// The `data` of an entry that asks for a redaction.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    Entry(Uuid),
    /// Every version of it that the asker may redact.
    Note(NoteName),
}

/// The `data` of Hive's own entry about a redaction, which connectors bring back after a restore.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Redactions {
    pub redacted: Vec<Redacted>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Redacted {
    pub id: Uuid,
    /// Only the relay can make one.
    pub proof: String,
}

impl Redactions {
    /// Hive's own entry about them, under a random `key`.
    pub fn announcement(&self, key: Uuid) -> NewEntry {
        let count = pluralize(self.redacted.len() as u64, "entry", "entries");
        NewEntry {
            kind: Kind::known(Kind::REDACTION),
            data: Some(json!(self)),
            ..NewEntry::message(
                Key::nearest(&key.to_string()),
                WorkerId::nearest("redactions"),
                format!("Redacted {count}."),
            )
        }
    }

    pub fn announced_in(entry: &LogEntry) -> Option<Self> {
        let is_hives = entry.machine_id.is_nil() && entry.sent.kind.as_str() == Kind::REDACTION;
        is_hives.then(|| entry.sent.data_as().ok())?
    }
}

/// Why entries of this kind cannot be redacted, if they cannot.
pub fn obstacle(kind: &Kind) -> Option<&'static str> {
    match kind.as_str() {
        Kind::RUN => {
            Some("A run's steps cannot be redacted, since its verdict is worked out from them")
        }
        Kind::REDACTION => Some("That entry records a redaction, and holds nobody's text"),
        _ => None,
    }
}

/// It keeps the header, and the `data` that shared state is built from, so that it can stand in for
/// the entry after a restore.
pub fn marker_for(entry: &RawEntry) -> Result<RawEntry, Invalid> {
    let data = step_fields(entry)?;
    let mut marker = RawEntry::from(NewEntry {
        body: MARKER.into(),
        category: None,
        metadata: [(FLAG.into(), "true".into())].into(),
        data: data.map(Value::Object),
        ..NewEntry::clone(entry)
    });
    entry
        .recipient_id()
        .into_iter()
        .for_each(|machine| marker.bind_to(machine));
    Ok(marker)
}

/// The part of an entry's `data` that the relay builds shared state from.
pub(crate) fn step_fields(entry: &RawEntry) -> Result<Option<Map<String, Value>>, Invalid> {
    if !entry.kind.is_applied() {
        return Ok(None);
    }
    let mut data: Option<Map<String, Value>> = entry.data_as()?;
    data.iter_mut()
        .for_each(|data| data.retain(|name, _| STEP_FIELDS.contains(&name.as_str())));
    Ok(data)
}

/// The fields of the steps of notes, tasks and handoffs that hold no free text and name no file.
const STEP_FIELDS: [&str; 18] = [
    "name",
    "type",
    "base_version",
    "base_id",
    "remove",
    "resolves",
    "step",
    "role",
    "paths",
    "after",
    "task",
    "attempt",
    "handoff",
    "commit",
    "leases",
    "deadline_seconds",
    "continues",
    "answers_as",
];

/// Returns whether the note had that version.
pub fn redact_version(note: &mut Note, id: Uuid) -> bool {
    let mut versions = note.conflicts.iter_mut().chain([&mut note.current]);
    versions
        .find(|it| it.id == id)
        .map(|it| it.body = MARKER.into())
        .is_some()
}

pub fn is_marker(entry: &NewEntry) -> bool {
    entry.body == MARKER && entry.metadata.contains_key(FLAG)
}
