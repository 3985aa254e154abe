//! Vaults and their members.

use hive_protocol::{
    admin::Vaults,
    names::{MachineName, VaultName},
    problem::Code,
};
use sqlx::{PgConnection, PgExecutor, PgPool};
use uuid::Uuid;

use super::{
    VaultRef,
    audit::{self, Actor},
    machines,
    revocations::{self, Kind},
    rights::MachineRef,
};
use crate::{
    db::VaultId,
    error::{Error, Result},
};

pub async fn ensure(
    connection: &mut PgConnection,
    actor: &Actor,
    name: &VaultName,
) -> Result<VaultId> {
    let created = sqlx::query(
        "with vault as (insert into vaults (name) values ($1) on conflict do nothing returning id)
         insert into logs (vault_id, head_mark, pruned_mark, head_seq, pruned_seq)
         select id, $2, $2, start, start
         from vault, coalesce((select head_seq + 1 from deleted_vaults where name = $1), 0) start",
    )
    .bind(name.as_str())
    .bind(rand::random::<i64>())
    .execute(&mut *connection)
    .await?;
    if created.rows_affected() == 1 {
        audit::record(&mut *connection, actor, "vault_created", name.as_str()).await?;
    }
    find(connection, name).await
}

pub async fn find(database: impl PgExecutor<'_>, name: &VaultName) -> Result<VaultId> {
    Ok(load(database, name).await?.id)
}

pub async fn load(database: impl PgExecutor<'_>, name: &VaultName) -> Result<VaultRef> {
    let vault = sqlx::query_as("select id, name, is_encrypted from vaults where name = $1")
        .bind(name.as_str())
        .fetch_optional(database)
        .await?;
    vault.ok_or_else(|| {
        Error::new(
            Code::NotFound,
            format!("There is no vault named {name}; `hive-relay vaults` lists them"),
        )
    })
}

/// All vaults, or `only` some.
pub async fn list(pool: &PgPool, only: Option<Vec<i32>>) -> Result<Vaults> {
    let query = sqlx::query_as(
        "select name, created_at, head_seq as head, head_stored_at as last_entry_at,
             array(
                 select m.name
                 from memberships s join machines m on m.id = machine_id
                 where s.vault_id = vaults.id
                 order by 1
             ) as machines
         from vaults join logs on id = vault_id
         where $1::integer[] is null or id = any($1)
         order by name",
    );
    Ok(Vaults {
        vaults: query.bind(only).fetch_all(pool).await?,
    })
}

pub async fn members(database: impl PgExecutor<'_>, vault: VaultId) -> Result<Vec<MachineRef>> {
    let query = sqlx::query_as(
        "select id, name
         from memberships join machines on id = machine_id
         where vault_id = $1
         order by name",
    );
    Ok(query.bind(vault).fetch_all(database).await?)
}

/// Returns whether the machine was new to the vault.
pub async fn admit(database: impl PgExecutor<'_>, vault: VaultId, machine: Uuid) -> Result<bool> {
    let added = sqlx::query(
        "insert into memberships (vault_id, machine_id, joined_seq, fetched_seq)
         select vault_id, $2, head_seq, head_seq
         from logs
         where vault_id = $1
         on conflict do nothing",
    );
    Ok(added
        .bind(vault)
        .bind(machine)
        .execute(database)
        .await?
        .rows_affected()
        == 1)
}

pub async fn add_member(
    pool: &PgPool,
    actor: &Actor,
    vault: &VaultName,
    machine: &MachineName,
) -> Result<()> {
    let mut transaction = pool.begin().await?;
    let found = load(&mut *transaction, vault).await?;
    if found.is_encrypted {
        let detail = format!("{vault} is encrypted, so only a member can give a machine its key");
        return Err(Error::invalid(detail).then(
            "Make an invite with `hive-relay invite`, and have a member run `hive invite CODE`, which \
             prints the line to join with.",
        ));
    }
    let vault_id = found.id;
    machines::refuse_poster(&mut transaction, machine).await?;
    let machine_id = machines::find(&mut transaction, machine).await?;
    if admit(&mut *transaction, vault_id, machine_id).await? {
        audit::record(
            &mut *transaction,
            actor,
            "member_added",
            &format!("{machine} to {vault}"),
        )
        .await?;
    }
    Ok(transaction.commit().await?)
}

pub async fn remove_member(
    pool: &PgPool,
    actor: &Actor,
    vault: &VaultName,
    machine: &MachineName,
) -> Result<()> {
    let vault_id = find(pool, vault).await?;
    machines::refuse_poster(&mut *pool.acquire().await?, machine).await?;
    let machine_id = machines::find(&mut *pool.acquire().await?, machine).await?;
    end_membership(pool, actor, vault_id, machine_id)
        .await
        .map_err(|error| match error.code() {
            Code::NotFound => Error::new(
                Code::NotFound,
                format!("{machine} is not a member of {vault}"),
            ),
            _ => error,
        })
}

pub async fn end_membership(
    pool: &PgPool,
    actor: &Actor,
    vault: VaultId,
    machine: Uuid,
) -> Result<()> {
    let mut transaction = pool.begin().await?;
    revocations::record(
        &mut transaction,
        Kind::Membership,
        Some(machine),
        Some(vault),
    )
    .await?;
    let removal = sqlx::query_scalar(
        "delete from memberships using machines m, vaults v
         where (vault_id, machine_id) = ($1, $2) and v.id = $1 and m.id = $2
         returning m.name || ' from ' || v.name",
    );
    let removed = removal
        .bind(vault)
        .bind(machine)
        .fetch_optional(&mut *transaction)
        .await?;
    let subject: String = removed.ok_or(Code::NotFound)?;
    audit::record(&mut *transaction, actor, "member_removed", &subject).await?;
    Ok(transaction.commit().await?)
}
