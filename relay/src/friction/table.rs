//! The route that returns counters as rows.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use chrono::Utc;
use hive_protocol::{
    friction::{Bucket, Format, FrictionQuery, FrictionRow, FrictionTable},
    problem::Code,
};
use sqlx::{PgPool, QueryBuilder};

use super::{
    PRESENCE, spreadsheet,
    window::{Grain, Window},
};
use crate::{
    access::Reader,
    app::App,
    error::{Error, Result},
    http::Query,
};

const GROUPS: [&str; 4] = ["signal", "worker", "role", "machine"];
const MOST_ROWS: usize = 250_000;

/// Query the counters.
#[utoipa::path(get, path = "/v1/vaults/{vault}/friction", tag = "friction", params(("vault" = String, Path), FrictionQuery), responses((status = 200, description = "The rows", content((FrictionTable = "application/json"), (String = "text/csv")))))]
pub async fn show_friction(
    State(app): State<App>,
    reader: Reader,
    Query(query): Query<FrictionQuery>,
) -> Result<Response> {
    let window = Window::parse(reader.vault.id, &query, Utc::now())?;
    let (bucket, groups) = (query.bucket.unwrap_or_default(), groups(query.group_by.as_deref().unwrap_or("signal"))?);
    let rows = rows(&app.pool, &window, bucket, &groups);
    if query.format == Some(Format::Csv) {
        return spreadsheet::respond(&reader.vault.name, &groups, &rows.await?);
    }
    let (rows, mut totals, reported_through) =
        tokio::try_join!(rows, totals(&app.pool, &window), window.reported_through(&app.pool))?;
    let agent_seconds = totals.remove(PRESENCE).unwrap_or(0);
    Ok(Json(FrictionTable { from: window.from, to: window.to, bucket, rows, totals, agent_seconds, reported_through })
        .into_response())
}

/// Each signal's count, presence included.
async fn totals(pool: &PgPool, window: &Window) -> Result<BTreeMap<String, u64>> {
    let mut sql = QueryBuilder::new("select signal, sum(count)::bigint");
    window.push_source(&mut sql, Grain::SignalsByDay);
    let rows: Vec<(String, i64)> = sql.push(" group by 1").build_query_as().persistent(false).fetch_all(pool).await?;
    Ok(rows.into_iter().map(|(signal, count)| (signal, count.unsigned_abs())).collect())
}

/// Only these constants ever reach the SQL as column names.
fn groups(group_by: &str) -> Result<Vec<&'static str>> {
    let mut groups = Vec::new();
    for name in group_by.split(',').map(str::trim).filter(|name| !name.is_empty()) {
        let group = GROUPS
            .into_iter()
            .find(|group| *group == name)
            .ok_or_else(|| Error::invalid("group_by takes any of signal, worker, role and machine"))?;
        if !groups.contains(&group) {
            groups.push(group);
        }
    }
    Ok(groups)
}

async fn rows(pool: &PgPool, window: &Window, bucket: Bucket, groups: &[&str]) -> Result<Vec<FrictionRow>> {
    let (start, grain) = match (bucket, groups) {
        (Bucket::Hour, [] | ["signal"]) => ("hour", Grain::SignalsByHour),
        (Bucket::Hour, _) => ("hour", Grain::WorkersByHour),
        (Bucket::Day, groups) => (
            "date_bin('24 hours', hour, 'epoch')",
            if matches!(groups, [] | ["signal"]) { Grain::SignalsByDay } else { Grain::WorkersByDay },
        ),
    };
    let columns = GROUPS.map(|group| if groups.contains(&group) { group } else { "null::text" }).join(", ");
    let keys = std::iter::once("1").chain(groups.iter().copied()).collect::<Vec<_>>().join(", ");
    let mut sql = QueryBuilder::new(format!("select {start}, sum(count)::bigint, {columns}"));
    window.push_source(&mut sql, grain);
    sql.push(format_args!(" and signal <> '{PRESENCE}' group by {keys} order by {keys} limit {}", MOST_ROWS + 1));
    let found: Vec<(_, i64, _, _, Option<String>, _)> = sql.build_query_as().persistent(false).fetch_all(pool).await?;
    if found.len() > MOST_ROWS {
        return Err(Error::new(
            Code::LimitReached,
            format!("The answer has over {MOST_ROWS} rows; use bucket=day, fewer groups or a shorter window"),
        ));
    }
    let row = |(start, count, signal, worker, role, machine): (_, i64, _, _, Option<String>, _)| FrictionRow {
        start,
        count: count.unsigned_abs(),
        signal,
        worker,
        role: role.filter(|role| !role.is_empty()),
        machine,
    };
    Ok(found.into_iter().map(row).collect())
}
