//! What the subject of a token may do at this moment.

use std::collections::HashMap;

use hive_protocol::{
    names::{MachineName, VaultName},
    problem::Code,
};
use sqlx::{FromRow, PgPool};
use uuid::Uuid;

use super::keys::Subject;
use crate::{
    db::{Lookup, VaultId},
    error::{Error, Result},
};

#[derive(Debug, Clone, FromRow)]
pub struct VaultRef {
    pub id: VaultId,
    pub name: VaultName,
    pub is_encrypted: bool,
}

#[derive(Debug, Clone, FromRow)]
pub struct MachineRef {
    pub id: Uuid,
    pub name: MachineName,
}

impl MachineRef {
    /// The sender of what no machine has sent.
    pub fn hive() -> Self {
        Self {
            id: Uuid::nil(),
            name: MachineName::hive(),
        }
    }
}

/// A machine in one of its vaults.
#[derive(Clone)]
pub struct Member {
    pub vault: VaultRef,
    pub machine: MachineRef,
}

pub enum Rights {
    /// Reads and writes its vaults.
    Machine(MachineRef),
    /// Reads one vault.
    ReadOnly,
    /// Reads every vault and manages access.
    Admin,
    /// Reads the metrics, and no vault.
    Metrics,
    /// Appends messages to one vault, and reads nothing.
    Poster(Member),
}

#[derive(Clone)]
struct MachineAccess {
    name: MachineName,
    /// Absent once it is revoked.
    generation: Option<i32>,
    vaults: Vec<VaultRef>,
}

pub struct Register {
    pool: PgPool,
    /// Every machine asks at once when a relay starts.
    machines: Lookup<Uuid, MachineAccess>,
}

impl Register {
    pub fn new(pool: PgPool) -> Self {
        Self {
            pool: pool.clone(),
            machines: Lookup::new(move |ids| machine_accesses(pool.clone(), ids)),
        }
    }

    pub async fn rights_of(&self, subject: Subject) -> Result<(Rights, Vec<VaultRef>)> {
        match subject {
            Subject::Machine { sub, generation } => {
                let access = self
                    .machines
                    .get(sub)
                    .await?
                    .ok_or(Code::UnknownCredential)?;
                if access.generation != Some(generation) {
                    return Err(Error::new(
                        Code::MachineRevoked,
                        "This machine was revoked, retired or replaced",
                    ));
                }
                Ok((
                    Rights::Machine(MachineRef {
                        id: sub,
                        name: access.name,
                    }),
                    access.vaults,
                ))
            }
            Subject::Script { sub } => self.rights_of_token(sub).await,
        }
    }

    async fn rights_of_token(&self, id: Uuid) -> Result<(Rights, Vec<VaultRef>)> {
        let query = sqlx::query_as(
            "select vault_id, metrics, posts_as, name
             from script_tokens t left join machines m on m.id = posts_as
             where t.id = $1 and t.revoked_at is null and m.revoked_at is null",
        );
        let (only, is_for_metrics, poster, poster_name): (Option<VaultId>, bool, Option<Uuid>, _) =
            query
                .bind(id)
                .fetch_optional(&self.pool)
                .await?
                .ok_or(Code::TokenRevoked)?;
        if is_for_metrics {
            return Ok((Rights::Metrics, Vec::new()));
        }
        let query = sqlx::query_as(
            "select id, name, is_encrypted from vaults where coalesce(id = $1, true)",
        );
        let mut vaults = query.bind(only).fetch_all(&self.pool).await?;
        Ok(match (poster.zip(poster_name), only) {
            (Some((id, name)), _) => {
                let vault = vaults.pop().ok_or(Code::TokenRevoked)?;
                (
                    Rights::Poster(Member {
                        vault,
                        machine: MachineRef { id, name },
                    }),
                    Vec::new(),
                )
            }
            (None, Some(_)) => (Rights::ReadOnly, vaults),
            (None, None) => (Rights::Admin, vaults),
        })
    }
}

async fn machine_accesses(
    pool: PgPool,
    machines: Vec<Uuid>,
) -> Result<HashMap<Uuid, MachineAccess>> {
    #[derive(FromRow)]
    struct MembershipRow {
        id: Uuid,
        name: MachineName,
        generation: Option<i32>,
        vault_id: Option<VaultId>,
        vault: Option<VaultName>,
        is_encrypted: Option<bool>,
    }
    let query = sqlx::query_as::<_, MembershipRow>(
        "select m.id, m.name, case when revoked_at is null then generation end as generation,
             vault_id, v.name as vault, is_encrypted
         from machines m
             left join memberships on machine_id = m.id
             left join vaults v on v.id = vault_id
         where m.id = any($1)",
    );
    let mut accesses = HashMap::new();
    for row in query.bind(machines).fetch_all(&pool).await? {
        let access = accesses.entry(row.id).or_insert(MachineAccess {
            name: row.name,
            generation: row.generation,
            vaults: Vec::new(),
        });
        access
            .vaults
            .extend(row.vault_id.zip(row.vault).map(|(id, name)| VaultRef {
                id,
                name,
                is_encrypted: row.is_encrypted == Some(true),
            }));
    }
    Ok(accesses)
}
