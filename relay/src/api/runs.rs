//! The routes of runs.

use axum::{Json, extract::State};
use hive_protocol::run::{Journal, Run, Runs};
use uuid::Uuid;

use super::{auth::Reader, request::PathValue};
use crate::{error::Result, runs::store, state::App};

/// List the open runs and the newest closed ones.
///
/// Steps are taken by appending entries of kind `run`.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/runs",
    tag = "runs",
    params(("vault" = String, Path)),
    responses((status = 200, description = "The runs", body = Runs)),
)]
pub async fn list_runs(State(app): State<App>, reader: Reader) -> Result<Json<Runs>> {
    store::list(&app.pool, reader.vault.id).await.map(Json)
}

/// Show one run: its candidates, reviews, checks, turns and verdict.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/runs/{id}",
    tag = "runs",
    params(("vault" = String, Path), ("id" = Uuid, Path)),
    responses((status = 200, description = "The run", body = Run)),
)]
pub async fn show_run(
    State(app): State<App>,
    reader: Reader,
    PathValue(id): PathValue<Uuid>,
) -> Result<Json<Run>> {
    store::load(&app.pool, reader.vault.id, id).await.map(Json)
}

/// List the steps that a run's state follows from, including any that retention has removed from
/// the log.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/runs/{id}/journal",
    tag = "runs",
    params(("vault" = String, Path), ("id" = Uuid, Path)),
    responses((status = 200, description = "The journal", body = Journal)),
)]
pub async fn show_journal(
    State(app): State<App>,
    reader: Reader,
    PathValue(id): PathValue<Uuid>,
) -> Result<Json<Journal>> {
    let steps = store::journal(&app.pool, reader.vault.id, id).await?;
    store::replay(&steps)?;
    Ok(Json(Journal { steps }))
}
