//! Connections kept for appends.
//!
//! The shared pool pings each connection that comes back and hands them out in rotation, so a
//! commit would cost a second round trip and land on the backend with the coldest caches.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use sqlx::{Connection, PgConnection, PgPool};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{
    db::TRUSTED_WHILE_IDLE,
    error::{Error, Result},
    limits::lock,
};

const CONNECTIONS: usize = 6;
const UNUSED_LIFETIME: Duration = Duration::from_secs(60);
/// Postgres would otherwise plan the append afresh for every small group, which costs more than
/// running it. The one plan must stay good as the tables grow, so it may not scan them.
const SETTINGS: &str = "set plan_cache_mode = force_generic_plan; set enable_seqscan = off";

pub struct AppendPool {
    pool: PgPool,
    turns: Semaphore,
    /// With the time each came back, the latest last.
    idle: Mutex<Vec<(PgConnection, Instant)>>,
}

/// Dropping it closes the connection, which is right after an error or a missed deadline.
pub struct AppendConnection<'a> {
    pub connection: PgConnection,
    append_pool: &'a AppendPool,
    _turn: SemaphorePermit<'a>,
}

impl AppendPool {
    pub fn new(pool: PgPool) -> Self {
        Self {
            pool,
            turns: Semaphore::new(CONNECTIONS),
            idle: Mutex::default(),
        }
    }

    pub async fn take(&self) -> Result<AppendConnection<'_>> {
        let timeout = self.pool.options().get_acquire_timeout();
        tokio::time::timeout(timeout, self.wait_for_one())
            .await
            .map_err(|_| sqlx::Error::PoolTimedOut)?
    }

    async fn wait_for_one(&self) -> Result<AppendConnection<'_>> {
        let _turn = self.turns.acquire().await.map_err(Error::internal)?;
        while let Some((mut connection, since)) = self.latest() {
            if since.elapsed() < TRUSTED_WHILE_IDLE || connection.ping().await.is_ok() {
                return Ok(AppendConnection {
                    connection,
                    append_pool: self,
                    _turn,
                });
            }
        }
        let mut connection = self.pool.acquire().await?.detach();
        sqlx::raw_sql(SETTINGS).execute(&mut connection).await?;
        Ok(AppendConnection {
            connection,
            append_pool: self,
            _turn,
        })
    }

    fn latest(&self) -> Option<(PgConnection, Instant)> {
        let mut idle = lock(&self.idle);
        idle.retain(|(_, since)| since.elapsed() < UNUSED_LIFETIME);
        idle.pop()
    }

    /// What broke one connection has probably broken the rest.
    pub fn forget(&self) {
        lock(&self.idle).clear();
    }
}

impl AppendConnection<'_> {
    pub fn give_back(self) {
        lock(&self.append_pool.idle).push((self.connection, Instant::now()));
    }
}
