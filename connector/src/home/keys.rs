//! `keys/VAULT.json`: this machine's seed for an encrypted vault, and the key log that it has checked.
//!
//! They are not in the state, since that may be damaged and made again.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result};
use hive_protocol::encryption::{
    Keyring, Secret,
    key_log::{KeyLog, Record},
};
use serde::{Deserialize, Serialize};

use super::{Home, vault_id::VaultId};
use crate::platform::files::{FileVersion, read_text};

pub const FOLDER: &str = "keys";

#[derive(Serialize, Deserialize)]
struct KeyFile {
    seed: Secret,
    records: Vec<Record>,
}

type Loaded = (Option<FileVersion>, Arc<Keyring>);

pub struct Keyrings {
    home: Home,
    loaded: Mutex<HashMap<VaultId, Loaded>>,
}

impl Keyrings {
    pub fn new(home: &Home) -> Self {
        Self {
            home: home.clone(),
            loaded: Mutex::default(),
        }
    }

    fn name(vault: &VaultId, extension: &str) -> String {
        format!("{FOLDER}/{vault}.{extension}")
    }

    fn path(&self, vault: &VaultId, extension: &str) -> PathBuf {
        self.home
            .of_relay(vault.relay())
            .path(Self::name(vault, extension))
    }

    fn write(&self, vault: &VaultId, extension: &str, value: &impl Serialize) -> Result<()> {
        let home = self.home.of_relay(vault.relay());
        home.subfolder(FOLDER)?;
        home.write_json(&Self::name(vault, extension), value)
    }

    /// As it is on disk now.
    pub fn get(&self, vault: &VaultId) -> Result<Arc<Keyring>> {
        let path = self.path(vault, "json");
        let version = FileVersion::of(&path);
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, keyring)) = loaded.get(vault).filter(|(then, _)| *then == version) {
            return Ok(keyring.clone());
        }
        // The parser's message could quote the seed.
        let keyring = read_text(&path)?.and_then(|text| {
            let KeyFile { seed, records } = serde_json::from_str(&text).ok()?;
            let log = KeyLog::of_stored(vault.name().clone(), records).ok()?;
            Some(Arc::new(Keyring::new(seed, log)))
        });
        let keyring = keyring.with_context(|| {
            format!(
                "{vault} is encrypted, and this machine's keys for it in {} are missing or damaged; \
                 restore that file, or join again with a code from a member's `hive invite`",
                path.display()
            )
        })?;
        loaded.insert(vault.clone(), (version, keyring.clone()));
        Ok(keyring)
    }

    /// Does nothing if another task or process has moved on from `before`, so that none takes back
    /// what another has learnt.
    pub fn advance(&self, vault: &VaultId, before: &Keyring, log: &KeyLog) -> Result<()> {
        let lock = self.home.lock_file("keys")?;
        lock.lock()?;
        if self.get(vault)?.log().hashes().last() != before.log().hashes().last() {
            return Ok(());
        }
        self.save(vault, before.seed(), log)
    }

    fn save(&self, vault: &VaultId, seed: &Secret, log: &KeyLog) -> Result<()> {
        let file = KeyFile {
            seed: seed.clone(),
            records: log.records().into(),
        };
        self.write(vault, "json", &file)
    }

    /// A seed to join with. It is kept until [`Self::begin`], so that a lost answer does not cost
    /// the invite.
    pub fn unconfirmed_seed(&self, vault: &VaultId) -> Result<Secret> {
        let home = self.home.of_relay(vault.relay());
        let seed = home
            .read_json(&Self::name(vault, "seed"))
            .unwrap_or_else(Secret::random);
        self.write(vault, "seed", &seed)?;
        Ok(seed)
    }

    /// Replaces any keys that this machine had for the vault.
    pub fn begin(&self, vault: &VaultId, seed: &Secret, log: &KeyLog) -> Result<()> {
        let lock = self.home.lock_file("keys")?;
        lock.lock()?;
        self.save(vault, seed, log)?;
        self.forget_unconfirmed_seed(vault);
        Ok(())
    }

    pub fn forget(&self, vault: &VaultId) {
        std::fs::remove_file(self.path(vault, "json")).ok();
        self.forget_unconfirmed_seed(vault);
    }

    pub fn forget_unconfirmed_seed(&self, vault: &VaultId) {
        std::fs::remove_file(self.path(vault, "seed")).ok();
    }
}
