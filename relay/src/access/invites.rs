//! Invites: expiring, counted, and stored only as hashes.

use chrono::{DateTime, Utc};
use hive_protocol::{
    Invalid,
    admin::{Invite, IssuedInvite, NewInvite},
    encryption::key_log::InviteTerms,
    enrolment::{Fingerprint, InviteCode, is_loopback},
    install::InstallLines,
    names::Person,
    problem::Code,
    terminal::shell_word,
};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgConnection, PgPool};
use url::Url;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    VaultRef,
    audit::{self, Actor},
    machines,
    revocations::{self, Kind},
    secrets::{hash, random_secret},
    vaults,
};
use crate::{
    error::{Error, Result},
    tls,
};

const DEFAULT_SECONDS: u32 = 24 * 3_600;

#[derive(Deserialize, ToSchema)]
pub struct InviteOrder {
    #[serde(flatten)]
    pub invite: NewInvite,
    /// Whose its machines are.
    pub person: Option<Person>,
}

#[derive(Serialize, FromRow, ToSchema)]
pub struct ListedInvite {
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub invite: Invite,
    pub person: Option<Person>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Invites)]
pub struct InviteList {
    pub invites: Vec<ListedInvite>,
}

#[derive(Serialize, ToSchema)]
pub struct Invitation {
    #[serde(flatten)]
    pub invite: IssuedInvite,
    /// Lines that install the connector and then join. Null if the address is not encrypted, or if
    /// the vault is.
    pub install: Option<InstallLines>,
    /// The vault is encrypted. `command` is then for a member, and prints the line to join with.
    pub needs_key: bool,
}

/// Where workstations reach the relay, as the last relay to start recorded it.
pub struct PublicAddress {
    pub url: String,
    pub fingerprint: Option<Fingerprint>,
}

impl PublicAddress {
    pub async fn load(pool: &PgPool, instead: Option<&Url>) -> Result<Self> {
        let (url, certificate): (Option<String>, Option<String>) = sqlx::query_as(
            "select public_url, case when pin_certificate then certificate_pem end from relay",
        )
        .fetch_one(pool)
        .await?;
        let url = instead
            .map(Url::to_string)
            .or(url)
            .unwrap_or_else(|| "http://127.0.0.1:7878".into());
        let fingerprint = certificate
            .filter(|_| url.starts_with("https:"))
            .map(|pem| tls::fingerprint(&pem))
            .transpose();
        Ok(Self {
            url: url.trim_end_matches('/').into(),
            fingerprint: fingerprint.map_err(Error::internal)?,
        })
    }

    pub fn is_loopback(&self) -> bool {
        Url::parse(&self.url).is_ok_and(|url| is_loopback(&url))
    }
}

pub async fn create(
    pool: &PgPool,
    actor: &Actor,
    InviteOrder { invite, person }: &InviteOrder,
    address: &PublicAddress,
) -> Result<Invitation> {
    let uses = invite.uses.unwrap_or(1);
    if uses == 0 || invite.expires_seconds == Some(0) || invite.ephemeral_seconds == Some(0) {
        return Err(Error::invalid(
            "An invite's uses and durations must be above zero",
        ));
    }
    if invite.replace.is_some() && uses > 1 {
        return Err(Error::invalid(
            "An invite that replaces a machine has one use",
        ));
    }
    let code = InviteCode {
        secret: format!("{}{}", InviteCode::PREFIX, random_secret()),
        fingerprint: address.fingerprint.clone(),
    };
    let mut transaction = pool.begin().await?;
    let vault = vaults::ensure(&mut transaction, actor, &invite.vault).await?;
    let replaces = match &invite.replace {
        Some(name) => Some(machines::find(&mut transaction, name).await?),
        None => None,
    };
    let (id, expires_at): (Uuid, DateTime<Utc>) = sqlx::query_as(
        "insert into invites (
             code_hash, vault_id, uses_left, expires_at, replaces, ephemeral_seconds, person
         )
         values ($1, $2, $3, now() + $4 * interval '1 second', $5, $6, $7)
         returning id, expires_at",
    )
    .bind(hash(&code.secret))
    .bind(vault)
    .bind(i64::from(uses))
    .bind(i64::from(invite.expires_seconds.unwrap_or(DEFAULT_SECONDS)))
    .bind(replaces)
    .bind(invite.ephemeral_seconds.map(i64::from))
    .bind(person.as_ref().map(Person::as_str))
    .fetch_one(&mut *transaction)
    .await?;
    audit::record(
        &mut *transaction,
        actor,
        "invite_created",
        &format!(
            "{} for {}",
            audit::of_person(id, person.as_ref()),
            invite.vault
        ),
    )
    .await?;
    let needs_key = vaults::load(&mut *transaction, &invite.vault)
        .await?
        .is_encrypted;
    transaction.commit().await?;
    let command = match needs_key {
        true => format!("hive invite {code}"),
        false => format!("hive join {} {code}", shell_word(&address.url)),
    };
    Ok(Invitation {
        install: InstallLines::new(&address.url, address.fingerprint.as_ref(), Some(&code))
            .filter(|_| !needs_key),
        needs_key,
        invite: IssuedInvite {
            id,
            code: code.to_string(),
            url: address.url.clone(),
            command,
            expires_at,
        },
    })
}

/// What a member signs when it gives an invite the vault's key.
pub async fn terms(pool: &PgPool, vault: &VaultRef, code: &str) -> Result<InviteTerms> {
    let code: InviteCode = code
        .parse()
        .map_err(|invalid: Invalid| Error::invalid(invalid.0))?;
    let query = sqlx::query_as(
        "select id, uses_left as uses, expires_at, ephemeral_seconds is not null as is_ephemeral,
             (select name from machines where id = replaces) as replaces
         from invites
         where vault_id = $1 and code_hash = $2 and uses_left > 0 and expires_at > now()",
    );
    let found = query
        .bind(vault.id)
        .bind(hash(&code.secret))
        .fetch_optional(pool)
        .await?;
    found.ok_or_else(|| {
        let detail = format!("That is not an open invite to {}", vault.name);
        Error::new(Code::InvalidInvite, detail)
    })
}

pub async fn list(pool: &PgPool) -> Result<InviteList> {
    let query = sqlx::query_as(
        "select i.id, name as vault, uses_left, expires_at, person
         from invites i join vaults v on v.id = vault_id
         where uses_left > 0 and expires_at > now()
         order by expires_at",
    );
    Ok(InviteList {
        invites: query.fetch_all(pool).await?,
    })
}

pub async fn revoke(pool: &PgPool, actor: &Actor, id: Uuid) -> Result<()> {
    let mut transaction = pool.begin().await?;
    revoke_in(&mut transaction, actor, id).await?;
    Ok(transaction.commit().await?)
}

pub(super) async fn revoke_in(
    transaction: &mut PgConnection,
    actor: &Actor,
    id: Uuid,
) -> Result<()> {
    revocations::record(transaction, Kind::Invite, Some(id), None).await?;
    let query = sqlx::query_scalar::<_, Option<Person>>(
        "delete from invites where id = $1 returning person",
    );
    let person = query
        .bind(id)
        .fetch_optional(&mut *transaction)
        .await?
        .ok_or_else(|| {
            Error::new(
                Code::NotFound,
                "There is no such invite; `hive-relay invites` lists them",
            )
        })?;
    audit::record(
        transaction,
        actor,
        "invite_revoked",
        &audit::of_person(id, person.as_ref()),
    )
    .await
}
