//! Walks a log for one reader, waiting at its head.

use std::sync::Arc;

use hive_protocol::{limits, log::ReadQuery, problem::Code};
use sqlx::PgPool;
use tokio::sync::watch;
use uuid::Uuid;

use super::{
    cursor::{Cursor, LogBounds},
    row::{Row, Slice},
    service::LogService,
    store,
    tail::Tail,
};
use crate::{
    db::VaultId,
    error::{Error, Result},
};

const DEFAULT_LIMIT: usize = 100;
/// How far one request looks past entries that are private to others.
const MAX_SKIPPED_PAGES: usize = 50;

pub struct LogReader {
    pub position: Cursor,
    /// Rows up to here are not wanted. It is ahead of `position` only if `after` was beyond the
    /// head.
    pub floor: i64,
    limit: usize,
    pool: PgPool,
    vault: VaultId,
    /// The machine whose private entries it may see.
    machine: Option<Uuid>,
    /// Absent for a read that does not wait, which must see what any relay has acknowledged.
    tail: Option<watch::Receiver<Option<Tail>>>,
}

impl LogReader {
    pub async fn start(
        log: &LogService,
        vault: VaultId,
        machine: Option<Uuid>,
        query: &ReadQuery,
        waits: bool,
    ) -> Result<Self> {
        let pool = log.pool().clone();
        let starts = [
            query.after.is_some(),
            query.cursor.is_some(),
            query.from.is_some(),
            query.last.is_some(),
        ];
        if starts.into_iter().filter(|given| *given).count() > 1 {
            return Err(Error::invalid(
                "Give only one of after, cursor, from and last",
            ));
        }
        let limit = match query.limit {
            Some(0) => return Err(Error::invalid("limit is at least 1")),
            limit => limit.unwrap_or(DEFAULT_LIMIT).min(limits::BATCH_ENTRIES),
        };
        let tail = waits.then(|| log.tails().subscribe(vault));
        let remembered = |seq| tail.as_ref()?.borrow().as_ref()?.cursor_at(seq);
        if let Some(witness) = query
            .witness
            .as_deref()
            .map(str::parse::<Cursor>)
            .transpose()?
            && remembered(witness.seq) != Some(witness)
        {
            let check =
                async { store::check_witness(&mut *pool.acquire().await?, vault, witness).await };
            Box::pin(check).await?;
        }
        let floor = query
            .after
            .map_or(0, |after| i64::try_from(after).unwrap_or(i64::MAX));
        let position = match (&query.cursor, query.after.and_then(|_| remembered(floor))) {
            (Some(cursor), _) => cursor.parse()?,
            (None, Some(cursor)) => cursor,
            (None, None) => Box::pin(locate(&pool, vault, query, floor)).await?,
        };
        Ok(Self {
            position,
            floor,
            limit,
            pool,
            vault,
            machine,
            tail,
        })
    }

    /// The next rows that the reader may see; none if there are none yet.
    pub async fn read(&mut self) -> Result<(Vec<Arc<Row>>, LogBounds)> {
        let mut skipped_pages = 0;
        loop {
            let (slice, bounds) = self.read_slice().await?;
            self.position = slice.end();
            let mut rows = slice.rows;
            rows.retain(|row| row.seq > self.floor && row.is_visible_to(self.machine));
            if !rows.is_empty()
                || skipped_pages == MAX_SKIPPED_PAGES
                || self.position.seq >= bounds.head.seq
            {
                return Ok((rows, bounds));
            }
            skipped_pages += 1;
        }
    }

    /// Returns when there may be more to read.
    pub async fn wait(&mut self) {
        match &mut self.tail {
            Some(tail) => drop(tail.changed().await),
            None => std::future::pending().await,
        }
    }

    async fn read_slice(&mut self) -> Result<(Slice, LogBounds)> {
        let remembered = self.tail.as_mut().and_then(|tail| {
            tail.borrow_and_update()
                .as_ref()?
                .read(self.position, self.limit)
        });
        match remembered {
            Some(read) => Ok(read),
            // Boxed to keep the many readers that only wait small.
            None => {
                Box::pin(store::read(
                    &self.pool,
                    self.vault,
                    self.position,
                    self.limit,
                ))
                .await
            }
        }
    }
}

async fn locate(pool: &PgPool, vault: VaultId, query: &ReadQuery, after: i64) -> Result<Cursor> {
    let mut connection = pool.acquire().await?;
    let bounds = store::bounds(&mut *connection, vault).await?;
    let seq = match (query.from, query.last) {
        (Some(time), _) => store::last_before(&mut connection, vault, bounds, time).await?,
        (_, Some(last)) => bounds
            .head
            .seq
            .saturating_sub_unsigned(last)
            .max(bounds.pruned.seq),
        _ if after == 0 => bounds.pruned.seq,
        _ => after.min(bounds.head.seq),
    };
    Ok(store::cursor_at(&mut connection, vault, seq).await?.0)
}

/// Another machine's private entry answers exactly as one that does not exist.
pub async fn find_visible(
    pool: &PgPool,
    vault: VaultId,
    machine: Option<Uuid>,
    id: Uuid,
) -> Result<Row> {
    let row = store::find(pool, vault, &[id])
        .await?
        .pop()
        .filter(|row| row.is_visible_to(machine));
    row.ok_or_else(|| {
        Error::new(
            Code::NotFound,
            "The vault holds no such entry; retention may have removed it",
        )
    })
}
