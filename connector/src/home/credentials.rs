//! `credentials.json`: who this machine is on one relay, and how it reaches that.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use hive_protocol::{
    enrolment::Fingerprint,
    names::{MachineName, VaultName},
};
use serde::{Deserialize, Serialize};
use url::Url;
use uuid::Uuid;

use super::{Home, RELAYS_FOLDER, vault_id::RelayNumber, wakeup::Wakeup};
use crate::platform::files::read_text;

const FILE: &str = "credentials.json";
pub const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub format: u32,
    pub relay: Endpoint,
    pub relay_id: Uuid,
    pub machine_id: Uuid,
    pub name: MachineName,
    pub secret: String,
    /// For each vault, the relay's time from which its entries are delivered here.
    pub vaults: BTreeMap<VaultName, DateTime<Utc>>,
    /// It is kept apart from their keys, so that losing those cannot make a vault a plain one.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub encrypted_vaults: BTreeSet<VaultName>,
}

/// A relay's address, and what to trust there.
#[derive(Clone, Serialize, Deserialize)]
pub struct Endpoint {
    /// Ends in a slash, so that routes join on under any path prefix.
    pub url: Url,
    /// The only key to accept. Without one, the usual certificate authorities are asked.
    pub fingerprint: Option<Fingerprint>,
    /// A private authority to trust as well.
    pub ca_pem: Option<String>,
}

impl Credentials {
    /// The relays that this machine has credentials for.
    pub fn relays(home: &Home) -> Vec<RelayNumber> {
        let folders = std::fs::read_dir(home.path(RELAYS_FOLDER))
            .into_iter()
            .flatten()
            .flatten();
        let later =
            folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok().map(RelayNumber));
        let numbers: BTreeSet<_> = later.chain([RelayNumber::FIRST]).collect();
        numbers
            .into_iter()
            .filter(|number| Self::path(home, *number).exists())
            .collect()
    }

    pub fn path(home: &Home, relay: RelayNumber) -> PathBuf {
        home.of_relay(relay).path(FILE)
    }

    pub fn load(home: &Home, relay: RelayNumber) -> Result<Option<Self>> {
        let path = Self::path(home, relay);
        let Some(text) = read_text(&path)? else {
            return Ok(None);
        };
        let damaged = || {
            format!(
                "{} is damaged; restore it, or remove it and join with an invite made with \
                 --replace",
                path.display()
            )
        };
        let document: serde_json::Value = serde_json::from_str(&text).with_context(damaged)?;
        let is_known = document["format"]
            .as_u64()
            .is_none_or(|format| format <= FORMAT.into());
        ensure!(
            is_known,
            "{} was written by a newer hive; upgrade hive. Nothing was changed",
            path.display()
        );
        serde_json::from_value(document).with_context(damaged)
    }

    pub fn save(&self, home: &Home, relay: RelayNumber) -> Result<()> {
        home.of_relay(relay).write_json(FILE, self)?;
        Wakeup::Connector.notify(home);
        Ok(())
    }
}
