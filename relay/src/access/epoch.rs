//! Marks each withdrawal of access, so that no relay goes on trusting what it remembers.

use sqlx::{FromRow, PgConnection, PgPool};
use uuid::Uuid;

use crate::{
    db::{CHANNEL, VaultId},
    error::Result,
};

/// Whose access is about to change.
#[derive(Clone, Copy)]
pub enum Scope {
    /// A machine, a token or an invite.
    Subject(Uuid),
    Vault(VaultId),
    Everyone,
}

/// One step of the epoch.
#[derive(FromRow)]
pub struct Change {
    epoch_after: Uuid,
    /// `None` for all callers in the vaults.
    pub subject: Option<Uuid>,
    /// `None` for every vault.
    pub vault_ids: Option<Vec<VaultId>>,
}

impl Change {
    pub const UNKNOWN: Self = Self {
        epoch_after: Uuid::nil(),
        subject: None,
        vault_ids: None,
    };
}

/// Makes every relay check those callers again once the transaction commits. Call it while the
/// subject still has its vaults.
pub async fn advance(connection: &mut PgConnection, scope: Scope) -> Result<()> {
    let (subject, vault) = match scope {
        Scope::Subject(id) => (Some(id), None),
        Scope::Vault(id) => (None, Some(id)),
        Scope::Everyone => (None, None),
    };
    let query = sqlx::query(
        "with before as (select access_epoch from relay for update),
         after as (
             update relay set access_epoch = gen_random_uuid() from before
             returning before.access_epoch as epoch_before, relay.access_epoch as epoch_after
         )
         insert into access_changes (epoch_before, epoch_after, subject, vault_ids)
         select epoch_before, epoch_after, $1, case
             when $2 is not null then array[$2]
             when $1 is null or exists (
                 select from script_tokens where id = $1 and vault_id is null
             ) then null
             else array(
                 select vault_id from memberships where machine_id = $1
                 union select vault_id from script_tokens where $1 in (id, posts_as)
                 union select vault_id from invites where id = $1
             )
         end
         from after
         returning pg_notify($3, 'access')",
    );
    let query = query.bind(subject).bind(vault).bind(CHANNEL);
    query.execute(connection).await?;
    Ok(())
}

/// The current epoch, and the changes that lead to it from `known`.
///
/// None do after a restore, or after a change by a relay of an earlier version.
pub async fn since(pool: &PgPool, known: Uuid) -> Result<(Uuid, Vec<Change>)> {
    let query = sqlx::query_scalar("select access_epoch from relay");
    let current: Uuid = query.fetch_one(pool).await?;
    if current == known {
        return Ok((current, Vec::new()));
    }
    let query = sqlx::query_as::<_, Change>(
        "with recursive steps as (
             select * from access_changes where epoch_before = $1
             union
             select next.* from steps join access_changes next on next.epoch_before = steps.epoch_after
         )
         select * from steps",
    );
    let changes = query.bind(known).fetch_all(pool).await?;
    if changes.iter().any(|change| change.epoch_after == current) {
        Ok((current, changes))
    } else {
        Ok((current, vec![Change::UNKNOWN]))
    }
}

/// Every relay looks each second, so none is this far behind.
pub async fn prune(pool: &PgPool) -> Result<()> {
    let query =
        sqlx::query("delete from access_changes where changed_at < now() - interval '1 hour'");
    query.execute(pool).await?;
    Ok(())
}

/// Makes changes of access take turns until the transaction ends. Take it before any row's lock,
/// since they lock machines, invites and the relay's row in different orders.
pub async fn lock(connection: &mut PgConnection) -> Result<()> {
    let query = sqlx::query("select pg_advisory_xact_lock(hashtext('hive_access'))");
    query.execute(connection).await?;
    Ok(())
}
