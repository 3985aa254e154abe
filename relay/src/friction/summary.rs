//! Says what a window of counters comes to.

use std::{cmp::Reverse, collections::BTreeMap};

use chrono::{DateTime, Utc};
use hive_protocol::{
    advice::Evidence,
    friction::{WAIT_TIMEOUT, family, is_idling},
    insight::{
        Change, Figures, HourCount, Insight, RoleCount, Score, Summary, UnusualHour, WorkerCount,
        percent_change,
    },
};
use sqlx::{PgPool, QueryBuilder};

use super::{
    conflicts, contention,
    unusual::{Baseline, HISTORY},
    window::{Grain, PRESENCE, Window},
};
use crate::error::Result;

const WORST: usize = 5;
const ADVISED: usize = 3;

/// Each hour's counts by signal family, presence included.
type Hours = BTreeMap<DateTime<Utc>, BTreeMap<String, u64>>;

pub async fn summarise(pool: &PgPool, window: &Window) -> Result<Insight> {
    let from = window.from;
    let to = window.to;
    let length = window.to - window.from;
    let with_history = window.extended(length.max(HISTORY));
    let (rows, (worst_roles, worst_workers), reported_through) = tokio::try_join!(
        with_history.signals_by_hour(pool),
        worst_roles_and_workers(pool, window),
        window.reported_through(pool)
    )?;
    let mut hours = Hours::new();
    for (hour, signal, count) in rows {
        *hours
            .entry(hour)
            .or_default()
            .entry(family(&signal).to_owned())
            .or_default() += count;
    }

    let figures = sum(hours.range(from..).map(|(_, counts)| counts));
    let previous = sum(hours.range(from - length..from).map(|(_, counts)| counts));
    let ranked_hours = ranked(
        hours
            .range(from..)
            .map(|(hour, counts)| (*hour, sum([counts]).total)),
    );
    let baseline = Baseline::of(
        hours
            .range(from - HISTORY..)
            .map(|(_, counts)| sum([counts]).total)
            .collect(),
    );
    let unusual = |(start, count): &(DateTime<Utc>, u64)| {
        let usual = baseline
            .as_ref()
            .filter(|baseline| baseline.stands_out(*count))?
            .median;
        let (leading_signal, _) = leading(&sum(hours.get(start))).into_iter().next()?;
        Some(UnusualHour {
            start: *start,
            count: *count,
            usual,
            leading_signal,
        })
    };
    let contended_leases = contention::worst(pool, window, WORST).await?;
    let conflicts = conflicts::summarise(pool, window, WORST).await?;
    let evidence = Evidence {
        contended_leases: &contended_leases,
        conflicts: &conflicts,
    };
    let summary = Summary {
        from,
        to,
        change: change(&figures, &previous),
        worst_roles,
        worst_workers,
        worst_hours: ranked_hours
            .iter()
            .take(WORST)
            .map(|&(start, count)| HourCount { start, count })
            .collect(),
        unusual_hours: ranked_hours
            .iter()
            .filter_map(unusual)
            .take(2 * WORST)
            .collect(),
        has_baseline: baseline.is_some(),
        advice: leading(&figures)
            .iter()
            .take(ADVISED)
            .map(|(signal, count)| evidence.advice_on(signal, *count))
            .collect(),
        contended_leases,
        reported_through,
        figures,
        previous,
    };
    Ok(Insight {
        score: Score::of(&summary),
        summary,
        conflicts,
    })
}

fn sum<'a>(hours: impl IntoIterator<Item = &'a BTreeMap<String, u64>>) -> Figures {
    let mut figures = Figures::default();
    for (signal, count) in hours.into_iter().flatten() {
        if signal == PRESENCE {
            figures.agent_seconds += count;
            continue;
        }
        *figures.totals.entry(signal.clone()).or_default() += count;
        *(if is_idling(signal) {
            &mut figures.idling
        } else {
            &mut figures.total
        }) += count;
    }
    figures.signals_per_agent_hour = figures.per_agent_hour(figures.total);
    figures
}

fn change(now: &Figures, before: &Figures) -> Change {
    Change {
        total: now.total.cast_signed() - before.total.cast_signed(),
        total_percent: percent_change(now.total as f64, before.total as f64),
        rate_percent: now
            .signals_per_agent_hour
            .zip(before.signals_per_agent_hour)
            .and_then(|(now, before)| percent_change(now, before)),
    }
}

fn leading(figures: &Figures) -> Vec<(String, u64)> {
    ranked(
        figures
            .totals
            .iter()
            .filter(|(signal, _)| !is_idling(signal))
            .map(|(signal, count)| (signal.clone(), *count)),
    )
}

/// Sums by key and drops zeros. The highest comes first, and ties keep the keys' order.
fn ranked<K: Ord>(counts: impl IntoIterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut sums = BTreeMap::new();
    counts
        .into_iter()
        .for_each(|(key, count)| *sums.entry(key).or_default() += count);
    let mut ranked: Vec<_> = sums.into_iter().filter(|(_, count)| *count > 0).collect();
    ranked.sort_by_key(|(_, count)| Reverse(*count));
    ranked
}

async fn worst_roles_and_workers(
    pool: &PgPool,
    window: &Window,
) -> Result<(Vec<RoleCount>, Vec<WorkerCount>)> {
    let mut sql = QueryBuilder::new("select machine, worker, role, sum(count)::bigint");
    window.push_source(&mut sql, Grain::WorkersByDay);
    sql.push(format_args!(
        " and signal not in ('{PRESENCE}', '{WAIT_TIMEOUT}') group by 1, 2, 3"
    ));
    let rows: Vec<(String, String, String, i64)> = sql
        .build_query_as()
        .persistent(false)
        .fetch_all(pool)
        .await?;
    let roles = ranked(
        rows.iter()
            .filter(|(_, _, role, _)| !role.is_empty())
            .map(|(_, _, role, count)| (role.clone(), count.unsigned_abs())),
    );
    let workers = ranked(
        rows.into_iter()
            .map(|(machine, worker, _, count)| ((machine, worker), count.unsigned_abs())),
    );
    Ok((
        roles
            .into_iter()
            .take(WORST)
            .map(|(role, count)| RoleCount { role, count })
            .collect(),
        workers
            .into_iter()
            .take(WORST)
            .map(|((machine, worker), count)| WorkerCount {
                machine,
                worker,
                count,
            })
            .collect(),
    ))
}
