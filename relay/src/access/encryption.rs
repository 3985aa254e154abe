//! Which machines may enrol in an encrypted vault, and when a vault becomes one.
//!
//! This only saves invites and gives clear refusals. What protects the vault is that its members
//! check every signature themselves.

use hive_protocol::{encryption::api::EnrolRequestDetail, names::VaultName, problem::Code};
use sqlx::PgConnection;
use uuid::Uuid;

use super::{
    audit::{self, Actor},
    epoch::{self, Scope},
    vaults,
};
use crate::error::{Error, Result};

/// Call it once the machine has been admitted. Returns whether the vault has become encrypted.
pub(super) async fn settle(
    connection: &mut PgConnection,
    name: &VaultName,
    machine: Uuid,
    request: &EnrolRequestDetail,
    actor: &Actor,
) -> Result<bool> {
    let vault = vaults::load(&mut *connection, name).await?;
    let holds_key = request.has_key || request.encrypted_vaults.contains(name);
    let refuse =
        |detail: String, next_step| Err(Error::new(Code::InvalidRequest, detail).then(next_step));
    match (vault.is_encrypted, request.encrypt, holds_key) {
        (false, false, false) | (true, _, true) => return Ok(false),
        (true, false, false) => {
            return refuse(
                format!("{name} is encrypted, and this invite has no key. It has not been used up"),
                "Have a member run `hive invite CODE`, and join with the line that it prints, using \
                 a hive that is as new as the relay. If no member is left, use `hive vault recover`.",
            );
        }
        _ => {}
    }
    // The lock keeps out an append that would make it used.
    let query = sqlx::query_scalar(
        "select head_seq = coalesce((select head_seq + 1 from deleted_vaults where name = $2), 0)
             and not exists (select from memberships where vault_id = $1 and machine_id <> $3)
         from logs where vault_id = $1 for no key update",
    );
    let query = query.bind(vault.id).bind(name.as_str()).bind(machine);
    let is_unused: bool = query.fetch_one(&mut *connection).await?;
    match (vault.is_encrypted, is_unused) {
        // Its first machine is trying again.
        (true, true) => Ok(false),
        (true, false) => refuse(
            format!("{name} is encrypted already"),
            "Have a member run `hive invite CODE`, and join with the line that it prints.",
        ),
        (false, false) if request.encrypt => refuse(
            format!(
                "{name} is in use without encryption, and only an unused vault can be encrypted"
            ),
            "Get an invite to a new vault, with `hive-relay invite --vault NEW-NAME`.",
        ),
        (false, false) => refuse(
            format!(
                "This machine knows {name} as encrypted, but here it is in use without encryption"
            ),
            "Ask the operator why. To join it even so, run `hive leave` first and use a plain invite.",
        ),
        (false, true) => {
            let query = sqlx::query("update vaults set is_encrypted = true where id = $1");
            query.bind(vault.id).execute(&mut *connection).await?;
            epoch::advance(connection, Scope::Vault(vault.id)).await?;
            audit::record(connection, actor, "vault_encrypted", name.as_str()).await?;
            Ok(true)
        }
    }
}

pub(super) async fn vaults_of(
    connection: &mut PgConnection,
    machine: Uuid,
) -> Result<Vec<VaultName>> {
    let query = sqlx::query_scalar(
        "select name from memberships join vaults on id = vault_id
         where machine_id = $1 and is_encrypted",
    );
    Ok(query.bind(machine).fetch_all(connection).await?)
}
