//! Wakes an idle agent for an entry that is urgent or directed at it, and stops agents from waking
//! each other for ever.
//!
//! A wake is only a hint, since no host acknowledges one. The entry stays unread until it is shown.

use std::{fs::File, process::Command, time::Duration};

use anyhow::{Context, Result};
use hive_protocol::friction::REPLY_LOOP;

use super::session::Session;
use crate::{
    home::wakeup::Wakeup,
    hosts::{Host, IdleAgent, StartTurn, WakeMethod},
    inbound::fence,
    platform::{
        clock::{MINUTE, Millis},
        process::Process,
        program,
    },
    store::{
        Db, conversations, friction, inbox, problems,
        workers::{self, Wakes, Worker},
    },
    workstation::Workstation,
};

/// Turns that Hive starts or prolongs in a row, with no word from a person, before it stops.
const MAX_ROUNDS: u32 = 12;
/// A pause this long means that the turns were separate pieces of work.
const QUIET: Millis = 30 * MINUTE;
/// Lets a hook that fires at the same moment show the entry first.
const SETTLING: Duration = Duration::from_millis(250);
/// Longer than the waker of a conversation that has just ended takes to notice.
const TAKEOVER: Duration = Duration::from_millis(1_500);
const RETRY: Duration = Duration::from_secs(10);
/// It reaches the model as a person's prompt does, so it never holds another machine's text.
pub const HINT: &str = "Hive: an entry for you has arrived. If it is not shown here, read it with \
    Hive's inbox tool or `hive inbox`.";

/// The one process that waits on behalf of a worker.
pub struct Waker {
    workstation: Workstation,
    worker: Worker,
    _lock: File,
}

impl Waker {
    /// `None` if the worker has one. Hosts start one at each event, and do not merge them.
    pub async fn take_over(
        workstation: Workstation,
        worker: Worker,
        is_new_session: bool,
    ) -> Result<Option<Self>> {
        let lock = workstation.home.worker_lock_file("waker", worker.number)?;
        let locking = async {
            while lock.try_lock().is_err() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let timeout = if is_new_session {
            TAKEOVER
        } else {
            Duration::ZERO
        };
        let is_locked = tokio::time::timeout(timeout, locking).await.is_ok();
        Ok(is_locked.then_some(Self {
            workstation,
            worker,
            _lock: lock,
        }))
    }

    /// Returns true when the agent is to be woken, and false when there is no more waking to do.
    /// `is_busy` says whether a turn is running, whose hooks will show the entry anyway.
    pub async fn wait(
        &self,
        parent: Option<Process>,
        is_busy: impl Fn(&IdleAgent) -> bool,
    ) -> Result<bool> {
        let store = &self.workstation.store;
        let mut news = Wakeup::Readers.listen(&self.workstation.home);
        while let Some(idle_agent) = store
            .read(|db| self.idle_agent(db))?
            .filter(|_| parent.is_none_or(Process::is_running))
        {
            if store.read(|db| self.is_due(db))? && !is_busy(&idle_agent) {
                tokio::time::sleep(SETTLING).await;
                let take = |db: &Db| {
                    self.is_due(db)?
                        .then(|| take_round(db, &self.worker, true))
                        .transpose()
                };
                if let Some(is_allowed) = store.write(take)? {
                    return Ok(is_allowed);
                }
            }
            news.wait().await;
        }
        Ok(false)
    }

    /// Asks the host for a turn each time that one is due.
    pub async fn request_turns(
        &self,
        is_busy: fn(&IdleAgent) -> bool,
        start_turn: StartTurn,
    ) -> Result<()> {
        let store = &self.workstation.store;
        while self.wait(None, is_busy).await? {
            let Some(idle_agent) = store.read(|db| self.idle_agent(db))? else {
                break;
            };
            if let Err(error) = start_turn(&idle_agent, HINT).await {
                let message = format!("{} could not be woken: {error:#}", self.worker.id);
                store.write_lazily(|db| {
                    problems::event(db, "wake", &message)?;
                    // A turn that never began is no round.
                    let wakes = workers::wakes(db, &self.worker)?;
                    let rounds = wakes.rounds.saturating_sub(1);
                    workers::set_wakes(
                        db,
                        &self.worker,
                        Wakes {
                            pending: false,
                            rounds,
                            ..wakes
                        },
                    )
                })?;
                tokio::time::sleep(RETRY).await;
            }
        }
        Ok(())
    }

    /// `None` once the worker has finished.
    fn idle_agent(&self, db: &Db) -> Result<Option<IdleAgent>> {
        let worker = workers::find(db, &self.worker.vault, &self.worker.id)?;
        let Some(worker) = worker
            .filter(|worker| !worker.has_finished() && self.workstation.home.folder().exists())
        else {
            return Ok(None);
        };
        let (session, transcript) = conversations::current(db, &worker.id)?
            .map(|it| (it.session, it.transcript))
            .unwrap_or_default();
        Ok(Some(IdleAgent {
            session,
            transcript,
            process: worker.process,
        }))
    }

    fn is_due(&self, db: &Db) -> Result<bool> {
        Ok(!workers::wakes(db, &self.worker)?.pending
            && inbox::calls_for_turn(db, &inbox::reader(db, &self.worker)?)?)
    }
}

/// Starts the worker's waker in the background, if its host leaves that to Hive and none runs.
pub fn start_waker(
    session: &Session,
    host: &Host,
    parent: Option<Process>,
    is_new_session: bool,
) -> Result<()> {
    let Some(waking) = host
        .waking
        .as_ref()
        .filter(|it| matches!(it.method, WakeMethod::Request { .. }))
    else {
        return Ok(());
    };
    let home = &session.workstation.home;
    let has_waker = !is_new_session
        && home
            .worker_lock_file("waker", session.worker.number)?
            .try_lock()
            .is_err();
    if has_waker || parent.is_some_and(waking.is_headless) {
        return Ok(());
    }
    let mut waker = Command::new(program::own()?);
    waker.args([
        "hook",
        host.name,
        "--wake",
        "--as",
        session.worker.id.as_str(),
    ]);
    waker
        .args([
            "--vault",
            session.scope.vault.name().as_str(),
            "--relay",
            &session.scope.vault.relay().0.to_string(),
        ])
        .env("HIVE_HOME", home.folder());
    // The host waits for a hook's output to close, and ends its process group.
    program::start_in_own_group(&mut waker).context("cannot start the waker")
}

/// Whether entries may prolong a turn that is ending. One that a wake is about to begin was counted
/// then.
pub fn may_continue(session: &Session) -> Result<bool> {
    let worker = &session.worker;
    session
        .workstation
        .store
        .write(|db| Ok(workers::wakes(db, worker)?.pending || take_round(db, worker, false)?))
}

fn take_round(db: &Db, worker: &Worker, is_wake: bool) -> Result<bool> {
    let before = workers::wakes(db, worker)?;
    let was_quiet =
        before.rounds <= MAX_ROUNDS && before.last_at.is_none_or(|last| db.now() - last > QUIET);
    let rounds = if was_quiet {
        1
    } else {
        before.rounds.saturating_add(1)
    };
    if rounds == MAX_ROUNDS + 1 {
        friction::count(db, worker, REPLY_LOOP)?;
    }
    let is_allowed = rounds <= MAX_ROUNDS;
    workers::set_wakes(
        db,
        worker,
        Wakes {
            pending: is_wake && is_allowed,
            rounds,
            last_at: Some(db.now()),
        },
    )?;
    Ok(is_allowed)
}

/// Hosts pass on a wake, or the entries shown at a stop, as a prompt.
pub fn is_from_hive(prompt: &str) -> bool {
    prompt.contains(HINT) || prompt.contains(fence::CLOSING)
}

/// A person's prompt starts the count again.
pub fn record_prompt(session: &Session, prompt: &str) -> Result<()> {
    if is_from_hive(prompt) {
        clear_pending(session)
    } else {
        change(session, |_| Wakes::default())
    }
}

/// Any wake has run its course, so the next entry may raise another.
pub fn clear_pending(session: &Session) -> Result<()> {
    change(session, |wakes| Wakes {
        pending: false,
        ..wakes
    })
}

fn change(session: &Session, to: impl Fn(Wakes) -> Wakes) -> Result<()> {
    let store = &session.workstation.store;
    let worker = &session.worker;
    let before = store.read(|db| workers::wakes(db, worker))?;
    if to(before) == before {
        return Ok(());
    }
    store.write_lazily(|db| workers::set_wakes(db, worker, to(workers::wakes(db, worker)?)))
}
