//! One diary entry or fact, and the entry that carries it.

use chrono::{DateTime, Utc};
use hive_protocol::{
    entry::NewEntry,
    names::{Key, Kind, WorkerId},
    raw::LogEntry,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::local_paths::LocalPaths;
use crate::{inbound::fence, leanctx::import::label};

/// A new agent is given all of a project's facts at once, so long ones are written as previews.
const MAX_TEXT_BYTES: usize = 4 * 1024;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Diary,
    Knowledge,
}

impl Source {
    /// `None` for a source that a later version sends.
    pub fn of(entry: &LogEntry) -> Option<Self> {
        #[derive(Deserialize)]
        struct Data {
            source: Source,
        }
        entry.sent.data_as().ok().map(|Data { source }| source)
    }
}

pub struct Item {
    pub source: Source,
    /// LeanCTX's id for it. A diary's entries have none.
    pub own_id: Option<String>,
    pub agent: String,
    pub category: String,
    pub text: String,
    pub written_at: DateTime<Utc>,
}

impl Item {
    /// The same in whichever file the item stands, since LeanCTX copies files when a project's
    /// identity changes. It is also the entry's key.
    pub fn id(&self) -> String {
        let content = json!([
            self.source,
            self.own_id,
            self.agent,
            self.category,
            self.text,
            self.written_at
        ]);
        let hash = Sha256::digest(content.to_string());
        format!("memory:{}", hex::encode(&hash[..16]))
    }

    pub fn entry(&self, paths: &LocalPaths) -> NewEntry {
        NewEntry {
            kind: Kind::known(Kind::MEMORY),
            data: Some(json!({"source": self.source})),
            category: label(&paths.shorten(&self.category)),
            sent_at: Some(self.written_at),
            ..NewEntry::message(
                Key::nearest(&self.id()),
                WorkerId::nearest(&self.agent),
                paths.shorten(&self.text),
            )
        }
    }
}

/// LeanCTX shows a diary's or a fact's text bare.
pub fn fenced_text(entry: &LogEntry) -> String {
    fence::entry(entry, MAX_TEXT_BYTES)
}
