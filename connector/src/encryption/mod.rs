//! A vault's routes, as the rest of the connector uses them. In an encrypted vault they seal what
//! leaves, and open and check what comes. In a plain one they are the relay's own.

mod entries;
mod key_log;
mod live_state;
mod sealing;
mod shared_state;

use std::{ops::Deref, sync::Arc, time::Duration};

use hive_protocol::encryption::{Flaw, Keyring};

pub use self::{
    entries::Fetched,
    key_log::{Current, fetch_key_log},
    sealing::seal_file,
};
use crate::{
    home::{keys::Keyrings, vault_id::VaultId},
    relay::{Failure, VaultRoutes},
    store::{self, Db, Store},
};

type Result<T> = std::result::Result<T, Failure>;

/// A route that carries nothing sealed is reached through `Deref`. Every other has a method here.
#[derive(Clone, Copy)]
pub struct Routes<'a> {
    relay: VaultRoutes<'a>,
    vault: &'a VaultId,
    store: &'a Store,
    /// `None` in a plain vault.
    keyrings: Option<&'a Keyrings>,
}

impl<'a> Deref for Routes<'a> {
    type Target = VaultRoutes<'a>;

    fn deref(&self) -> &VaultRoutes<'a> {
        &self.relay
    }
}

impl<'a> Routes<'a> {
    pub fn new(
        relay: VaultRoutes<'a>,
        vault: &'a VaultId,
        store: &'a Store,
        keyrings: Option<&'a Keyrings>,
    ) -> Self {
        Self {
            relay,
            vault,
            store,
            keyrings,
        }
    }

    pub fn within(self, timeout: Duration) -> Self {
        Self {
            relay: self.relay.within(timeout),
            ..self
        }
    }

    pub fn without_timeout(self) -> Self {
        Self {
            relay: self.relay.without_timeout(),
            ..self
        }
    }

    pub fn encrypted(self) -> Option<EncryptedVault<'a>> {
        Some(EncryptedVault::new(
            self.relay,
            self.vault,
            self.store,
            self.keyrings?,
        ))
    }

    /// How long the key log is here. `None` in a plain vault.
    pub fn known_records(self) -> Option<usize> {
        Some(self.encrypted()?.keyring().ok()?.log().records().len())
    }

    /// For a failure that agents are told of unasked. The relay's words are not signed.
    pub fn for_agents(self, failure: Failure) -> Failure {
        match self.keyrings {
            Some(_) => failure.in_own_words().in_vault(self.vault.name()),
            None => failure,
        }
    }
}

#[derive(Clone, Copy)]
pub struct EncryptedVault<'a> {
    relay: VaultRoutes<'a>,
    vault: &'a VaultId,
    store: &'a Store,
    keyrings: &'a Keyrings,
}

fn local(error: impl Into<anyhow::Error>) -> Failure {
    Failure::Local(format!("{:#}", error.into()))
}

impl<'a> EncryptedVault<'a> {
    pub fn new(
        relay: VaultRoutes<'a>,
        vault: &'a VaultId,
        store: &'a Store,
        keyrings: &'a Keyrings,
    ) -> Self {
        Self {
            relay,
            vault,
            store,
            keyrings,
        }
    }

    /// As this machine last knew it. What is to be sealed needs [`Self::current`].
    pub fn keyring(self) -> Result<Arc<Keyring>> {
        self.keyrings.get(self.vault).map_err(local)
    }

    /// It asks the relay only if one of the texts is sealed with a key that is new here.
    async fn keyring_for<'t>(
        self,
        texts: impl IntoIterator<Item = &'t str>,
    ) -> Result<Arc<Keyring>> {
        let known = self.keyring()?;
        if texts.into_iter().all(|text| known.has_keys_for(text)) {
            return Ok(known);
        }
        match self.current().await {
            // What keeps this machine from sealing need not keep it from reading.
            Ok(_) | Err(Failure::Local(_)) => self.keyring(),
            Err(failure) => Err(failure),
        }
    }

    fn report(self, kind: &str, subject: &str, message: &str) -> Result<()> {
        let report = |db: &Db| store::encryption::report(db, self.vault, kind, subject, message);
        self.store.write_lazily(report).map_err(local)
    }

    /// `None` after a flaw, which is reported. `subject` tells it from others of its `kind`.
    fn checked<T>(
        self,
        kind: &str,
        subject: impl ToString,
        outcome: std::result::Result<T, Flaw>,
    ) -> Result<Option<T>> {
        if let Err(flaw) = outcome {
            let subject = subject.to_string();
            self.report(kind, &subject, &refusal(self.vault, kind, &subject, flaw))?;
        }
        Ok(outcome.ok())
    }

    /// As [`Self::checked`], for something that was asked for by its id.
    fn required<T>(
        self,
        kind: &str,
        subject: impl ToString,
        outcome: std::result::Result<T, Flaw>,
    ) -> Result<T> {
        let subject = subject.to_string();
        let refused = |flaw| Failure::Local(refusal(self.vault, kind, &subject, flaw));
        self.checked(kind, &subject, outcome.as_ref().map_err(|flaw| *flaw))?;
        outcome.map_err(refused)
    }
}

fn refusal(vault: &VaultId, kind: &str, subject: &str, flaw: Flaw) -> String {
    let next_step = match flaw {
        Flaw::UnknownEpoch => {
            "An entry is delivered if its key comes. If none does, tell the relay's operator"
        }
        _ => "The relay or its database may have been tampered with; tell its operator",
    };
    format!(
        "This machine has refused the {kind} {subject} in {vault}, because {flaw}. Nothing else is held up. {next_step}."
    )
}

/// For a flaw that shows only against what this machine has stored.
pub fn report_entry(db: &Db, vault: &VaultId, id: uuid::Uuid, flaw: Flaw) -> anyhow::Result<()> {
    let subject = id.to_string();
    store::encryption::report(
        db,
        vault,
        "entry",
        &subject,
        &refusal(vault, "entry", &subject, flaw),
    )
}
