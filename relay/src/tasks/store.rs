//! The tasks' SQL.
//!
//! `vault_id + 0` keeps the planner from walking a vault's whole queue where a small index serves.

use std::time::Duration;

use hive_protocol::{
    address::Author,
    blob::Files,
    entry::Priority,
    handoff::Handoff,
    lease::Resource,
    limits,
    names::MachineName,
    redaction::MARKER,
    task::{Task, TaskQuery, TaskState, Tasks},
};
use serde::Deserialize;
use sqlx::{FromRow, PgExecutor, PgPool, types::Json};
use uuid::Uuid;

use crate::{db::VaultId, error::Result, log::VaultTransaction};

#[derive(Deserialize)]
#[serde(untagged)]
enum Document {
    Task(Box<Task>),
    /// As the first release stored it.
    Handoff(Box<Handoff>),
}

#[derive(FromRow)]
pub(super) struct TaskRow {
    document: Json<Document>,
    waiting_for: Vec<Uuid>,
    is_stalled: bool,
}

impl From<TaskRow> for Task {
    fn from(row: TaskRow) -> Self {
        let task = match row.document.0 {
            Document::Task(task) => *task,
            Document::Handoff(handoff) => (*handoff).into(),
        };
        Self {
            state: match task.state {
                TaskState::Open if !row.waiting_for.is_empty() => TaskState::Blocked,
                state => state,
            },
            waiting_for: row.waiting_for,
            is_stalled: row.is_stalled,
            ..task
        }
    }
}

fn tasks(rows: Vec<TaskRow>) -> Vec<Task> {
    rows.into_iter().map(Task::from).collect()
}

pub async fn find(database: impl PgExecutor<'_>, vault: VaultId, id: Uuid) -> Result<Option<Task>> {
    let query = sqlx::query_as::<_, TaskRow>("select * from tasks where vault_id = $1 and id = $2");
    let row = query.bind(vault).bind(id).fetch_optional(database).await?;
    Ok(row.map(Task::from))
}

pub(super) async fn load(transaction: &mut VaultTransaction, id: Uuid) -> Result<Option<Task>> {
    let vault = transaction.vault.id;
    find(transaction.connection(), vault, id).await
}

/// A blocked task is saved as open, with what it is `waiting_for`.
pub(super) async fn save(transaction: &mut VaultTransaction, task: &Task) -> Result<()> {
    let is_open = task.state == TaskState::Open;
    let rank: i16 = match task.priority {
        Priority::Critical => 0,
        Priority::High => 1,
        Priority::Normal => 2,
        Priority::Low => 3,
    };
    let deadline = task.handoff.as_ref().map(|terms| terms.deadline);
    let worker = task.worker.as_ref().filter(|_| !task.state.has_ended());
    sqlx::query(
        "insert into tasks (
             vault_id, id, added_at, seq, is_handoff, role, rank, open_until, document, is_queued,
             paths, waiting_for, is_stalled, worker, taken_on, ended_at, offered_to
         )
         values ($1, $2, $3, $4, $5, $6, $7, $8, $9::json, $10, $11, $12, $13, $14, $15, $16, $17)
         on conflict (vault_id, id) do update
         set (open_until, document, is_queued, paths, waiting_for, is_stalled, worker, taken_on,
              ended_at, reserved_until) = ($8, $9::json, $10, $11, $12, $13, $14, $15, $16, default)",
    )
    .bind(transaction.vault.id)
    .bind(task.id)
    .bind(task.added_at)
    .bind(transaction.next_seq())
    .bind(task.handoff.is_some())
    .bind(task.role.as_ref().map_or("", |role| role.as_str()))
    .bind(rank)
    .bind(deadline.filter(|_| is_open))
    .bind(serde_json::to_string(task)?)
    .bind(is_open && task.handoff.is_none())
    .bind(Vec::from_iter(task.paths.iter().map(Resource::as_str)))
    .bind(&task.waiting_for)
    .bind(task.is_stalled && is_open)
    .bind(worker.map(Author::to_string))
    .bind(task.machine_id.filter(|_| task.state == TaskState::Taken))
    .bind(task.state.has_ended().then_some(transaction.now))
    .bind(task.handoff.as_ref().and_then(|terms| terms.to.machine()).map(MachineName::as_str))
    .execute(transaction.connection())
    .await?;
    Ok(())
}

/// The task goes on, without its text and files.
pub async fn redact(transaction: &mut VaultTransaction, id: Uuid) -> Result<()> {
    let Some(mut task) = load(transaction, id).await? else {
        return Ok(());
    };
    if task.state == TaskState::Blocked {
        task.state = TaskState::Open;
    }
    task.text = MARKER.into();
    task.files = Files::default();
    task.handoff
        .iter_mut()
        .for_each(|terms| terms.branch = None);
    save(transaction, &task).await
}

/// A prerequisite that was done is waited for no longer. Any other end stalls what waits for it.
pub(super) async fn update_dependants(
    transaction: &mut VaultTransaction,
    ended: &Task,
) -> Result<()> {
    let query = sqlx::query(
        "update tasks
         set waiting_for = case when $3 then array_remove(waiting_for, $2) else waiting_for end,
             is_stalled = is_stalled or not $3
         where vault_id + 0 = $1 and waiting_for <> '{}' and waiting_for @> array[$2]",
    );
    query
        .bind(transaction.vault.id)
        .bind(ended.id)
        .bind(ended.state == TaskState::Done)
        .execute(transaction.connection())
        .await?;
    Ok(())
}

pub(super) async fn is_queue_full(transaction: &mut VaultTransaction) -> Result<bool> {
    // Each task has a `seq` of its own, which mostly spares counting them.
    let query = sqlx::query_scalar(
        "select case
             when $2 - (select min(seq) from tasks where vault_id = $1 and ended_at is null) >= $3
             then (select count(*) from tasks where vault_id = $1 and ended_at is null) >= $3
             else false
         end",
    );
    Ok(query
        .bind(transaction.vault.id)
        .bind(transaction.next_seq())
        .bind(limits::UNFINISHED_TASKS_PER_VAULT)
        .fetch_one(transaction.connection())
        .await?)
}

/// The paths of the other tasks that this one's worker has.
pub(super) async fn paths_beside(
    transaction: &mut VaultTransaction,
    task: &Task,
) -> Result<Vec<Resource>> {
    let query = sqlx::query_scalar(
        "select unnest(paths) from tasks where vault_id = $1 and worker = $2 and id <> $3
             and taken_on is not null",
    );
    Ok(query
        .bind(transaction.vault.id)
        .bind(task.worker.as_ref().map(Author::to_string))
        .bind(task.id)
        .fetch_all(transaction.connection())
        .await?)
}

/// Oldest first. One that cannot be read is left out, so that it does not stop the whole queue.
pub(super) async fn open_handoffs(
    database: impl PgExecutor<'_>,
    vault: VaultId,
) -> Result<Vec<Task>> {
    let query = sqlx::query(
        "select * from tasks where vault_id + 0 = $1 and open_until is not null order by added_at",
    );
    let rows = query.bind(vault).fetch_all(database).await?;
    Ok(tasks(rows.iter().flat_map(TaskRow::from_row).collect()))
}

pub async fn list(pool: &PgPool, vault: VaultId, query: &TaskQuery) -> Result<Tasks> {
    let matching = "from tasks
        where vault_id = $1 and ($2::text is null or worker = $2) and (is_stalled or not $3)";
    let worker = query.worker.as_ref().map(Author::to_string);
    let only_stalled = query.stalled == Some(true);
    let limit = query.limit.unwrap_or(u32::MAX).min(limits::TASKS_PER_PAGE);
    let page = format!(
        "select * {matching}
         order by worker is null, ended_at desc nulls first, rank, seq offset $4 limit $5"
    );
    let page = sqlx::query_as(sqlx::AssertSqlSafe(page))
        .bind(vault)
        .bind(&worker)
        .bind(only_stalled)
        .bind(i64::from(query.offset.unwrap_or(0)))
        .bind(i64::from(limit));
    let total =
        sqlx::query_scalar::<_, i64>(sqlx::AssertSqlSafe(format!("select count(*) {matching}")))
            .bind(vault)
            .bind(&worker)
            .bind(only_stalled);
    Ok(Tasks {
        tasks: tasks(page.fetch_all(pool).await?),
        total: total.fetch_one(pool).await?.unsigned_abs(),
    })
}

/// Open ones first, then the newest.
pub async fn list_handoffs(pool: &PgPool, vault: VaultId) -> Result<Vec<Task>> {
    let query = sqlx::query_as(
        "select *
         from tasks
         where vault_id = $1 and is_handoff
         order by open_until is null, added_at desc limit $2",
    );
    let query = query.bind(vault).bind(limits::OPEN_HANDOFFS_PER_VAULT);
    Ok(tasks(query.fetch_all(pool).await?))
}

pub async fn prune(pool: &PgPool, retention: Duration) -> Result<()> {
    let query = "delete from tasks
        where ended_at < now() - $1 * interval '1 second' - interval '1 day'";
    sqlx::query(query)
        .bind(retention.as_secs_f64())
        .execute(pool)
        .await?;
    Ok(())
}
