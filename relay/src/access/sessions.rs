//! Browser sessions. Each begins as a one-time link and acts for the machine or token that made it.

use chrono::{DateTime, TimeDelta, Utc};
use hive_protocol::{admin::SignInLink, problem::Code};
use sqlx::{PgPool, types::Json};
use uuid::Uuid;

use super::{
    audit::{self, Actor},
    epoch,
    invites::PublicAddress,
    keys::{self, Subject},
    rights::Register,
    secrets::{hash, random_secret},
};
use crate::error::{Error, Result};

pub const MAX_SECONDS: u32 = 12 * 3_600;
const LINK_LIFETIME: TimeDelta = TimeDelta::minutes(10);
/// Sessions that were signed out count too, which bounds how often one maker can empty the
/// authenticator's cache.
const MAX_PER_MAKER: i64 = 100;

/// `proven_until` is when the maker's own credential ends, if it does. The session ends no later.
pub async fn create_link(
    pool: &PgPool,
    actor: &Actor,
    subject: Subject,
    proven_until: Option<DateTime<Utc>>,
    address: &PublicAddress,
) -> Result<SignInLink> {
    let now = Utc::now();
    let code = random_secret();
    let longest = now + TimeDelta::seconds(MAX_SECONDS.into());
    let session_expires_at = proven_until.map_or(longest, |until| until.min(longest));
    let expires_at = session_expires_at.min(now + LINK_LIFETIME);
    sqlx::query(
        "delete from sessions
         where expires_at <= now() or (code_hash is not null and link_expires_at <= now())",
    )
    .execute(pool)
    .await?;
    let mut transaction = pool.begin().await?;
    let id: Option<Uuid> = sqlx::query_scalar(
        "insert into sessions (maker, subject, code_hash, link_expires_at, expires_at)
         select $1, $2, $3, $4, $5
         where (select count(*) from sessions where maker = $1) < $6
         returning id",
    )
    .bind(subject.id())
    .bind(Json(subject))
    .bind(hash(&code))
    .bind(expires_at)
    .bind(session_expires_at)
    .bind(MAX_PER_MAKER)
    .fetch_optional(&mut *transaction)
    .await?;
    let id = id.ok_or_else(|| {
        let detail = format!(
            "One machine or token has at most {MAX_PER_MAKER} links and sessions; wait until \
                 one expires"
        );
        Error::new(Code::LimitReached, detail)
    })?;
    audit::record(
        &mut *transaction,
        actor,
        "sign_in_link_created",
        &id.to_string(),
    )
    .await?;
    transaction.commit().await?;
    let path = format!("/sign-in?code={code}");
    Ok(SignInLink {
        url: format!("{}{path}", address.url),
        path,
        expires_at,
    })
}

/// Uses a link up, and returns the session's token and its end.
pub async fn redeem(
    pool: &PgPool,
    register: &Register,
    code: &str,
) -> Result<(String, DateTime<Utc>)> {
    let (id, Json(subject), expires_at): (Uuid, Json<Subject>, DateTime<Utc>) = sqlx::query_as(
        "update sessions
         set code_hash = null
         where code_hash = $1 and least(link_expires_at, expires_at) > now()
         returning id, subject, expires_at",
    )
    .bind(hash(code))
    .fetch_optional(pool)
    .await?
    .ok_or_else(|| {
        ended(
            Code::Unauthenticated,
            "This sign-in link has been used or has expired",
        )
    })?;
    register.rights_of(subject).await?;
    Ok((
        keys::sign_for_session(pool, subject, Some(id), expires_at).await?,
        expires_at,
    ))
}

pub async fn require_open(pool: &PgPool, id: Uuid) -> Result<()> {
    let open =
        sqlx::query("select from sessions where id = $1 and not signed_out and expires_at > now()")
            .bind(id);
    open.fetch_optional(pool)
        .await?
        .map(drop)
        .ok_or_else(|| ended(Code::TokenRevoked, "This session has ended"))
}

pub async fn sign_out(pool: &PgPool, subject: Subject, id: Uuid) -> Result<()> {
    let mut transaction = pool.begin().await?;
    // First, so that locks are taken in the same order as by a key rotation.
    epoch::advance(&mut transaction, epoch::Scope::Subject(subject.id())).await?;
    sqlx::query("update sessions set signed_out = true where id = $1")
        .bind(id)
        .execute(&mut *transaction)
        .await?;
    Ok(transaction.commit().await?)
}

fn ended(code: Code, detail: &str) -> Error {
    let mut error = Error::new(code, detail);
    error.problem.next_step =
        "Get a new link from `hive dashboard` or `hive-relay dashboard`.".into();
    error
}
