//! Walks a log for one reader, waiting at its head.

use std::sync::Arc;

use hive_protocol::{limits, log::ReadQuery, problem::Code};
use tokio::{sync::watch, time::Instant};
use uuid::Uuid;

use super::{
    cursor::{Cursor, Extent},
    row::{Row, Slice},
    store,
    tail::Tail,
};
use crate::{
    access::Reader,
    allowance::Share,
    app::App,
    error::{Error, Result},
};

const DEFAULT_LIMIT: usize = 100;
/// How far one request looks past entries that are private to others.
const MOST_SKIPPED_PAGES: usize = 50;

pub struct Follower {
    pub position: Cursor,
    /// Rows up to here are not wanted. It is ahead of `position` only if `after` was beyond the head.
    pub floor: i64,
    limit: usize,
    app: App,
    reader: Reader,
    /// Absent for a read that does not wait, which must see what any relay has acknowledged.
    tail: Option<watch::Receiver<Option<Tail>>>,
    _slot: Share<Uuid>,
}

impl Follower {
    pub async fn start(app: App, reader: Reader, query: &ReadQuery, waits: bool) -> Result<Self> {
        let slot = app.limits.open_reads.take(reader.grant.id(), 1).ok_or_else(|| {
            Error::new(Code::RateLimited, "Too many reads are open; close some")
                .retry_after(std::time::Duration::from_secs(5))
        })?;
        let starts = [query.after.is_some(), query.cursor.is_some(), query.from.is_some(), query.last.is_some()];
        if starts.into_iter().filter(|given| *given).count() > 1 {
            return Err(Error::invalid("Give only one of after, cursor, from and last"));
        }
        let limit = match query.limit {
            Some(0) => return Err(Error::invalid("limit is at least 1")),
            limit => limit.unwrap_or(DEFAULT_LIMIT).min(limits::BATCH_ENTRIES),
        };
        let tail = waits.then(|| app.hub.subscribe(reader.vault.id));
        let remembered = |seq| tail.as_ref()?.borrow().as_ref()?.cursor_at(seq);
        if let Some(witness) = query.witness.as_deref().map(str::parse::<Cursor>).transpose()?
            && remembered(witness.seq) != Some(witness)
        {
            Box::pin(store::check_witness(&mut *app.pool.acquire().await?, reader.vault.id, witness)).await?;
        }
        let floor = query.after.map_or(0, |after| i64::try_from(after).unwrap_or(i64::MAX));
        let position = match (&query.cursor, query.after.and_then(|_| remembered(floor))) {
            (Some(cursor), _) => cursor.parse()?,
            (None, Some(cursor)) => cursor,
            (None, None) => Box::pin(locate(&app, &reader, query, floor)).await?,
        };
        Ok(Self { position, floor, limit, app, reader, tail, _slot: slot })
    }

    /// The next rows that the reader may see; none if the deadline passes or the relay is stopping.
    pub async fn next(&mut self, deadline: Instant) -> Result<(Vec<Arc<Row>>, Extent)> {
        let mut skipped_pages = 0;
        loop {
            let (slice, extent) = self.read().await?;
            self.position = slice.end();
            let mut rows = slice.rows;
            rows.retain(|row| row.seq > self.floor && row.is_visible_to(self.reader.machine_id()));
            if !rows.is_empty() || skipped_pages == MOST_SKIPPED_PAGES {
                return Ok((rows, extent));
            }
            if self.position.seq < extent.head.seq {
                skipped_pages += 1;
                continue;
            }
            let Some(tail) = &mut self.tail else { return Ok((rows, extent)) };
            tokio::select! {
                biased;
                refusal = self.reader.until_refused(&self.app) => return Err(refusal),
                () = tokio::time::sleep_until(deadline) => return Ok((rows, extent)),
                () = self.app.shutdown.cancelled() => return Ok((rows, extent)),
                _ = tail.changed() => {}
            }
        }
    }

    async fn read(&mut self) -> Result<(Slice, Extent)> {
        // A stream that always has more to send never waits, and must still end on revocation.
        self.reader.confirm(&self.app).await?;
        let remembered =
            self.tail.as_mut().and_then(|tail| tail.borrow_and_update().as_ref()?.read(self.position, self.limit));
        match remembered {
            Some(read) => Ok(read),
            // Boxed to keep the many readers that only wait small.
            None => Box::pin(store::read(&self.app.pool, self.reader.vault.id, self.position, self.limit)).await,
        }
    }
}

async fn locate(app: &App, reader: &Reader, query: &ReadQuery, after: i64) -> Result<Cursor> {
    let (vault, mut connection) = (reader.vault.id, app.pool.acquire().await?);
    let extent = store::extent(&mut *connection, vault).await?;
    let seq = match (query.from, query.last) {
        (Some(time), _) => store::last_before(&mut connection, vault, extent, time).await?,
        (_, Some(last)) => extent.head.seq.saturating_sub_unsigned(last).max(extent.pruned.seq),
        _ if after == 0 => extent.pruned.seq,
        _ => after.min(extent.head.seq),
    };
    Ok(store::cursor_at(&mut connection, vault, seq).await?.0)
}
