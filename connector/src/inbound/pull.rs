//! Fetches a vault's log.

use std::sync::Arc;

use anyhow::{Result, ensure};
use chrono::{DateTime, TimeDelta, Utc};
use hive_protocol::{
    access::EpochQuery,
    encryption::Flaw,
    limits,
    log::{ReadQuery, VaultRead},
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
    relay::{Failure, SharedPoll},
    store::{
        self, Db, Store, clock,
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
const PAGES_PER_PULL: usize = 50;
/// Pages that arrive while the state is busy are stored together, up to about this size. A commit
/// rewrites much of the index of ids, however many entries it has.
const BYTES_PER_COMMIT: usize = 2 * 1024 * 1024;

/// A longer page is stored on another thread, so that sending goes on meanwhile.
const STORED_IN_PASSING: usize = 8;

struct Page {
    /// Its entries have been taken out.
    raw: RawPage,
    entries: Vec<Fetched>,
    /// How long an encrypted vault's key log was before the page was asked for.
    known_records: Option<usize>,
    bytes: usize,
}

impl Page {
    fn followed_by(mut self, next: Self) -> Self {
        self.entries.extend(next.entries);
        Self {
            entries: self.entries,
            bytes: self.bytes + next.bytes,
            ..next
        }
    }
}

/// Fetches what is new, waiting up to `wait_seconds` for it or for a change of the vault's
/// epochs. Returns those that the relay has said.
pub async fn pull(
    workstation: &Arc<Workstation>,
    vault: &VaultId,
    wait_seconds: u64,
    epochs: EpochQuery,
    shared_poll: Option<&SharedPoll>,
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
        Ok(Page {
            bytes: raw.entries.iter().map(|json| json.get().len()).sum(),
            entries: routes.open(std::mem::take(&mut raw.entries)).await?,
            raw,
            known_records,
        })
    };
    let mut served = match shared_poll {
        Some(shared_poll) => {
            let read = VaultRead {
                vault: vault.name().clone(),
                query: first,
                epochs,
            };
            shared_poll.read(read).await
        }
        None => routes.read_in_epochs(&first, epochs).await,
    };
    let epochs = served.as_ref().ok().map(|page| EpochQuery {
        access_epoch: page.access_epoch,
        live_epoch: page.live_epoch,
    });
    let mut storer = Storer {
        workstation,
        vault,
        asked: &progress,
        own_store: None,
        storing: None,
        waiting: None,
    };
    // One page is stored while the next is opened and the one after that is fetched.
    for number in 1.. {
        let more = served
            .as_ref()
            .ok()
            .filter(|page| page.next < page.head && number < PAGES_PER_PULL);
        let query = more.map(|page| following(Some(page.cursor.clone())));
        let fetching = async { Some(routes.read(query.as_ref()?).await) };
        let opening = async {
            // Lets the request go out first, since opening keeps the thread.
            if query.is_some() {
                tokio::task::yield_now().await;
            }
            open(served).await
        };
        let (next, page) = tokio::join!(fetching, opening);
        match page {
            Ok(page) => storer.add(page).await?,
            Err(failure) => {
                storer.finish().await?;
                recover(workstation, vault, failure, &progress)?;
                break;
            }
        }
        let Some(next) = next else {
            storer.finish().await?;
            break;
        };
        served = next;
    }
    Ok(epochs.unwrap_or_default())
}

/// Stores pages in their order.
struct Storer<'a> {
    workstation: &'a Arc<Workstation>,
    vault: &'a VaultId,
    /// What the pages were asked for under.
    asked: &'a Progress,
    /// For a backlog, so that the fetching never waits for the connection.
    own_store: Option<Arc<Store>>,
    /// It hands its page back, since memory is freed fastest by the thread that took it.
    storing: Option<JoinHandle<Result<Page>>>,
    waiting: Option<Page>,
}

impl Storer<'_> {
    async fn add(&mut self, page: Page) -> Result<()> {
        let page = match self.waiting.take() {
            Some(earlier) => earlier.followed_by(page),
            None => page,
        };
        let is_busy = self.storing.as_ref().is_some_and(|it| !it.is_finished());
        if is_busy && page.bytes < BYTES_PER_COMMIT {
            self.waiting = Some(page);
            return Ok(());
        }
        self.store(page).await
    }

    async fn store(&mut self, page: Page) -> Result<()> {
        self.wait().await?;
        if page.entries.len() <= STORED_IN_PASSING {
            let store = &self.workstation.store;
            return store_page(self.workstation, store, self.vault, &page, self.asked);
        }
        if page.raw.next < page.raw.head && self.own_store.is_none() {
            self.own_store = Some(self.open_own_store()?.into());
        }
        let own_store = self.own_store.clone();
        let workstation = self.workstation.clone();
        let vault = self.vault.clone();
        let asked = self.asked.clone();
        let work = move || {
            let store = own_store.as_deref().unwrap_or(&workstation.store);
            store_page(&workstation, store, &vault, &page, &asked).map(|()| page)
        };
        self.storing = Some(tokio::task::spawn_blocking(work));
        Ok(())
    }

    fn open_own_store(&self) -> Result<Store> {
        let own = Store::open_for_backlog(&self.workstation.home)?;
        let cursor = |store: &Store| store.read(|db| Ok(vaults::progress(db, self.vault)?.cursor));
        ensure!(
            cursor(&own)? == cursor(&self.workstation.store)?,
            "the state file has been replaced, and the connector is about to open the new one"
        );
        Ok(own)
    }

    async fn wait(&mut self) -> Result<()> {
        match self.storing.take() {
            Some(storing) => storing.await?.map(drop),
            None => Ok(()),
        }
    }

    async fn finish(mut self) -> Result<()> {
        if let Some(page) = self.waiting.take() {
            self.store(page).await?;
        }
        self.wait().await
    }
}

/// Deals with a refusal that says where the log stands, and returns any other failure.
fn recover(
    workstation: &Workstation,
    vault: &VaultId,
    failure: Failure,
    asked: &Progress,
) -> Result<()> {
    let store = &workstation.store;
    match failure {
        _ if failure.code() == Some(Code::CursorDiverged) => {
            store.write_lazily(|db| heal_after_restore(db, vault, asked.epoch))
        }
        Failure::Refused { problem, .. } if problem.code == Code::CursorPruned => {
            let skip = match problem.type_uri.as_str() {
                Problem::VAULT_RECREATED => forget_deleted_vault,
                _ => skip_pruned,
            };
            store
                .write_lazily(|db| skip(db, vault, asked.epoch, problem.oldest.unwrap_or_default()))
        }
        _ => Err(failure.into()),
    }
}

/// The cursor moves with the last entry. If it is cut short, the page is fetched again and the
/// entries that were stored are recognised.
fn store_page(
    workstation: &Workstation,
    store: &Store,
    vault: &VaultId,
    Page {
        raw: page,
        entries,
        known_records,
        ..
    }: &Page,
    asked: &Progress,
) -> Result<()> {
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
