//! What every request shares.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use metrics_exporter_prometheus::PrometheusHandle;
use sqlx::PgPool;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{
    access::{Authenticator, LastSeen},
    connectors::Connectors,
    limits::Limits,
    live_epochs::LiveEpochs,
    log::LogService,
};

pub type App = Arc<Relay>;

pub struct Relay {
    pub id: Uuid,
    pub started: Instant,
    pub pool: PgPool,
    pub settings: Settings,
    pub authenticator: Authenticator,
    pub log: LogService,
    pub live_epochs: LiveEpochs,
    pub last_seen: LastSeen,
    pub limits: Limits,
    pub connectors: Connectors,
    pub metrics: PrometheusHandle,
    pub shutdown: CancellationToken,
}

impl Relay {
    /// The most seconds by which a deadline that is acted on now may be overdue, if there is a
    /// limit.
    ///
    /// One that passed before this relay started is left for a minute. The database may have been
    /// restored, and the steps that met the deadline are then on their way back.
    pub fn longest_overdue(&self) -> Option<f64> {
        Some(self.started.elapsed().as_secs_f64()).filter(|uptime| *uptime < 60.0)
    }
}

pub struct Settings {
    pub retention: Duration,
    /// For each vault.
    pub file_quota: ByteSize,
    /// How long a machine may be silent before its tasks return to the queue.
    pub task_timeout: Duration,
    /// Entries a second per machine; 0 is off.
    pub rate_limit: u32,
    /// Take the client's address from `X-Forwarded-For`.
    pub behind_proxy: bool,
}
