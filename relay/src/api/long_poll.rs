//! A read that may wait for its page.
//!
//! A relay's memory goes mostly to the requests that are waiting. So all that one does besides
//! waiting is boxed, and takes no room meanwhile.

use std::{io::Write, sync::Arc, time::Duration};

use axum::Extension;
use chrono::Utc;
use futures_util::future::select_all;
use hive_protocol::{access::EpochQuery, limits, log::ReadQuery};
use tokio::{sync::watch, time::Instant};
use uuid::Uuid;

use super::{auth::Reader, subscription::Subscription};
use crate::{
    error::{Error, Result},
    log::{LogBounds, Row},
    server::Parking,
    state::App,
    tasks::restores,
};

pub struct LongPoll {
    pub subscription: Subscription,
    known: EpochQuery,
    live_epochs: Option<watch::Receiver<Uuid>>,
    deadline: Instant,
    /// Cleared once the machine's place has been recorded.
    is_ack: bool,
}

impl LongPoll {
    pub async fn start(
        app: &App,
        reader: Reader,
        query: ReadQuery,
        known: EpochQuery,
    ) -> Result<Self> {
        let wait = Duration::from_secs(query.wait.unwrap_or(0).min(limits::WAIT_SECONDS));
        let vault = reader.vault.id;
        let machine = reader.machine_id();
        let started = Subscription::start(app, reader, &query, !wait.is_zero()).await;
        let subscription = restores::watch(&app.pool, vault, machine, started).await?;
        let live_epochs = match known.live_epoch {
            Some(_) => Some(app.live_epochs.subscribe(vault).await?),
            None => None,
        };
        Ok(Self {
            subscription,
            known,
            live_epochs,
            deadline: Instant::now() + wait,
            is_ack: query.ack == Some(true),
        })
    }

    /// The page as JSON, unless it would be empty and there is reason to wait.
    pub async fn page_if_due(&mut self, app: &App) -> Result<Option<Vec<u8>>> {
        let vault = self.subscription.reader.vault.id;
        let machine = self.subscription.reader.machine_id();
        let start = self.subscription.log_reader.position;
        let read = self.subscription.read(app).await;
        let (rows, bounds) = restores::watch(&app.pool, vault, machine, read).await?;
        let end = self.subscription.log_reader.position;
        // Recorded once the cursor has proved good, and before the wait.
        if let Some(machine) = machine.filter(|_| std::mem::take(&mut self.is_ack)) {
            let held = if rows.is_empty() { end } else { start };
            app.last_seen.fetched(vault, machine, held.seq);
        }
        let epochs = EpochQuery {
            access_epoch: (self.known.access_epoch)
                .map(|known| app.authenticator.epoch().unwrap_or(known)),
            live_epoch: (self.live_epochs.as_mut()).map(|epochs| *epochs.borrow_and_update()),
        };
        let is_due = !rows.is_empty()
            || end.seq < bounds.head.seq
            || epochs != self.known
            || self.deadline <= Instant::now()
            || app.shutdown.is_cancelled();
        is_due.then(|| self.page(&rows, bounds, epochs)).transpose()
    }

    fn page(&self, rows: &[Arc<Row>], bounds: LogBounds, epochs: EpochQuery) -> Result<Vec<u8>> {
        let sizes = rows.iter().map(|row| row.new_row.payload.len() + 200);
        let mut page = Vec::with_capacity(sizes.sum::<usize>() + 300);
        begin_page(&mut page, rows.iter().map(AsRef::as_ref))?;
        let cursor = self.subscription.log_reader.position;
        let next = cursor.seq.max(self.subscription.log_reader.floor);
        let head = bounds.head.seq;
        let oldest = bounds.pruned.seq + 1;
        let now = Utc::now();
        let mut finish = || {
            write!(page, r#","next":{next},"cursor":"{cursor}","head":{head}"#)?;
            if let Some(epoch) = epochs.access_epoch {
                write!(page, r#","access_epoch":"{epoch}""#)?;
            }
            if let Some(epoch) = epochs.live_epoch {
                write!(page, r#","live_epoch":"{epoch}""#)?;
            }
            write!(page, r#","oldest":{oldest},"now":"{now:?}"}}"#)
        };
        finish().map_err(Error::internal)?;
        Ok(page)
    }

    async fn changed(&mut self) {
        let live_change = async { self.live_epochs.as_mut()?.changed().await.ok() };
        tokio::select! {
            () = self.subscription.changed() => {}
            Some(()) = live_change => {}
        }
    }
}

/// Returns when one of the pages may have become due.
pub async fn wait_for_any(app: &App, polls: &mut [LongPoll], parking: Option<Extension<Parking>>) {
    if let Some(Extension(parking)) = parking {
        parking.park();
    }
    let times = polls
        .iter()
        .map(|poll| poll.subscription.wake_time(poll.deadline));
    let Some(earliest) = times.min() else {
        return;
    };
    tokio::select! {
        _ = select_all(polls.iter_mut().map(|poll| Box::pin(poll.changed()))) => {}
        () = tokio::time::sleep_until(earliest) => {}
        () = app.shutdown.cancelled() => {}
    }
}

/// Leaves the object open for more members.
pub fn begin_page<'a>(page: &mut Vec<u8>, rows: impl Iterator<Item = &'a Row>) -> Result<()> {
    page.extend_from_slice(br#"{"entries":["#);
    for (index, row) in rows.enumerate() {
        if index > 0 {
            page.push(b',');
        }
        row.write_json(page)?;
    }
    page.push(b']');
    Ok(())
}
