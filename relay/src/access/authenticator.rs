//! Turns a token into rights, and remembers the answer until access changes.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use hive_protocol::problem::Code;
use sqlx::PgPool;
use tokio::sync::watch;
use uuid::Uuid;

use super::{
    epoch::{self, Change},
    keys::{Subject, Verified, Verifier},
    rights::{MachineRef, Register, Rights, VaultRef},
    sessions,
};
use crate::{db::VaultId, error::Result, limits::lock};

const REMEMBERED_FOR: Duration = Duration::from_secs(300);
const REMEMBERED_TOKENS: usize = 100_000;

pub struct Principal {
    pub subject: Subject,
    /// Set for a browser, which acts for the subject.
    pub session: Option<Uuid>,
    pub rights: Rights,
    pub vaults: Vec<VaultRef>,
    pub expires_at: DateTime<Utc>,
    loaded_at: Instant,
}

impl Principal {
    pub fn id(&self) -> Uuid {
        self.subject.id()
    }

    pub fn machine(&self) -> Option<&MachineRef> {
        match &self.rights {
            Rights::Machine(machine) => Some(machine),
            Rights::ReadOnly | Rights::Admin | Rights::Metrics | Rights::Poster(_) => None,
        }
    }

    fn vault(&self, name: &str) -> Option<VaultRef> {
        self.vaults
            .iter()
            .find(|vault| vault.name.as_str() == name)
            .cloned()
    }

    fn is_touched_by(&self, change: &Change) -> bool {
        let poster = match &self.rights {
            Rights::Poster(poster) => Some(poster),
            _ => None,
        };
        let mut vaults = self.vaults.iter().chain(poster.map(|it| &it.vault));
        match (change.subject, &change.vault_ids) {
            (Some(id), _) => id == self.id() || poster.is_some_and(|it| it.machine.id == id),
            (None, Some(changed)) => vaults.any(|vault| changed.contains(&vault.id)),
            (None, None) => true,
        }
    }
}

#[derive(Default)]
struct Remembered {
    principals: HashMap<Box<str>, Arc<Principal>>,
    /// Nil while it has to be read again.
    epoch: Uuid,
    /// Rises whenever principals are dropped for a change of access.
    generation: u64,
}

pub struct Authenticator {
    pool: PgPool,
    verifier: Verifier,
    pub register: Register,
    remembered: Mutex<Remembered>,
    /// Only vaults that have readers.
    withdrawals: Mutex<HashMap<VaultId, watch::Sender<()>>>,
}

impl Authenticator {
    pub fn new(pool: PgPool) -> Self {
        Self {
            verifier: Verifier::new(pool.clone()),
            register: Register::new(pool.clone()),
            pool,
            remembered: Mutex::default(),
            withdrawals: Mutex::default(),
        }
    }

    pub async fn authorize(&self, token: &str) -> Result<Arc<Principal>> {
        let remembered = lock(&self.remembered).principals.get(token).cloned();
        let principal = match remembered {
            Some(principal) => principal,
            None => Box::pin(self.load(token)).await?,
        };
        if principal.expires_at <= Utc::now() {
            Err(Code::TokenExpired.into())
        } else {
            Ok(principal)
        }
    }

    /// A vault that the caller may not see answers exactly as one that does not exist.
    pub async fn authorize_for_vault(
        &self,
        token: &str,
        vault: &str,
    ) -> Result<(Arc<Principal>, VaultRef)> {
        let mut principal = self.authorize(token).await?;
        if principal.vault(vault).is_none() {
            // Gaining a vault is not announced, so what is remembered may predate it.
            principal = Box::pin(self.load(token)).await?;
        }
        let vault = principal.vault(vault).ok_or(Code::UnknownVault)?;
        Ok((principal, vault))
    }

    pub async fn load(&self, token: &str) -> Result<Arc<Principal>> {
        let generation = lock(&self.remembered).generation;
        let Verified {
            subject,
            session,
            expires_at,
        } = self.verifier.verify(token).await?;
        if let Some(session) = session {
            Box::pin(sessions::require_open(&self.pool, session)).await?;
        }
        let (rights, vaults) = self.register.rights_of(subject).await?;
        let principal = Arc::new(Principal {
            subject,
            session,
            rights,
            vaults,
            expires_at,
            loaded_at: Instant::now(),
        });
        let mut remembered = lock(&self.remembered);
        // Rights read before a revocation must not be remembered after it.
        if generation == remembered.generation && remembered.principals.len() < REMEMBERED_TOKENS {
            remembered
                .principals
                .insert(token.into(), principal.clone());
        }
        Ok(principal)
    }

    /// Notices whose access was withdrawn. If it cannot tell, it trusts nothing that it remembers.
    pub async fn refresh(&self) -> Result<()> {
        let known = lock(&self.remembered).epoch;
        let since = epoch::since(&self.pool, known).await;
        let (epoch, changes) = since.inspect_err(|_| self.forget())?;
        if !changes.is_empty() {
            self.enter_epoch(epoch, &changes);
        }
        Ok(())
    }

    /// For a request that has withdrawn access, so that it holds on this relay before the answer.
    /// The others hear of it by NOTIFY.
    pub async fn apply_withdrawal(&self) {
        // A failure applies it too.
        self.refresh().await.ok();
    }

    pub fn forget(&self) {
        self.enter_epoch(Uuid::nil(), &[Change::UNKNOWN]);
    }

    fn enter_epoch(&self, epoch: Uuid, changes: &[Change]) {
        let mut remembered = lock(&self.remembered);
        remembered.epoch = epoch;
        remembered.generation += 1;
        let is_touched = |it: &Principal| changes.iter().any(|change| it.is_touched_by(change));
        remembered.principals.retain(|_, it| !is_touched(it));
        drop(remembered);
        let withdrawals = lock(&self.withdrawals);
        for change in changes {
            let readers: Vec<_> = match &change.vault_ids {
                Some(vaults) => vaults.iter().filter_map(|it| withdrawals.get(it)).collect(),
                None => withdrawals.values().collect(),
            };
            readers.into_iter().for_each(|it| it.send_replace(()));
        }
    }

    pub fn forget_stale(&self) {
        let is_fresh = |it: &Principal| it.loaded_at.elapsed() < REMEMBERED_FOR;
        lock(&self.remembered)
            .principals
            .retain(|_, it| is_fresh(it));
        lock(&self.withdrawals).retain(|_, readers| !readers.is_closed());
    }

    /// Changes whenever someone loses access to the vault.
    pub fn withdrawals_in(&self, vault: VaultId) -> watch::Receiver<()> {
        lock(&self.withdrawals)
            .entry(vault)
            .or_default()
            .subscribe()
    }

    /// `None` while it has to be read again.
    pub fn epoch(&self) -> Option<Uuid> {
        Some(lock(&self.remembered).epoch).filter(|epoch| !epoch.is_nil())
    }
}
