//! Linking a checkout to a vault, and choosing where in the log its deliveries start.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail};
use chrono::{DateTime, TimeDelta, Utc};
use hive_protocol::{
    admin::Vaults,
    log::{Page, ReadQuery},
    names::VaultName,
    time::delta,
};

use crate::{
    checkout::Checkout,
    client::{BRIEFLY, PATIENTLY, in_vault},
    daemon::control,
    home::{
        Home,
        config::{Config, Link, Share},
    },
    station::Station,
    store::{journal, vaults},
};

/// Moves the time from which the vault's entries are delivered here.
pub(super) fn start_at(station: &mut Station, vault: &VaultName, start: DateTime<Utc>) -> Result<()> {
    let before = station.credentials.vaults.insert(vault.clone(), start);
    // A running connector would read with the old start, and move the cursor past what is wanted.
    let goes_back = before.is_none_or(|before| start < before);
    if goes_back {
        control::stop(&station.home)?;
    }
    station.credentials.save(&station.home)?;
    station.store.write(|db| if goes_back { vaults::reread(db, vault) } else { journal::skip_before(db, vault, start) })
}

pub struct Linking {
    pub share: Option<Share>,
    pub share_mirrored: Option<bool>,
}

pub fn link(home: &Home, vault: &VaultName, folder: &Path, linking: &Linking) -> Result<Link> {
    let Checkout { root, git_dir, .. } = Checkout::containing(folder)
        .filter(|found| found.root.is_dir())
        .with_context(|| format!("{} is not a folder", folder.display()))?;
    Config::update(home, |config| {
        let same_place = |link: &Link| link.path == root || (git_dir.is_some() && link.git_dir == git_dir);
        let old = config.links.iter().find(|link| same_place(link) && link.vault == *vault).cloned();
        // A checkout that has gone was most likely moved here.
        let moved = config.links.iter().find(|link| link.vault == *vault && link.is_missing()).cloned();
        config.links.retain(|link| !same_place(link) && Some(link) != moved.as_ref());
        let settings = old.as_ref().or(moved.as_ref());
        let share = linking.share.or(settings.map(|link| link.share)).unwrap_or_default();
        let link = Link {
            vault: vault.clone(),
            path: old.as_ref().map(|old| old.path.clone()).filter(|path| path.exists()).unwrap_or_else(|| root.clone()),
            git_dir: git_dir.clone(),
            share,
            share_mirrored: linking.share_mirrored.or(settings.map(|link| link.share_mirrored)).unwrap_or(false),
            linked_at: old.as_ref().map_or_else(Utc::now, |old| old.linked_at),
            widened_at: old.and_then(|old| {
                if old.share == Share::Addressed && share == Share::All { Some(Utc::now()) } else { old.widened_at }
            }),
        };
        config.links.push(link.clone());
        Ok(link)
    })
}

/// Readies a vault for a new link: its first link starts at the head of the log, or `since` before it.
pub async fn prepare_link(station: &mut Station, vault: &VaultName, since: Option<Duration>) -> Result<()> {
    let (client, is_known) = (station.client()?, station.credentials.vaults.contains_key(vault));
    if !is_known {
        let Vaults { vaults } = client.within(PATIENTLY, client.get("v1/vaults", &())).await?;
        if vaults.iter().all(|listed| listed.name != *vault) {
            let names = vaults.iter().map(|listed| listed.name.as_str()).collect::<Vec<_>>().join(", ");
            bail!(
                "this machine has not joined a vault named {vault}; its vaults are: {names}. To add one, run `hive join` with an invite to it"
            );
        }
    } else if since.is_none() && station.config.links.iter().any(|link| link.vault == *vault) {
        return Ok(());
    }
    let patience = if is_known && since.is_none() { BRIEFLY } else { PATIENTLY };
    let newest = client
        .within(
            patience,
            client.get::<Page>(&in_vault(vault, "entries"), &ReadQuery { last: Some(50), ..ReadQuery::default() }),
        )
        .await;
    let start = match (newest, since) {
        (Ok(page), Some(since)) => page.now - delta(since),
        (Ok(page), None) => match page.entries.last() {
            Some(entry) => entry.stored_at + TimeDelta::microseconds(1),
            None if is_known => return Ok(()),
            None => page.now,
        },
        // Offline, it goes on from where the machine has got to.
        (Err(_), None) if is_known => return Ok(()),
        (Err(failure), _) => return Err(failure.into()),
    };
    start_at(station, vault, start)
}
