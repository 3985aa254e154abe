//! The log's SQL.

use std::{collections::HashMap, sync::Arc};

use chrono::{DateTime, Utc};
use hive_protocol::{
    limits,
    problem::{Code, Problem},
};
use sqlx::{PgConnection, PgExecutor, PgPool};
use uuid::Uuid;

use super::{
    cursor::{Cursor, LogBounds},
    row::{NewRow, Row, Slice},
};
use crate::{
    db::VaultId,
    error::{Error, Result},
};

/// Payload bytes in a page. The rest of the limit is room for the columns and one last large entry.
pub const PAGE_PAYLOAD_BYTES: usize = limits::BATCH_BYTES / 2;

/// What an append took for granted without looking.
#[derive(Default)]
pub struct Assumptions {
    /// Cursors that are part of the log.
    pub witnesses: Vec<Cursor>,
    /// Machines that are members of the vault, each listed once.
    pub members: Vec<Uuid>,
    /// Entries that are not private, if they exist.
    pub answered: Vec<Uuid>,
}

/// Appends in one statement, if the log still ends at `after` and the assumptions hold.
///
/// Returns when the rows were stored, or `None` if a condition failed, or an id is already there or
/// was redacted.
/// Updating the vault's row first makes writers take turns until they commit, which is what keeps
/// `seq` gapless and in commit order.
pub async fn insert(
    database: impl PgExecutor<'_>,
    vault: VaultId,
    after: Cursor,
    mark: i64,
    new_rows: &[&NewRow],
    assumed: &Assumptions,
) -> Result<Option<DateTime<Utc>>> {
    // In the select list `unnest` streams its rows; in `from` it would first copy them all.
    let inserted = sqlx::query_scalar(
        "with log as (
             update logs
             set head_seq = head_seq + cardinality($5::uuid[]), head_mark = $4,
                 head_stored_at = greatest(head_stored_at, clock_timestamp())
             where vault_id = $1 and head_seq = $2 and head_mark = $3
                 and not exists (
                     select
                     from unnest($10::bigint[], $11::bigint[]) w (seq, mark)
                     where w.mark is distinct from (
                         select mark from entries where vault_id = $1 and seq = w.seq
                     )
                 )
                 and cardinality($12::uuid[]) = (
                     select count(*)
                     from memberships
                     where vault_id = $1 and machine_id = any($12)
                 )
                 and not exists (
                     select
                     from unnest($13::uuid[]) a (id)
                     where (select private_to from entries where id = a.id) is not null
                 )
                 and not exists (
                     select
                     from redactions
                     where vault_id = $1 and is_awaited and array_position($5, id) > 0
                 )
             returning head_stored_at
         ),
         inserted as (
             insert into entries (
                 vault_id, seq, mark, stored_at, id, machine_id, private_to, ttl_seconds, payload
             )
             select $1, generate_series($2 + 1, $2 + cardinality($5)), $4, head_stored_at,
                 unnest($5), unnest($6::uuid[]), unnest($7::uuid[]), unnest($8::integer[]),
                 unnest($9::bytea[])
             from log
         )
         select head_stored_at
         from log",
    )
    .bind(vault)
    .bind(after.seq)
    .bind(after.mark)
    .bind(mark)
    .bind(column(new_rows, |new_row| new_row.id))
    .bind(column(new_rows, |new_row| new_row.machine_id))
    .bind(column(new_rows, |new_row| new_row.private_to))
    .bind(column(new_rows, |new_row| new_row.ttl_seconds))
    .bind(column(new_rows, |new_row| new_row.payload.as_slice()))
    .bind(column(&assumed.witnesses, |witness| witness.seq))
    .bind(column(&assumed.witnesses, |witness| witness.mark))
    .bind(&assumed.members)
    .bind(&assumed.answered)
    .fetch_optional(database)
    .await;
    match inserted {
        Err(sqlx::Error::Database(refusal)) if refusal.is_unique_violation() => Ok(None),
        other => Ok(other?),
    }
}

fn column<'a, T, U>(items: &'a [T], field: impl Fn(&'a T) -> U) -> Vec<U> {
    items.iter().map(field).collect()
}

/// Numbers new rows as [`insert`] did.
pub fn numbered(
    after: Cursor,
    mark: i64,
    stored_at: DateTime<Utc>,
    new_rows: impl IntoIterator<Item = NewRow>,
) -> Slice {
    let rows = new_rows
        .into_iter()
        .zip(after.seq + 1..)
        .map(|(new_row, seq)| {
            Arc::new(Row {
                seq,
                mark,
                stored_at,
                new_row,
            })
        });
    Slice {
        after,
        rows: rows.collect(),
    }
}

pub async fn all_bounds(
    database: impl PgExecutor<'_>,
    vaults: &[VaultId],
) -> Result<Vec<(VaultId, LogBounds)>> {
    let rows: Vec<(VaultId, i64, i64, i64, i64)> = sqlx::query_as(
        "select vault_id, pruned_seq, pruned_mark, head_seq, head_mark
         from logs
         where vault_id = any($1)",
    )
    .bind(column(vaults, |vault| vault.0))
    .fetch_all(database)
    .await?;
    let bounds = |(vault, pruned_seq, pruned_mark, seq, mark)| {
        (
            vault,
            LogBounds {
                pruned: Cursor {
                    seq: pruned_seq,
                    mark: pruned_mark,
                },
                head: Cursor { seq, mark },
            },
        )
    };
    Ok(rows.into_iter().map(bounds).collect())
}

pub async fn bounds(database: impl PgExecutor<'_>, vault: VaultId) -> Result<LogBounds> {
    Ok(all_bounds(database, &[vault])
        .await?
        .pop()
        .ok_or(Code::UnknownVault)?
        .1)
}

/// The cursor at `seq` and the log's extent, or the error that reading from there deserves.
pub async fn cursor_at(
    connection: &mut PgConnection,
    vault: VaultId,
    seq: i64,
) -> Result<(Cursor, LogBounds)> {
    let (mark, pruned_seq, pruned_mark, head_seq, head_mark): (Option<i64>, i64, _, _, _) =
        sqlx::query_as(
            "select case pruned_seq when $2 then pruned_mark else (
                 select mark from entries where vault_id = $1 and seq = $2
             ) end,
                 pruned_seq, pruned_mark, head_seq, head_mark
             from logs
             where vault_id = $1",
        )
        .bind(vault)
        .bind(seq)
        .fetch_optional(&mut *connection)
        .await?
        .ok_or(Code::UnknownVault)?;
    let pruned = Cursor {
        seq: pruned_seq,
        mark: pruned_mark,
    };
    let head = Cursor {
        seq: head_seq,
        mark: head_mark,
    };
    match mark {
        Some(mark) => Ok((Cursor { seq, mark }, LogBounds { pruned, head })),
        None if seq < pruned_seq => {
            let mut error = Error::new(
                Code::CursorPruned,
                format!("Retention has removed entries {} to {pruned_seq}", seq + 1),
            );
            error.problem.oldest = Some(pruned_seq.unsigned_abs() + 1);
            if is_of_deleted_vault(connection, vault, seq).await? {
                error.problem.type_uri = Problem::VAULT_RECREATED.into();
                error.problem.detail = "That place is in a deleted vault of the same name.".into();
            }
            Err(error)
        }
        None => Err(Code::CursorDiverged.into()),
    }
}

async fn is_of_deleted_vault(
    connection: &mut PgConnection,
    vault: VaultId,
    seq: i64,
) -> Result<bool> {
    let query = sqlx::query_scalar(
        "select exists (
             select from vaults join deleted_vaults using (name) where id = $1 and head_seq >= $2
         )",
    );
    Ok(query.bind(vault).bind(seq).fetch_one(connection).await?)
}

/// A witness that retention has passed can no longer be checked, and nothing before it can be
/// missed.
pub async fn check_witness(
    connection: &mut PgConnection,
    vault: VaultId,
    witness: Cursor,
) -> Result<()> {
    match cursor_at(connection, vault, witness.seq).await {
        Ok((found, _)) if found != witness => Err(Code::CursorDiverged.into()),
        Err(error) if error.code() != Code::CursorPruned => Err(error),
        _ => Ok(()),
    }
}

/// Up to `limit` rows that follow `after`.
pub async fn read(
    pool: &PgPool,
    vault: VaultId,
    after: Cursor,
    limit: usize,
) -> Result<(Slice, LogBounds)> {
    // One connection throughout: if the database fails over midway, the read fails too.
    let mut connection = pool.acquire().await?;
    // The sizes are summed apart from the rows, since a window would copy every payload.
    let rows: Vec<Row> = sqlx::query_as(
        "select *
         from entries
         where vault_id = $1 and seq > $2 and seq <= $3
             and seq <= (
                 select max(seq)
                 from (
                     select seq,
                         sum(octet_length(payload)) over (
                             order by seq rows unbounded preceding
                         ) - octet_length(payload) as bytes_before
                     from entries
                     where vault_id = $1 and seq > $2 and seq <= $3
                 ) sizes
                 where bytes_before < $4
             )
         order by seq",
    )
    .bind(vault)
    .bind(after.seq)
    .bind(after.seq.saturating_add(limit as i64))
    .bind(PAGE_PAYLOAD_BYTES as i64)
    .fetch_all(&mut *connection)
    .await?;
    // Checked afterwards, so that pruning during the read cannot leave an unnoticed gap.
    let (found, bounds) = cursor_at(&mut connection, vault, after.seq).await?;
    if found != after {
        return Err(Code::CursorDiverged.into());
    }
    Ok((
        Slice {
            after,
            rows: rows.into_iter().map(Arc::new).collect(),
        },
        bounds,
    ))
}

pub async fn find(database: impl PgExecutor<'_>, vault: VaultId, ids: &[Uuid]) -> Result<Vec<Row>> {
    // The lateral lookup keeps the planner from scanning a whole vault by its primary key.
    let query = "select e.*
        from unnest($2::uuid[]) wanted (id),
            lateral (select * from entries where id = wanted.id limit 1) e
        where vault_id = $1";
    Ok(sqlx::query_as(query)
        .bind(vault)
        .bind(ids)
        .fetch_all(database)
        .await?)
}

/// The last `seq` stored before `time`. Times never fall within a log, so bisection needs no index.
pub async fn last_before(
    connection: &mut PgConnection,
    vault: VaultId,
    bounds: LogBounds,
    time: DateTime<Utc>,
) -> Result<i64> {
    let mut low = bounds.pruned.seq;
    let mut high = bounds.head.seq;
    while low < high {
        let middle = high - (high - low) / 2;
        let query = sqlx::query_scalar(
            "select stored_at >= $3 from entries where vault_id = $1 and seq = $2",
        );
        match query
            .bind(vault)
            .bind(middle)
            .bind(time)
            .fetch_optional(&mut *connection)
            .await?
        {
            Some(true) => high = middle - 1,
            _ => low = middle,
        }
    }
    Ok(low)
}

#[derive(sqlx::FromRow)]
pub struct Redaction {
    id: Uuid,
    /// The entry was redacted while a restore had lost it.
    pub is_awaited: bool,
}

pub async fn redacted_among(
    connection: &mut PgConnection,
    vault: VaultId,
    ids: &[Uuid],
) -> Result<HashMap<Uuid, Redaction>> {
    let query = sqlx::query_as::<_, Redaction>(
        "select id, is_awaited from redactions where vault_id = $1 and id = any($2)",
    );
    let found = query.bind(vault).bind(ids).fetch_all(connection).await?;
    Ok(found.into_iter().map(|it| (it.id, it)).collect())
}

pub async fn end_wait_for_redacted(
    connection: &mut PgConnection,
    vault: VaultId,
    id: Uuid,
) -> Result<()> {
    let query =
        sqlx::query("update redactions set is_awaited = false where vault_id = $1 and id = $2");
    query.bind(vault).bind(id).execute(connection).await?;
    Ok(())
}
