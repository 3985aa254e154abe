//! The conflicts that worktrees predict. Both sides list one, and it is counted once.

use std::collections::BTreeMap;

use chrono::Utc;
use hive_protocol::{
    address::Author,
    friction::CONFLICT_PREDICTED,
    insight::{CollidingPair, PredictedConflicts},
    limits,
    names::{Role, WorkerId},
    worktree::{ChangeSummary, PredictedConflict, address_of},
};
use sqlx::{PgConnection, PgPool};
use uuid::Uuid;

use super::{upload::observe_times, window::Window};
use crate::{access::Member, error::Result};

const ROWS_PER_VAULT_HOUR: i64 = 5_000;

/// A summary's conflicts by the other worktree, which is nil for the trunk, and the path.
type Listed<'a> = BTreeMap<(Uuid, &'a str), &'a PredictedConflict>;

fn listed(summary: Option<&ChangeSummary>) -> Listed<'_> {
    let conflicts = summary.iter().flat_map(|summary| &summary.conflicts);
    conflicts
        .map(|conflict| {
            let peer = conflict.with.as_ref().map_or(Uuid::nil(), |peer| peer.id);
            ((peer, conflict.path.as_str()), conflict)
        })
        .collect()
}

/// Records the conflicts that begin or end as a worktree's summary is replaced.
pub async fn record(
    connection: &mut PgConnection,
    writer: &Member,
    worktree: Uuid,
    before: Option<&ChangeSummary>,
    after: Option<&ChangeSummary>,
) -> Result<()> {
    let mut ended = listed(before);
    let mut begun = listed(after);
    begun.retain(|key, _| ended.remove(key).is_none());
    if !ended.is_empty() {
        let outcome = before
            .zip(after)
            .and_then(|(before, after)| outcome(before, after));
        end(connection, writer, worktree, &ended, outcome).await?;
    }
    match after {
        Some(summary) if !begun.is_empty() => {
            begin(connection, writer, worktree, summary, &begun).await
        }
        _ => Ok(()),
    }
}

/// The side that ends a conflict reports it first, since the other learns of it from that report.
fn outcome(before: &ChangeSummary, after: &ChangeSummary) -> Option<&'static str> {
    let outcome = if before.base == after.base {
        "cleared"
    } else {
        "merged"
    };
    (before.branch == after.branch).then_some(outcome)
}

async fn end(
    connection: &mut PgConnection,
    writer: &Member,
    worktree: Uuid,
    ended: &Listed<'_>,
    outcome: Option<&str>,
) -> Result<()> {
    let (peers, paths): (Vec<_>, Vec<_>) = ended.keys().copied().unzip();
    sqlx::query(
        "update predicted_conflicts c
         set ended_at = now(),
             outcome = case when e.peer = $6
                 or exists (select from worktrees where vault_id = $1 and id = e.peer) then $5 end
         from unnest($3::uuid[], $4::text[]) e (peer, path)
         where vault_id = $1 and ended_at is null
             and (one, other, c.path) = (least($2, e.peer), greatest($2, e.peer), e.path)",
    )
    .bind(writer.vault.id)
    .bind(worktree)
    .bind(peers)
    .bind(paths)
    .bind(outcome)
    .bind(Uuid::nil())
    .execute(connection)
    .await?;
    Ok(())
}

/// One that comes back within an hour, as after `git stash`, is still the same conflict.
async fn begin(
    connection: &mut PgConnection,
    writer: &Member,
    worktree: Uuid,
    summary: &ChangeSummary,
    begun: &Listed<'_>,
) -> Result<()> {
    let (peers, paths): (Vec<_>, Vec<_>) = begun.keys().copied().unzip();
    let reporters = begun.values().map(|conflict| {
        let file = summary
            .files
            .iter()
            .find(|it| *it.old_path() == conflict.path);
        let worker = file.and_then(|file| summary.worker_of(file));
        address_of(&writer.machine.name, worker).to_string()
    });
    let peer_addresses = begun
        .values()
        .map(|conflict| conflict.with.as_ref().map(|peer| peer.address.to_string()));
    let counts: Vec<(String, i64, Option<Role>)> = sqlx::query_as(
        "with begun as (
             select least($2, id) as one, greatest($2, id) as other, path, reporter, peer
             from unnest($3::uuid[], $4::text[], $5::text[], $6::text[])
                 b (id, path, reporter, peer)
         ),
         known as (
             update predicted_conflicts c
             set ended_at = null, outcome = null
             from begun b
             where vault_id = $1 and (c.one, c.other, c.path) = (b.one, b.other, b.path)
                 and coalesce(ended_at > now() - interval '1 hour', true)
             returning c.one, c.other, c.path
         ),
         added as (
             insert into predicted_conflicts (vault_id, one, other, path, reporter, peer)
             select $1, * from begun
             where (one, other, path) not in (select * from known)
                 and $7 > (
                     select count(*) from predicted_conflicts
                     where vault_id = $1 and predicted_at > now() - interval '1 hour'
                 )
             returning split_part(reporter, '/', 2) as worker
         )
         select worker, count(*), (
             select role from presence p
             where (vault_id, machine_id, p.worker) = ($1, $8, added.worker)
         )
         from added group by worker",
    )
    .bind(writer.vault.id)
    .bind(worktree)
    .bind(peers)
    .bind(paths)
    .bind(reporters.collect::<Vec<_>>())
    .bind(peer_addresses.collect::<Vec<_>>())
    .bind(ROWS_PER_VAULT_HOUR)
    .bind(writer.machine.id)
    .fetch_all(&mut *connection)
    .await?;
    for (worker, count, role) in counts {
        let who = Author {
            machine: writer.machine.name.clone(),
            worker: worker.parse().unwrap_or_else(|_| WorkerId::unattributed()),
        };
        let vault = writer.vault.id;
        let role = role.as_ref();
        observe_times(
            connection,
            vault,
            &who,
            role,
            CONFLICT_PREDICTED,
            Utc::now(),
            count,
        )
        .await?;
    }
    Ok(())
}

pub(super) async fn summarise(
    pool: &PgPool,
    window: &Window,
    most: usize,
) -> Result<PredictedConflicts> {
    let outcomes = sqlx::query_as(
        "select count(*), count(*) filter (where outcome = 'cleared'),
             count(*) filter (where outcome = 'merged'), count(*) filter (where peer is null)
         from predicted_conflicts
         where vault_id = $1 and predicted_at >= $2 and predicted_at < $3",
    );
    let files = sqlx::query_as(
        "select path, count(*) as conflicts
         from predicted_conflicts
         where vault_id = $1 and predicted_at >= $2 and predicted_at < $3
         group by 1 order by 2 desc, 1 limit $4",
    );
    let pairs = sqlx::query_as(
        "select least(reporter, peer), greatest(reporter, peer), count(*)
         from predicted_conflicts
         where vault_id = $1 and predicted_at >= $2 and predicted_at < $3 and peer is not null
         group by 1, 2 order by 3 desc, 1, 2 limit $4",
    );
    let Window {
        vault, from, to, ..
    } = *window;
    let most = most as i64;
    let outcomes = outcomes.bind(vault).bind(from).bind(to).fetch_one(pool);
    let files = files
        .bind(vault)
        .bind(from)
        .bind(to)
        .bind(most)
        .fetch_all(pool);
    let pairs = pairs
        .bind(vault)
        .bind(from)
        .bind(to)
        .bind(most)
        .fetch_all(pool);
    let (predicted, cleared, merged, with_trunk): (i64, i64, i64, i64) = outcomes.await?;
    let pair = |(one, other, count): (String, String, i64)| {
        Some(CollidingPair {
            workers: [one.parse().ok()?, other.parse().ok()?],
            conflicts: count.unsigned_abs(),
        })
    };
    Ok(PredictedConflicts {
        predicted: predicted.unsigned_abs(),
        cleared: cleared.unsigned_abs(),
        merged: merged.unsigned_abs(),
        with_trunk: with_trunk.unsigned_abs(),
        hottest_files: files.await?,
        colliding_pairs: pairs.await?.into_iter().filter_map(pair).collect(),
    })
}

pub async fn prune(pool: &PgPool) -> Result<()> {
    sqlx::query(
        "delete from predicted_conflicts where predicted_at < now() - $1 * interval '1 day'",
    )
    .bind(limits::FRICTION_KEPT_DAYS)
    .execute(pool)
    .await?;
    Ok(())
}
