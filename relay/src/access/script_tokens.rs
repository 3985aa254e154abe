//! Long-lived tokens for scripts. Each has a row, so that it can be revoked.

use chrono::{TimeDelta, Utc};
use hive_protocol::{
    admin::{IssuedScriptToken, NewScriptToken, ScriptToken},
    limits,
    names::{MachineName, Person, is_plain},
    problem::Code,
};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgConnection, PgPool};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    audit::{self, Actor},
    keys::{self, Subject},
    machines,
    revocations::{self, Kind},
    secrets::random_secret,
    vaults,
};
use crate::error::{Error, Result};

const DEFAULT_SECONDS: u32 = 90 * 86_400;

#[derive(Deserialize, ToSchema)]
pub struct TokenOrder {
    #[serde(flatten)]
    pub token: NewScriptToken,
    /// In place of `admin` or `vault`: makes a token that can only read `/metrics`.
    #[serde(default)]
    pub metrics: bool,
    /// With `vault`: makes a token that appends messages under this machine name, and reads nothing.
    pub post_as: Option<MachineName>,
    pub person: Option<Person>,
}

#[derive(Serialize, FromRow, ToSchema)]
pub struct ListedToken {
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub token: ScriptToken,
    /// It has no vault, but can only read `/metrics`.
    pub metrics: bool,
    pub post_as: Option<MachineName>,
    pub person: Option<Person>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ScriptTokens)]
pub struct TokenList {
    pub tokens: Vec<ListedToken>,
}

pub async fn create(pool: &PgPool, actor: &Actor, order: &TokenOrder) -> Result<IssuedScriptToken> {
    let request = &order.token;
    if !request
        .label
        .as_deref()
        .is_none_or(|label| is_plain(label, limits::LABEL_BYTES))
    {
        return Err(Error::invalid(
            "A label is 1-64 bytes with no control characters",
        ));
    }
    if order.post_as.is_some() && request.vault.is_none() {
        return Err(Error::invalid("A token that posts needs a vault"));
    }
    if let Some(name) = request.vault.as_ref().filter(|_| order.post_as.is_some())
        && vaults::load(pool, name).await?.is_encrypted
    {
        let detail = format!("{name} is encrypted, and a token has no key to seal an entry with");
        return Err(Error::invalid(detail).then(
            "Let the job join with an invite made with --ephemeral, or post to a plain vault.",
        ));
    }
    let (vault, scope) = match (&request.vault, request.admin, order.metrics) {
        (Some(name), false, false) => (
            Some(vaults::find(pool, name).await?),
            match &order.post_as {
                Some(poster) => format!("posting to {name} as {poster}"),
                None => format!("reading {name}"),
            },
        ),
        (None, true, false) => (None, "admin".into()),
        (None, false, true) => (None, "metrics".into()),
        _ => {
            return Err(Error::invalid(
                "Ask for either an admin token or one vault's, or for one that reads the metrics",
            ));
        }
    };
    let expires_at =
        Utc::now() + TimeDelta::seconds(request.expires_seconds.unwrap_or(DEFAULT_SECONDS).into());
    let mut transaction = pool.begin().await?;
    let poster = match &order.post_as {
        Some(name) => Some(poster_named(&mut transaction, name).await?),
        None => None,
    };
    let id = sqlx::query_scalar(
        "insert into script_tokens (vault_id, label, expires_at, metrics, posts_as, person)
         values ($1, $2, $3, $4, $5, $6) returning id",
    )
    .bind(vault)
    .bind(&request.label)
    .bind(expires_at)
    .bind(order.metrics)
    .bind(poster)
    .bind(order.person.as_ref().map(Person::as_str))
    .fetch_one(&mut *transaction)
    .await?;
    audit::record(
        &mut *transaction,
        actor,
        "token_created",
        &format!(
            "{} for {scope}",
            audit::of_person(id, order.person.as_ref())
        ),
    )
    .await?;
    transaction.commit().await?;
    Ok(IssuedScriptToken {
        id,
        token: keys::sign(pool, Subject::Script { sub: id }, expires_at).await?,
        expires_at,
    })
}

/// Tokens of one name share a machine, so a key still sends once after its token is replaced, and
/// no workstation can take the name.
async fn poster_named(transaction: &mut PgConnection, name: &MachineName) -> Result<Uuid> {
    if let Some(id) = machines::find_poster(transaction, name).await? {
        return Ok(id);
    }
    let id = machines::insert(transaction, Uuid::new_v4(), name, &random_secret(), None)
        .await
        .map_err(|error| match error.code() {
            Code::NameTaken => error.then("Choose another name for the token to post as."),
            _ => error,
        })?;
    let query = sqlx::query("update machines set is_poster = true where id = $1");
    query.bind(id).execute(transaction).await?;
    Ok(id)
}

pub async fn list(pool: &PgPool) -> Result<TokenList> {
    let query = sqlx::query_as(
        "select t.id, v.name as vault, label, expires_at, metrics, m.name as post_as, t.person
         from script_tokens t left join vaults v on v.id = vault_id
             left join machines m on m.id = posts_as
         where t.revoked_at is null and m.revoked_at is null and expires_at > now()
         order by expires_at",
    );
    Ok(TokenList {
        tokens: query.fetch_all(pool).await?,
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
    revocations::record(transaction, Kind::Token, Some(id), None).await?;
    let query = sqlx::query_scalar::<_, Option<Person>>(
        "update script_tokens set revoked_at = now() where id = $1 and revoked_at is null
         returning person",
    );
    let person = query
        .bind(id)
        .fetch_optional(&mut *transaction)
        .await?
        .ok_or_else(|| {
            Error::new(
                Code::NotFound,
                "There is no such token; `hive-relay tokens` lists them",
            )
        })?;
    audit::record(
        transaction,
        actor,
        "token_revoked",
        &audit::of_person(id, person.as_ref()),
    )
    .await
}
