//! What every request shares.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use hive_protocol::problem::Code;
use metrics_exporter_prometheus::PrometheusHandle;
use sqlx::PgPool;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{
    access::{Gate, Sightings},
    allowance::{Allowance, Budget},
    error::{Error, Result},
    log::Hub,
};

const MIB: usize = 1024 * 1024;

pub type App = Arc<Relay>;

pub struct Relay {
    pub id: Uuid,
    pub started: Instant,
    pub pool: PgPool,
    pub settings: Settings,
    pub gate: Gate,
    pub hub: Arc<Hub>,
    pub sightings: Sightings,
    pub limits: Limits,
    pub metrics: PrometheusHandle,
    pub shutdown: CancellationToken,
}

impl Relay {
    /// The most seconds by which a deadline that is acted on now may be overdue, if there is a limit.
    ///
    /// One that passed before this relay started is left for a minute. The database may have been
    /// restored, and the steps that met the deadline are then on their way back.
    pub fn longest_overdue(&self) -> Option<f64> {
        Some(self.started.elapsed().as_secs_f64()).filter(|uptime| *uptime < 60.0)
    }
}

pub struct Settings {
    pub retention: Duration,
    /// Entries a second per machine; 0 is off.
    pub rate_limit: u32,
    /// Take the client's address from `X-Forwarded-For`.
    pub behind_proxy: bool,
}

pub struct Limits {
    pub entries: Option<Allowance<Uuid>>,
    pub failed_enrolments: Allowance<IpAddr>,
    pub open_reads: Arc<Budget<Uuid>>,
    pub body_bytes: Arc<Budget<Uuid>>,
}

impl Limits {
    pub fn new(settings: &Settings) -> Self {
        let second = Duration::from_secs(1);
        Self {
            entries: second.checked_div(settings.rate_limit).map(|cost| Allowance::new(cost, second)),
            // Twenty at once, then ten a minute.
            failed_enrolments: Allowance::new(6 * second, 114 * second),
            open_reads: Budget::new(256, 20_000),
            body_bytes: Budget::new(32 * MIB, 256 * MIB),
        }
    }

    /// Charges a machine's writes against its rate limit.
    pub fn charge(&self, machine: Uuid, entries: usize) -> Result<()> {
        let Some(allowance) = &self.entries else { return Ok(()) };
        let now = Instant::now();
        let over =
            |wait| Error::new(Code::RateLimited, "This machine is over the relay's --rate-limit").retry_after(wait);
        allowance.check(&machine, now).map_err(over)?;
        allowance.charge(machine, entries.max(1), now);
        Ok(())
    }
}
