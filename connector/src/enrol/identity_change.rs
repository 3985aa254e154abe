//! What becomes of a machine's state when it takes a new identity on a relay.

use std::path::Path;

use anyhow::Result;
use hive_protocol::names::VaultName;

use crate::{
    home::{
        credentials::Credentials,
        next_identity::NextIdentity,
        vault_id::{RelayNumber, VaultId},
    },
    outbound::post::{self, Origin},
    relay::{
        Remote,
        token::{self, Purpose},
    },
    store::{
        journal,
        outbox::{self, OutboxRow},
        retention, vaults,
    },
    workstation::Workstation,
};

/// Names the vaults that were encrypted when the machine left, so that their unsent entries never go
/// out in clear.
pub(super) fn left_encrypted_setting(relay: RelayNumber) -> String {
    format!("left_encrypted{}", relay.suffix())
}

/// Entries that the old identity never sent go out under the new one. Nothing changes, or all does.
///
/// On another relay, a vault with the same name may be another project. Only the vault that was
/// joined from its own checkout is taken to be the same; the other links end.
pub async fn adopt_identity(
    mut workstation: Workstation,
    relay: RelayNumber,
    credentials: Credentials,
    joined: &VaultName,
    folder: &Path,
) -> Result<()> {
    let home = workstation.home.clone();
    let old = workstation
        .remote(relay)
        .ok()
        .map(|remote| remote.credentials.clone());
    let has_moved = old
        .as_ref()
        .is_some_and(|old| old.relay_id != credentials.relay_id);
    let keeps_name = !has_moved && old.is_some_and(|old| old.name == credentials.name);
    let linked = workstation.linked(folder).map(|scope| scope.vault);
    let same_project = linked
        .filter(|vault| *vault == VaultId::new(joined.clone(), relay))
        .map(|_| joined.clone());
    let next = NextIdentity {
        relay,
        kept_links: has_moved.then(|| Vec::from_iter(same_project)),
        credentials,
    };
    workstation.remotes.retain(|remote| remote.number != relay);
    workstation.remotes.push(Remote::new(
        &home,
        relay,
        next.credentials.clone(),
        Purpose::Command,
        workstation.config.poll(),
    ));

    let mut sent_by_original = Vec::new();
    for row in workstation
        .store
        .read(|db| outbox::never_stored(db, relay))?
        .into_iter()
        .filter(|_| !has_moved)
    {
        // The machine that this one was copied from may have sent it.
        sent_by_original.extend(
            workstation
                .routes(&row.vault)?
                .entry(row.id)
                .await
                .ok()
                .map(|entry| entry.id),
        );
    }
    token::forget(&home.of_relay(relay));
    next.save(&home)?;
    workstation.store.write(|db| {
        let unsent = outbox::never_stored(db, relay)?;
        let left = db.setting::<String>(&left_encrypted_setting(relay))?;
        let were_encrypted: Vec<VaultName> = left
            .and_then(|json| serde_json::from_str(&json).ok())
            .unwrap_or_default();
        db.unset(&left_encrypted_setting(relay))?;
        retention::forget_identity(db, relay, keeps_name)?;
        vaults::set_identity(db, relay, next.credentials.machine_id)?;
        for OutboxRow {
            vault, entry, id, ..
        } in unsent
            .into_iter()
            .filter(|it| !sent_by_original.contains(&it.id))
        {
            let goes_on = workstation.has_joined(&vault)
                && (workstation.is_encrypted(&vault) || !were_encrypted.contains(vault.name()))
                && next
                    .kept_links
                    .as_ref()
                    .is_none_or(|kept| kept.contains(vault.name()));
            let fault = (!goes_on).then(|| {
                format!("this machine has left {vault}; `hive show {id}` still has the text")
            });
            if goes_on {
                journal::remove(db, id)?;
            }
            post::post(
                &workstation,
                db,
                &vault,
                entry.parsed()?,
                Origin {
                    fault,
                    is_resent: true,
                    recipient_id: entry.recipient_id().filter(|_| !has_moved),
                    ..Origin::default()
                },
            )?;
        }
        Ok(())
    })?;
    next.install(&home)
}
