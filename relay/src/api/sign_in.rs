//! Signing a browser in and out.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, Method, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use chrono::{DateTime, TimeDelta, Utc};
use hive_protocol::{
    admin::SignInLink, enrolment::TokenRequest, names::MachineName, problem::Code,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    auth::{Caller, Issuer},
    cookie,
    pages::{self, HOME},
    request::{Query, RawBody, parse_json},
};
use crate::{
    access::{Principal, Rights, audit::Actor, invites::PublicAddress, machines, sessions},
    error::{Error, Result},
    state::App,
};

#[derive(Default, Deserialize, ToSchema)]
pub struct NewSignInLink {
    /// The calling machine's secret. With it the session lasts 12 hours; without, no longer than
    /// the caller's token.
    secret: Option<String>,
}

/// Create a link that signs one browser in, with the caller's rights.
#[utoipa::path(
    post,
    path = "/v1/sign-in-links",
    tag = "dashboard",
    request_body = Option<NewSignInLink>,
    responses((status = 200, description = "The only copy of the link", body = SignInLink)),
)]
pub async fn create_sign_in_link(
    State(app): State<App>,
    Issuer(principal): Issuer,
    body: RawBody,
) -> Result<Json<SignInLink>> {
    let request: NewSignInLink = if body.bytes.is_empty() {
        NewSignInLink::default()
    } else {
        parse_json(&body.bytes).map_err(Error::invalid)?
    };
    let proven_until = match request.secret {
        Some(secret) => {
            machines::authenticate(
                &app.pool,
                &TokenRequest {
                    machine_id: principal.id(),
                    secret,
                    claim: None,
                },
            )
            .await?;
            None
        }
        None => Some(principal.expires_at),
    };
    let actor = principal.machine().map_or_else(
        || Actor::token(principal.id()),
        |machine| Actor::machine(&machine.name),
    );
    let address = PublicAddress::load(&app.pool, None).await?;
    sessions::create_link(&app.pool, &actor, principal.subject, proven_until, &address)
        .await
        .map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SignInQuery {
    /// From a sign-in link.
    #[serde(default)]
    code: String,
}

/// Exchange a sign-in link for a session cookie.
#[utoipa::path(
    get,
    path = "/sign-in",
    tag = "dashboard",
    security(()),
    params(SignInQuery),
    responses((status = 303, description = "Signed in; on to the dashboard")),
)]
pub async fn sign_in(
    State(app): State<App>,
    method: Method,
    headers: HeaderMap,
    Query(query): Query<SignInQuery>,
) -> Result<Response> {
    // Link checkers send HEAD, and must not use the link up.
    if method == Method::HEAD {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let says = |name, word| {
        headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .is_some_and(|text| text.contains(word))
    };
    let secure = says("x-forwarded-proto", "https")
        || PublicAddress::load(&app.pool, None)
            .await?
            .url
            .starts_with("https:");
    match sessions::redeem(&app.pool, &app.authenticator.register, &query.code).await {
        Ok((token, expires_at)) => {
            let cookie = cookie::set(app.id, &token, expires_at - Utc::now(), secure);
            Ok(([(header::SET_COOKIE, cookie)], Redirect::to(HOME)).into_response())
        }
        Err(refusal) if refusal.problem.status == 401 && says("accept", "text/html") => {
            Ok((StatusCode::UNAUTHORIZED, pages::respond("link-spent.html")?).into_response())
        }
        Err(error) => Err(error),
    }
}

/// End the calling browser's session.
#[utoipa::path(
    post,
    path = "/sign-out",
    tag = "dashboard",
    responses((status = 204, description = "Ended")),
)]
pub async fn sign_out(
    State(app): State<App>,
    Caller(principal): Caller,
) -> Result<impl IntoResponse> {
    let session = principal
        .session
        .ok_or_else(|| Error::new(Code::Forbidden, "Only a browser's session can sign out"))?;
    sessions::sign_out(&app.pool, principal.subject, session).await?;
    app.authenticator.apply_withdrawal().await;
    Ok((
        StatusCode::NO_CONTENT,
        [(
            header::SET_COOKIE,
            cookie::set(app.id, "", TimeDelta::zero(), false),
        )],
    ))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum SessionRights {
    Admin,
    Machine,
    ReadOnly,
}

#[derive(Serialize, ToSchema)]
pub struct Session {
    rights: SessionRights,
    /// The machine that the caller acts for.
    machine: Option<MachineName>,
    expires_at: DateTime<Utc>,
    /// The relay's clock.
    now: DateTime<Utc>,
}

impl Session {
    fn of(principal: &Principal) -> Self {
        let (rights, machine) = match &principal.rights {
            Rights::Admin => (SessionRights::Admin, None),
            Rights::Machine(machine) => (SessionRights::Machine, Some(machine.name.clone())),
            Rights::ReadOnly | Rights::Metrics | Rights::Poster(_) => {
                (SessionRights::ReadOnly, None)
            }
        };
        Self {
            rights,
            machine,
            expires_at: principal.expires_at,
            now: Utc::now(),
        }
    }
}

/// Show what the caller may do, and until when.
#[utoipa::path(
    get,
    path = "/v1/session",
    tag = "dashboard",
    responses((status = 200, description = "The caller's rights", body = Session)),
)]
pub async fn show_session(Caller(principal): Caller) -> Json<Session> {
    Json(Session::of(&principal))
}
