//! An enrolled machine: its files, its state and its way to the relay.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context, Result, bail, ensure};
use hive_protocol::names::VaultName;

use crate::{
    client::{Client, token::Purpose},
    home::{
        Home,
        config::{Config, Link},
        credentials::Credentials,
    },
    store::Store,
};

pub struct Station {
    pub home: Home,
    pub config: Config,
    pub credentials: Credentials,
    pub store: Store,
    purpose: Purpose,
    client: OnceLock<Client>,
}

/// The vault that a command is about, and the checkout that it was run in if that is linked to it.
#[derive(Debug, Clone)]
pub struct Scope {
    pub vault: VaultName,
    pub link: Option<Link>,
    /// The top of the worktree.
    pub root: Option<PathBuf>,
}

impl Station {
    pub fn open(home: &Home, purpose: Purpose) -> Result<Self> {
        let not_joined = "this machine has not joined a relay; get an invite with `hive-relay invite --vault NAME` and paste the `hive join` line that it prints";
        let credentials = Credentials::load(home)?.context(not_joined)?;
        Ok(Self {
            home: home.clone(),
            config: Config::load(home)?,
            credentials,
            store: Store::open(home)?,
            purpose,
            client: OnceLock::new(),
        })
    }

    /// Made on first use, since most commands never leave the machine.
    pub fn client(&self) -> Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = Client::new(&self.home, &self.credentials, self.purpose)?;
        Ok(self.client.get_or_init(|| client))
    }

    pub fn vaults(&self) -> impl Iterator<Item = &VaultName> {
        self.credentials.vaults.keys()
    }

    /// The link that covers `folder`, if its vault is one of this machine's.
    pub fn linked(&self, folder: &Path) -> Option<Scope> {
        let (link, checkout) =
            self.config.link_of(folder).filter(|(link, _)| self.credentials.vaults.contains_key(&link.vault))?;
        Some(Scope { vault: link.vault.clone(), link: Some(link.clone()), root: Some(checkout.root) })
    }

    pub fn scope(&self, chosen: Option<&VaultName>, folder: &Path) -> Result<Scope> {
        let names = self.vaults().map(VaultName::as_str).collect::<Vec<_>>().join(", ");
        match (chosen, self.linked(folder)) {
            (chosen, Some(scope)) if chosen.is_none_or(|vault| *vault == scope.vault) => Ok(scope),
            (Some(vault), _) => {
                ensure!(
                    self.credentials.vaults.contains_key(vault),
                    "this machine has not joined a vault named {vault}; its vaults are: {names}. To add one, run `hive join` with an invite to it"
                );
                Ok(Scope { vault: vault.clone(), link: None, root: None })
            }
            (None, _) => {
                let moved = self.config.links.iter().find(|link| link.is_missing());
                let hint = moved.map(|link| {
                    format!(
                        ". The checkout that was linked at {} is gone; if it moved here, link it again",
                        link.path.display()
                    )
                });
                bail!(
                    "this folder is not linked to a vault; run `hive link VAULT` here, or pass --vault. This machine's vaults are: {names}{}",
                    hint.unwrap_or_default()
                )
            }
        }
    }
}
