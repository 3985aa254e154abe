//! Pauses the queue after a restore, since a task that looks open may have been taken since the
//! backup. It goes on once every machine has offered its steps again, or has stayed away for a minute.

use hive_protocol::problem::Code;
use sqlx::{PgExecutor, PgPool};
use uuid::Uuid;

use crate::{db::VaultId, error::Result, log::VaultTransaction};

/// Passes on the outcome of a machine's request, and notes a restore if its cursor has shown one.
pub async fn watch<T>(
    pool: &PgPool,
    vault: VaultId,
    machine: Option<Uuid>,
    outcome: Result<T>,
) -> Result<T> {
    let has_diverged = outcome
        .as_ref()
        .is_err_and(|error| error.code() == Code::CursorDiverged);
    if let Some(machine) = machine.filter(|_| has_diverged) {
        Box::pin(record(pool, vault, machine)).await?;
    }
    outcome
}

/// A machine that is still awaited is only catching up with the restore that is known.
async fn record(pool: &PgPool, vault: VaultId, machine: Uuid) -> Result<()> {
    let query = sqlx::query(
        "insert into restores
         select $1, now(), now() + interval '1 minute',
             array(select machine_id from memberships where vault_id = $1)
         on conflict (vault_id) do update
         set (noticed_at, paused_until, awaited)
             = (excluded.noticed_at, excluded.paused_until, excluded.awaited)
         where $2 <> all(restores.awaited)",
    );
    query.bind(vault).bind(machine).execute(pool).await?;
    Ok(())
}

/// A machine that is still at it extends the pause, up to ten minutes in all.
pub async fn record_progress(
    pool: &PgPool,
    vault: VaultId,
    machine: Uuid,
    is_done: bool,
) -> Result<()> {
    let query = sqlx::query(
        "update restores
         set awaited = case when $3 then array_remove(awaited, $2) else awaited end,
             paused_until = case when $3 then paused_until else greatest(
                 paused_until, least(now() + interval '1 minute', noticed_at + interval '10 minutes')
             ) end
         where vault_id = $1 and $2 = any(awaited)",
    );
    query
        .bind(vault)
        .bind(machine)
        .bind(is_done)
        .execute(pool)
        .await?;
    Ok(())
}

pub(super) async fn is_paused(database: impl PgExecutor<'_>, vault: VaultId) -> Result<bool> {
    let query = sqlx::query_scalar(
        "select exists (
             select
             from restores join memberships using (vault_id)
             where vault_id = $1 and paused_until > now() and machine_id = any(awaited)
         )",
    );
    Ok(query.bind(vault).fetch_one(database).await?)
}

pub(super) async fn is_healing(transaction: &mut VaultTransaction) -> Result<bool> {
    let vault = transaction.vault.id;
    is_paused(transaction.connection(), vault).await
}
