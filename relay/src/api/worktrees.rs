//! The routes of worktrees' summaries.

use axum::{
    Json,
    extract::{Request, State},
    http::StatusCode,
};
use hive_protocol::{
    limits,
    worktree::{ChangeSummary, WorktreePage, WorktreeQuery, WorktreeReceipt},
};
use uuid::Uuid;

use super::{
    auth::{Reader, Writer},
    request::{PathValue, Query, RawBody},
};
use crate::{
    error::{Error, Result},
    state::App,
    worktrees,
};

/// Replace the summary of one of this machine's worktrees.
#[utoipa::path(
    put,
    path = "/v1/vaults/{vault}/worktrees/{id}",
    tag = "radar",
    params(("vault" = String, Path), ("id" = Uuid, Path)),
    request_body = ChangeSummary,
    responses((status = 200, description = "Stored", body = WorktreeReceipt)),
)]
pub async fn replace_worktree(
    State(app): State<App>,
    Writer(member): Writer,
    PathValue(id): PathValue<Uuid>,
    request: Request,
) -> Result<Json<WorktreeReceipt>> {
    app.limits.charge(member.machine.id, 1)?;
    let max_bytes = match member.vault.is_encrypted {
        true => limits::SEALED_SUMMARY_BYTES,
        false => limits::SUMMARY_BYTES,
    };
    let body = RawBody::read(request, &app, max_bytes).await?;
    let json = std::str::from_utf8(&body.bytes)
        .map_err(|_| Error::invalid("The body is not UTF-8 text"))?;
    worktrees::replace(&app.pool, &member, id, json)
        .await
        .map(Json)
}

/// Stop sharing one of this machine's worktrees. Removing one that is not shared succeeds.
#[utoipa::path(
    delete,
    path = "/v1/vaults/{vault}/worktrees/{id}",
    tag = "radar",
    params(("vault" = String, Path), ("id" = Uuid, Path)),
    responses((status = 204, description = "Removed")),
)]
pub async fn remove_worktree(
    State(app): State<App>,
    Writer(member): Writer,
    PathValue(id): PathValue<Uuid>,
) -> Result<StatusCode> {
    app.limits.charge(member.machine.id, 1)?;
    worktrees::remove(&app.pool, &member, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List what the vault's worktrees have changed.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/worktrees",
    tag = "radar",
    params(("vault" = String, Path), WorktreeQuery),
    responses((status = 200, description = "A page", body = WorktreePage)),
)]
pub async fn list_worktrees(
    State(app): State<App>,
    reader: Reader,
    Query(query): Query<WorktreeQuery>,
) -> Result<Json<WorktreePage>> {
    let after = query.after.unwrap_or(0);
    worktrees::page(&app.pool, reader.vault.id, after)
        .await
        .map(Json)
}
