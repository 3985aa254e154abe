//! Long-lived tokens for scripts. Each has a row, so that it can be revoked.

use chrono::{TimeDelta, Utc};
use hive_protocol::{
    admin::{IssuedScriptToken, NewScriptToken, ScriptToken},
    limits,
    names::is_plain,
    problem::Code,
};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgPool};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    audit::{self, Actor},
    keys::{self, Subject},
    revocations::{self, Kind},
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
}

#[derive(Serialize, FromRow, ToSchema)]
pub struct ListedToken {
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub token: ScriptToken,
    /// It has no vault, but can only read `/metrics`.
    pub metrics: bool,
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
    let (vault, scope) = match (&request.vault, request.admin, order.metrics) {
        (Some(name), false, false) => (
            Some(vaults::find(pool, name).await?),
            format!("reading {name}"),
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
    let id = sqlx::query_scalar(
        "insert into script_tokens (vault_id, label, expires_at, metrics)
         values ($1, $2, $3, $4) returning id",
    )
    .bind(vault)
    .bind(&request.label)
    .bind(expires_at)
    .bind(order.metrics)
    .fetch_one(&mut *transaction)
    .await?;
    audit::record(
        &mut *transaction,
        actor,
        "token_created",
        &format!("{id} for {scope}"),
    )
    .await?;
    transaction.commit().await?;
    Ok(IssuedScriptToken {
        id,
        token: keys::sign(pool, Subject::Script { sub: id }, expires_at).await?,
        expires_at,
    })
}

pub async fn list(pool: &PgPool) -> Result<TokenList> {
    let query = sqlx::query_as(
        "select t.id, name as vault, label, expires_at, metrics
         from script_tokens t left join vaults v on v.id = vault_id
         where revoked_at is null and expires_at > now()
         order by expires_at",
    );
    Ok(TokenList {
        tokens: query.fetch_all(pool).await?,
    })
}

pub async fn revoke(pool: &PgPool, actor: &Actor, id: Uuid) -> Result<()> {
    let mut transaction = pool.begin().await?;
    revocations::record(&mut transaction, Kind::Token, Some(id), None).await?;
    let revocation = sqlx::query(
        "update script_tokens set revoked_at = now() where id = $1 and revoked_at is null",
    )
    .bind(id);
    if revocation.execute(&mut *transaction).await?.rows_affected() == 0 {
        return Err(Error::new(
            Code::NotFound,
            "There is no such token; `hive-relay tokens` lists them",
        ));
    }
    audit::record(&mut *transaction, actor, "token_revoked", &id.to_string()).await?;

    Ok(transaction.commit().await?)
}
