//! The routes of friction.

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use chrono::Utc;
use hive_protocol::{
    friction::{Format, FrictionAccepted, FrictionQuery, FrictionReport, FrictionTable},
    insight::Insight,
};

use super::{
    auth::{Reader, Writer},
    csv,
    request::{Body, Query},
};
use crate::{
    error::Result,
    friction::{self, Window, table},
    state::App,
};

/// Report this machine's totals. The relay keeps the highest figure, so repeating a report is safe.
#[utoipa::path(
    put,
    path = "/v1/vaults/{vault}/friction",
    tag = "friction",
    params(("vault" = String, Path)),
    request_body = FrictionReport,
    responses((status = 200, description = "Stored", body = FrictionAccepted)),
)]
pub async fn report_friction(
    State(app): State<App>,
    Writer(member): Writer,
    Body(report): Body<FrictionReport>,
) -> Result<Json<FrictionAccepted>> {
    friction::record(&app.pool, &member, &report)
        .await
        .map(Json)
}

/// Summarise a window. It takes the same window and filters as the counters.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/friction/summary",
    tag = "friction",
    params(("vault" = String, Path), FrictionQuery),
    responses((status = 200, description = "The summary", body = Insight)),
)]
pub async fn show_summary(
    State(app): State<App>,
    reader: Reader,
    Query(query): Query<FrictionQuery>,
) -> Result<Json<Insight>> {
    let window = Window::parse(reader.vault.id, &query, Utc::now())?;
    friction::summarise(&app.pool, &window).await.map(Json)
}

/// Query the counters.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/friction",
    tag = "friction",
    params(("vault" = String, Path), FrictionQuery),
    responses(
        (
            status = 200,
            description = "The rows",
            content((FrictionTable = "application/json"), (String = "text/csv")),
        ),
    ),
)]
pub async fn show_friction(
    State(app): State<App>,
    reader: Reader,
    Query(query): Query<FrictionQuery>,
) -> Result<Response> {
    let window = Window::parse(reader.vault.id, &query, Utc::now())?;
    let bucket = query.bucket.unwrap_or_default();
    let groups = table::groups(query.group_by.as_deref().unwrap_or("signal"))?;
    let rows = table::rows(&app.pool, &window, bucket, &groups);
    if query.format == Some(Format::Csv) {
        return csv::respond(&reader.vault.name, &groups, &rows.await?);
    }
    let (rows, (totals, agent_seconds), reported_through) = tokio::try_join!(
        rows,
        table::totals(&app.pool, &window),
        window.reported_through(&app.pool)
    )?;
    Ok(Json(FrictionTable {
        from: window.from,
        to: window.to,
        bucket,
        rows,
        totals,
        agent_seconds,
        reported_through,
    })
    .into_response())
}
