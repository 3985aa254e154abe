//! Proofs that credentials were ended.
//!
//! A proof is a hash of something about the credential that only the database holds. So a machine
//! cannot make one up, and a restored database can tell which of its credentials one is for.

use hive_protocol::access::{MAX_REVOCATIONS, REVOCATIONS_KEPT_DAYS};
use sqlx::{AssertSqlSafe, FromRow, PgConnection, PgPool};
use uuid::Uuid;

use super::epoch::{self, Scope};
use crate::{db::VaultId, error::Result};

/// Every credential that is in force, with its proof.
const CREDENTIALS: &str = "
    select kind, id, vault_id, sha256(convert_to(kind, 'UTF8') || secret) as proof
    from (
        select kind, id, null::integer as vault_id, secret_hash as secret
        from machines, unnest(array['machine', 'secret']) kind
        where revoked_at is null
        union all
        select 'membership', id, vault_id,
            secret_hash || int4send(vault_id) || timestamptz_send(joined_at)
        from memberships join machines on id = machine_id
        union all
        select 'token', id, null, uuid_send(id) from script_tokens where revoked_at is null
        union all
        select 'invite', id, null, code_hash from invites
        union all
        select 'key', id, null, secret from signing_keys where accepted_until is null
    ) credentials";

#[derive(Debug, Clone, Copy, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Kind {
    Machine,
    /// A machine's secret, which an invite with `--replace` ends.
    Secret,
    Membership,
    Token,
    Invite,
    /// The current signing key.
    Key,
}

#[derive(FromRow)]
pub struct Credential {
    pub kind: Kind,
    pub id: Uuid,
    pub vault_id: Option<VaultId>,
}

/// Call it before the credential is ended, in the same transaction. Once that commits, every relay
/// checks the callers concerned again. `None` stands for any id or vault.
pub async fn record(
    connection: &mut PgConnection,
    kind: Kind,
    id: Option<Uuid>,
    vault: Option<VaultId>,
) -> Result<()> {
    let query = format!(
        "insert into revocations
         select proof from ({CREDENTIALS}) c
         where kind = $1 and ($2 is null or id = $2) and vault_id is not distinct from $3
         on conflict do nothing"
    );
    epoch::lock(connection).await?;
    let scope = match (id, vault) {
        (Some(id), _) => Scope::Subject(id),
        (None, Some(vault)) => Scope::Vault(vault),
        (None, None) => Scope::Everyone,
    };
    epoch::advance(connection, scope).await?;
    sqlx::query(AssertSqlSafe(query))
        .bind(kind)
        .bind(id)
        .bind(vault)
        .execute(connection)
        .await?;
    Ok(())
}

/// The newest proofs, in hexadecimal.
pub async fn list(pool: &PgPool) -> Result<Vec<String>> {
    let query = sqlx::query_scalar(
        "select encode(proof, 'hex')
         from revocations
         where revoked_at > now() - $1 * interval '1 day'
         order by revoked_at desc limit $2",
    );
    Ok(query
        .bind(REVOCATIONS_KEPT_DAYS)
        .bind(MAX_REVOCATIONS as i64)
        .fetch_all(pool)
        .await?)
}

/// The credentials that are in force although these proofs say that they were ended.
pub async fn undone(pool: &PgPool, proofs: &[Vec<u8>]) -> Result<Vec<Credential>> {
    // The first condition spares hashing every credential, when no restore has happened.
    let query = format!(
        "select kind, id, vault_id from ({CREDENTIALS}) c
         where exists (select unnest($1) except select proof from revocations) and proof = any($1)"
    );
    Ok(sqlx::query_as(AssertSqlSafe(query))
        .bind(proofs)
        .fetch_all(pool)
        .await?)
}
