//! Linking a checkout to a vault, and choosing where in the log its deliveries start.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use chrono::{DateTime, TimeDelta, Utc};
use hive_protocol::{
    admin::Vaults,
    log::ReadQuery,
    raw::{LogEntry, RawPage},
    time::delta,
};

use crate::{
    home::{
        config::{Config, Guard, Knowledge, Link, Radar, Share},
        earlier_posts::{self, PostIds},
        vault_id::VaultId,
    },
    platform::checkout::Checkout,
    relay::{LONG_TIMEOUT, SHORT_TIMEOUT},
    store::{Db, journal, links, vaults},
    workstation::{VaultChoice, Workstation},
};

/// Also delivers the vault's entries from `start` on.
pub(super) fn deliver_from(
    workstation: &mut Workstation,
    vault: &VaultId,
    start: DateTime<Utc>,
) -> Result<()> {
    if workstation
        .credentials(vault)?
        .vaults
        .get(vault.name())
        .is_some_and(|before| *before <= start)
    {
        return Ok(());
    }
    move_start(workstation, vault, start, |db| vaults::reread(db, vault))
}

/// A running connector takes the start from the state, in step with `change`. The credentials keep
/// it for a state that has to be rebuilt.
fn move_start(
    workstation: &mut Workstation,
    vault: &VaultId,
    start: DateTime<Utc>,
    change: impl FnOnce(&Db) -> Result<()>,
) -> Result<()> {
    workstation
        .store
        .write(|db| vaults::set_start(db, vault, start).and_then(|()| change(db)))?;
    let remote = workstation
        .remotes
        .iter_mut()
        .find(|remote| remote.number == vault.relay())
        .context("the relay was left")?;
    remote
        .credentials
        .vaults
        .insert(vault.name().clone(), start);
    remote.credentials.save(&workstation.home, remote.number)
}

/// Passes over the broadcasts that came between joining a vault and linking it.
fn skip_to(workstation: &mut Workstation, vault: &VaultId, start: DateTime<Utc>) -> Result<()> {
    let start = workstation
        .credentials(vault)?
        .vaults
        .get(vault.name())
        .map_or(start, |before| start.max(*before));
    move_start(workstation, vault, start, |db| {
        journal::skip_before(db, vault, start)
    })
}

pub struct LinkOptions {
    pub share: Option<Share>,
    pub share_mirrored: Option<bool>,
    pub radar: Option<Radar>,
    pub guard: Option<Guard>,
    pub knowledge: Option<Knowledge>,
    /// The diary entries and facts that there are now, if the link may share those.
    pub memory: Option<(PathBuf, PostIds)>,
    /// The folder of LeanCTX's bus, and the posts that are on it now, if it can be read.
    pub bus: Option<(PathBuf, PostIds)>,
}

pub fn link(
    workstation: &Workstation,
    vault: &VaultId,
    folder: &Path,
    link_options: &LinkOptions,
) -> Result<Link> {
    let Checkout { root, git_dir, .. } = Checkout::containing(folder)
        .filter(|found| found.root.is_dir())
        .with_context(|| format!("{} is not a folder", folder.display()))?;
    // A checkout that has gone was most likely moved here.
    let moved = workstation
        .gone_links()?
        .into_iter()
        .find(|link| link.vault == *vault)
        .cloned();
    let link = Config::update(&workstation.home, |config| {
        config.forget_network();
        let same_place =
            |link: &Link| link.path == root || (git_dir.is_some() && link.git_dir == git_dir);
        let old = config
            .links
            .iter()
            .find(|link| same_place(link) && link.vault == *vault)
            .cloned();
        config
            .links
            .retain(|link| !same_place(link) && Some(link) != moved.as_ref());
        let settings = old.as_ref().or(moved.as_ref());
        let share = link_options
            .share
            .or(settings.map(|link| link.share))
            .unwrap_or_default();
        let now = Utc::now();
        let knowledge = link_options
            .knowledge
            .or(settings.and_then(|link| link.knowledge));
        let knowledge_since = match &old {
            _ if knowledge != Some(Knowledge::On) => None,
            Some(old) if old.shares_knowledge() => old.knowledge_since,
            _ => Some(now),
        };
        let link = Link {
            vault: vault.clone(),
            path: old
                .as_ref()
                .map(|old| old.path.clone())
                .filter(|path| path.exists())
                .unwrap_or_else(|| root.clone()),
            git_dir: git_dir.clone(),
            share,
            share_mirrored: link_options
                .share_mirrored
                .or(settings.map(|link| link.share_mirrored))
                .unwrap_or(false),
            radar: link_options
                .radar
                .or(settings.map(|link| link.radar))
                .unwrap_or(Radar::On),
            guard: link_options
                .guard
                .or(settings.map_or(Some(Guard::Warn), |link| link.guard)),
            knowledge,
            knowledge_since,
            linked_at: old.as_ref().map_or(now, |old| old.linked_at),
            widened_at: old.and_then(|old| {
                if old.share == Share::Addressed && share == Share::All {
                    Some(now)
                } else {
                    old.widened_at
                }
            }),
        };
        for (folder, ids) in link_options.bus.iter().chain(&link_options.memory) {
            earlier_posts::save(&workstation.home, now, folder, ids)?;
        }
        config.links.push(link.clone());
        earlier_posts::remove_all_but_those_of(&workstation.home, &config.links);
        Ok(link)
    })?;
    workstation
        .store
        .write(|db| links::record_made_here(db, &link))?;
    Ok(link)
}

/// A relay's operator can add this machine to a vault, so its relays are asked about a name that it
/// does not know.
pub async fn find_vault(
    workstation: &Workstation,
    choice: &VaultChoice,
    folder: &Path,
) -> Result<VaultId> {
    let name = choice.vault.as_ref().context("name the vault")?;
    let remotes = workstation.candidates(choice)?;
    if remotes
        .iter()
        .any(|remote| remote.credentials.vaults.contains_key(name))
    {
        return Ok(workstation.scope(choice, folder)?.vault);
    }
    let mut listed = Vec::new();
    let mut failure = None;
    for remote in remotes {
        match remote.client()?.vaults(LONG_TIMEOUT).await {
            Ok(Vaults { vaults }) => listed.extend(
                vaults
                    .into_iter()
                    .map(|it| VaultId::new(it.name, remote.number)),
            ),
            Err(unanswered) => failure = Some(unanswered),
        }
    }
    workstation
        .find_vault(name, &listed)
        .map_err(|error| failure.map_or(error, Into::into))
}

/// Readies a vault for a new link: its first link starts at the head of the log, or `since` before
/// it.
pub async fn prepare_link(
    workstation: &mut Workstation,
    vault: &VaultId,
    since: Option<Duration>,
) -> Result<()> {
    let is_known = workstation.has_joined(vault);
    if is_known
        && since.is_none()
        && workstation
            .config
            .links
            .iter()
            .any(|link| link.vault == *vault)
    {
        return Ok(());
    }
    let timeout = if is_known && since.is_none() {
        SHORT_TIMEOUT
    } else {
        LONG_TIMEOUT
    };
    let newest = workstation
        .routes(vault)?
        .within(timeout)
        .read(&ReadQuery {
            last: Some(50),
            ..ReadQuery::default()
        })
        .await;
    let past = |page: &RawPage| {
        let mut newest_first = page.entries.iter().rev();
        newest_first
            .find_map(|json| LogEntry::parse(json.get()).ok())
            .map(|entry| entry.stored_at + TimeDelta::microseconds(1))
    };
    match (newest, since) {
        (Ok(page), Some(since)) => deliver_from(workstation, vault, page.now - delta(since)),
        (Ok(page), None) if !is_known => {
            deliver_from(workstation, vault, past(&page).unwrap_or(page.now))
        }
        (Ok(page), None) => past(&page).map_or(Ok(()), |start| skip_to(workstation, vault, start)),
        // Offline, it goes on from where the machine has got to.
        (Err(_), None) if is_known => Ok(()),
        (Err(failure), _) => Err(failure.into()),
    }
}
