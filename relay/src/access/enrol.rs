//! Redeems an invite.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use hive_protocol::{
    encryption::api::{EnrolRequestDetail, EnrolmentDetail},
    enrolment::{Enrolment, InviteCode},
    names::{MachineName, Person, VaultName},
    problem::Code,
};
use sqlx::{PgConnection, PgPool};
use uuid::Uuid;

use super::{
    audit::{self, Actor},
    authenticator::Authenticator,
    encryption, epoch, machines,
    rights::MachineRef,
    secrets::{hash, random_secret},
    vaults,
};
use crate::{
    db::VaultId,
    error::{Error, Result},
};

/// A machine's id derives from its first secret. So a machine that a restored database has
/// forgotten gets the same id when it joins again, and the entries it sends again keep their ids.
const MACHINE_NAMESPACE: Uuid = Uuid::from_u128(0x2b8e_94c1_70d3_4f6a_8e15_c9a0_4d7f_63b2);

#[derive(sqlx::FromRow)]
struct Invite {
    id: Uuid,
    vault_id: VaultId,
    vault: VaultName,
    uses_left: i64,
    expired: bool,
    replaces: Option<Uuid>,
    person: Option<Person>,
    ephemeral_seconds: Option<i64>,
}

/// `caller` is an enrolled machine that is adding a vault.
pub async fn enrol(
    pool: &PgPool,
    authenticator: &Authenticator,
    relay_id: Uuid,
    caller: Option<&MachineRef>,
    detail: EnrolRequestDetail,
) -> Result<EnrolmentDetail> {
    let request = detail.request.clone();
    let secret = request
        .secret
        .unwrap_or_else(|| format!("hive_secret_{}{}", random_secret(), random_secret()));
    if !(16..=256).contains(&secret.len()) {
        return Err(Error::invalid(
            "A secret is 16 to 256 random bytes of text; leave it out to have one made",
        ));
    }
    let mut transaction = pool.begin().await?;
    epoch::lock(&mut transaction).await?;
    let invite = lock_invite(&mut transaction, &request.invite).await?;
    let known = match caller {
        Some(machine) => Some(machine.id),
        None => find_by_secret(&mut transaction, &secret).await?,
    };
    let (machine_id, action) = match (known, invite.replaces) {
        (Some(id), Some(replaced)) if id != replaced => {
            return Err(Error::invalid(
                "This invite replaces another machine; use it with `hive join --new-identity`",
            ));
        }
        (Some(id), _) => (id, "member_added"),
        (None, Some(id)) => {
            machines::replace_secret(
                &mut transaction,
                id,
                &secret,
                usable(&invite)?.ephemeral_seconds,
            )
            .await?;
            (id, "machine_replaced")
        }
        (None, None) => (
            create(&mut transaction, usable(&invite)?, request.name, &secret).await?,
            "machine_enrolled",
        ),
    };
    let joined = vaults::admit(&mut *transaction, invite.vault_id, machine_id).await?;
    let actor = Actor::invite(invite.id);
    let has_become_encrypted =
        encryption::settle(&mut transaction, &invite.vault, machine_id, &detail, &actor).await?;
    let encrypted_vaults = encryption::vaults_of(&mut transaction, machine_id).await?;
    // A machine that only adds a vault stays whose it was.
    let query = sqlx::query_as(
        "update machines set person = coalesce($2, person, $3) where id = $1 returning name, person",
    );
    let invited = invite.person.as_ref().map(Person::as_str);
    let (name, person): (MachineName, Option<Person>) = query
        .bind(machine_id)
        .bind(invited.filter(|_| known.is_none()))
        .bind(invited.filter(|_| joined))
        .fetch_one(&mut *transaction)
        .await?;
    let starts_at = delivery_starts(&mut transaction, machine_id).await?;

    // A repeated request changes nothing, so it spends nothing.
    if joined || known.is_none() {
        sqlx::query("update invites set uses_left = uses_left - 1 where id = $1")
            .bind(usable(&invite)?.id)
            .execute(&mut *transaction)
            .await?;
        audit::record(
            &mut *transaction,
            &actor,
            action,
            &format!(
                "{} to {}",
                audit::of_person(&name, person.as_ref()),
                invite.vault
            ),
        )
        .await?;
    }
    transaction.commit().await?;
    if invite.replaces.is_some() || has_become_encrypted {
        authenticator.apply_withdrawal().await;
    }
    let secret = caller.is_none().then_some(secret);
    let vaults = starts_at.keys().cloned().collect();
    let enrolment = Enrolment {
        machine_id,
        name,
        secret,
        vaults,
        vault: invite.vault,
        relay_id,
        starts_at,
    };
    Ok(EnrolmentDetail {
        enrolment,
        encrypted_vaults,
    })
}

/// For each of the machine's vaults, when the first entry that it has not fetched was stored.
async fn delivery_starts(
    connection: &mut PgConnection,
    machine: Uuid,
) -> Result<BTreeMap<VaultName, DateTime<Utc>>> {
    let query = sqlx::query_as(
        "select name, coalesce(stored_at, clock_timestamp())
         from memberships
         join vaults v on v.id = vault_id
         left join lateral (
             select stored_at from entries e
             where e.vault_id = v.id and seq > fetched_seq
             order by seq limit 1
         ) unfetched on true
         where machine_id = $1",
    );
    Ok(query
        .bind(machine)
        .fetch_all(connection)
        .await?
        .into_iter()
        .collect())
}

async fn lock_invite(connection: &mut PgConnection, code: &str) -> Result<Invite> {
    let code = code
        .parse::<InviteCode>()
        .map_err(|invalid| Error::new(Code::InvalidInvite, invalid.0))?;
    sqlx::query_as(
        "select i.*, name as vault, expires_at <= now() as expired
         from invites i join vaults v on v.id = vault_id
         where code_hash = $1
         for update of i",
    )
    .bind(hash(&code.secret))
    .fetch_optional(connection)
    .await?
    .ok_or_else(|| {
        Error::new(
            Code::InvalidInvite,
            "This relay does not know the invite; it was revoked, mistyped or made by another \
             relay",
        )
    })
}

fn usable(invite: &Invite) -> Result<&Invite> {
    match invite {
        Invite { uses_left: 0, .. } => Err(Error::new(
            Code::InvalidInvite,
            "The invite has been used up",
        )),
        Invite { expired: true, .. } => {
            Err(Error::new(Code::InvalidInvite, "The invite has expired"))
        }
        _ => Ok(invite),
    }
}

fn first_id(secret: &str) -> Uuid {
    Uuid::new_v5(&MACHINE_NAMESPACE, &hash(secret))
}

async fn find_by_secret(connection: &mut PgConnection, secret: &str) -> Result<Option<Uuid>> {
    let found: Option<(Uuid, bool)> = sqlx::query_as(
        "select id, revoked_at is null and secret_hash = $1
         from machines
         where secret_hash = $1 or id = $2",
    )
    .bind(hash(secret))
    .bind(first_id(secret))
    .fetch_optional(connection)
    .await?;
    match found {
        Some((_, false)) => Err(Error::new(
            Code::MachineRevoked,
            "That secret belongs to a machine that was revoked or replaced; enrol with a new one",
        )),
        found => Ok(found.map(|(id, _)| id)),
    }
}

async fn create(
    connection: &mut PgConnection,
    invite: &Invite,
    name: Option<MachineName>,
    secret: &str,
) -> Result<Uuid> {
    let name = name.ok_or_else(|| Error::invalid("A new machine needs a `name`"))?;
    machines::insert(
        connection,
        first_id(secret),
        &name,
        secret,
        invite.ephemeral_seconds,
    )
    .await
}
