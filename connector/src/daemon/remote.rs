//! The connector's conversations with the relay about one vault: fetching, sending, reporting, and
//! keeping leases and worktrees in step.

use std::{
    pin::Pin,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use hive_protocol::{access::EpochQuery, capability, lease::Leases, presence::PresentDetail};
use tokio::sync::watch;
use uuid::Uuid;

use super::{RESCAN, Shared, checks, every::Every};
use crate::{
    coordination::{guard, questions},
    home::vault_id::VaultId,
    inbound::{notes, pull},
    outbound::{
        absence, access, leases,
        push::{Pushed, Pusher},
        redactions::RedactionHealer,
        report,
        tasks::HealingReporter,
        uploads,
    },
    radar::sharing,
    relay::{Failure, SharedPoll},
    store::{
        self, friction,
        problems::{self, FETCH, MEMBERSHIP, SEND},
    },
    workstation::Workstation,
};

/// A third of the time that a presence lasts.
const HEARTBEAT: Duration = Duration::from_secs(30);
/// Behind a load balancer, an upgrade of the relay need not break the connection.
const VERSION_CHECK: Duration = Duration::from_secs(3_600);
/// Gathers a burst of changes into one report.
const REPORT_SPACING: Duration = Duration::from_millis(200);

pub async fn run(shared: Arc<Shared>, vault: VaultId, shared_poll: Option<SharedPoll>) {
    let (live_epoch, live_epochs) = watch::channel(None);
    tokio::join!(
        fetch_entries(&shared, &vault, &live_epoch, shared_poll.as_ref()),
        exchange_live_state(&shared, &vault, live_epochs),
        send_entries(&shared, &vault),
        send_blobs(&shared, &vault),
        send_reports(&shared, &vault)
    );
}

/// Records how each attempt went, and waits after a failure: longer each time, with jitter.
struct Retry<'a> {
    shared: &'a Shared,
    topic: String,
    delays: Option<ExponentialBackoff>,
}

impl<'a> Retry<'a> {
    fn new(shared: &'a Shared, task: &str, vault: &VaultId) -> Self {
        Self {
            shared,
            topic: problems::topic(task, vault),
            delays: None,
        }
    }

    async fn after<T>(&mut self, outcome: Result<T>) -> Option<T> {
        self.shared.record(&self.topic, &outcome);
        let error = match outcome {
            Ok(value) => {
                self.delays = None;
                return Some(value);
            }
            Err(error) => error,
        };
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(3));
        let delay = self
            .delays
            .get_or_insert_with(|| backoff.with_jitter().without_max_times().build())
            .next()
            .unwrap_or(RESCAN);
        let asked = match error.downcast_ref() {
            Some(Failure::Refused { retry_after, .. }) => retry_after.unwrap_or_default(),
            _ => Duration::ZERO,
        };
        tokio::time::sleep(delay.max(asked)).await;
        None
    }
}

/// `live_epoch` is `None` while the relay is out of reach, or too old to have one.
async fn fetch_entries(
    shared: &Shared,
    vault: &VaultId,
    live_epoch: &watch::Sender<Option<Uuid>>,
    shared_poll: Option<&SharedPoll>,
) {
    let workstation = &shared.workstation;
    let mut retry = Retry::new(shared, FETCH, vault);
    let mut is_connected = false;
    let mut can_share_poll = false;
    let mut access_epoch = Uuid::nil();
    let mut known_records = None;
    let mut version_checks = Every::new(VERSION_CHECK);
    loop {
        let step = async {
            let records = workstation.routes(vault)?.known_records();
            if !is_connected || records != known_records {
                pull::retry_unreadable(workstation, vault).await?;
                known_records = records;
            }
            // The first request does not wait, so that the end of an outage shows at once.
            let wait_seconds = if is_connected {
                workstation.config.poll().as_secs()
            } else {
                0
            };
            let known = EpochQuery {
                access_epoch: Some(access_epoch),
                live_epoch: Some(live_epoch.borrow().unwrap_or_default()),
            };
            let poll = shared_poll.filter(|_| is_connected && can_share_poll);
            let outcome = pull::pull(workstation, vault, wait_seconds, known, poll).await;
            let live = outcome.as_ref().ok().and_then(|epochs| epochs.live_epoch);
            live_epoch.send_if_modified(|known| std::mem::replace(known, live) != live);
            if let Some(current) = outcome?
                .access_epoch
                .filter(|it| *it != access_epoch || !is_connected)
            {
                access::exchange(workstation, vault).await?;
                access_epoch = current;
            }
            notes::fetch(workstation, vault, !is_connected).await?;
            if version_checks.is_due() || !is_connected {
                let remote = workstation.remote(vault.relay())?;
                let version = remote.client()?.transport.health().await?.version;
                let topic = problems::topic("version", vault);
                let outcome = checks::is_up_to_date(&workstation.home, remote, &version);
                shared.record(&topic, &outcome);
                can_share_poll = shared_poll.is_some()
                    && workstation.routes(vault)?.has(capability::READS).await?;
            }
            if !is_connected {
                workstation.store.write_lazily(|db| {
                    friction::report_recent_again(db, vault)?;
                    store::uploads::offer_again(db, vault)
                })?;
            }
            Ok(())
        };
        let outcome: Result<()> = step.await;
        let refusal = outcome
            .as_ref()
            .err()
            .and_then(|error| error.downcast_ref::<Failure>());
        let membership = refusal
            .filter(|it| it.is_machine_refused())
            .map_or(Ok(()), |refusal| {
                Err(workstation
                    .routes(vault)?
                    .for_agents(refusal.clone())
                    .into())
            });
        shared.record(&problems::topic(MEMBERSHIP, vault), &membership);
        is_connected = retry.after(outcome).await.is_some();
    }
}

/// Copies the vault's leases and worktrees whenever they change, and shares this machine's.
async fn exchange_live_state(
    shared: &Shared,
    vault: &VaultId,
    mut epochs: watch::Receiver<Option<Uuid>>,
) {
    let workstation = &shared.workstation;
    let mut summaries = shared.summaries.subscribe();
    let mut retry = Retry::new(shared, "worktrees", vault);
    let mut copies = Every::new(HEARTBEAT * 2);
    let mut copied = None;
    loop {
        summaries.mark_unchanged();
        let epoch = *epochs.borrow_and_update();
        let step = async {
            let routes = workstation.routes(vault)?;
            if epoch.is_none() {
                copied = None;
                return Ok(());
            }
            if copies.is_due() || copied != epoch {
                copied = None;
                let Leases { leases } = routes.leases().await?;
                workstation
                    .store
                    .write_lazily(|db| store::leases::replace(db, vault, &leases))?;
                sharing::fetch(workstation, vault, routes).await?;
                copied = epoch;
            }
            sharing::publish(workstation, vault, routes).await
        };
        if retry.after(step.await).await.is_some() {
            tokio::select! {
                _ = epochs.changed() => {}
                _ = summaries.changed() => {}
                () = tokio::time::sleep(RESCAN) => {}
            }
        }
    }
}

async fn send_entries(shared: &Shared, vault: &VaultId) {
    let mut work = shared.work.subscribe();
    let mut pusher = Pusher::default();
    let mut retry = Retry::new(shared, SEND, vault);
    loop {
        work.mark_unchanged();
        match retry
            .after(pusher.push(&shared.workstation, vault).await)
            .await
        {
            Some(Pushed::Nothing) => drop(work.changed().await),
            Some(Pushed::Deferred) => tokio::time::sleep(RESCAN / 2).await,
            Some(Pushed::Some) | None => {}
        }
    }
}

async fn send_blobs(shared: &Shared, vault: &VaultId) {
    let mut work = shared.work.subscribe();
    let mut retry = Retry::new(shared, "files", vault);
    loop {
        work.mark_unchanged();
        match retry
            .after(uploads::send_due(&shared.workstation, vault).await)
            .await
        {
            Some(Pushed::Nothing) => {
                tokio::time::sleep(REPORT_SPACING).await;
                work.changed().await.ok();
            }
            Some(Pushed::Deferred) => tokio::time::sleep(RESCAN / 2).await,
            Some(Pushed::Some) | None => {}
        }
    }
}

async fn send_reports(shared: &Shared, vault: &VaultId) {
    let workstation = &shared.workstation;
    let mut work = shared.work.subscribe();
    let mut retry = Retry::new(shared, "report", vault);
    let mut presence = Presence {
        announced: None,
        next_beat: Instant::now(),
    };
    let mut healing = HealingReporter::default();
    let mut redactions = RedactionHealer::default();
    loop {
        work.mark_unchanged();
        let is_beat = Instant::now() >= presence.next_beat;
        let counters = async {
            if is_beat
                || workstation
                    .store
                    .read(|db| friction::has_unreported(db, vault))?
            {
                report::friction(workstation, vault).await?;
            }
            Ok(())
        };
        let reports: [Report; _] = [
            Box::pin(redactions.heal(workstation, vault)),
            Box::pin(async { guard::tell_holders(workstation, vault) }),
            Box::pin(async { questions::tell_askers(workstation, vault) }),
            Box::pin(healing.report(workstation, vault)),
            Box::pin(leases::withdraw_abandoned(workstation, vault)),
            Box::pin(presence.report(workstation, vault, is_beat)),
            Box::pin(report::reads(workstation, vault)),
            Box::pin(counters),
            Box::pin(leases::free_those_of_finished(workstation, vault)),
            Box::pin(report::expiries(workstation, vault)),
            Box::pin(absence::check(workstation, vault)),
        ];
        let outcome = make_each(reports).await;
        if outcome.is_err() && is_beat {
            presence.next_beat = Instant::now();
        }
        if retry.after(outcome).await.is_some() {
            tokio::time::sleep(REPORT_SPACING).await;
            work.changed().await.ok();
        }
    }
}

type Report<'a> = Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>>;

/// One that fails holds up no other, unless none of them can get through. Returns the first
/// failure.
async fn make_each(reports: impl IntoIterator<Item = Report<'_>>) -> Result<()> {
    let stops_all = |failure: &Failure| failure.code().is_none() || failure.is_machine_refused();
    let mut outcome = Ok(());
    for report in reports {
        match report.await {
            Err(error) if error.downcast_ref().is_some_and(stops_all) => return Err(error),
            this => outcome = outcome.and(this),
        }
    }
    outcome
}

struct Presence {
    /// The workers of the last report, less how long each had been idle.
    announced: Option<Vec<PresentDetail>>,
    next_beat: Instant,
}

impl Presence {
    async fn report(
        &mut self,
        workstation: &Workstation,
        vault: &VaultId,
        is_beat: bool,
    ) -> Result<()> {
        let workers = report::present(workstation, vault)?;
        let mut shape = workers.clone();
        shape.iter_mut().for_each(|it| it.present.idle_seconds = 0);
        let has_changed = self.announced.as_ref() != Some(&shape);
        if has_changed || (is_beat && !workers.is_empty()) {
            report::presence(workstation, vault, workers).await?;
            self.announced = Some(shape);
        }
        if has_changed || is_beat {
            // A worker that has just come shows in the open hour's presence within seconds.
            self.next_beat = Instant::now()
                + if has_changed {
                    RESCAN * 3 / 4
                } else {
                    HEARTBEAT
                };
        }
        Ok(())
    }
}
