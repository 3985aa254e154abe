//! What becomes of a machine's state when it takes a new identity.

use std::path::Path;

use anyhow::Result;
use hive_protocol::{entry::Entry, names::VaultName};

use crate::{
    delivery::post::{self, Origin},
    home::{config::Config, credentials::Credentials},
    station::Station,
    store::{
        journal,
        outbox::{self, Posted},
        upkeep,
    },
};

/// Entries that the `old` identity never sent go out under the new one.
///
/// On another relay, a vault with the same name may be another project. Only the vault that was
/// joined from its own checkout is taken to be the same; the other links end.
pub async fn take_over(
    station: &mut Station,
    old: Option<&Credentials>,
    joined: &VaultName,
    folder: &Path,
) -> Result<()> {
    let has_moved = old.is_some_and(|old| old.relay_id != station.credentials.relay_id);
    let same_project = station.linked(folder).is_some_and(|scope| scope.vault == *joined).then_some(joined);
    let goes_on = |station: &Station, vault: &VaultName| {
        station.credentials.vaults.contains_key(vault) && (!has_moved || same_project == Some(vault))
    };
    if has_moved {
        Config::update(&station.home, |config| {
            config.links.retain(|link| goes_on(station, &link.vault));
            Ok(())
        })?;
        station.config = Config::load(&station.home)?;
    }

    let mut unsent: Vec<Posted> = Vec::new();
    for posted in station.store.read(outbox::never_stored)? {
        // The machine that this one was copied from may have sent it.
        if has_moved || station.client()?.ask::<Entry>(&posted.vault, format!("entries/{}", posted.id)).await.is_err() {
            unsent.push(posted);
        }
    }
    station.store.write(|db| {
        upkeep::forget_identity(db, !has_moved && old.is_some_and(|old| old.name == station.credentials.name))?;
        for Posted { vault, entry, id, .. } in unsent {
            let fault = (!goes_on(station, &vault))
                .then(|| format!("this machine has left {vault}; `hive show {id}` still has the text"));
            if fault.is_none() {
                journal::remove(db, id)?;
            }
            post::post(station, db, &vault, entry, Origin { fault, is_resent: true, ..Origin::default() })?;
        }
        Ok(())
    })
}
