//! Keeps a restore of the relay from giving access back to a machine that had lost it.

use anyhow::Result;
use hive_protocol::{access::KnownRevocations, address::Address, problem::Code};

use crate::{
    home::vault_id::VaultId,
    relay::Failure,
    store::{
        access,
        outbox::{self, OutboxRow},
    },
    workstation::Workstation,
};

/// Brings the relay the revocations that this machine knows of, and learns its members and its own
/// revocations. Returns false if the relay is too old for that.
pub async fn exchange(workstation: &Workstation, vault: &VaultId) -> Result<bool> {
    let revocations = workstation
        .store
        .read(|db| access::revocations(db, vault))?;
    let routes = workstation.routes(vault)?.without_timeout();
    // First, so that no member answers a revocation from a key log that a restore has set back.
    if let Some(encrypted) = routes.encrypted()
        && let Err(failure) = encrypted.current().await
        && !matches!(failure, Failure::Local(_))
    {
        return Err(failure.into());
    }
    let current = match routes
        .exchange_access(&KnownRevocations { revocations })
        .await
    {
        Err(failure) if failure.code() == Some(Code::NotFound) => return Ok(false),
        current => current?,
    };
    workstation
        .store
        .write(|db| access::save(db, vault, &current))?;
    Ok(true)
}

/// Binds each private entry whose recipient this machine did not know when it was posted. That
/// happens before it is first sent, so that no later sending can reach another machine of that
/// name.
pub async fn bind_recipients(
    workstation: &Workstation,
    vault: &VaultId,
    batch: &mut [OutboxRow],
) -> Result<()> {
    if !batch.iter().any(|row| row.entry.is_unbound()) || !exchange(workstation, vault).await? {
        return Ok(());
    }
    workstation.store.write(|db| {
        for row in batch.iter_mut().filter(|row| row.entry.is_unbound()) {
            if let Some(name) = row.entry.to.as_ref().and_then(Address::machine) {
                // The nil id is no machine's, so the relay refuses the entry and says who is there.
                row.entry
                    .bind_to(access::member_id(db, vault, name)?.unwrap_or_default());
                outbox::save_entry(db, row)?;
            }
        }
        Ok(())
    })
}
