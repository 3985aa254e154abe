//! The route that Prometheus scrapes.

use axum::{extract::State, http::header, response::IntoResponse};
use metrics_exporter_prometheus::PrometheusBuilder;

use super::auth::Scraper;
use crate::{error::Result, state::App};

const GAUGES: [(&str, &str); 6] = [
    ("hive_vault_head", "The newest seq in the vault."),
    (
        "hive_machine_lag_entries",
        "Entries that the machine has not fetched.",
    ),
    (
        "hive_machine_silence_seconds",
        "Time since the machine was last heard from.",
    ),
    (
        "hive_friction_signals",
        "Signals counted in this UTC hour and the one before.",
    ),
    (
        "hive_friction_agent_seconds",
        "Agent presence in this UTC hour and the one before.",
    ),
    (
        "hive_open_reads",
        "Long polls and event streams open on this relay.",
    ),
];

/// A gauge's name, its vault, one more label's name and value, and its value.
type Sample = (String, String, Option<String>, Option<String>, f64);

/// Prometheus metrics.
#[utoipa::path(
    get,
    path = "/metrics",
    tag = "operations",
    security(("bearer" = [])),
    responses((status = 200, description = "The Prometheus text format", body = String)),
)]
pub async fn show_metrics(State(app): State<App>, _: Scraper) -> Result<impl IntoResponse> {
    let rows: Vec<Sample> = sqlx::query_as(
        "select 'hive_vault_head', v.name, null, null, head_seq::float8 from logs join vaults v
         on v.id = vault_id
         union all
         select gauge, v.name, 'machine', m.name, value
         from memberships join logs using (vault_id) join vaults v on v.id = vault_id
           join machines m on m.id = machine_id,
         lateral (values ('hive_machine_lag_entries', greatest(head_seq - fetched_seq, 0)::float8),
                         ('hive_machine_silence_seconds',
                           extract(epoch from now() - last_seen_at)::float8)) g (gauge, value)
         union all
         select case signal when '' then 'hive_friction_agent_seconds'
           else 'hive_friction_signals' end,
                v.name, 'signal', nullif(signal, '') collate \"default\", sum(count)::float8
         from vaults v join friction_by_signal on v.id = vault_id
         where hour > now() - interval '2 hours' and hour <= now() group by v.name, signal",
    )
    .fetch_all(&app.pool)
    .await?;

    // A recorder per scrape, so that a machine that has left takes its series with it.
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        GAUGES
            .iter()
            .for_each(|(name, help)| metrics::describe_gauge!(*name, *help));
        metrics::gauge!("hive_open_reads").set(app.limits.open_reads.in_use() as f64);
        for (name, vault, label, label_value, value) in rows {
            let labels: Vec<_> = std::iter::once(("vault".to_owned(), vault))
                .chain(label.zip(label_value))
                .collect();
            metrics::gauge!(name, &labels).set(value);
        }
    });
    Ok((
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4")],
        app.metrics.render() + &recorder.handle().render(),
    ))
}
