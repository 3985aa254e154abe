//! Leaving a relay, or one of its vaults.

use std::time::Duration;

use anyhow::{Result, bail};
use hive_protocol::{names::VaultName, problem::Code};
use uuid::Uuid;

use super::{RESERVED_NUMBERS, identity_change, reserved_numbers};
use crate::{
    home::{self, Home, config::Config, control, credentials::Credentials, vault_id::VaultId},
    relay::{Remote, token},
    store::{Store, outbox, retention},
    workstation::Workstation,
};

/// The vaults that a relay says this machine is in.
pub enum Memberships {
    Listed(Vec<VaultName>),
    Revoked,
    /// The relay has not answered in time.
    Unknown,
}

impl Memberships {
    pub async fn of(remote: &Remote, timeout: Duration) -> Result<Self> {
        let client = remote.client()?;
        Ok(
            match tokio::time::timeout(timeout, client.vaults(timeout)).await {
                Ok(Ok(listed)) => {
                    Self::Listed(listed.vaults.into_iter().map(|it| it.name).collect())
                }
                Ok(Err(failure)) if failure.code() == Some(Code::MachineRevoked) => Self::Revoked,
                _ => Self::Unknown,
            },
        )
    }

    pub fn may_include(&self, vault: &VaultId) -> bool {
        match self {
            Self::Listed(names) => names.contains(vault.name()),
            Self::Revoked => false,
            Self::Unknown => true,
        }
    }
}

/// Returns the entries that were never sent. They stay in the journal only, so that none can go
/// out to a later vault of that name.
pub async fn vault(
    workstation: &Workstation,
    vault: &VaultId,
    memberships: &Memberships,
) -> Result<Vec<Uuid>> {
    let home = &workstation.home;
    if memberships.may_include(vault)
        && let Err(failure) = workstation.routes(vault)?.end_membership().await
    {
        match failure.code() {
            Some(Code::UnknownVault | Code::MachineRevoked) => {}
            Some(Code::NotFound) => bail!(
                "the relay is too old to be left one vault at a time; have its operator run \
                 `hive-relay remove-member`, and then run this again"
            ),
            _ => return Err(failure.into()),
        }
    }
    control::stop(home)?;
    Config::update(home, |config| {
        config.links.retain(|link| link.vault != *vault);
        Ok(())
    })?;
    let unsent = workstation.store.write(|db| {
        let mut unsent = outbox::never_stored(db, vault.relay())?;
        unsent.retain(|row| row.vault == *vault);
        retention::forget_vault(db, vault)?;
        Ok(unsent)
    })?;
    let mut credentials = workstation.credentials(vault)?.clone();
    credentials.vaults.remove(vault.name());
    credentials.encrypted_vaults.remove(vault.name());
    credentials.save(home, vault.relay())?;
    workstation.keyrings.forget(vault);
    Ok(unsent.into_iter().map(|row| row.id).collect())
}

/// Retires the machine from one relay. What it has counted stays marked as counted, and what it has
/// not sent stays queued, for a later join. Returns how many entries that is.
pub async fn relay(home: &Home, store: &Store, remote: &Remote) -> Result<u64> {
    match remote.client()?.retire_machine().await {
        Err(failure) if failure.code() != Some(Code::MachineRevoked) => return Err(failure.into()),
        _ => control::stop(home)?,
    };
    let unsent = store.write(|db| {
        let unsent = outbox::never_stored(db, remote.number)?.len() as u64;
        let mut reserved = reserved_numbers(db)?;
        reserved.retain(|_, number| *number != remote.number);
        reserved.extend((unsent > 0).then_some((remote.credentials.relay_id, remote.number)));
        let encrypted = serde_json::to_string(&remote.credentials.encrypted_vaults)?;
        db.set(
            &identity_change::left_encrypted_setting(remote.number),
            encrypted,
        )?;
        db.set(RESERVED_NUMBERS, serde_json::to_string(&reserved)?)?;
        Ok(unsent)
    })?;
    token::forget(&home.of_relay(remote.number));
    Config::update(home, |config| {
        config
            .links
            .retain(|link| link.vault.relay() != remote.number);
        Ok(())
    })?;
    std::fs::remove_file(Credentials::path(home, remote.number))?;
    std::fs::remove_dir_all(home.of_relay(remote.number).path(home::keys::FOLDER)).ok();
    Ok(unsent)
}
