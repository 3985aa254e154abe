//! The latest summary of each worktree's changes. Like presence, a machine replaces it whole, it
//! runs out by itself, and it is not in the log.

use chrono::Utc;
use hive_protocol::{
    Invalid,
    address::Author,
    limits,
    names::MachineName,
    path_pattern::PathPattern,
    problem::Code,
    worktree::{ChangeSummary, SharedWorktree, WorktreePage, WorktreeReceipt},
};
use serde_json::value::RawValue;
use sqlx::{PgConnection, PgPool};
use uuid::Uuid;

use crate::{
    access::Member,
    db::VaultId,
    error::{Error, Result},
    friction::conflicts,
};

/// The first key of the advisory lock under which a vault's worktrees change, so that versions
/// follow the order of commits.
const WORKTREES_LOCK: i32 = 0x4869_7657;
const PAGE_BYTES: i64 = 4 * 1024 * 1024;

/// The route has applied the vault's own limit.
fn parse(json: &str) -> Result<ChangeSummary, Invalid> {
    ChangeSummary::parse_within(json, limits::SEALED_SUMMARY_BYTES)
}

pub async fn replace(
    pool: &PgPool,
    writer: &Member,
    id: Uuid,
    json: &str,
) -> Result<WorktreeReceipt> {
    let summary = parse(json).map_err(|invalid| Error::invalid(invalid.0))?;
    if id.is_nil() {
        return Err(Error::invalid("A worktree's id is a random UUID"));
    }
    let mut transaction = pool.begin().await?;
    let before = lock(&mut transaction, writer, id).await?;
    let version = sqlx::query_scalar(
        "insert into worktrees
         select $1, $2, $3,
             greatest(max(version) + 1, (extract(epoch from clock_timestamp()) * 1e6)::bigint), $4
         from worktrees
         where vault_id = $1
         having count(*) filter (where machine_id = $3 and id <> $2) < $5
         on conflict (vault_id, id)
         do update set version = excluded.version, summary = excluded.summary
         returning version",
    )
    .bind(writer.vault.id)
    .bind(id)
    .bind(writer.machine.id)
    .bind(json)
    .bind(limits::WORKTREES_PER_MACHINE as i64)
    .fetch_optional(&mut *transaction)
    .await?;
    let version = version.ok_or_else(|| {
        let most = limits::WORKTREES_PER_MACHINE;
        Error::new(
            Code::LimitReached,
            format!("A machine shares at most {most} worktrees in a vault; remove one first"),
        )
    })?;
    conflicts::record(
        &mut transaction,
        writer,
        id,
        before.as_ref(),
        Some(&summary),
    )
    .await?;
    transaction.commit().await?;
    Ok(WorktreeReceipt { version })
}

pub async fn remove(pool: &PgPool, writer: &Member, id: Uuid) -> Result<()> {
    let mut transaction = pool.begin().await?;
    let before = lock(&mut transaction, writer, id).await?;
    sqlx::query("delete from worktrees where vault_id = $1 and id = $2")
        .bind(writer.vault.id)
        .bind(id)
        .execute(&mut *transaction)
        .await?;
    conflicts::record(&mut transaction, writer, id, before.as_ref(), None).await?;
    Ok(transaction.commit().await?)
}

/// Waits for the vault's turn, and returns the worktree's summary so far.
async fn lock(
    connection: &mut PgConnection,
    writer: &Member,
    id: Uuid,
) -> Result<Option<ChangeSummary>> {
    sqlx::query("select pg_advisory_xact_lock($1, $2)")
        .bind(WORKTREES_LOCK)
        .bind(writer.vault.id)
        .execute(&mut *connection)
        .await?;
    let stored: Option<(Uuid, String)> =
        sqlx::query_as("select machine_id, summary from worktrees where vault_id = $1 and id = $2")
            .bind(writer.vault.id)
            .bind(id)
            .fetch_optional(connection)
            .await?;
    match stored {
        Some((owner, _)) if owner != writer.machine.id => Err(Error::new(
            Code::Forbidden,
            "That worktree is another machine's; choose a new id",
        )),
        stored => Ok(stored.and_then(|(_, json)| parse(&json).ok())),
    }
}

pub async fn page(pool: &PgPool, vault: VaultId, after: i64) -> Result<WorktreePage> {
    let now = sqlx::query_scalar("select now()").fetch_one(pool).await?;
    let rows: Vec<(_, _, i64, Option<String>)> = sqlx::query_as(
        "select w.id, m.name, version,
             case when version > $2
                 and sum(octet_length(summary)) filter (where version > $2)
                     over (order by version) <= $3
             then summary end
         from worktrees w join machines m on m.id = machine_id
         where vault_id = $1
         order by version",
    )
    .bind(vault)
    .bind(after)
    .bind(PAGE_BYTES)
    .fetch_all(pool)
    .await?;
    let mut page = WorktreePage {
        worktrees: Vec::new(),
        versions: Vec::new(),
        now,
    };
    for (id, machine, version, summary) in rows {
        page.versions.push(version);
        if let Some(json) = summary {
            page.worktrees.push(SharedWorktree {
                id,
                machine,
                version,
                summary: RawValue::from_string(json).map_err(Error::internal)?,
            });
        }
    }
    Ok(page)
}

/// The files that are changed by anybody but this worker.
pub async fn changed_by_others(
    pool: &PgPool,
    vault: VaultId,
    worker: &Author,
) -> Result<Vec<PathPattern>> {
    let query = sqlx::query_as::<_, (MachineName, String)>(
        "select name, summary from worktrees join machines m on m.id = machine_id
         where vault_id = $1",
    );
    let mut changed = Vec::new();
    for (machine, json) in query.bind(vault).fetch_all(pool).await? {
        changed.extend(
            parse(&json)
                .iter()
                .flat_map(|it| it.changed_by_others(&machine, worker)),
        );
    }
    Ok(changed)
}

pub async fn prune(pool: &PgPool) -> Result<()> {
    let oldest = Utc::now() - chrono::TimeDelta::days(limits::SUMMARY_KEPT_DAYS);
    sqlx::query("delete from worktrees where version < $1")
        .bind(oldest.timestamp_micros())
        .execute(pool)
        .await?;
    Ok(())
}
