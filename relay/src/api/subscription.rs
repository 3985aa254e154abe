//! One open read of a log. It ends when its caller loses the right to read, or the relay stops.

use std::{sync::Arc, time::Duration};

use hive_protocol::{log::ReadQuery, problem::Code};
use tokio::time::Instant;
use uuid::Uuid;

use super::auth::Reader;
use crate::{
    error::{Error, Result},
    limits::Permit,
    log::{LogBounds, LogReader, Row},
    state::App,
};

pub struct Subscription {
    pub log_reader: LogReader,
    app: App,
    reader: Reader,
    _slot: Permit<Uuid>,
}

impl Subscription {
    pub async fn start(app: App, reader: Reader, query: &ReadQuery, waits: bool) -> Result<Self> {
        let slot = app
            .limits
            .open_reads
            .take(slot_holder(&reader), 1)
            .ok_or_else(|| {
                Error::new(Code::RateLimited, "Too many reads are open; close some")
                    .retry_after(Duration::from_secs(5))
            })?;
        let log_reader =
            LogReader::start(&app.log, reader.vault.id, reader.machine_id(), query, waits).await?;
        Ok(Self {
            log_reader,
            app,
            reader,
            _slot: slot,
        })
    }

    /// The next rows that the reader may see; none if the deadline passes or the relay is stopping.
    pub async fn next(&mut self, deadline: Instant) -> Result<(Vec<Arc<Row>>, LogBounds)> {
        loop {
            // A stream that always has more to send never waits, and must still end on revocation.
            self.reader.confirm(&self.app).await?;
            let (rows, bounds) = self.log_reader.read().await?;
            if !rows.is_empty()
                || self.log_reader.position.seq < bounds.head.seq
                || deadline <= Instant::now()
            {
                return Ok((rows, bounds));
            }
            tokio::select! {
                biased;
                refusal = self.reader.until_refused(&self.app) => return Err(refusal),
                () = tokio::time::sleep_until(deadline) => return Ok((rows, bounds)),
                () = self.app.shutdown.cancelled() => return Ok((rows, bounds)),
                () = self.log_reader.wait() => {}
            }
        }
    }
}

/// A machine that holds a slot counts as alive. A browser tab must not make it look so, and so its
/// sessions share an id of their own.
fn slot_holder(reader: &Reader) -> Uuid {
    let id = reader.principal.id();
    match reader.principal.session {
        Some(_) => Uuid::from_u128(!id.as_u128()),
        None => id,
    }
}
