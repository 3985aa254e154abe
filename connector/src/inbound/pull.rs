//! Fetches a vault's log.

use std::sync::Arc;

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use hive_protocol::{
    access::EpochQuery,
    encryption::Flaw,
    limits,
    log::ReadQuery,
    names::Kind,
    problem::{Code, Problem},
    raw::{LogEntry, RawPage, splittable},
    redaction::{Redacted, Redactions},
    terminal::pluralize,
};
use serde_json::value::RawValue;
use tokio::task::JoinHandle;

use crate::{
    encryption::{Fetched, report_entry},
    home::{credentials::Credentials, vault_id::VaultId},
    outbound::{heal_after_restore, notice},
    platform::clock::Millis,
    relay::Failure,
    store::{
        self, Db, clock,
        encryption::{CaughtUp, set_caught_up},
        inbox, journal,
        journal::JournalRow,
        notes, outbox, problems, recovery, redactions,
        retention::RETENTION,
        routing::{Envelope, Reader, Target},
        unreadable,
        vaults::{self, Progress},
        workers,
    },
    workstation::Workstation,
};

/// The relay is told how far this machine has got after this many pages of a backlog.
const PAGES_PER_PULL: usize = 25;

/// A longer page is stored on another thread, so that sending goes on meanwhile.
const STORED_IN_PASSING: usize = 8;

struct Page {
    /// Its entries have been taken out.
    raw: RawPage,
    entries: Vec<Fetched>,
    /// How long an encrypted vault's key log was before the page was asked for.
    known_records: Option<usize>,
}

type PageResult = Result<Page, Failure>;

/// Fetches what is new, waiting up to `wait_seconds` for it or for a change of the vault's
/// epochs. Returns those that the relay has said.
pub async fn pull(
    workstation: &Arc<Workstation>,
    vault: &VaultId,
    wait_seconds: u64,
    epochs: EpochQuery,
) -> Result<EpochQuery> {
    let (progress, start) = workstation
        .store
        .read(|db| Ok((vaults::progress(db, vault)?, start(workstation, db, vault)?)))?;
    let routes = workstation.routes(vault)?.without_timeout();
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
    let known_records = routes.known_records();
    let open = async |served: Result<RawPage, Failure>| {
        let mut raw = served?;
        let entries = routes.open(std::mem::take(&mut raw.entries)).await?;
        Ok(Page {
            raw,
            entries,
            known_records,
        })
    };
    let mut served = routes.read_in_epochs(&first, epochs).await;
    let epochs = served.as_ref().ok().map(|page| EpochQuery {
        access_epoch: page.access_epoch,
        live_epoch: page.live_epoch,
    });
    let store_apart = |answer| {
        let workstation = workstation.clone();
        let vault = vault.clone();
        let progress = progress.clone();
        tokio::task::spawn_blocking(move || store_answer(&workstation, &vault, answer, &progress))
    };
    // One page is stored while the next is opened and the one after that is fetched.
    let mut storing: Option<JoinHandle<Result<()>>> = None;
    for number in 1.. {
        let more = served
            .as_ref()
            .ok()
            .filter(|page| page.next < page.head && number < PAGES_PER_PULL);
        let query = more.map(|page| following(Some(page.cursor.clone())));
        let fetching = async { Some(routes.read(query.as_ref()?).await) };
        let (answer, next): (PageResult, _) = tokio::join!(open(served), fetching);
        if let Some(previous) = storing.take() {
            previous.await??;
        }
        match next {
            Some(next) => (storing, served) = (Some(store_apart(answer)), next),
            None if answer
                .as_ref()
                .is_ok_and(|page| page.entries.len() > STORED_IN_PASSING) =>
            {
                store_apart(answer).await??;
                break;
            }
            None => {
                store_answer(workstation, vault, answer, &progress)?;
                break;
            }
        }
    }
    Ok(epochs.unwrap_or_default())
}

/// Stores the answer to a request that was made under `asked`.
fn store_answer(
    workstation: &Workstation,
    vault: &VaultId,
    answer: PageResult,
    asked: &Progress,
) -> Result<()> {
    let store = &workstation.store;
    match answer {
        Ok(page) => store_page(workstation, vault, &page, asked),
        Err(failure) if failure.code() == Some(Code::CursorDiverged) => {
            store.write_lazily(|db| heal_after_restore(db, vault, asked.epoch))
        }
        Err(Failure::Refused { problem, .. }) if problem.code == Code::CursorPruned => {
            let skip = match problem.type_uri.as_str() {
                Problem::VAULT_RECREATED => forget_deleted_vault,
                _ => skip_pruned,
            };
            store
                .write_lazily(|db| skip(db, vault, asked.epoch, problem.oldest.unwrap_or_default()))
        }
        Err(failure) => Err(failure.into()),
    }
}

/// The cursor moves with the last entry. If it is cut short, the page is fetched again and the
/// entries that were stored are recognised.
fn store_page(
    workstation: &Workstation,
    vault: &VaultId,
    Page {
        raw: page,
        entries,
        known_records,
    }: &Page,
    asked: &Progress,
) -> Result<()> {
    let store = &workstation.store;
    let router = store.read(|db| PageRouter::new(workstation, db, vault, page.now))?;
    let mut groups = entries.chunks(STORED_IN_PASSING);
    store.write_in_turns(|db| {
        if vaults::progress(db, vault)?.epoch != asked.epoch {
            return Ok(false);
        }
        if groups.len() == entries.len().div_ceil(STORED_IN_PASSING) {
            clock::follow_relay(db, vault.relay(), page.now, router.heard_at)?;
        }
        for entry in groups.next().unwrap_or_default() {
            match entry {
                Fetched::Entry { entry, removed_in } => router.route(db, entry, *removed_in)?,
                Fetched::Unreadable(json) => keep_unreadable(db, vault, json)?,
                Fetched::Locked(json) => _ = unreadable::add(db, vault, json)?,
            }
        }
        if groups.len() == 0 {
            outbox::lapse_before(db, vault, page.oldest)?;
            vaults::advance(db, vault, page, asked.witness.as_deref())?;
            if let Some(records) = known_records.filter(|_| page.next >= page.head) {
                set_caught_up(
                    db,
                    vault,
                    CaughtUp {
                        records,
                        relay_time: page.now,
                    },
                )?;
            }
        }
        Ok(groups.len() > 0)
    })
}

/// Where reading begins when there is no cursor. Once entries may have been forgotten here, reading
/// them again would deliver them again.
fn start(workstation: &Workstation, db: &Db, vault: &VaultId) -> Result<DateTime<Utc>> {
    let remembered = clock::relay_reached(db, vault.relay())?
        .map(|now| now - TimeDelta::milliseconds(RETENTION));
    let earliest = remembered.max(recovery::resumed_at(db, vault)?);
    Ok(delivery_start(workstation, db, vault)?.max(earliest.unwrap_or_default()))
}

fn delivery_start(workstation: &Workstation, db: &Db, vault: &VaultId) -> Result<DateTime<Utc>> {
    Ok(vaults::start(db, vault)?
        .or(workstation
            .credentials(vault)?
            .vaults
            .get(vault.name())
            .copied())
        .unwrap_or_default())
}

/// What the entries of one page are routed by.
struct PageRouter<'a> {
    vault: &'a VaultId,
    me: &'a Credentials,
    start: DateTime<Utc>,
    /// What the relay's clock read at `heard_at`.
    relay_now: DateTime<Utc>,
    heard_at: Millis,
    readers: Vec<Reader>,
    is_encrypted: bool,
    caught_up: Option<CaughtUp>,
}

impl<'a> PageRouter<'a> {
    fn new(
        workstation: &'a Workstation,
        db: &Db,
        vault: &'a VaultId,
        relay_now: DateTime<Utc>,
    ) -> Result<Self> {
        let readers = Reader::all_live(&workers::as_recorded(db, vault)?, db.now());
        Ok(Self {
            vault,
            heard_at: db.now(),
            me: workstation.credentials(vault)?,
            start: delivery_start(workstation, db, vault)?,
            relay_now,
            readers,
            is_encrypted: workstation.is_encrypted(vault),
            caught_up: store::encryption::caught_up(db, vault)?,
        })
    }

    /// `removed_in` is the record of the key log that has removed its sender.
    fn route(&self, db: &Db, entry: &LogEntry, removed_in: Option<usize>) -> Result<()> {
        let Self { vault, me, .. } = *self;
        let held = journal::counterpart(db, vault, entry)?;
        // A restore would have taken its number away.
        let is_replay = held.as_ref().is_some_and(|JournalRow { entry: held, .. }| {
            held.sent.sent_at == entry.sent.sent_at && held.seq.is_some() && held.seq != entry.seq
        });
        if self.is_encrypted && is_replay {
            return report_entry(db, vault, entry.id, Flaw::Replayed);
        }
        if let Some(seq) = entry.seq.filter(|_| entry.sent.kind.as_str() == Kind::NOTE) {
            notes::mark_wanted(db, vault, seq)?;
        }
        for Redacted { id, proof } in Redactions::announced_in(entry).unwrap_or_default().redacted {
            redactions::apply(db, vault, id, Some(&proof))?;
        }
        if let Some(held) = held
            && journal::recognise(db, held, entry, entry.machine_id == me.machine_id)?
        {
            return inbox::report_reads_again(db, entry.id);
        }
        // A removed machine still has its old keys, and the relay could pass on what it signs.
        if let Some((removed_in, caught_up)) = removed_in.zip(self.caught_up)
            && removed_in < caught_up.records
        {
            return match entry.stored_at < caught_up.relay_time {
                true => Ok(()),
                false => report_entry(db, vault, entry.id, Flaw::SenderRemoved),
            };
        }
        if entry.stored_at < self.start && !entry.sent.is_directed() {
            return Ok(());
        }
        let own = if entry.machine_id == me.machine_id {
            workers::find(db, vault, &entry.sent.worker)?
        } else {
            None
        };
        let envelope = Envelope {
            target: Target::of_entry(&entry.sent, &me.name),
            sender: own.map(|worker| worker.reader()),
            ..Envelope::default()
        };
        let expires_at = self.heard_at + (entry.expires_at - self.relay_now).num_milliseconds();
        journal::add(db, vault, entry, &envelope, expires_at, &self.readers)
    }
}

fn keep_unreadable(db: &Db, vault: &VaultId, json: &str) -> Result<()> {
    #[derive(serde::Deserialize)]
    struct Numbered {
        seq: u64,
    }
    if !unreadable::add(db, vault, json)? {
        return Ok(());
    }
    let which = serde_json::from_str(json)
        .map_or("an entry".into(), |Numbered { seq }| format!("entry {seq}"));
    let message = format!(
        "This version of hive cannot read {which} of {vault}. Later entries are not held up, and \
         it is kept for 30 days; upgrade hive to have it delivered."
    );
    problems::event(db, &format!("unreadable:{}", vault.as_str()), &message)
}

/// Delivers the entries that an earlier version could not read, or whose keys had not come.
pub async fn retry_unreadable(workstation: &Workstation, vault: &VaultId) -> Result<()> {
    let routes = workstation.routes(vault)?;
    let mut previous = None;
    while let Some(kept) = workstation
        .store
        .read(|db| unreadable::next(db, vault, previous.as_ref()))?
    {
        let json = Vec::from_iter(RawValue::from_string(splittable(&kept.json).into()));
        if let Some(Fetched::Entry { entry, removed_in }) = routes.open(json).await?.pop() {
            workstation.store.write_lazily(|db| {
                PageRouter::new(workstation, db, vault, clock::relay_now(db, vault.relay())?)?
                    .route(db, &entry, removed_in)?;
                if let Some(seq) = entry.seq.filter(|_| entry.sent.kind.as_str() == Kind::NOTE) {
                    notes::fetch_again_from(db, vault, seq)?;
                }
                unreadable::remove(db, &kept)
            })?;
        }
        previous = Some(kept);
    }
    Ok(())
}

fn skip_pruned(db: &Db, vault: &VaultId, epoch: i64, oldest: u64) -> Result<()> {
    let progress = vaults::progress(db, vault)?;
    if progress.epoch != epoch {
        return Ok(());
    }
    let fetched_seq = progress.fetched_seq;
    let first = fetched_seq + 1;
    let last = oldest.saturating_sub(1);
    let missed = pluralize(last.saturating_sub(fetched_seq), "entry", "entries");
    let message = format!(
        "This machine missed {missed} of {vault} (seq {first} to {last}): the relay's retention \
         removed them while it was away. Ask their senders for what still matters; a longer \
         --retention on the relay prevents this."
    );
    problems::event(db, &format!("missed:{}", vault.as_str()), &message)?;
    notice::send(db, vault, None, None, message)?;
    vaults::reread(db, vault)
}

/// The entries that were fetched stay readable. Nothing else of the deleted vault holds in the new.
fn forget_deleted_vault(db: &Db, vault: &VaultId, epoch: i64, oldest: u64) -> Result<()> {
    if vaults::progress(db, vault)?.epoch != epoch {
        return Ok(());
    }
    vaults::forget_history(db, vault)?;
    notes::forget(db, vault)?;
    redactions::forget(db, vault)?;
    outbox::remove_before(db, vault, oldest)?;
    let message = format!(
        "The vault {vault} was deleted and made again. This machine has dropped its old notes; \
         nothing needs doing."
    );
    problems::event(db, &format!("recreated:{}", vault.as_str()), &message)
}
