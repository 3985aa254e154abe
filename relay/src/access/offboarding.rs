//! Ends all the access that one person has. Sessions end with the machine or token that they act for.

use hive_protocol::{
    names::{MachineName, Person},
    problem::Code,
};
use serde::Serialize;
use sqlx::PgPool;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    audit::{self, Actor},
    epoch, invites, machines, script_tokens,
};
use crate::error::{Error, Result};

/// What was ended.
#[derive(Serialize, ToSchema)]
pub struct Offboarded {
    pub machines: Vec<MachineName>,
    pub invites: Vec<Uuid>,
    pub tokens: Vec<Uuid>,
}

pub async fn offboard(pool: &PgPool, actor: &Actor, person: &Person) -> Result<Offboarded> {
    let mut transaction = pool.begin().await?;
    // Enrolments take it too, so none of the person's invites is used meanwhile.
    epoch::lock(&mut transaction).await?;
    let name = person.as_str();
    // Used ones are revoked too, since a restore could make them usable again.
    let invites = "select id, uses_left > 0 and expires_at > now() from invites where lower(person) = lower($1)";
    let invites: Vec<(Uuid, bool)> = sqlx::query_as(invites)
        .bind(name)
        .fetch_all(&mut *transaction)
        .await?;
    let tokens =
        "select id from script_tokens where lower(person) = lower($1) and revoked_at is null";
    let tokens: Vec<Uuid> = sqlx::query_scalar(tokens)
        .bind(name)
        .fetch_all(&mut *transaction)
        .await?;
    let machines = "select id, name from machines where lower(person) = lower($1) and revoked_at is null order by name";
    let machines: Vec<(Uuid, MachineName)> = sqlx::query_as(machines)
        .bind(name)
        .fetch_all(&mut *transaction)
        .await?;
    if machines.is_empty() && invites.is_empty() && tokens.is_empty() {
        let detail = format!("No machine, invite or token belongs to {person}");
        return Err(Error::new(Code::NotFound, detail).then(
            "`hive-relay machines` shows whose each machine is, and `hive-relay set-person` changes that.",
        ));
    }
    for (id, _) in &invites {
        invites::revoke_in(&mut transaction, actor, *id).await?;
    }
    for id in &tokens {
        script_tokens::revoke_in(&mut transaction, actor, *id).await?;
    }
    for (id, _) in &machines {
        machines::revoke_in(&mut transaction, actor, *id, "machine_revoked").await?;
    }
    audit::record(&mut *transaction, actor, "person_offboarded", name).await?;
    transaction.commit().await?;
    Ok(Offboarded {
        machines: machines.into_iter().map(|(_, name)| name).collect(),
        invites: invites
            .into_iter()
            .filter_map(|(id, is_usable)| is_usable.then_some(id))
            .collect(),
        tokens,
    })
}
