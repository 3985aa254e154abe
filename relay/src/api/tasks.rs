//! The routes of tasks and handoffs.

use axum::{Json, extract::State, http::StatusCode};
use hive_protocol::{
    self,
    problem::Code,
    task::{
        HandoffDetail, HandoffDetails, HealingReport, NextRequest, NextTask, Task, TaskQuery, Tasks,
    },
};
use uuid::Uuid;

use super::{
    auth::{Reader, Writer},
    request::{Body, PathValue, Query},
};
use crate::{
    access::Member,
    error::{Error, Result},
    state::App,
    tasks::{next, restores, store},
};

/// List the tasks, handoffs included.
///
/// They are made and changed by appending entries of kind `hive:task`.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/tasks",
    tag = "tasks",
    params(("vault" = String, Path), TaskQuery),
    responses((status = 200, description = "A page", body = Tasks)),
)]
pub async fn list_tasks(
    State(app): State<App>,
    reader: Reader,
    Query(query): Query<TaskQuery>,
) -> Result<Json<Tasks>> {
    store::list(&app.pool, reader.vault.id, &query)
        .await
        .map(Json)
}

/// Show one task.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/tasks/{id}",
    tag = "tasks",
    params(("vault" = String, Path), ("id" = Uuid, Path)),
    responses((status = 200, description = "The task", body = Task)),
)]
pub async fn show_task(
    State(app): State<App>,
    reader: Reader,
    PathValue(id): PathValue<Uuid>,
) -> Result<Json<Task>> {
    let task = store::find(&app.pool, reader.vault.id, id).await?;
    task.map(Json).ok_or_else(|| {
        Error::new(Code::NotFound, "The vault has no such task")
            .then("`hive task list` shows them.")
    })
}

/// Choose the task that a worker should take next.
#[utoipa::path(
    post,
    path = "/v1/vaults/{vault}/tasks/next",
    tag = "tasks",
    params(("vault" = String, Path)),
    request_body = NextRequest,
    responses((status = 200, description = "The task, if there is one", body = NextTask)),
)]
pub async fn reserve_task(
    State(app): State<App>,
    Writer(member): Writer,
    Body(request): Body<NextRequest>,
) -> Result<Json<NextTask>> {
    check_witness(&app, &member, request.witness.as_deref()).await?;
    next::reserve(&app.pool, &member, &request).await.map(Json)
}

/// Say whether this machine has offered all its tasks' steps again, which the queue waits for after
/// a restore.
#[utoipa::path(
    put,
    path = "/v1/vaults/{vault}/healing",
    tag = "tasks",
    params(("vault" = String, Path)),
    request_body = HealingReport,
    responses((status = 204, description = "Recorded")),
)]
pub async fn report_healing(
    State(app): State<App>,
    Writer(member): Writer,
    Body(report): Body<HealingReport>,
) -> Result<StatusCode> {
    check_witness(&app, &member, report.witness.as_deref()).await?;
    restores::record_progress(
        &app.pool,
        member.vault.id,
        member.machine.id,
        report.is_done,
    )
    .await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn check_witness(app: &App, member: &Member, witness: Option<&str>) -> Result<()> {
    app.limits.charge(member.machine.id, 1)?;
    let checked = app.log.check_witness(member.vault.id, witness).await;
    restores::watch(&app.pool, member.vault.id, Some(member.machine.id), checked).await
}

/// List the open handoffs and the newest answered ones.
///
/// They are made by appending entries of kind `handoff`.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/handoffs",
    tag = "handoffs",
    params(("vault" = String, Path)),
    responses((status = 200, description = "The handoffs", body = HandoffDetails)),
)]
pub async fn list_handoffs(State(app): State<App>, reader: Reader) -> Result<Json<HandoffDetails>> {
    let tasks = store::list_handoffs(&app.pool, reader.vault.id).await?;
    Ok(Json(HandoffDetails {
        handoffs: tasks.into_iter().filter_map(as_handoff).collect(),
    }))
}

/// Show one handoff.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/handoffs/{id}",
    tag = "handoffs",
    params(("vault" = String, Path), ("id" = Uuid, Path)),
    responses((status = 200, description = "The handoff", body = HandoffDetail)),
)]
pub async fn show_handoff(
    State(app): State<App>,
    reader: Reader,
    PathValue(id): PathValue<Uuid>,
) -> Result<Json<HandoffDetail>> {
    let task = store::find(&app.pool, reader.vault.id, id).await?;
    task.and_then(as_handoff).map(Json).ok_or_else(|| {
        Error::new(Code::NotFound, "The vault has no such handoff")
            .then("`hive handoff list` shows them.")
    })
}

fn as_handoff(task: Task) -> Option<HandoffDetail> {
    Some(HandoffDetail {
        handoff: task.as_handoff()?,
        task_state: Some(task.state),
    })
}
