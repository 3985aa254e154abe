//! The connector that runs in the background.

use crate::{
    friction::conflicts::Sampler,
    platform::{files::FileVersion, signals},
};
mod checks;
mod every;
mod local;
mod notifications;
mod radar;
mod remote;
mod runs;

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    time::Duration,
};

use anyhow::Result;
use tokio::{runtime::Handle, sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{
    home::{Home, blobs, config, credentials::Credentials, pidfile, wakeup::Wakeup},
    outbound::channels::Channel,
    relay::{Remote, SharedPoll, token::Purpose},
    store::{self, problems, recovery},
    workstation::Workstation,
};

/// How often things are looked at in case an event was missed.
const RESCAN: Duration = Duration::from_secs(2);
const BLOB_PRUNING: Duration = Duration::from_secs(3_600);

/// What the connector's tasks share. It lasts until a setting changes.
pub struct Shared {
    pub workstation: Arc<Workstation>,
    /// Changes when there may be something to send or report.
    pub work: watch::Sender<()>,
    /// Changes when the radar has made a new summary.
    summaries: watch::Sender<()>,
    local_work: mpsc::SyncSender<()>,
    ending: CancellationToken,
    is_damaged: AtomicBool,
    conditions: Mutex<HashMap<String, Option<String>>>,
}

impl Shared {
    /// Shows a task's failure in `hive status` until it next succeeds.
    pub fn record<T>(&self, topic: &str, outcome: &Result<T>) {
        if outcome.as_ref().is_err_and(recovery::is_damage) {
            self.is_damaged.store(true, Ordering::SeqCst);
            return self.ending.cancel();
        }
        let message = outcome
            .as_ref()
            .err()
            .map(|error| recovery::explain(error, &self.workstation.home));
        let mut recorded = self
            .conditions
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if recorded.get(topic) != Some(&message) {
            match self
                .workstation
                .store
                .write_lazily(|db| problems::condition(db, topic, message.as_deref()))
            {
                Ok(()) => drop(recorded.insert(topic.into(), message)),
                Err(error) => {
                    tracing::error!("{}", recovery::explain(&error, &self.workstation.home))
                }
            }
        }
    }
}

/// Runs until it is told to stop, or its home is gone.
pub async fn run(home: &Home) -> Result<()> {
    let stop_requested = signals::stop_requested()?;
    signals::survive_oversized_writes()?;
    let _lock = pidfile::acquire(home)?;
    let stopping = CancellationToken::new();
    let stop = stopping.clone();
    tokio::spawn(async move {
        stop_requested.await;
        stop.cancel();
    });

    let mut last_failure = None;
    while !stopping.is_cancelled()
        && !pidfile::is_stop_requested(home)
        && !Credentials::relays(home).is_empty()
    {
        let Err(error) = run_until_changed(home, stopping.child_token()).await else {
            continue;
        };
        // A half-saved setting or a full disk passes, and nobody may be there to start it again.
        let failure = recovery::explain(&error, home);
        if last_failure.replace(failure.clone()) != Some(failure.clone()) {
            tracing::error!("{failure}");
        }
        stopping
            .run_until_cancelled(tokio::time::sleep(RESCAN))
            .await;
    }
    tracing::info!("stopped");
    Ok(())
}

async fn run_until_changed(home: &Home, ending: CancellationToken) -> Result<()> {
    let settings = || {
        let credentials = Credentials::relays(home)
            .into_iter()
            .map(|relay| Credentials::path(home, relay));
        credentials
            .chain([home.path(config::FILE)])
            .map(|file| FileVersion::of(&file))
            .collect::<Vec<_>>()
    };
    let loaded = settings();
    let before = FileVersion::of(&home.path(store::FILE));
    let mut workstation =
        match Workstation::open(home, Purpose::Connector).and_then(|workstation| {
            workstation
                .store
                .write_lazily(problems::clear_conditions)
                .map(|()| workstation)
        }) {
            Err(error) if recovery::is_damage(&error) => {
                return recovery::rebuild(home, before).map(drop);
            }
            workstation => workstation?,
        };
    for Remote { credentials, .. } in &workstation.remotes {
        tracing::info!(
            "connecting to {} as {}",
            credentials.relay.url,
            credentials.name
        );
    }
    blobs::move_earlier_bundles(home)?;
    let (local_work, local_wakes) = mpsc::sync_channel(1);
    let work = watch::Sender::new(());
    let wake = {
        let work = work.clone();
        let local_work = local_work.clone();
        move || {
            work.send_replace(());
            local_work.try_send(()).ok();
        }
    };
    workstation.store.wake_connector_with(wake.clone());
    let open_for_thread = || {
        let mut own = Workstation::open(home, Purpose::Command)?;
        own.store.wake_connector_with(wake.clone());
        anyhow::Ok(own)
    };
    let for_files = open_for_thread()?;
    let for_radar = open_for_thread()?;
    let state = FileVersion::of(&home.path(store::FILE));
    let shared = Arc::new(Shared {
        workstation: Arc::new(workstation),
        work,
        summaries: watch::Sender::new(()),
        local_work,
        ending,
        is_damaged: AtomicBool::new(false),
        conditions: Mutex::default(),
    });

    let wakeup = Wakeup::Connector.on_notify(home, wake.clone());
    let mut tasks = JoinSet::new();
    let files = shared.clone();
    tasks.spawn_blocking(move || local::run(&files, &for_files, &local_wakes));
    let radar = shared.clone();
    tasks.spawn_blocking(move || {
        Handle::current().block_on(
            radar
                .ending
                .run_until_cancelled(radar::run(&radar, &for_radar)),
        );
    });
    tasks.spawn(sample_conflicts(shared.clone()));
    tasks.spawn(prune_blobs(shared.clone()));
    for channel in Channel::all(&shared.workstation) {
        tasks.spawn(notifications::run(shared.clone(), channel));
    }
    for relay in &shared.workstation.remotes {
        let (shared_poll, poller) = SharedPoll::new(relay.vaults().count()).unzip();
        if let Some(poller) = poller {
            let workstation = shared.workstation.clone();
            let number = relay.number;
            tasks.spawn(async move {
                // Without a client every vault's first read fails, and says why.
                if let Ok(client) = workstation.remote(number).and_then(Remote::client) {
                    poller.run(client).await;
                }
            });
        }
        for vault in relay.vaults() {
            tasks.spawn(remote::run(
                shared.clone(),
                vault.clone(),
                shared_poll.clone(),
            ));
            tasks.spawn(runs::run(shared.clone(), vault));
        }
    }

    let mut work = shared.work.subscribe();
    let is_current = || {
        settings() == loaded
            && FileVersion::of(&home.path(store::FILE)).map(|now| now.inode)
                == state.map(|then| then.inode)
    };
    let mut outcome = Ok(());
    while is_current() && outcome.is_ok() && !pidfile::is_stop_requested(home) {
        tokio::select! {
            () = shared.ending.cancelled() => break,
            Some(Err(panic)) = tasks.join_next() => outcome = Err(panic.into()),
            _ = work.changed() => {}
            () = tokio::time::sleep(RESCAN) => shared.work.send_replace(()),
        }
    }
    shared.ending.cancel();
    wake();
    drop(wakeup);
    tasks.shutdown().await;

    let is_damaged = shared.is_damaged.load(Ordering::SeqCst);
    drop(shared);
    if is_damaged {
        recovery::rebuild(home, state).map(drop)
    } else {
        outcome
    }
}

/// A task of its own, since git can hang.
async fn sample_conflicts(shared: Arc<Shared>) {
    let mut sampler = Sampler::default();
    loop {
        let config = &shared.workstation.config;
        shared.record("checkouts", &checks::can_read_checkouts(config));
        shared.record("conflicts", &sampler.sample(&shared.workstation).await);
        tokio::time::sleep(RESCAN).await;
    }
}

async fn prune_blobs(shared: Arc<Shared>) {
    let Workstation { home, store, .. } = &*shared.workstation;
    loop {
        let needed = store.read(store::uploads::hashes);
        shared.record("blobs", &needed.map(|it| blobs::remove_all_but(home, &it)));
        tokio::time::sleep(BLOB_PRUNING).await;
    }
}
