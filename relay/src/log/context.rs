//! What the writers of all vaults share.

use std::time::{Duration, Instant};

use chrono::{DateTime, SubsecRound, Utc};

use super::{
    append_pool::AppendPool,
    cursor::Cursor,
    group::{Group, Outcomes},
    projection::Projection,
    row::Slice,
    tails::Tails,
};
use crate::{
    db::VaultId,
    error::{Error, Result},
};

const DEADLINE: Duration = Duration::from_secs(20);
const TIME_TRUSTED_FOR: Duration = Duration::from_secs(1);

pub struct Context {
    pub pool: sqlx::PgPool,
    pub append_pool: AppendPool,
    pub projection: &'static dyn Projection,
    pub tails: Tails,
}

/// Where a commit has left the log.
#[derive(Clone, Copy)]
pub struct Head {
    pub cursor: Cursor,
    stored_at: DateTime<Utc>,
    started: Instant,
}

impl Head {
    /// The database's time, reckoned from that of the commit. `None` once that is too long ago.
    pub fn time_now(self) -> Option<DateTime<Utc>> {
        let elapsed = self.started.elapsed();
        // Postgres keeps no more digits.
        (elapsed < TIME_TRUSTED_FOR).then(|| (self.stored_at + elapsed).trunc_subsecs(6))
    }
}

impl Context {
    /// Wakes the readers and answers the writers. Returns the new head, if rows were stored.
    pub fn finish(
        &self,
        vault: VaultId,
        group: Group,
        stored: Result<(Outcomes, Slice)>,
        started: Instant,
    ) -> Option<Head> {
        metrics::histogram!("hive_commit_duration_seconds").record(started.elapsed());
        match stored {
            Ok((outcomes, slice)) => {
                let stored_at = slice.rows.last().map(|row| row.stored_at);
                let cursor = self.tails.publish(vault, slice);
                group.answer(outcomes, cursor);
                stored_at.map(|stored_at| Head {
                    cursor,
                    stored_at,
                    started,
                })
            }
            Err(error) => {
                self.append_pool.forget();
                group.fail(&error);
                None
            }
        }
    }
}

pub async fn within_deadline<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(DEADLINE, work).await;
    outcome.unwrap_or_else(|_| Err(Error::busy("The database did not answer in time")))
}
