//! Routes for load balancers and `hive doctor`.

use std::time::Duration;

use axum::{Json, extract::State};
use chrono::{DateTime, Utc};
use hive_protocol::{capability, names::Kind};
use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    error::{Error, Result},
    state::App,
};

const FEATURES: [&str; 10] = [
    capability::RAW_ENTRIES,
    capability::ACQUIRE_ALL,
    capability::FORCE_RELEASE,
    capability::WITHDRAW,
    capability::ANSWERS_AS,
    capability::ACCESS,
    capability::WORKTREES,
    capability::BLOBS,
    capability::ENCRYPTION,
    capability::READS,
];

#[derive(Serialize, ToSchema)]
pub struct Health {
    status: String,
    version: String,
    relay_id: Uuid,
    now: DateTime<Utc>,
    /// What this relay can do, including `kind:KIND` for each kind of entry that it applies to
    /// shared state.
    #[schema(required = false)]
    capabilities: Vec<String>,
}

/// The process is up.
#[utoipa::path(
    get,
    path = "/healthz",
    tag = "operations",
    security(()),
    responses((status = 200, description = "Up", body = Health)),
)]
pub async fn show_health(State(app): State<App>) -> Json<Health> {
    Json(Health {
        status: "ok".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        relay_id: app.id,
        now: Utc::now(),
        capabilities: FEATURES
            .map(String::from)
            .into_iter()
            .chain(Kind::APPLIED.map(capability::for_kind))
            .collect(),
    })
}

/// The relay can reach its database and is not shutting down.
#[utoipa::path(
    get,
    path = "/readyz",
    tag = "operations",
    security(()),
    responses((status = 200, description = "Ready", body = Health)),
)]
pub async fn show_readiness(State(app): State<App>) -> Result<Json<Health>> {
    if app.shutdown.is_cancelled() {
        return Err(Error::busy("The relay is shutting down"));
    }
    let ping = tokio::time::timeout(
        Duration::from_secs(4),
        sqlx::query("select 1").execute(&app.pool),
    );
    ping.await
        .map_err(|_| Error::busy("The database does not answer"))??;
    Ok(show_health(State(app)).await)
}
