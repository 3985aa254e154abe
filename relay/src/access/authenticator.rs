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
    keys::{Subject, Verified, Verifier},
    rights::{MachineRef, Register, Rights, VaultRef},
    sessions,
};
use crate::{error::Result, limits::lock};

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
}

pub struct Authenticator {
    pool: PgPool,
    verifier: Verifier,
    pub register: Register,
    principals: Mutex<HashMap<Box<str>, Arc<Principal>>>,
    epoch: watch::Sender<Uuid>,
}

impl Authenticator {
    pub fn new(pool: PgPool) -> Self {
        Self {
            verifier: Verifier::new(pool.clone()),
            register: Register::new(pool.clone()),
            pool,
            principals: Mutex::default(),
            epoch: watch::Sender::default(),
        }
    }

    pub async fn authorize(&self, token: &str) -> Result<Arc<Principal>> {
        let remembered = lock(&self.principals).get(token).cloned();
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
        let epoch = *self.epoch.borrow();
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
        let mut principals = lock(&self.principals);
        // Rights read before a revocation must not be remembered after it.
        if epoch == *self.epoch.borrow() && principals.len() < REMEMBERED_TOKENS {
            principals.insert(token.into(), principal.clone());
        }
        Ok(principal)
    }

    /// Notices whether any access was withdrawn.
    pub async fn refresh(&self) -> Result<()> {
        self.enter_epoch(
            sqlx::query_scalar("select access_epoch from relay")
                .fetch_one(&self.pool)
                .await?,
        );
        Ok(())
    }

    pub fn forget(&self) {
        self.enter_epoch(Uuid::nil());
    }

    fn enter_epoch(&self, epoch: Uuid) {
        let mut principals = lock(&self.principals);
        if *self.epoch.borrow() != epoch {
            principals.clear();
            self.epoch.send_replace(epoch);
        }
    }

    pub fn forget_stale(&self) {
        lock(&self.principals)
            .retain(|_, principal| principal.loaded_at.elapsed() < REMEMBERED_FOR);
    }

    /// Changes whenever open reads must be admitted again.
    pub fn changes(&self) -> watch::Receiver<Uuid> {
        self.epoch.subscribe()
    }

    /// `None` while it has to be read again.
    pub fn epoch(&self) -> Option<Uuid> {
        Some(*self.epoch.borrow()).filter(|epoch| !epoch.is_nil())
    }

    /// Never completes without an epoch to compare with.
    pub async fn until_epoch_differs(&self, known: Option<Uuid>) {
        let differs = |epoch: &Uuid| !epoch.is_nil() && known != Some(*epoch);
        if known.is_none() || self.changes().wait_for(differs).await.is_err() {
            std::future::pending().await
        }
    }
}
