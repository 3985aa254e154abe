//! Wakes an idle agent for an entry directed at it, and stops agents from waking each other for ever.
//!
//! A wake is only a hint, since no host acknowledges one. The entry stays unread until it is shown.

use std::time::Duration;

use anyhow::Result;
use hive_protocol::friction::REPLY_LOOP;

use crate::{
    home::bell::Bell,
    store::{
        Db, friction, inbox,
        workers::{self, Wakes},
    },
    system::clock::{MINUTE, Millis, now},
    worker::session::Session,
};

/// Turns that Hive starts or prolongs in a row, with no word from a person, before it stops.
const MOST_ROUNDS: u32 = 12;
/// A pause this long means that the turns were separate pieces of work.
const QUIET: Millis = 30 * MINUTE;
/// Lets a hook that fires at the same moment show the entry first.
const SETTLING: Duration = Duration::from_millis(250);
const REASON: &str = "Hive: an entry for you has arrived. Read it with Hive's inbox tool, or run `hive inbox`.";

/// Returns the reason once there is one, or `None` if this process has no waking to do.
pub async fn wait(session: &Session) -> Result<Option<String>> {
    let station = &session.station;
    // The host starts one of these each time the agent stops, and does not merge them.
    let turn = station.home.worker_lock_file("waker", session.worker.number)?;
    if turn.try_lock().is_err() {
        return Ok(None);
    }
    let is_due =
        |db: &Db| Ok(!workers::wakes(db, &session.worker)?.pending && inbox::has_directed(db, &session.reader(db)?)?);
    let mut news = Bell::News.listen(&station.home);
    while !session.worker.has_finished() && station.home.folder().exists() {
        if station.store.read(is_due)? {
            tokio::time::sleep(SETTLING).await;
            if let Some(wakes) =
                station.store.write(|db| is_due(db)?.then(|| take_round(session, db, true)).transpose())?
            {
                Bell::Work.ring(&station.home);
                return Ok(wakes.then(|| REASON.into()));
            }
        }
        news.wait().await;
    }
    Ok(None)
}

/// Whether entries may prolong a turn that is ending. One that a wake began was counted then.
pub fn may_continue(session: &Session) -> Result<bool> {
    session.station.store.write(|db| {
        if workers::wakes(db, &session.worker)?.pending { Ok(true) } else { take_round(session, db, false) }
    })
}

fn take_round(session: &Session, db: &Db, is_wake: bool) -> Result<bool> {
    let before = workers::wakes(db, &session.worker)?;
    let was_quiet = before.rounds <= MOST_ROUNDS && before.last_at.is_none_or(|last| now() - last > QUIET);
    let rounds = if was_quiet { 1 } else { before.rounds.saturating_add(1) };
    if rounds == MOST_ROUNDS + 1 {
        friction::count(db, &session.worker, REPLY_LOOP)?;
    }
    let is_allowed = rounds <= MOST_ROUNDS;
    workers::set_wakes(db, &session.worker, Wakes { pending: is_wake && is_allowed, rounds, last_at: Some(now()) })?;
    Ok(is_allowed)
}

/// A person's prompt starts the count again. The host may also pass a wake on as a prompt.
pub fn prompted(session: &Session, prompt: &str) -> Result<()> {
    if prompt.contains(REASON) { Ok(()) } else { change(session, |_| Wakes::default()) }
}

/// The turn has ended with nothing to show, so any wake has run its course.
pub fn settled(session: &Session) -> Result<()> {
    change(session, |wakes| Wakes { pending: false, ..wakes })
}

fn change(session: &Session, to: impl Fn(Wakes) -> Wakes) -> Result<()> {
    let (store, worker) = (&session.station.store, &session.worker);
    let before = store.read(|db| workers::wakes(db, worker))?;
    if to(before) == before {
        Ok(())
    } else {
        store.write_lazily(|db| workers::set_wakes(db, worker, to(workers::wakes(db, worker)?)))
    }
}
