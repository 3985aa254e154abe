//! Jobs on a timer. Every relay runs them all, and each is safe to run twice at once.
//!
//! A failure stays with the job, the vault and the item that it happened in.

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::Mutex,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};
use hive_protocol::problem::Code;
use uuid::Uuid;

use crate::{
    access, blobs,
    db::VaultId,
    error::{Error, Result},
    friction, leases,
    limits::lock,
    log::{self, Overdue, VaultTransaction},
    people, redactions, runs,
    state::App,
    tasks::{self, handoffs, stranded},
    worktrees,
};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3_600);
/// How long an item is left alone after a failure that trying again will not mend.
const AFTER_FAILURE: Duration = Duration::from_secs(60);
const VAULTS_AT_ONCE: usize = 2;

pub async fn run(app: App) {
    let pool = &app.pool;
    let retention = app.settings.retention;
    // Retention is overshot by at most a tenth, or by a minute.
    let pruning = (retention / 10).clamp(SECOND, 60 * SECOND);
    let overdue_leases = Deadlines::new(&app, |transaction, _| leases::expire(transaction).boxed());
    let overdue_handoffs = Deadlines::new(&app, |it, id| handoffs::expire(it, id).boxed());
    let stranded_tasks = Deadlines::new(&app, |it, id| stranded::reclaim(it, id).boxed());
    let overdue_runs = Deadlines::new(&app, |it, id| runs::pass_deadline(it, id).boxed());
    tokio::join!(
        every(SECOND, "recording contact", || app.last_seen.flush(pool)),
        every(SECOND, "retiring machines", || {
            access::machines::retire_idle(pool, &app.limits, &app.last_seen)
        }),
        every(SECOND, "leases' ends", || {
            overdue_leases.pass(leases::overdue(pool))
        }),
        every(SECOND, "handoffs' deadlines", || {
            overdue_handoffs.pass(handoffs::overdue(pool, app.longest_overdue()))
        }),
        every(SECOND, "stranded tasks", || {
            stranded_tasks.pass(stranded::overdue(&app))
        }),
        every(SECOND, "runs' deadlines", || {
            overdue_runs.pass(runs::overdue(pool, app.longest_overdue()))
        }),
        every(pruning, "old entries", || log::retention::prune(
            pool, retention
        )),
        every(pruning, "old tasks", || tasks::store::prune(
            pool, retention
        )),
        every(pruning, "old blobs", || blobs::collect(pool)),
        every(HOUR, "old redactions", || redactions::end_old_waits(pool)),
        every(HOUR, "old questions", || people::prune(pool, retention)),
        every(pruning, "old runs", || runs::store::prune(pool, retention)),
        every(HOUR, "old receipts", || log::retention::prune_reads(pool)),
        every(HOUR, "old withdrawals", || leases::forget_old_withdrawals(
            pool
        )),
        every(HOUR, "old refusals", || friction::contention::prune(pool)),
        every(HOUR, "old conflicts", || friction::conflicts::prune(pool)),
        every(60 * SECOND, "old worktrees", || worktrees::prune(pool)),
        every(HOUR, "old access changes", || access::epoch::prune(pool)),
        every(HOUR, "old counters", || friction::prune(pool)),
        every(5 * SECOND, "tidying", || tidy(&app)),
    );
}

async fn tidy(app: &App) -> Result<()> {
    app.metrics.run_upkeep();
    app.limits.failed_enrolments.forget_settled(Instant::now());
    app.limits
        .entries
        .iter()
        .for_each(|limit| limit.forget_settled(Instant::now()));
    app.authenticator.forget_stale();
    Ok(())
}

async fn every<F: Future<Output = Result<()>>>(period: Duration, job: &str, work: impl Fn() -> F) {
    loop {
        tokio::time::sleep(period).await;
        if let Err(error) = without_panic(work()).await {
            tracing::debug!(%error, job, "postponed");
        }
    }
}

async fn without_panic(work: impl Future<Output = Result<()>>) -> Result<()> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(Error::internal("a job panicked")))
}

type Expire = for<'a> fn(&'a mut VaultTransaction, Uuid) -> BoxFuture<'a, Result<()>>;

/// One kind of deadline.
struct Deadlines<'a> {
    app: &'a App,
    expire: Expire,
    failed_at: Mutex<HashMap<(VaultId, Uuid), Instant>>,
}

impl<'a> Deadlines<'a> {
    fn new(app: &'a App, expire: Expire) -> Self {
        Self {
            app,
            expire,
            failed_at: Mutex::default(),
        }
    }

    /// `overdue` lists each vault's items together.
    async fn pass(&self, overdue: impl Future<Output = Result<Vec<Overdue>>>) -> Result<()> {
        let overdue = overdue.await?;
        lock(&self.failed_at).retain(|_, at| at.elapsed() < AFTER_FAILURE);
        let vaults = overdue.chunk_by(|one, next| one.vault.id == next.vault.id);
        let passes: Vec<_> = vaults.map(|items| self.pass_in_vault(items)).collect();
        stream::iter(passes)
            .buffer_unordered(VAULTS_AT_ONCE)
            .count()
            .await;
        Ok(())
    }

    async fn pass_in_vault(&self, items: &[Overdue]) {
        for Overdue { vault, item } in items {
            let item = item.unwrap_or_default();
            if lock(&self.failed_at).contains_key(&(vault.id, item)) {
                continue;
            }
            let work = async {
                let mut transaction = self.app.log.begin_briefly(vault).await?;
                (self.expire)(&mut transaction, item).await?;
                self.app.log.commit(transaction).await
            };
            match without_panic(work).await {
                Ok(()) => {}
                Err(error) if error.code() == Code::Unavailable => return,
                Err(_) => {
                    tracing::error!(vault = %vault.name, %item, "a deadline could not be applied");
                    lock(&self.failed_at).insert((vault.id, item), Instant::now());
                }
            }
        }
    }
}
