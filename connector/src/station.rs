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
    store::{Store, friction},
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

    pub fn vaults(&self) -> impl Iterator<Item = &VaultName> + Clone {
        self.credentials.vaults.keys()
    }

    /// The link that covers `folder`, if its vault is one of this machine's.
    pub fn linked(&self, folder: &Path) -> Option<Scope> {
        let (link, checkout) =
            self.config.link_of(folder).filter(|(link, _)| self.credentials.vaults.contains_key(&link.vault))?;
        Some(Scope { vault: link.vault.clone(), link: Some(link.clone()), root: Some(checkout.root) })
    }

    /// Moves counts made before a checkout was linked into its vault.
    pub fn adopt_friction(&self) -> Result<()> {
        self.store.write(|db| {
            for root in friction::unlinked_roots(db)? {
                if let Some(scope) = self.linked(&root) {
                    friction::adopt(db, &root.to_string_lossy(), &scope.vault)?;
                }
            }
            Ok(())
        })
    }

    pub fn scope(&self, chosen: Option<&VaultName>, folder: &Path) -> Result<Scope> {
        match (chosen, self.linked(folder)) {
            (chosen, Some(scope)) if chosen.is_none_or(|vault| *vault == scope.vault) => Ok(scope),
            (Some(vault), _) => {
                require_joined(vault, self.vaults())?;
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
                    "this folder is not linked to a vault; run `hive link VAULT` here, or pass --vault. This machine's vaults are: {}{}",
                    listed(self.vaults()),
                    hint.unwrap_or_default()
                )
            }
        }
    }
}

pub fn require_joined<'a>(vault: &VaultName, joined: impl Iterator<Item = &'a VaultName> + Clone) -> Result<()> {
    ensure!(
        joined.clone().any(|name| name == vault),
        "this machine has not joined a vault named {vault}; its vaults are: {}. To add one, run `hive join` with an invite to it",
        listed(joined)
    );
    Ok(())
}

fn listed<'a>(vaults: impl Iterator<Item = &'a VaultName>) -> String {
    vaults.map(VaultName::as_str).collect::<Vec<_>>().join(", ")
}
