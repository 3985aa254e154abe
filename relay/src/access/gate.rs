//! Turns a token into rights, and remembers the answer until access changes.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use hive_protocol::{
    names::{MachineName, VaultName},
    problem::Code,
};
use serde::Deserialize;
use sqlx::PgPool;
use tokio::sync::watch;
use uuid::Uuid;

use super::{
    keys::{self, Subject, Verified},
    sessions,
};
use crate::{
    allowance::lock,
    database::{FetchJson, VaultId},
    error::{Error, Result},
};

const REMEMBERED_FOR: Duration = Duration::from_secs(300);
const REMEMBERED_TOKENS: usize = 100_000;

#[derive(Debug, Clone, Deserialize)]
pub struct VaultRef {
    pub id: VaultId,
    pub name: VaultName,
}

#[derive(Debug, Clone, Deserialize)]
pub struct MachineRef {
    pub id: Uuid,
    pub name: MachineName,
}

impl MachineRef {
    /// The sender of what no machine has sent.
    pub fn hive() -> Self {
        Self { id: Uuid::nil(), name: MachineName::hive() }
    }
}

pub enum Rights {
    /// Reads and writes its vaults.
    Machine(MachineRef),
    /// Reads one vault.
    ReadOnly,
    /// Reads every vault and manages access.
    Admin,
}

pub struct Grant {
    pub subject: Subject,
    /// Set for a browser, which acts for the subject.
    pub session: Option<Uuid>,
    pub rights: Rights,
    pub vaults: Vec<VaultRef>,
    pub expires_at: DateTime<Utc>,
    loaded_at: Instant,
}

impl Grant {
    pub fn id(&self) -> Uuid {
        self.subject.id()
    }

    pub fn machine(&self) -> Option<&MachineRef> {
        match &self.rights {
            Rights::Machine(machine) => Some(machine),
            Rights::ReadOnly | Rights::Admin => None,
        }
    }

    fn vault(&self, name: &str) -> Option<VaultRef> {
        self.vaults.iter().find(|vault| vault.name.as_str() == name).cloned()
    }
}

pub struct Gate {
    pool: PgPool,
    grants: Mutex<HashMap<Box<str>, Arc<Grant>>>,
    epoch: watch::Sender<Uuid>,
}

impl Gate {
    pub fn new(pool: PgPool) -> Self {
        Self { pool, grants: Mutex::default(), epoch: watch::Sender::default() }
    }

    pub async fn admit(&self, token: &str) -> Result<Arc<Grant>> {
        let remembered = lock(&self.grants).get(token).cloned();
        let grant = match remembered {
            Some(grant) => grant,
            None => Box::pin(self.load(token)).await?,
        };
        if grant.expires_at <= Utc::now() { Err(Code::TokenExpired.into()) } else { Ok(grant) }
    }

    /// A vault that the caller may not see answers exactly as one that does not exist.
    pub async fn admit_to(&self, token: &str, vault: &str) -> Result<(Arc<Grant>, VaultRef)> {
        let mut grant = self.admit(token).await?;
        if grant.vault(vault).is_none() {
            // Gaining a vault is not announced, so what is remembered may predate it.
            grant = Box::pin(self.load(token)).await?;
        }
        let vault = grant.vault(vault).ok_or(Code::UnknownVault)?;
        Ok((grant, vault))
    }

    pub async fn load(&self, token: &str) -> Result<Arc<Grant>> {
        let epoch = *self.epoch.borrow();
        let Verified { subject, session, expires_at } = keys::verify(&self.pool, token).await?;
        if let Some(session) = session {
            sessions::require_open(&self.pool, session).await?;
        }
        let (rights, vaults) = rights_of(&self.pool, subject).await?;
        let grant = Arc::new(Grant { subject, session, rights, vaults, expires_at, loaded_at: Instant::now() });
        let mut grants = lock(&self.grants);
        // Rights read before a revocation must not be remembered after it.
        if epoch == *self.epoch.borrow() && grants.len() < REMEMBERED_TOKENS {
            grants.insert(token.into(), grant.clone());
        }
        Ok(grant)
    }

    /// Notices whether any access was withdrawn.
    pub async fn refresh(&self) -> Result<()> {
        self.enter_epoch(sqlx::query_scalar("select access_epoch from relay").fetch_one(&self.pool).await?);
        Ok(())
    }

    pub fn forget(&self) {
        self.enter_epoch(Uuid::nil());
    }

    fn enter_epoch(&self, epoch: Uuid) {
        let mut grants = lock(&self.grants);
        if *self.epoch.borrow() != epoch {
            grants.clear();
            self.epoch.send_replace(epoch);
        }
    }

    pub fn forget_stale(&self) {
        lock(&self.grants).retain(|_, grant| grant.loaded_at.elapsed() < REMEMBERED_FOR);
    }

    /// Changes whenever open reads must be admitted again.
    pub fn changes(&self) -> watch::Receiver<Uuid> {
        self.epoch.subscribe()
    }
}

pub async fn rights_of(pool: &PgPool, subject: Subject) -> Result<(Rights, Vec<VaultRef>)> {
    match subject {
        Subject::Machine { sub, generation } => {
            let found: Option<(MachineName, bool, Vec<VaultRef>)> = sqlx::query(
                "select json_build_array(name, revoked_at is null and generation = $2,
                     array(select to_json(v) from vaults v join memberships on v.id = vault_id where machine_id = $1))
                 from machines where id = $1",
            )
            .bind(sub)
            .bind(generation)
            .optional(pool)
            .await?;
            match found.ok_or(Code::UnknownCredential)? {
                (name, true, vaults) => Ok((Rights::Machine(MachineRef { id: sub, name }), vaults)),
                _ => Err(Error::new(Code::MachineRevoked, "This machine was revoked, retired or replaced")),
            }
        }
        Subject::Script { sub } => {
            let (admin, vaults) = sqlx::query(
                "select json_build_array(vault_id is null, array(select to_json(v) from vaults v where v.id = vault_id or vault_id is null))
                 from script_tokens where id = $1 and revoked_at is null",
            )
            .bind(sub)
            .optional(pool)
            .await?
            .ok_or(Code::TokenRevoked)?;
            Ok((if admin { Rights::Admin } else { Rights::ReadOnly }, vaults))
        }
    }
}
