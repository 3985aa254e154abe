//! The admin commands, over HTTP.

use axum::{
    Json,
    extract::{Path, State, rejection::PathRejection},
    http::StatusCode,
};
use hive_protocol::{
    address::{ADMIN, Address},
    admin::{Audit, Invites, IssuedScriptToken, KeyRotation, Machines, NewInvite},
    entry::{NewEntry, Priority},
    lease::{LeaseRequest, Leases, Resource},
    log::AppendResponse,
    names::{Key, Kind, MachineName, VaultName, WorkerId},
};
use serde::Deserialize;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    auth::{Admin, Issuer, Reader},
    request::{Body, PathValue, Query},
};
use crate::{
    access::{
        MachineRef, Member, audit,
        invites::{self, Invitation},
        keys, machines,
        script_tokens::{self, TokenList, TokenOrder},
        vaults,
    },
    error::{Error, Result},
    leases,
    state::App,
};

type MemberPath = Result<Path<(VaultName, MachineName)>, PathRejection>;

fn member(path: MemberPath) -> Result<(VaultName, MachineName)> {
    Ok(path
        .map_err(|rejection| Error::invalid(rejection.body_text()))?
        .0)
}

/// Applies a withdrawal on this relay before answering; the others hear of it by NOTIFY.
fn withdrawn(app: &App) -> StatusCode {
    app.authenticator.forget();
    StatusCode::NO_CONTENT
}

/// Create a vault.
#[utoipa::path(
    put,
    path = "/v1/admin/vaults/{vault}",
    tag = "admin",
    params(("vault" = String, Path)),
    responses((status = 204, description = "It exists")),
)]
pub async fn create_vault(
    State(app): State<App>,
    Admin(actor): Admin,
    PathValue(name): PathValue<String>,
) -> Result<StatusCode> {
    vaults::ensure(&mut *app.pool.acquire().await?, &actor, &name.parse()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Let an enrolled machine into a vault.
#[utoipa::path(
    put,
    path = "/v1/admin/vaults/{vault}/members/{machine}",
    tag = "admin",
    params(("vault" = String, Path), ("machine" = String, Path)),
    responses((status = 204, description = "It is a member")),
)]
pub async fn add_member(
    State(app): State<App>,
    Admin(actor): Admin,
    path: MemberPath,
) -> Result<StatusCode> {
    let (vault, machine) = member(path)?;
    vaults::add_member(&app.pool, &actor, &vault, &machine).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Take a machine out of one vault.
#[utoipa::path(
    delete,
    path = "/v1/admin/vaults/{vault}/members/{machine}",
    tag = "admin",
    params(("vault" = String, Path), ("machine" = String, Path)),
    responses((status = 204, description = "Removed")),
)]
pub async fn remove_member(
    State(app): State<App>,
    Admin(actor): Admin,
    path: MemberPath,
) -> Result<StatusCode> {
    let (vault, machine) = member(path)?;
    vaults::remove_member(&app.pool, &actor, &vault, &machine).await?;
    Ok(withdrawn(&app))
}

/// Create an invite, and its vault if needed.
#[utoipa::path(
    post,
    path = "/v1/admin/invites",
    tag = "admin",
    request_body = NewInvite,
    responses((status = 200, description = "The only copy of the code", body = Invitation)),
)]
pub async fn create_invite(
    State(app): State<App>,
    Admin(actor): Admin,
    Body(invite): Body<NewInvite>,
) -> Result<Json<Invitation>> {
    invites::create(
        &app.pool,
        &actor,
        &invite,
        &invites::PublicAddress::load(&app.pool, None).await?,
    )
    .await
    .map(Json)
}

/// List the invites that can still be used.
#[utoipa::path(
    get,
    path = "/v1/admin/invites",
    tag = "admin",
    responses((status = 200, description = "The invites", body = Invites)),
)]
pub async fn list_invites(State(app): State<App>, _: Admin) -> Result<Json<Invites>> {
    invites::list(&app.pool).await.map(Json)
}

/// Revoke an invite.
#[utoipa::path(
    delete,
    path = "/v1/admin/invites/{id}",
    tag = "admin",
    params(("id" = Uuid, Path)),
    responses((status = 204, description = "Revoked")),
)]
pub async fn revoke_invite(
    State(app): State<App>,
    Admin(actor): Admin,
    PathValue(id): PathValue<Uuid>,
) -> Result<StatusCode> {
    invites::revoke(&app.pool, &actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the enrolled machines.
#[utoipa::path(
    get,
    path = "/v1/admin/machines",
    tag = "admin",
    responses((status = 200, description = "The machines", body = Machines)),
)]
pub async fn list_machines(State(app): State<App>, _: Admin) -> Result<Json<Machines>> {
    machines::list(&app.pool).await.map(Json)
}

/// Revoke a machine and free its name.
#[utoipa::path(
    delete,
    path = "/v1/admin/machines/{machine}",
    tag = "admin",
    params(("machine" = String, Path)),
    responses((status = 204, description = "Revoked")),
)]
pub async fn revoke_machine(
    State(app): State<App>,
    Admin(actor): Admin,
    PathValue(name): PathValue<MachineName>,
) -> Result<StatusCode> {
    machines::revoke(&app.pool, &actor, &name, "machine_revoked").await?;
    Ok(withdrawn(&app))
}

/// Create a token for scripts.
#[utoipa::path(
    post,
    path = "/v1/admin/tokens",
    tag = "admin",
    request_body = TokenOrder,
    responses((status = 200, description = "The only copy of the token", body = IssuedScriptToken)),
)]
pub async fn create_script_token(
    State(app): State<App>,
    Admin(actor): Admin,
    _: Issuer,
    Body(request): Body<TokenOrder>,
) -> Result<Json<IssuedScriptToken>> {
    script_tokens::create(&app.pool, &actor, &request)
        .await
        .map(Json)
}

/// List the script tokens in force.
#[utoipa::path(
    get,
    path = "/v1/admin/tokens",
    tag = "admin",
    responses((status = 200, description = "The tokens", body = TokenList)),
)]
pub async fn list_script_tokens(State(app): State<App>, _: Admin) -> Result<Json<TokenList>> {
    script_tokens::list(&app.pool).await.map(Json)
}

/// Revoke a script token.
#[utoipa::path(
    delete,
    path = "/v1/admin/tokens/{id}",
    tag = "admin",
    params(("id" = Uuid, Path)),
    responses((status = 204, description = "Revoked")),
)]
pub async fn revoke_script_token(
    State(app): State<App>,
    Admin(actor): Admin,
    PathValue(id): PathValue<Uuid>,
) -> Result<StatusCode> {
    script_tokens::revoke(&app.pool, &actor, id).await?;
    Ok(withdrawn(&app))
}

/// Replace the signing key.
#[utoipa::path(
    post,
    path = "/v1/admin/keys",
    tag = "admin",
    request_body = KeyRotation,
    responses((status = 204, description = "Rotated")),
)]
pub async fn rotate_key(
    State(app): State<App>,
    Admin(actor): Admin,
    Body(rotation): Body<KeyRotation>,
) -> Result<StatusCode> {
    keys::rotate(&app.pool, &actor, rotation.grace_seconds).await?;
    Ok(withdrawn(&app))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// Continue below this event id.
    before: Option<i64>,
}

/// List the newest 1,000 changes of access.
#[utoipa::path(
    get,
    path = "/v1/admin/audit",
    tag = "admin",
    params(AuditQuery),
    responses((status = 200, description = "The events", body = Audit)),
)]
pub async fn list_audit(
    State(app): State<App>,
    _: Admin,
    Query(query): Query<AuditQuery>,
) -> Result<Json<Audit>> {
    audit::list(&app.pool, query.before).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AdminMessage {
    key: Key,
    body: String,
    to: Option<Address>,
    reply_to: Option<Uuid>,
    priority: Option<Priority>,
    /// With `data`, it makes the entry a step of a task or an edit of a note.
    kind: Option<Kind>,
    data: Option<serde_json::Value>,
}

/// Send a message as `@hive/admin`.
#[utoipa::path(
    post,
    path = "/v1/admin/vaults/{vault}/messages",
    tag = "admin",
    params(("vault" = String, Path)),
    request_body = AdminMessage,
    responses((status = 200, description = "Committed, with one result", body = AppendResponse)),
)]
pub async fn send_as_admin(
    State(app): State<App>,
    _: Admin,
    reader: Reader,
    Body(AdminMessage {
        key,
        body,
        to,
        reply_to,
        priority,
        kind,
        data,
    }): Body<AdminMessage>,
) -> Result<Json<AppendResponse>> {
    let kind = kind.unwrap_or_default();
    if ![Kind::MESSAGE, Kind::TASK, Kind::NOTE].contains(&kind.as_str()) {
        return Err(Error::invalid(
            "The admin writes only messages, tasks' steps and notes",
        ));
    }
    let sender = as_member(&app, reader)?;
    let entry = NewEntry {
        to,
        reply_to,
        priority,
        kind,
        data,
        ..NewEntry::message(key, WorkerId::nearest(ADMIN), body)
    };
    app.log
        .append(&sender, vec![Ok(entry.into())], None)
        .await
        .map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AdminRelease {
    resource: Resource,
}

/// End every lease that overlaps a resource, as `@hive/admin`.
#[utoipa::path(
    post,
    path = "/v1/admin/vaults/{vault}/leases/force-release",
    tag = "admin",
    params(("vault" = String, Path)),
    request_body = AdminRelease,
    responses((status = 200, description = "The leases that were ended", body = Leases)),
)]
pub async fn release_as_admin(
    State(app): State<App>,
    _: Admin,
    reader: Reader,
    Body(AdminRelease { resource }): Body<AdminRelease>,
) -> Result<Json<Leases>> {
    let request = LeaseRequest {
        resource,
        worker: WorkerId::nearest(ADMIN),
        role: None,
        ttl_seconds: None,
    };
    leases::force_release(&app.log, &as_member(&app, reader)?, request)
        .await
        .map(Json)
}

fn as_member(app: &App, admin: Reader) -> Result<Member> {
    app.limits.charge(admin.principal.id(), 1)?;
    Ok(Member {
        vault: admin.vault,
        machine: MachineRef::hive(),
    })
}
