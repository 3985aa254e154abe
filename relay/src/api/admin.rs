//! The admin commands, over HTTP.

use axum::{
    Json,
    extract::{Path, State, rejection::PathRejection},
    http::StatusCode,
};
use hive_protocol::{
    admin::{Audit, IssuedScriptToken, KeyRotation},
    names::{MachineName, Person, VaultName},
};
use serde::Deserialize;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    auth::{Admin, Issuer},
    request::{Body, PathValue, Query},
};
use crate::{
    access::{
        audit,
        invites::{self, Invitation, InviteList, InviteOrder},
        keys,
        machines::{self, MachineList},
        offboarding::{self, Offboarded},
        script_tokens::{self, TokenList, TokenOrder},
        vault_removal, vaults,
    },
    error::{Error, Result},
    state::App,
};

type MemberPath = Result<Path<(VaultName, MachineName)>, PathRejection>;

fn member(path: MemberPath) -> Result<(VaultName, MachineName)> {
    Ok(path
        .map_err(|rejection| Error::invalid(rejection.body_text()))?
        .0)
}

pub(super) async fn withdrawn(app: &App) -> StatusCode {
    app.authenticator.apply_withdrawal().await;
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

/// Delete a vault, with its log, files, notes, tasks and counters.
#[utoipa::path(
    delete,
    path = "/v1/admin/vaults/{vault}",
    tag = "admin",
    params(("vault" = String, Path)),
    responses((status = 204, description = "Deleted")),
)]
pub async fn delete_vault(
    State(app): State<App>,
    Admin(actor): Admin,
    PathValue(name): PathValue<VaultName>,
) -> Result<StatusCode> {
    vault_removal::remove(&app.pool, &actor, &name).await?;
    Ok(withdrawn(&app).await)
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
    Ok(withdrawn(&app).await)
}

/// Create an invite, and its vault if needed.
#[utoipa::path(
    post,
    path = "/v1/admin/invites",
    tag = "admin",
    request_body = InviteOrder,
    responses((status = 200, description = "The only copy of the code", body = Invitation)),
)]
pub async fn create_invite(
    State(app): State<App>,
    Admin(actor): Admin,
    Body(invite): Body<InviteOrder>,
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
    responses((status = 200, description = "The invites", body = InviteList)),
)]
pub async fn list_invites(State(app): State<App>, _: Admin) -> Result<Json<InviteList>> {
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
    responses((status = 200, description = "The machines", body = MachineList)),
)]
pub async fn list_machines(State(app): State<App>, _: Admin) -> Result<Json<MachineList>> {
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
    Ok(withdrawn(&app).await)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Owner {
    person: Person,
}

/// Say whose a machine is.
#[utoipa::path(
    patch,
    path = "/v1/admin/machines/{machine}",
    tag = "admin",
    params(("machine" = String, Path)),
    request_body = Owner,
    responses((status = 204, description = "Recorded")),
)]
pub async fn set_person(
    State(app): State<App>,
    Admin(actor): Admin,
    PathValue(name): PathValue<MachineName>,
    Body(Owner { person }): Body<Owner>,
) -> Result<StatusCode> {
    machines::set_person(&app.pool, &actor, &name, &person).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// End all of a person's machines, invites, tokens and sessions.
#[utoipa::path(
    delete,
    path = "/v1/admin/people/{person}",
    tag = "admin",
    params(("person" = String, Path)),
    responses((status = 200, description = "What was ended", body = Offboarded)),
)]
pub async fn offboard_person(
    State(app): State<App>,
    Admin(actor): Admin,
    PathValue(person): PathValue<Person>,
) -> Result<Json<Offboarded>> {
    let ended = offboarding::offboard(&app.pool, &actor, &person).await?;
    withdrawn(&app).await;
    Ok(Json(ended))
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
    Ok(withdrawn(&app).await)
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
    Ok(withdrawn(&app).await)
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
