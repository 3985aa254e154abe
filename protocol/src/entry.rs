//! One item in a vault's log.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    Invalid,
    address::{Address, Author},
    limits,
    names::{Key, Kind, MachineName, Role, VaultName, WorkerId, is_plain},
    require,
};

/// Changing this would give every stored entry a new identity.
const ENTRY_NAMESPACE: Uuid = Uuid::from_u128(0x6f1c_5d0e_8a47_4b39_9c52_3e7b_a1d4_08f6);

/// How everything that is sealed for an encrypted vault begins.
pub const SEALED_PREFIX: &str = "hive-sealed-1:";

pub fn is_sealed(text: &str) -> bool {
    text.starts_with(SEALED_PREFIX)
}

/// The id of an entry, the same however often it is sent.
pub fn entry_id(vault: &VaultName, machine_id: Uuid, worker: &WorkerId, key: &Key) -> Uuid {
    // No part can hold a line feed, so different identities never join into the same text.
    Uuid::new_v5(
        &ENTRY_NAMESPACE,
        format!("{vault}\n{machine_id}\n{worker}\n{key}").as_bytes(),
    )
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    #[serde(alias = "Low")]
    Low,
    #[default]
    #[serde(alias = "Normal")]
    Normal,
    #[serde(alias = "High")]
    High,
    #[serde(alias = "Critical")]
    Critical,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Privacy {
    #[serde(alias = "Public")]
    Public,
    #[default]
    #[serde(alias = "Team")]
    Team,
    /// Readable only by the sender's machine and the one that `to` names.
    #[serde(alias = "Private")]
    Private,
}

/// An entry as its sender writes it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NewEntry {
    pub key: Key,
    pub worker: WorkerId,
    pub body: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Address>,
    /// The sender's role, or a display name if it does not follow the rule for roles.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub category: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<Priority>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub privacy: Option<Privacy>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<Uuid>,
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub metadata: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_at: Option<DateTime<Utc>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl_seconds: Option<u32>,
}

impl NewEntry {
    /// A message to the whole vault.
    pub fn message(key: Key, worker: WorkerId, body: impl Into<String>) -> Self {
        Self {
            key,
            worker,
            body: body.into(),
            kind: Kind::default(),
            data: None,
            to: None,
            role: None,
            category: None,
            priority: None,
            privacy: None,
            reply_to: None,
            metadata: BTreeMap::new(),
            sent_at: None,
            ttl_seconds: None,
        }
    }

    pub fn is_private(&self) -> bool {
        self.privacy == Some(Privacy::Private)
    }

    pub fn is_directed(&self) -> bool {
        self.to.as_ref().is_some_and(Address::is_directed)
    }

    pub fn declared_role(&self) -> Option<Role> {
        self.role.as_deref()?.parse().ok()
    }

    /// Reads `data` as the structure that the entry's kind calls for.
    pub fn data_as<T: serde::de::DeserializeOwned>(&self) -> Result<T, Invalid> {
        T::deserialize(self.data.as_ref().unwrap_or(&Value::Null)).map_err(|error| {
            Invalid(format!(
                "the data of a {} entry is not valid: {error}",
                self.kind
            ))
        })
    }

    pub fn lifetime_seconds(&self) -> u32 {
        self.ttl_seconds.unwrap_or(limits::DEFAULT_TTL_SECONDS)
    }

    /// Whether two entries under one key say the same. Times and lifetimes are not content.
    pub fn has_content_of(&self, other: &Self) -> bool {
        let content = |entry: &Self| Self {
            sent_at: None,
            ttl_seconds: None,
            priority: Some(entry.priority.unwrap_or_default()),
            privacy: Some(entry.privacy.unwrap_or_default()),
            ..entry.clone()
        };
        content(self) == content(other)
    }

    /// Checks the limits, and that the address makes sense in `vault`.
    pub fn validate(&self, vault: &VaultName) -> Result<(), Invalid> {
        self.validate_within(vault, limits::BODY_BYTES)
    }

    pub(crate) fn validate_within(
        &self,
        vault: &VaultName,
        body_bytes: usize,
    ) -> Result<(), Invalid> {
        require!(
            self.body.len() <= body_bytes,
            "the body is {} bytes and the limit is {body_bytes}; shorten it, or commit the text \
             and send its path",
            self.body.len(),
        );
        for (field, label) in [("category", &self.category), ("role", &self.role)] {
            require!(
                label
                    .as_deref()
                    .is_none_or(|label| is_plain(label, limits::LABEL_BYTES)),
                "a {field} is 1-{} bytes with no control characters",
                limits::LABEL_BYTES
            );
        }
        let metadata_bytes: usize = self
            .metadata
            .iter()
            .map(|(name, value)| name.len() + value.len())
            .sum();
        require!(
            self.metadata.len() <= limits::METADATA_PAIRS
                && metadata_bytes <= limits::METADATA_BYTES,
            "metadata holds at most {} pairs in {} bytes",
            limits::METADATA_PAIRS,
            limits::METADATA_BYTES
        );
        if let Some(data) = &self.data {
            require!(
                depth(data) <= limits::DATA_DEPTH,
                "data nests at most {} levels deep",
                limits::DATA_DEPTH
            );
            require!(
                data.to_string().len() <= limits::DATA_BYTES,
                "data holds at most {} bytes",
                limits::DATA_BYTES
            );
        }
        require!(
            (1..=limits::MAX_TTL_SECONDS).contains(&self.lifetime_seconds()),
            "a lifetime is between one second and ten years"
        );
        if let Some(Address::Vault { vault: named, .. }) = &self.to {
            require!(
                named == vault,
                "it is addressed to #{named} but was posted in #{vault}; post it from a checkout \
                 linked to {named}"
            );
        }
        require!(
            !self.is_private()
                || self
                    .to
                    .as_ref()
                    .is_some_and(|to| to.machine().is_some() || to.is_local()),
            "a private entry names one machine; address it to @machine or @machine/worker"
        );
        Ok(())
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    source: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(source)?.unwrap_or_default())
}

/// An entry as the log holds it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Entry {
    pub id: Uuid,
    /// Null only on a workstation, for an entry that the relay has not numbered.
    pub seq: Option<u64>,
    pub machine: MachineName,
    pub machine_id: Uuid,
    pub stored_at: DateTime<Utc>,
    pub expires_at: DateTime<Utc>,
    #[serde(flatten)]
    pub sent: NewEntry,
}

impl Entry {
    pub fn author(&self) -> Author {
        Author {
            machine: self.machine.clone(),
            worker: self.sent.worker.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_of_an_identity_never_changes() {
        let id = entry_id(
            &"payments".parse().unwrap(),
            Uuid::nil(),
            &WorkerId::nearest("coder"),
            &Key::nearest("k1"),
        );
        assert_eq!(id.to_string(), "42bf73c9-f216-5f0c-8a73-d3866ce5707d");
    }

    #[test]
    fn times_lifetimes_and_spelled_out_defaults_are_not_content() {
        let first = NewEntry::message(Key::nearest("k"), WorkerId::nearest("w"), "text");
        let later = NewEntry {
            sent_at: Some(Utc::now()),
            ttl_seconds: Some(5),
            priority: Some(Priority::Normal),
            ..first.clone()
        };
        assert!(later.has_content_of(&first));
        assert!(
            !NewEntry {
                to: Some(Address::Local),
                ..first.clone()
            }
            .has_content_of(&first)
        );
    }
}
