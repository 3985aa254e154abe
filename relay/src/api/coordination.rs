//! The routes of notes and presence.

use axum::{Json, extract::State};
use hive_protocol::{
    note::NotePage,
    presence::{DetailedReport, DetailedRoster, PresenceReceipt},
};

use super::{
    auth::{Reader, Writer},
    request::{Body, Query},
};
use crate::{error::Result, notes, presence, state::App};

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct NoteQuery {
    /// Only notes changed after this `seq`.
    after: Option<i64>,
}

/// List the notes. They are written by appending entries of kind `note`.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/notes",
    tag = "notes",
    params(("vault" = String, Path), NoteQuery),
    responses((status = 200, description = "A page", body = NotePage)),
)]
pub async fn list_notes(
    State(app): State<App>,
    reader: Reader,
    Query(query): Query<NoteQuery>,
) -> Result<Json<NotePage>> {
    notes::page(&app.pool, reader.vault.id, query.after.unwrap_or(0).max(0))
        .await
        .map(Json)
}

/// Replace this machine's list of live workers.
#[utoipa::path(
    put,
    path = "/v1/vaults/{vault}/workers",
    tag = "presence",
    params(("vault" = String, Path)),
    request_body = DetailedReport,
    responses((status = 200, description = "Renewed", body = PresenceReceipt)),
)]
pub async fn report_workers(
    State(app): State<App>,
    Writer(member): Writer,
    Body(report): Body<DetailedReport>,
) -> Result<Json<PresenceReceipt>> {
    presence::report(&app.pool, &member, &report)
        .await
        .map(Json)
}

/// List the vault's machines and their workers.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/workers",
    tag = "presence",
    params(("vault" = String, Path)),
    responses((status = 200, description = "The roster", body = DetailedRoster)),
)]
pub async fn list_workers(State(app): State<App>, reader: Reader) -> Result<Json<DetailedRoster>> {
    presence::roster(&app.pool, reader.vault.id).await.map(Json)
}
