//! An enrolled machine: its settings, its state and its relays.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hive_protocol::names::VaultName;

use crate::{
    encryption::Routes,
    home::{
        Home,
        config::{Config, Link},
        credentials::Credentials,
        keys::Keyrings,
        next_identity::NextIdentity,
        vault_id::{RelayNumber, VaultId},
    },
    relay::{Remote, token::Purpose},
    store::{Store, friction, links, vaults},
};

const NOT_JOINED: &str = "this machine has not joined a relay; get an invite with `hive-relay \
    invite --vault NAME` and paste the `hive join` line that it prints";

pub struct Workstation {
    pub home: Home,
    pub config: Config,
    pub store: Store,
    pub remotes: Vec<Remote>,
    pub keyrings: Keyrings,
}

/// What `--vault` and `--relay` say.
#[derive(Debug, Clone, Default)]
pub struct VaultChoice {
    pub vault: Option<VaultName>,
    /// A relay's number, or a part of its address.
    pub relay: Option<String>,
}

/// The vault that a command is about, and the checkout that it was run in if that is linked to it.
#[derive(Debug, Clone)]
pub struct Scope {
    pub vault: VaultId,
    pub link: Option<Link>,
    /// The top of the worktree.
    pub root: Option<PathBuf>,
}

impl Workstation {
    pub fn open(home: &Home, purpose: Purpose) -> Result<Self> {
        // Checked first, so that a hook on a machine that has never joined leaves no files.
        ensure!(
            !Credentials::relays(home).is_empty() || NextIdentity::load(home).is_some(),
            NOT_JOINED
        );
        let workstation = Self::open_to_join(home, purpose)?;
        ensure!(!workstation.remotes.is_empty(), NOT_JOINED);
        Ok(workstation)
    }

    /// It may have no relay yet.
    pub fn open_to_join(home: &Home, purpose: Purpose) -> Result<Self> {
        let store = Store::open(home)?;
        // A join was cut short. If the state already belongs to the new identity, the rest follows
        // it.
        if let Some(next) = NextIdentity::load(home)
            && store.read(|db| vaults::identity(db, next.relay))?
                == Some(next.credentials.machine_id)
        {
            next.install(home)?;
        }
        let config = Config::load(home)?;
        let mut remotes = Vec::new();
        for number in Credentials::relays(home) {
            let credentials = Credentials::load(home, number)?;
            remotes.extend(
                credentials.map(|it| Remote::new(home, number, it, purpose, config.poll())),
            );
        }
        Ok(Self {
            home: home.clone(),
            config,
            store,
            remotes,
            keyrings: Keyrings::new(home),
        })
    }

    pub fn remote(&self, number: RelayNumber) -> Result<&Remote> {
        self.remotes
            .iter()
            .find(|remote| remote.number == number)
            .context("this machine has left that relay")
    }

    /// Who this machine is on the vault's relay.
    pub fn credentials(&self, vault: &VaultId) -> Result<&Credentials> {
        Ok(&self.remote(vault.relay())?.credentials)
    }

    pub fn routes<'a>(&'a self, vault: &'a VaultId) -> Result<Routes<'a>> {
        let relay = self.remote(vault.relay())?.client()?.vault(vault.name());
        let keyrings = self.is_encrypted(vault).then_some(&self.keyrings);
        Ok(Routes::new(relay, vault, &self.store, keyrings))
    }

    /// By this machine's own record, whatever the relay says.
    pub fn is_encrypted(&self, vault: &VaultId) -> bool {
        self.credentials(vault)
            .is_ok_and(|it| it.encrypted_vaults.contains(vault.name()))
    }

    pub fn vaults(&self) -> Vec<VaultId> {
        self.remotes.iter().flat_map(Remote::vaults).collect()
    }

    pub fn has_joined(&self, vault: &VaultId) -> bool {
        self.credentials(vault)
            .is_ok_and(|credentials| credentials.vaults.contains_key(vault.name()))
    }

    /// The link that covers `folder`, if its vault is one of this machine's.
    pub fn linked(&self, folder: &Path) -> Option<Scope> {
        let (link, checkout) = self
            .config
            .link_of(folder)
            .filter(|(link, _)| self.has_joined(&link.vault))?;
        Some(Scope {
            vault: link.vault.clone(),
            link: Some(link.clone()),
            root: Some(checkout.root),
        })
    }

    /// The links whose checkouts have been moved or deleted.
    pub fn gone_links(&self) -> Result<Vec<&Link>> {
        self.store.read(|db| {
            let mut gone = Vec::new();
            for link in &self.config.links {
                gone.extend(links::is_gone(db, link)?.then_some(link));
            }
            Ok(gone)
        })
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

    /// The relays that `--relay` leaves to choose from.
    pub fn candidates(&self, choice: &VaultChoice) -> Result<Vec<&Remote>> {
        let Some(wanted) = &choice.relay else {
            return Ok(self.remotes.iter().collect());
        };
        let by_number = self
            .remotes
            .iter()
            .find(|remote| wanted.parse() == Ok(remote.number.0));
        let part = wanted.trim().trim_end_matches('/').to_lowercase();
        let by_address = || {
            self.remotes
                .iter()
                .filter(|remote| remote.url().contains(&part))
                .collect()
        };
        let found = by_number.map_or_else(by_address, |remote| vec![remote]);
        ensure!(
            !found.is_empty(),
            "this machine has no relay {wanted}; its relays are: {}",
            listed_relays(&self.remotes)
        );
        Ok(found)
    }

    pub fn allows(&self, choice: &VaultChoice, vault: &VaultId) -> bool {
        choice
            .vault
            .as_ref()
            .is_none_or(|name| name == vault.name())
            && self
                .candidates(choice)
                .is_ok_and(|remotes| remotes.iter().any(|remote| remote.number == vault.relay()))
    }

    /// The relay that a command is about: that of its vault, or else the only one.
    pub fn chosen_remote(&self, choice: &VaultChoice, folder: &Path) -> Result<&Remote> {
        match (
            self.scope(choice, folder),
            self.candidates(choice)?.as_slice(),
        ) {
            (Ok(scope), _) => self.remote(scope.vault.relay()),
            (_, [only]) => Ok(only),
            (_, several) => bail!(
                "say which relay with --relay: {}",
                listed_relays(several.iter().copied())
            ),
        }
    }

    pub fn scope(&self, choice: &VaultChoice, folder: &Path) -> Result<Scope> {
        if let Some(scope) = self
            .linked(folder)
            .filter(|scope| self.allows(choice, &scope.vault))
        {
            return Ok(scope);
        }
        let joined: Vec<VaultId> = self
            .candidates(choice)?
            .into_iter()
            .flat_map(Remote::vaults)
            .collect();
        if let Some(name) = &choice.vault {
            return Ok(Scope {
                vault: self.find_vault(name, &joined)?,
                link: None,
                root: None,
            });
        }
        let hint = self.gone_links()?.first().map(|link| {
            format!(
                ". The checkout that was linked at {} is gone; if it moved here, link it again",
                link.path.display()
            )
        });
        bail!(
            "this folder is not linked to a vault; run `hive link VAULT` here, or pass --vault. \
             This machine's vaults are: {}{}",
            listed(&joined),
            hint.unwrap_or_default()
        )
    }

    /// The one among `joined` with this name.
    pub fn find_vault(&self, name: &VaultName, joined: &[VaultId]) -> Result<VaultId> {
        match joined
            .iter()
            .filter(|vault| vault.name() == name)
            .collect::<Vec<_>>()
            .as_slice()
        {
            [only] => Ok(VaultId::clone(only)),
            [] => bail!(
                "this machine has not joined a vault named {name}; its vaults are: {}. To add \
                 one, run `hive join` with an invite to it",
                listed(joined)
            ),
            several => {
                let remotes = several
                    .iter()
                    .filter_map(|vault| self.remote(vault.relay()).ok());
                bail!(
                    "several relays have a vault named {name}; say which with --relay: {}",
                    listed_relays(remotes)
                )
            }
        }
    }
}

fn listed(vaults: &[VaultId]) -> String {
    vaults
        .iter()
        .map(VaultId::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}

fn listed_relays<'a>(remotes: impl IntoIterator<Item = &'a Remote>) -> String {
    remotes
        .into_iter()
        .map(|remote| format!("{} ({})", remote.number.0, remote.url()))
        .collect::<Vec<_>>()
        .join(", ")
}
