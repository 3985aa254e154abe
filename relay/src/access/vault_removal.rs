//! Deletes a vault and all that the relay holds of it.

use hive_protocol::names::VaultName;
use sqlx::{AssertSqlSafe, PgPool};

use super::{
    audit::{self, Actor},
    epoch,
    revocations::{self, Kind},
    vaults,
};
use crate::error::Result;

/// Every table with a `vault_id`, but for those whose rows go with another's.
const TABLES: [&str; 20] = [
    "memberships",
    "invites",
    "script_tokens",
    "receipts",
    "entries",
    "entries_for_people",
    "redactions",
    "blobs",
    "tasks",
    "restores",
    "notes",
    "runs",
    "lease_tokens",
    "lease_refusals",
    "predicted_conflicts",
    "friction",
    "friction_by_signal",
    "friction_by_day",
    "friction_reports",
    "logs",
];

/// Its machines stay enrolled, since they may be in other vaults.
pub async fn remove(pool: &PgPool, actor: &Actor, name: &VaultName) -> Result<()> {
    let mut transaction = pool.begin().await?;
    epoch::lock(&mut transaction).await?;
    let vault = vaults::find(&mut *transaction, name).await?;
    // The first lock waits for the append that is under way. The second keeps new rows out.
    for statement in [
        "insert into deleted_vaults
         select name, head_seq from vaults join logs on id = vault_id where id = $1 for update of logs
         on conflict (name) do update set head_seq = excluded.head_seq",
        "select from vaults where id = $1 for update",
    ] {
        sqlx::query(statement).bind(vault).execute(&mut *transaction).await?;
    }
    revocations::record(&mut transaction, Kind::Membership, None, Some(vault)).await?;
    for table in TABLES {
        let query = sqlx::query(AssertSqlSafe(format!(
            "delete from {table} where vault_id = $1"
        )));
        query.bind(vault).execute(&mut *transaction).await?;
    }
    sqlx::query("delete from vaults where id = $1")
        .bind(vault)
        .execute(&mut *transaction)
        .await?;
    audit::record(&mut *transaction, actor, "vault_deleted", name.as_str()).await?;
    Ok(transaction.commit().await?)
}
