//! `config.toml`: the links and settings, which people may edit.

use std::{
    collections::BTreeMap,
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use hive_protocol::limits;
use serde::{Deserialize, Serialize};
use toml_edit::DocumentMut;

use super::{Home, vault_id::VaultId, wakeup::Wakeup, webhook::Webhook};
use crate::platform::{
    checkout::Checkout,
    environment::{self, variable},
    files::{FileVersion, read_text},
};

pub const FILE: &str = "config.toml";
const FORMAT: u32 = 1;
const DEFAULT_OUTBOX_LIMIT: u64 = 100_000;
/// Under the 30 seconds after which many proxies give up on a request.
const DEFAULT_POLL_SECONDS: u64 = 25;
/// These say where LeanCTX keeps its bus and its settings.
const REMEMBERED_VARIABLES: [&str; 5] = [
    environment::HOME,
    "LEAN_CTX_DATA_DIR",
    "LEAN_CTX_CONFIG_DIR",
    "XDG_DATA_HOME",
    "XDG_CONFIG_HOME",
];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    format: u32,
    /// How many entries may wait to be sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    outbox_limit: Option<u64>,
    #[serde(skip)]
    outbox_limit_override: Option<u64>,
    /// How long a request for new entries stays open.
    #[serde(skip_serializing_if = "Option::is_none")]
    poll_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    desktop_notifications: Option<bool>,
    /// Stands in for variables that the connector lacks when a service or an agent's host starts
    /// it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    environment: BTreeMap<String, String>,
    #[serde(rename = "link", skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Link>,
    #[serde(rename = "notify", skip_serializing_if = "Vec::is_empty")]
    pub webhooks: Vec<Webhook>,
    #[serde(skip)]
    loaded: Option<FileVersion>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Share {
    /// Bus entries with no address go to the whole vault
    #[default]
    All,
    /// Only bus entries addressed to #vault or @machine leave
    Addressed,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Radar {
    /// Share which lines each worktree has changed, and warn of conflicts
    On,
    /// Share nothing about the worktrees
    #[default]
    Off,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Guard {
    /// Warn the agent, and tell the lease's holder
    #[default]
    Warn,
    /// Stop the edit, and tell the lease's holder
    Deny,
    /// Do nothing
    Off,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Knowledge {
    /// Exchange LeanCTX's diaries and shared knowledge with the vault
    On,
    /// Send none, and take none
    #[default]
    Off,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Link {
    #[serde(flatten)]
    pub vault: VaultId,
    pub path: PathBuf,
    /// What all worktrees of the checkout share. Absent for a folder that is not a repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git_dir: Option<PathBuf>,
    #[serde(default)]
    pub share: Share,
    /// Whether messages mirrored from an agent's host go to the vault.
    #[serde(default)]
    pub share_mirrored: bool,
    #[serde(default)]
    pub radar: Radar,
    /// Until it is chosen the guard warns, and tells a lease's holder no file's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guard: Option<Guard>,
    /// Until it is chosen it is off, and is left out so that an earlier release can read the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub knowledge: Option<Knowledge>,
    /// When `knowledge` was turned on. No diary entry or fact from before leaves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub knowledge_since: Option<DateTime<Utc>>,
    /// Nothing posted before this leaves.
    pub linked_at: DateTime<Utc>,
    /// When `share` was widened to `all`. Nothing unaddressed from before leaves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub widened_at: Option<DateTime<Utc>>,
}

impl Link {
    pub fn shares_knowledge(&self) -> bool {
        self.knowledge == Some(Knowledge::On)
    }

    /// Names the list of the items that stay. A link that was turned on by hand has no time for it.
    pub fn knowledge_moment(&self) -> DateTime<Utc> {
        self.knowledge_since.unwrap_or(self.linked_at)
    }

    pub fn covers(&self, checkout: &Checkout) -> bool {
        match (&self.git_dir, &checkout.git_dir) {
            (Some(linked), Some(found)) => linked == found,
            (None, None) => checkout.root.starts_with(&self.path),
            // The folder has since become a repository, or has stopped being one.
            _ => checkout.root == self.path,
        }
    }

    /// The linked checkout and its worktrees, each once.
    pub fn checkouts(&self) -> Vec<Checkout> {
        let git_dir = self.git_dir.as_deref();
        let main = git_dir
            .and_then(Path::parent)
            .and_then(Checkout::containing);
        let added = git_dir.into_iter().flat_map(Checkout::added_worktrees);
        let found = Checkout::containing(&self.path)
            .into_iter()
            .chain(main)
            .chain(added);
        let mut checkouts: Vec<_> = found.filter(|checkout| self.covers(checkout)).collect();
        checkouts.sort_by(|one, other| one.root.cmp(&other.root));
        checkouts.dedup();
        checkouts
    }

    /// One that this process may not look at is not missing.
    pub fn is_missing(&self) -> bool {
        let found = self.git_dir.as_ref().unwrap_or(&self.path).metadata();
        found.is_err_and(|error| error.kind() != ErrorKind::PermissionDenied)
    }
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        let loaded = FileVersion::of(&home.path(FILE));
        let mut config: Self = home.read_toml(
            FILE,
            FORMAT,
            "correct it, or remove it and run `hive link` again",
        )?;
        let limit = variable("HIVE_OUTBOX_LIMIT")
            .map(|limit| limit.parse())
            .transpose();
        config.outbox_limit_override =
            limit.context("HIVE_OUTBOX_LIMIT is not a number of entries; correct or unset it")?;
        Ok(Self { loaded, ..config })
    }

    pub fn is_outdated(&self, home: &Home) -> bool {
        self.loaded != FileVersion::of(&home.path(FILE))
    }

    /// Changes the file under a lock. Parts that do not change keep their comments.
    pub fn update<T>(home: &Home, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let lock = home.lock_file("config")?;
        lock.lock()?;
        let mut config = Self::load(home)?;
        let before: DocumentMut = toml::to_string(&config)?.parse()?;
        let outcome = change(&mut config)?;
        config.format = FORMAT;
        if config.is_own_environment() {
            let remembered = REMEMBERED_VARIABLES.into_iter().chain(environment::NETWORK);
            config
                .environment
                .extend(remembered.filter_map(|name| Some((name.into(), variable(name)?))));
        }
        let after: DocumentMut = toml::to_string(&config)?.parse()?;

        let mut document: DocumentMut = read_text(&home.path(FILE))?.unwrap_or_default().parse()?;
        document.retain(|key, _| after.contains_key(key));
        for (key, item) in after.iter().filter(|(key, item)| {
            before
                .get(key)
                .is_none_or(|old| old.to_string() != item.to_string())
        }) {
            document[key] = item.clone();
        }
        home.write(FILE, document.to_string().as_bytes())?;
        Wakeup::Connector.notify(home);
        Ok(outcome)
    }

    /// The link that `folder` falls under, and the checkout that it is in.
    pub fn link_of(&self, folder: &Path) -> Option<(&Link, Checkout)> {
        let checkout = Checkout::containing(folder)?;
        let link = self
            .links
            .iter()
            .filter(|link| link.covers(&checkout))
            .max_by_key(|link| link.path.as_os_str().len())?;
        Some((
            link,
            if checkout.git_dir.is_some() {
                checkout
            } else {
                Checkout {
                    root: link.path.clone(),
                    ..checkout
                }
            },
        ))
    }

    pub fn poll(&self) -> Duration {
        Duration::from_secs(
            self.poll_seconds
                .unwrap_or(DEFAULT_POLL_SECONDS)
                .clamp(2, limits::WAIT_SECONDS),
        )
    }

    pub fn notifies_desktop(&self) -> bool {
        self.desktop_notifications.unwrap_or(true)
    }

    pub fn outbox_limit(&self) -> u64 {
        self.outbox_limit_override
            .or(self.outbox_limit)
            .unwrap_or(DEFAULT_OUTBOX_LIMIT)
    }

    /// Drops the remembered proxy and certificates, for a shell whose own are to replace them.
    pub fn forget_network(&mut self) {
        if self.is_own_environment() {
            self.environment
                .retain(|name, _| !environment::NETWORK.contains(&name.as_str()));
        }
    }

    /// A container that shares the home has folders and a network of its own, which mean nothing
    /// outside it.
    fn is_own_environment(&self) -> bool {
        self.environment
            .get(environment::HOME)
            .zip(variable(environment::HOME))
            .is_none_or(|(remembered, own)| *remembered == own)
    }

    /// The remembered variables that this process lacks, as it does when a host passes on little of
    /// the environment.
    pub fn missing_environment(&self) -> Vec<(String, String)> {
        // A process with a proxy of its own is not given another under a different name.
        let is_proxy = |name: &str| name.to_ascii_lowercase().ends_with("_proxy");
        let has_proxy = environment::NETWORK
            .iter()
            .any(|name| is_proxy(name) && variable(name).is_some());
        let is_missing =
            |name: &str| std::env::var_os(name).is_none() && !(has_proxy && is_proxy(name));
        self.environment
            .clone()
            .into_iter()
            .filter(|(name, _)| self.is_own_environment() && is_missing(name))
            .collect()
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        variable(name).or_else(|| {
            self.environment
                .get(name)
                .filter(|_| self.is_own_environment())
                .cloned()
        })
    }
}
