//! Routes that a machine uses for its own access.

use std::time::Instant;

use axum::{Json, extract::State, http::StatusCode};
use chrono::{TimeDelta, Utc};
use hive_protocol::{
    access::{Access, KnownRevocations, MemberId},
    admin::Vaults,
    encryption::api::{EnrolRequestDetail, EnrolmentDetail},
    enrolment::{Token, TokenRequest},
    limits,
    problem::Code,
    senders::{SenderQuery, Senders},
};

use super::{
    admin::withdrawn,
    auth::{Caller, Reader, Writer},
    request::{Body, ClientAddress, Query},
};
use crate::{
    access::{MachineRef, audit::Actor, enrol, healing, keys, machines, revocations, vaults},
    error::{Error, Result},
    state::App,
};

fn machine_of(caller: &Caller) -> Result<&MachineRef> {
    caller
        .0
        .machine()
        .ok_or_else(|| Error::new(Code::Forbidden, "This route needs a machine's token"))
}

/// Enrol a machine. With a machine's token, add the invite's vault to it.
#[utoipa::path(
    post,
    path = "/v1/machines",
    tag = "machines",
    security((), ("bearer" = [])),
    request_body = EnrolRequestDetail,
    responses((status = 200, description = "Enrolled", body = EnrolmentDetail)),
)]
pub async fn enrol_machine(
    State(app): State<App>,
    ClientAddress(client): ClientAddress,
    caller: Option<Caller>,
    Body(request): Body<EnrolRequestDetail>,
) -> Result<Json<EnrolmentDetail>> {
    let failures = &app.limits.failed_enrolments;
    failures.check(&client, Instant::now()).map_err(|wait| {
        Error::new(
            Code::RateLimited,
            "Too many enrolments from this address have failed",
        )
        .retry_after(wait)
    })?;
    let enrolment = enrol::enrol(
        &app.pool,
        &app.authenticator,
        app.id,
        caller.as_ref().map(machine_of).transpose()?,
        request,
    )
    .await;
    if enrolment
        .as_ref()
        .is_err_and(|error| error.code() == Code::InvalidInvite)
    {
        failures.charge(client, 1, Instant::now());
    }
    enrolment.map(Json)
}

/// Retire the calling machine and free its name.
#[utoipa::path(
    delete,
    path = "/v1/machines/self",
    tag = "machines",
    responses((status = 204, description = "Retired")),
)]
pub async fn retire_machine(State(app): State<App>, caller: Caller) -> Result<StatusCode> {
    let machine = machine_of(&caller)?;
    machines::revoke(
        &app.pool,
        &Actor::machine(&machine.name),
        &machine.name,
        "machine_retired",
    )
    .await?;
    Ok(withdrawn(&app).await)
}

/// Take the calling machine out of a vault.
#[utoipa::path(
    delete,
    path = "/v1/vaults/{vault}/membership",
    tag = "machines",
    params(("vault" = String, Path)),
    responses((status = 204, description = "Ended")),
)]
pub async fn end_membership(State(app): State<App>, Writer(member): Writer) -> Result<StatusCode> {
    let actor = Actor::machine(&member.machine.name);
    vaults::end_membership(&app.pool, &actor, member.vault.id, member.machine.id).await?;
    Ok(withdrawn(&app).await)
}

/// Exchange a machine's secret for a token that lasts 15 minutes.
#[utoipa::path(
    post,
    path = "/v1/tokens",
    tag = "machines",
    security(()),
    request_body = TokenRequest,
    responses((status = 200, description = "The token", body = Token)),
)]
pub async fn issue_token(
    State(app): State<App>,
    Body(request): Body<TokenRequest>,
) -> Result<Json<Token>> {
    let subject = machines::authenticate(&app.pool, &request).await?;
    let expires_at = Utc::now() + TimeDelta::seconds(limits::MACHINE_TOKEN_SECONDS.into());
    Ok(Json(Token {
        token: keys::sign(&app.pool, subject, expires_at).await?,
        expires_at,
    }))
}

/// List the vaults that the caller can see.
#[utoipa::path(
    get,
    path = "/v1/vaults",
    tag = "machines",
    responses((status = 200, description = "The vaults", body = Vaults)),
)]
pub async fn list_vaults(
    State(app): State<App>,
    Caller(principal): Caller,
) -> Result<Json<Vaults>> {
    vaults::list(
        &app.pool,
        Some(principal.vaults.iter().map(|vault| vault.id.0).collect()),
    )
    .await
    .map(Json)
}

/// Bring back the revocations that a restore has undone, and get the members and the revocations.
#[utoipa::path(
    post,
    path = "/v1/vaults/{vault}/access",
    tag = "machines",
    params(("vault" = String, Path)),
    request_body = KnownRevocations,
    responses((status = 200, description = "The vault's access", body = Access)),
)]
pub async fn exchange_access(
    State(app): State<App>,
    Writer(member): Writer,
    Body(known): Body<KnownRevocations>,
) -> Result<Json<Access>> {
    let actor = Actor::machine(&member.machine.name);
    if healing::revoke_again(&app.pool, &actor, &known.revocations).await? {
        app.authenticator.apply_withdrawal().await;
    }
    let members = vaults::members(&app.pool, member.vault.id)
        .await?
        .into_iter();
    Ok(Json(Access {
        members: members
            .map(|MachineRef { id, name }| MemberId { id, name })
            .collect(),
        revocations: revocations::list(&app.pool).await?,
    }))
}

/// Say whose the machines behind some entries are, and whether they have gone.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/senders",
    tag = "log",
    params(("vault" = String, Path), SenderQuery),
    responses((status = 200, description = "Those that the relay knows", body = Senders)),
)]
pub async fn list_senders(
    State(app): State<App>,
    _: Reader,
    Query(query): Query<SenderQuery>,
) -> Result<Json<Senders>> {
    let most = limits::SENDERS_PER_REQUEST;
    let ids = query.ids.split_terminator(',').map(|id| id.trim().parse());
    let ids = ids
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|ids| ids.len() <= most);
    let ids = ids.ok_or_else(|| {
        Error::invalid(format!(
            "`ids` is up to {most} machine ids, with commas between"
        ))
    })?;
    machines::senders(&app.pool, &ids).await.map(Json)
}
