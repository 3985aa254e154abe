//! Stores what machines report.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use hive_protocol::{
    address::Author,
    friction::{FrictionAccepted, FrictionReport},
    limits,
    names::Role,
    problem::Code,
    time::hour_of,
};
use sqlx::{PgConnection, PgPool};

use super::window::PRESENCE;
use crate::{
    access::Member,
    db::VaultId,
    error::{Error, Result},
};

/// The first key of the advisory lock under which a vault's counters change.
const FRICTION_LOCK: i32 = 0x4869_7646;

/// (hour, worker, signal) to (count, role).
type Rows<'a> = BTreeMap<(DateTime<Utc>, &'a str, &'a str), (i64, &'a str)>;

pub async fn record(
    pool: &PgPool,
    writer: &Member,
    report: &FrictionReport,
) -> Result<FrictionAccepted> {
    let rows = check(report, Utc::now())?;
    let mut transaction = pool.begin().await?;
    let changed = if rows.is_empty() {
        0
    } else {
        raise(&mut transaction, writer, &rows).await?
    };
    sqlx::query(
        "insert into friction_reports
         select $1, $2, least($3, now())
         where $3 is distinct from 'epoch'::timestamptz
         on conflict (vault_id, machine)
         do update set reported_through = greatest(
             friction_reports.reported_through, excluded.reported_through
         )",
    )
    .bind(writer.vault.id)
    .bind(writer.machine.name.as_str())
    .bind(
        report
            .reported_through
            .map(|time| time.max(DateTime::UNIX_EPOCH)),
    )
    .execute(&mut *transaction)
    .await?;
    transaction.commit().await?;
    Ok(FrictionAccepted { changed })
}

fn check(report: &FrictionReport, now: DateTime<Utc>) -> Result<Rows<'_>> {
    if report.counters.len() + report.activity.len() > limits::FRICTION_ROWS_PER_REQUEST {
        return Err(Error::new(
            Code::TooLarge,
            format!(
                "A report holds at most {} rows",
                limits::FRICTION_ROWS_PER_REQUEST
            ),
        ));
    }
    let counters = report.counters.iter().map(|row| {
        (
            row.hour,
            &row.worker,
            row.signal.as_str(),
            &row.role,
            row.count,
        )
    });
    let activity = report
        .activity
        .iter()
        .map(|row| (row.hour, &row.worker, PRESENCE, &row.role, row.seconds));
    let mut rows = Rows::new();
    for (hour, worker, signal, role, count) in counters.chain(activity) {
        if hour > now + TimeDelta::days(1)
            || hour < now - TimeDelta::days(limits::FRICTION_KEPT_DAYS)
        {
            return Err(Error::invalid(format!(
                "An hour is at most a day ahead and {} days back; check this machine's clock",
                limits::FRICTION_KEPT_DAYS
            )));
        }
        if count > limits::FRICTION_COUNT {
            return Err(Error::invalid(format!(
                "A figure is at most {}",
                limits::FRICTION_COUNT
            )));
        }
        let figure = (count.cast_signed(), role.as_ref().map_or("", Role::as_str));
        let row = rows
            .entry((hour_of(hour), worker.as_str(), signal))
            .or_default();
        *row = figure.max(*row);
    }
    rows.retain(|_, (count, _)| *count > 0);
    Ok(rows)
}

/// Machines share rollup rows, so without this their uploads could deadlock.
async fn take_turn(connection: &mut PgConnection, vault: VaultId) -> Result<()> {
    sqlx::query("select pg_advisory_xact_lock($1, $2)")
        .bind(FRICTION_LOCK)
        .bind(vault)
        .execute(connection)
        .await?;
    Ok(())
}

async fn raise(connection: &mut PgConnection, writer: &Member, rows: &Rows<'_>) -> Result<u64> {
    take_turn(connection, writer.vault.id).await?;
    let (hours, workers, signals): (Vec<_>, Vec<_>, Vec<_>) = rows.keys().copied().collect();
    let (counts, roles): (Vec<_>, Vec<_>) = rows.values().copied().collect();
    let raised = sqlx::query(
        "insert into friction (vault_id, machine, hour, worker, signal, reported, role)
         select $1, $2, *
         from unnest($3::timestamptz[], $4::text[], $5::text[], $6::bigint[], $7::text[])
         on conflict (vault_id, hour, machine, worker, signal)
         do update set reported = excluded.reported,
             role = coalesce(nullif(excluded.role, ''), friction.role)
         where excluded.reported > friction.reported",
    )
    .bind(writer.vault.id)
    .bind(writer.machine.name.as_str())
    .bind(&hours)
    .bind(workers)
    .bind(signals)
    .bind(counts)
    .bind(roles)
    .execute(&mut *connection)
    .await?;
    let crowded: bool = sqlx::query_scalar(
        "select exists (
             select
             from (select distinct unnest($3::timestamptz[]) as hour) touched
             where (
                 select count(*)
                 from friction
                 where vault_id = $1 and hour = touched.hour and machine = $2
             ) > $4
         )",
    )
    .bind(writer.vault.id)
    .bind(writer.machine.name.as_str())
    .bind(hours)
    .bind(limits::FRICTION_ROWS_PER_MACHINE_HOUR)
    .fetch_one(connection)
    .await?;
    if crowded {
        let most = limits::FRICTION_ROWS_PER_MACHINE_HOUR;
        return Err(Error::new(
            Code::LimitReached,
            format!("A machine has at most {most} pairs of worker and signal in one hour"),
        ));
    }
    Ok(raised.rows_affected())
}

/// Counts one signal that the relay saw for itself.
pub async fn observe(
    connection: &mut PgConnection,
    vault: VaultId,
    who: &Author,
    role: Option<&Role>,
    signal: &str,
    at: DateTime<Utc>,
) -> Result<()> {
    observe_times(connection, vault, who, role, signal, at, 1).await
}

pub(super) async fn observe_times(
    connection: &mut PgConnection,
    vault: VaultId,
    who: &Author,
    role: Option<&Role>,
    signal: &str,
    at: DateTime<Utc>,
    times: i64,
) -> Result<()> {
    take_turn(connection, vault).await?;
    sqlx::query(
        "insert into friction (vault_id, hour, machine, worker, signal, role, observed)
         select $1, $2, $3, $4, $5, $6, $8
         where (
             select count(*) from friction where vault_id = $1 and hour = $2 and machine = $3
         ) < $7
         on conflict (vault_id, hour, machine, worker, signal)
         do update set observed = friction.observed + $8",
    )
    .bind(vault)
    .bind(hour_of(at))
    .bind(who.machine.as_str())
    .bind(who.worker.as_str())
    .bind(signal)
    .bind(role.map_or("", Role::as_str))
    .bind(limits::FRICTION_ROWS_PER_MACHINE_HOUR)
    .bind(times)
    .execute(connection)
    .await?;
    Ok(())
}

/// Removes one expired day from each vault, which at one call an hour is far more than accrues.
pub async fn prune(pool: &PgPool) -> Result<()> {
    sqlx::query(
        "with expired as (
             select id, day
             from vaults,
                 lateral (select min(day) as day from friction_by_day where vault_id = id) oldest
             where day < now() - ($1 + 1) * interval '1 day'
         ),
         hours as (
             delete from friction using expired
             where vault_id = id and hour < day + interval '24 hours'
         ),
         signals as (
             delete from friction_by_signal using expired
             where vault_id = id and hour < day + interval '24 hours'
         )
         delete from friction_by_day d using expired
         where vault_id = id and d.day = expired.day",
    )
    .bind(limits::FRICTION_KEPT_DAYS)
    .execute(pool)
    .await?;
    Ok(())
}
