//! Tells waiting readers that a vault's leases or worktrees have changed.
//!
//! A vault's live epoch is a hash of those rows, so nothing has to store it and a restore changes
//! it too.

use std::{collections::HashMap, sync::Mutex};

use sqlx::PgPool;
use tokio::sync::watch;
use uuid::Uuid;

use crate::{db::VaultId, error::Result, limits::lock};

pub struct LiveEpochs {
    pool: PgPool,
    /// Only vaults that have readers. The epoch is nil until it has been read.
    epochs: Mutex<HashMap<VaultId, watch::Sender<Uuid>>>,
}

impl LiveEpochs {
    pub fn new(pool: PgPool) -> Self {
        Self {
            pool,
            epochs: Mutex::default(),
        }
    }

    pub async fn subscribe(&self, vault: VaultId) -> Result<watch::Receiver<Uuid>> {
        let epoch = lock(&self.epochs).entry(vault).or_default().subscribe();
        if epoch.borrow().is_nil() {
            Box::pin(self.refresh(&[vault])).await?;
        }
        Ok(epoch)
    }

    /// Also forgets the vaults that nobody is reading.
    pub async fn refresh_all(&self) -> Result<()> {
        let vaults: Vec<VaultId> = {
            let mut epochs = lock(&self.epochs);
            epochs.retain(|_, epoch| !epoch.is_closed());
            epochs.keys().copied().collect()
        };
        self.refresh(&vaults).await
    }

    pub async fn refresh(&self, vaults: &[VaultId]) -> Result<()> {
        let watched: Vec<i32> = {
            let epochs = lock(&self.epochs);
            let watched = vaults.iter().filter(|vault| epochs.contains_key(vault));
            watched.map(|vault| vault.0).collect()
        };
        if watched.is_empty() {
            return Ok(());
        }
        let hashes: Vec<(VaultId, i64, i64)> = sqlx::query_as(
            "select vault,
                 (
                     select coalesce(bit_xor(hashtextextended(
                         concat(resource, token, extract(epoch from expires_at)), 0
                     )), 1)
                     from leases where vault_id = vault
                 ),
                 (
                     select coalesce(bit_xor(hashint8extended(version, 0)), 1)
                     from worktrees where vault_id = vault
                 )
             from unnest($1::integer[]) vault",
        )
        .bind(watched)
        .fetch_all(&self.pool)
        .await?;
        let epochs = lock(&self.epochs);
        for (vault, leases, worktrees) in hashes {
            let current = Uuid::from_u64_pair(leases.cast_unsigned(), worktrees.cast_unsigned());
            if let Some(epoch) = epochs.get(&vault) {
                epoch.send_if_modified(|known| std::mem::replace(known, current) != current);
            }
        }
        Ok(())
    }
}
