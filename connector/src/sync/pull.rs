//! Fetches a vault's log and its notes.

use std::sync::Arc;

use anyhow::Result;
use chrono::{DateTime, Utc};
use hive_protocol::{
    limits,
    log::{Page, ReadQuery},
    names::{Kind, VaultName},
    note::NotePage,
    problem::Code,
    terminal::counted,
};

use super::rewind;
use crate::{
    client::{Failure, in_vault},
    delivery::notice,
    home::bell::Bell,
    station::Station,
    store::{
        Db, inbox, journal, notes,
        outbox::{self, Posted},
        problems, recovery,
        routing::{self, Envelope, Reader},
        upkeep::MEMORY,
        vaults::{self, Progress},
        workers,
    },
    system::clock::{now, time},
};

/// Under the 30 seconds after which many proxies give up on a request.
pub const POLL_SECONDS: u64 = 25;
/// A backlog is fetched this many pages at a time. The pause between stretches lets other writers at the state.
const STRETCH_PAGES: usize = 10;

type Answer = Result<Page, Failure>;

/// Fetches what is new, waiting up to `wait_seconds` for it. Returns whether anything changed here.
pub async fn pull(station: &Arc<Station>, vault: &VaultName, wait_seconds: u64) -> Result<bool> {
    let (progress, start) = station.store.read(|db| Ok((vaults::progress(db, vault)?, start(station, db, vault)?)))?;
    let (client, path) = (station.client()?, in_vault(vault, "entries"));
    let following = |cursor| ReadQuery {
        cursor,
        witness: progress.witness.clone(),
        limit: Some(limits::BATCH_ENTRIES),
        ..ReadQuery::default()
    };
    // Only this request acknowledges: the later ones name a cursor that is not stored yet.
    let first = ReadQuery {
        from: progress.cursor.is_none().then_some(start),
        wait: Some(wait_seconds),
        ack: Some(true),
        ..following(progress.cursor.clone())
    };
    let (mut answer, mut changed): (Answer, _) = (client.get(&path, &first).await, false);
    for _ in 1..STRETCH_PAGES {
        let Some(page) = answer.as_ref().ok().filter(|page| page.next < page.head) else { break };
        let query = following(Some(page.cursor.clone()));
        let (station, vault, progress) = (station.clone(), vault.clone(), progress.clone());
        let keeping = tokio::task::spawn_blocking(move || keep(&station, &vault, answer, &progress));
        answer = client.get(&path, &query).await;
        changed |= keeping.await??;
    }
    Ok(keep(station, vault, answer, &progress)? || changed)
}

/// Stores the answer to a request that was made under `asked`. Returns whether anything changed.
fn keep(station: &Station, vault: &VaultName, answer: Answer, asked: &Progress) -> Result<bool> {
    let changed = station.store.write_lazily(|db| {
        let progress = vaults::progress(db, vault)?;
        if progress.epoch != asked.epoch {
            return Ok(true);
        }
        match answer {
            Ok(page) => take(station, db, vault, &page, asked).map(|()| !page.entries.is_empty()),
            Err(failure) if failure.code() == Some(Code::CursorDiverged) => {
                rewind(db, vault, progress.epoch).map(|()| true)
            }
            Err(Failure::Refused { problem, .. }) if problem.code == Code::CursorPruned => {
                skip_pruned(db, vault, progress.fetched_seq, problem.oldest.unwrap_or_default()).map(|()| true)
            }
            Err(failure) => Err(failure.into()),
        }
    })?;
    if changed {
        Bell::News.ring(&station.home);
    }
    Ok(changed)
}

/// Where reading begins when there is no cursor. Once entries may have been forgotten here, reading
/// them again would deliver them again.
fn start(station: &Station, db: &Db, vault: &VaultName) -> Result<DateTime<Utc>> {
    let remembered = time(now() + vaults::clock_offset(db)? - MEMORY);
    Ok(delivery_start(station, db, vault)?.max(remembered).max(recovery::resumed_at(db, vault)?.unwrap_or_default()))
}

fn delivery_start(station: &Station, db: &Db, vault: &VaultName) -> Result<DateTime<Utc>> {
    Ok(vaults::start(db, vault)?.or(station.credentials.vaults.get(vault).copied()).unwrap_or_default())
}

fn take(station: &Station, db: &Db, vault: &VaultName, page: &Page, before: &Progress) -> Result<()> {
    let (me, start) = (&station.credentials, delivery_start(station, db, vault)?);
    let readers = if page.entries.is_empty() { Vec::new() } else { Reader::all_live(&workers::all(db, vault)?) };
    for entry in &page.entries {
        if let Some(seq) = entry.seq.filter(|_| entry.sent.kind.as_str() == Kind::NOTE) {
            notes::want(db, vault, seq)?;
        }
        if journal::recognise(db, entry)? {
            inbox::report_reads_again(db, entry.id)?;
        } else if entry.stored_at >= start || entry.sent.is_directed() {
            let own =
                if entry.machine_id == me.machine_id { workers::find(db, vault, &entry.sent.worker)? } else { None };
            let envelope = Envelope {
                target: routing::target(&entry.sent, &me.name),
                sender: own.map(|worker| worker.reader()),
                ..Envelope::default()
            };
            // What is left of its life by the relay's clock, so that a wrong clock here expires nothing early.
            let expires_at = now() + (entry.expires_at - page.now).num_milliseconds();
            journal::add(db, vault, entry, &envelope, expires_at, &readers)?;
        }
    }
    outbox::lapse_before(db, vault, page.oldest)?;
    vaults::advance(db, vault, page, before.witness.as_deref())
}

fn skip_pruned(db: &Db, vault: &VaultName, fetched_seq: u64, oldest: u64) -> Result<()> {
    let (first, last) = (fetched_seq + 1, oldest.saturating_sub(1));
    let missed = counted(last.saturating_sub(fetched_seq), "entry", "entries");
    let message = format!(
        "This machine missed {missed} of {vault} (seq {first} to {last}): the relay's retention removed them while it was away. \
         Ask their senders for what still matters; a longer --retention on the relay prevents this."
    );
    problems::event(db, &format!("missed:{vault}"), &message)?;
    notice::tell(db, vault, None, None, message)?;
    vaults::reread(db, vault)
}

/// Brings the notes up to date if the log has shown a change, or if `regardless`. Returns whether it asked.
pub async fn fetch_notes(station: &Station, vault: &VaultName, regardless: bool) -> Result<bool> {
    let mut progress = station.store.read(|db| vaults::progress(db, vault))?;
    if !regardless && progress.notes_seq.is_some_and(|seq| seq >= progress.notes_wanted_seq) {
        return Ok(false);
    }
    loop {
        let page: NotePage =
            station.client()?.get(&in_vault(vault, "notes"), &[("after", progress.notes_seq.unwrap_or(0))]).await?;
        progress = station.store.write_lazily(|db| {
            let current = vaults::progress(db, vault)?;
            if (current.epoch, current.notes_seq) == (progress.epoch, progress.notes_seq) {
                tell_of_conflicts(db, &page)?;
                notes::keep(db, vault, &page)?;
            }
            vaults::progress(db, vault)
        })?;
        if page.notes.is_empty() {
            return Ok(true);
        }
    }
}

/// Tells the authors of edits that were queued, and have turned out to be conflicts.
fn tell_of_conflicts(db: &Db, page: &NotePage) -> Result<()> {
    for (note, conflict) in
        page.notes.iter().flat_map(|note| note.conflicts.iter().map(move |conflict| (note, conflict)))
    {
        let Some(posted) = outbox::find(db, conflict.id)?.filter(|posted| posted.failure.is_none()) else { continue };
        let failure = format!(
            "{} changed the note {} first, so your edit is kept beside it as a conflict; get the note, merge the two, and set it again",
            note.current.author, note.name
        );
        let posted = Posted { failure: Some(failure), ..posted };
        outbox::update(db, &posted)?;
        if !posted.is_awaited() {
            notice::of_failure(db, &posted)?;
        }
    }
    Ok(())
}
