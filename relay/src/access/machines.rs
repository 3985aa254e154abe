//! Enrolled machines: listing them, checking their credentials, and ending their access.

use chrono::{DateTime, Utc};
use hive_protocol::{
    admin::Machine,
    enrolment::{Claim, TokenRequest},
    names::{MachineName, Person, VaultName},
    problem::Code,
    senders::Senders,
};
use serde::Serialize;
use sqlx::{FromRow, PgConnection, PgPool};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    audit::{self, Actor},
    epoch,
    keys::Subject,
    last_seen::LastSeen,
    revocations::{self, Kind},
    secrets::{hash, random_secret},
};
use crate::{
    error::{Error, Result},
    limits::Limits,
};

#[derive(Serialize, ToSchema)]
pub struct ListedMachine {
    #[serde(flatten)]
    pub machine: Machine,
    pub person: Option<Person>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Machines)]
pub struct MachineList {
    pub machines: Vec<ListedMachine>,
}

pub async fn list(pool: &PgPool) -> Result<MachineList> {
    #[derive(FromRow)]
    struct MachineRow {
        id: Uuid,
        name: MachineName,
        person: Option<Person>,
        vaults: Vec<VaultName>,
        enrolled_at: DateTime<Utc>,
        last_seen_at: DateTime<Utc>,
        ephemeral_seconds: Option<i64>,
    }
    let query = sqlx::query_as(
        "select id, name, person, enrolled_at, last_seen_at, ephemeral_seconds,
             array(
                 select v.name
                 from memberships join vaults v on v.id = vault_id
                 where machine_id = machines.id
                 order by 1
             ) as vaults
         from machines
         where revoked_at is null
         order by name",
    );
    let listed = |row: MachineRow| ListedMachine {
        machine: Machine {
            id: row.id,
            name: row.name,
            vaults: row.vaults,
            enrolled_at: row.enrolled_at,
            last_seen_at: row.last_seen_at,
            ephemeral_seconds: row.ephemeral_seconds.and_then(|it| it.try_into().ok()),
        },
        person: row.person,
    };
    let rows = query.fetch_all(pool).await?;
    Ok(MachineList {
        machines: rows.into_iter().map(listed).collect(),
    })
}

/// Those that have gone too. An id is known only from an entry, so it needs no vault.
pub async fn senders(pool: &PgPool, ids: &[Uuid]) -> Result<Senders> {
    let query = sqlx::query_as(
        "select id, name, person, revoked_at as ended_at from machines where id = any($1)",
    );
    Ok(Senders {
        senders: query.bind(ids).fetch_all(pool).await?,
    })
}

pub async fn set_person(
    pool: &PgPool,
    actor: &Actor,
    name: &MachineName,
    person: &Person,
) -> Result<()> {
    let mut transaction = pool.begin().await?;
    let id = find(&mut transaction, name).await?;
    let query = sqlx::query("update machines set person = $2 where id = $1");
    query
        .bind(id)
        .bind(person.as_str())
        .execute(&mut *transaction)
        .await?;
    audit::record(
        &mut *transaction,
        actor,
        "person_set",
        &audit::of_person(name, Some(person)),
    )
    .await?;
    Ok(transaction.commit().await?)
}

pub async fn insert(
    connection: &mut PgConnection,
    id: Uuid,
    name: &MachineName,
    secret: &str,
    ephemeral_seconds: Option<i64>,
) -> Result<Uuid> {
    if *name == MachineName::hive() {
        return Err(Error::invalid(
            "The name hive is kept for entries that Hive itself writes; choose another",
        ));
    }
    let query = sqlx::query_scalar(
        "insert into machines (id, name, secret_hash, ephemeral_seconds)
         values ($1, $2, $3, $4)
         on conflict do nothing
         returning id",
    );
    let query = query
        .bind(id)
        .bind(name.as_str())
        .bind(hash(secret))
        .bind(ephemeral_seconds);
    let taken = || {
        Error::new(
            Code::NameTaken,
            format!("A machine named {name} is already enrolled"),
        )
    };
    query.fetch_optional(connection).await?.ok_or_else(taken)
}

/// Locks the machine for the rest of the transaction.
pub async fn find(connection: &mut PgConnection, name: &MachineName) -> Result<Uuid> {
    let query = sqlx::query_scalar(
        "select id from machines where name = $1 and revoked_at is null for no key update",
    );
    let id = query.bind(name.as_str()).fetch_optional(connection).await?;
    id.ok_or_else(|| {
        Error::new(
            Code::NotFound,
            format!("There is no machine named {name}; `hive-relay machines` lists them"),
        )
    })
}

pub async fn revoke(pool: &PgPool, actor: &Actor, name: &MachineName, action: &str) -> Result<()> {
    let id = find(&mut *pool.acquire().await?, name).await?;
    revoke_by_id(pool, actor, id, action).await
}

pub async fn revoke_by_id(pool: &PgPool, actor: &Actor, id: Uuid, action: &str) -> Result<()> {
    let mut transaction = pool.begin().await?;
    revoke_in(&mut transaction, actor, id, action).await?;
    Ok(transaction.commit().await?)
}

pub(super) async fn revoke_in(
    transaction: &mut PgConnection,
    actor: &Actor,
    id: Uuid,
    action: &str,
) -> Result<()> {
    lock_unrevoked(transaction, id).await?;
    revocations::record(transaction, Kind::Machine, Some(id), None).await?;
    end_access(transaction, actor, id, action).await
}

/// Leaves the machine with a secret that nobody knows, until an invite replaces it.
pub async fn end_secret(pool: &PgPool, actor: &Actor, id: Uuid) -> Result<()> {
    let mut transaction = pool.begin().await?;
    let name = lock_unrevoked(&mut transaction, id).await?;
    replace_secret(&mut transaction, id, &random_secret(), None).await?;
    audit::record(&mut *transaction, actor, "machine_replaced", &name).await?;
    Ok(transaction.commit().await?)
}

/// Ends the old secret, and the tokens and the claim that were made with it.
pub async fn replace_secret(
    connection: &mut PgConnection,
    id: Uuid,
    secret: &str,
    ephemeral_seconds: Option<i64>,
) -> Result<()> {
    revocations::record(connection, Kind::Secret, Some(id), None).await?;
    let query = sqlx::query(
        "update machines
         set secret_hash = $2, generation = generation + 1, claim_number = 0, claim_nonce = null,
             claim_host = null, ephemeral_seconds = coalesce($3, ephemeral_seconds),
             last_seen_at = now()
         where id = $1",
    );
    query
        .bind(id)
        .bind(hash(secret))
        .bind(ephemeral_seconds)
        .execute(connection)
        .await?;
    Ok(())
}

/// Returns the machine's name.
async fn lock_unrevoked(connection: &mut PgConnection, id: Uuid) -> Result<String> {
    epoch::lock(connection).await?;
    let query = sqlx::query_scalar(
        "select name from machines where id = $1 and revoked_at is null for no key update",
    );
    Ok(query
        .bind(id)
        .fetch_optional(connection)
        .await?
        .ok_or(Code::NotFound)?)
}

/// Retires the ephemeral machines that have been silent for too long. An open read is not silence.
pub async fn retire_idle(pool: &PgPool, limits: &Limits, last_seen: &LastSeen) -> Result<()> {
    let mut transaction = pool.begin().await?;
    epoch::lock(&mut transaction).await?;
    // Silence while the database was down is not the machine's doing.
    let quiet: Vec<(Uuid, bool)> = sqlx::query_as(
        "select id, silence > ephemeral_seconds + 1
         from machines,
             extract(
                 epoch from now() - greatest(last_seen_at, pg_postmaster_start_time())
             ) silence
         where revoked_at is null and ephemeral_seconds is not null
             and silence > ephemeral_seconds / 3
         for no key update of machines skip locked",
    )
    .fetch_all(&mut *transaction)
    .await?;
    for (id, overdue) in quiet {
        if limits.open_reads.is_held_by(&id) {
            last_seen.saw(id);
        } else if overdue {
            epoch::advance(&mut transaction, epoch::Scope::Subject(id)).await?;
            end_access(&mut transaction, &Actor::relay(), id, "machine_retired").await?;
        }
    }
    Ok(transaction.commit().await?)
}

async fn end_access(
    connection: &mut PgConnection,
    actor: &Actor,
    id: Uuid,
    action: &str,
) -> Result<()> {
    let (name, person): (String, Option<Person>) = sqlx::query_as(
        "with left_vaults as (delete from memberships where machine_id = $1),
         dead_invites as (delete from invites where replaces = $1)
         update machines
         set revoked_at = now()
         where id = $1
         returning name, person",
    )
    .bind(id)
    .fetch_one(&mut *connection)
    .await?;
    audit::record(
        &mut *connection,
        actor,
        action,
        &audit::of_person(name, person.as_ref()),
    )
    .await
}

pub async fn authenticate(pool: &PgPool, request: &TokenRequest) -> Result<Subject> {
    let (generation, secret_matches, revoked): (i32, bool, bool) = sqlx::query_as(
        "select generation, secret_hash = $2, revoked_at is not null from machines where id = $1",
    )
    .bind(request.machine_id)
    .bind(hash(&request.secret))
    .fetch_optional(pool)
    .await?
    .ok_or(Code::UnknownCredential)?;
    if !secret_matches {
        return Err(Code::UnknownCredential.into());
    }
    if revoked {
        return Err(Code::MachineRevoked.into());
    }
    if let Some(claim) = &request.claim {
        take_claim(pool, request.machine_id, claim).await?;
    }
    Ok(Subject::Machine {
        sub: request.machine_id,
        generation,
    })
}

/// A claim holds if it repeats the last one or follows it. From another host it must also wait
/// until the last one's holder has been silent for longer than a poll lasts.
async fn take_claim(pool: &PgPool, machine: Uuid, claim: &Claim) -> Result<()> {
    let taken = sqlx::query(
        "update machines
         set claim_number = $2, claim_nonce = $3, claim_host = $4, last_seen_at = now()
         where id = $1 and (claim_number < $2 or (claim_number = $2 and claim_nonce = $3))
             and (
                 claim_host is null or claim_host = $4
                 or last_seen_at < now() - interval '45 seconds'
             )",
    )
    .bind(machine)
    .bind(i64::from(claim.number))
    .bind(claim.nonce)
    .bind(claim.host)
    .execute(pool)
    .await?;
    if taken.rows_affected() == 1 {
        Ok(())
    } else {
        Err(Code::MachineCloned.into())
    }
}

pub(super) async fn find_poster(
    connection: &mut PgConnection,
    name: &MachineName,
) -> Result<Option<Uuid>> {
    let query = sqlx::query_scalar(
        "select id from machines where name = $1 and is_poster and revoked_at is null",
    );
    Ok(query.bind(name.as_str()).fetch_optional(connection).await?)
}

/// For what only a workstation can have, such as a membership.
pub(super) async fn refuse_poster(connection: &mut PgConnection, name: &MachineName) -> Result<()> {
    match find_poster(connection, name).await? {
        None => Ok(()),
        Some(_) => Err(
            Error::invalid(format!("{name} is a name that tokens post under, and no workstation"))
                .then("`hive-relay token --post-as` lets it post to a vault, and `hive-relay revoke-token` ends that."),
        ),
    }
}
