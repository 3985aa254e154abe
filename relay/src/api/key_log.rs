//! The routes of an encrypted vault's key log.

use axum::{Json, extract::State, http::StatusCode};
use hive_protocol::encryption::{
    api::{InviteQuery, KeyLogPage, KeyLogQuery, NewRecords},
    key_log::InviteTerms,
};

use super::{auth::Writer, request::Body};
use crate::{access::invites, error::Result, key_log, state::App};

/// Read the key log's new records, and learn which holders of the key have to be removed.
#[utoipa::path(
    post,
    path = "/v1/vaults/{vault}/key-log/query",
    tag = "encryption",
    params(("vault" = String, Path)),
    request_body = KeyLogQuery,
    responses((status = 200, description = "A page", body = KeyLogPage)),
)]
pub async fn query_key_log(
    State(app): State<App>,
    Writer(member): Writer,
    Body(query): Body<KeyLogQuery>,
) -> Result<Json<KeyLogPage>> {
    key_log::page(&app.pool, member.vault.id, &query)
        .await
        .map(Json)
}

/// Add records to the key log: new ones, or those that a restore has lost.
#[utoipa::path(
    post,
    path = "/v1/vaults/{vault}/key-log",
    tag = "encryption",
    params(("vault" = String, Path)),
    request_body = NewRecords,
    responses((status = 204, description = "Committed")),
)]
pub async fn append_key_log(
    State(app): State<App>,
    Writer(member): Writer,
    Body(NewRecords { records }): Body<NewRecords>,
) -> Result<StatusCode> {
    app.limits.charge(member.machine.id, 1)?;
    key_log::append(&app.pool, &member, records).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Get the terms of an open invite to this vault.
#[utoipa::path(
    post,
    path = "/v1/vaults/{vault}/invites/query",
    tag = "encryption",
    params(("vault" = String, Path)),
    request_body = InviteQuery,
    responses((status = 200, description = "Its terms", body = InviteTerms)),
)]
pub async fn query_invite(
    State(app): State<App>,
    Writer(member): Writer,
    Body(InviteQuery { invite }): Body<InviteQuery>,
) -> Result<Json<InviteTerms>> {
    invites::terms(&app.pool, &member.vault, &invite)
        .await
        .map(Json)
}
