//! One open read of a log. It ends when its caller loses the right to read.

use std::{sync::Arc, time::Duration};

use chrono::Utc;
use hive_protocol::{log::ReadQuery, problem::Code};
use tokio::{sync::watch, time::Instant};
use uuid::Uuid;

use super::auth::Reader;
use crate::{
    access::Principal,
    error::{Error, Result},
    limits::Permit,
    log::{LogBounds, LogReader, Row},
    state::App,
};

pub struct Subscription {
    pub log_reader: LogReader,
    pub reader: Reader,
    withdrawals: watch::Receiver<()>,
}

impl Subscription {
    pub async fn start(app: &App, reader: Reader, query: &ReadQuery, waits: bool) -> Result<Self> {
        let vault = reader.vault.id;
        Ok(Self {
            log_reader: LogReader::start(&app.log, vault, reader.machine_id(), query, waits)
                .await?,
            withdrawals: app.authenticator.withdrawals_in(vault),
            reader,
        })
    }

    /// The next rows that the reader may see; none if there are none yet.
    pub async fn read(&mut self, app: &App) -> Result<(Vec<Arc<Row>>, LogBounds)> {
        self.withdrawals.mark_unchanged();
        self.reader.confirm(app).await?;
        self.log_reader.read().await
    }

    /// Returns when [`Self::read`] may give something else.
    pub async fn changed(&mut self) {
        tokio::select! {
            () = self.log_reader.wait() => {}
            _ = self.withdrawals.changed() => {}
        }
    }

    /// `deadline`, or the end of the reader's token if that comes first.
    pub fn wake_time(&self, deadline: Instant) -> Instant {
        let left = self.reader.principal.expires_at - Utc::now();
        deadline.min(Instant::now() + left.to_std().unwrap_or_default())
    }
}

/// Counts a request among the open reads, for as long as the permit is kept.
pub fn open_read(app: &App, principal: &Principal) -> Result<Permit<Uuid>> {
    // A machine that holds a permit counts as alive. A browser tab must not make it look so, and
    // so its sessions share an id of their own.
    let holder = match principal.session {
        Some(_) => Uuid::from_u128(!principal.id().as_u128()),
        None => principal.id(),
    };
    app.limits.open_reads.take(holder, 1).ok_or_else(|| {
        Error::new(Code::RateLimited, "Too many reads are open; close some")
            .retry_after(Duration::from_secs(5))
    })
}
