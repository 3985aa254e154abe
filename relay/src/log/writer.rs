//! One task per vault commits all the appends that are waiting, together.
//!
//! It first assumes that it knows the head and that every key is new, which takes one round trip.
//! If Postgres says otherwise it takes the vault's lock and looks.

use std::{
    collections::{HashMap, hash_map::Entry as Slot},
    sync::Arc,
    time::{Duration, Instant},
};

use hive_protocol::{
    address::Author,
    entry::NewEntry,
    names::MachineName,
    problem::{Code, Rejection},
    terminal,
};
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use super::{Hub, cursor::Cursor, ledger::Ledger, row::Draft, rules::Proposal, store};
use crate::{
    access::{MachineRef, VaultRef},
    error::{Error, Result},
};

const GROUP_ENTRIES: usize = 2_000;
const GROUP_BYTES: usize = 8 * 1024 * 1024;
const COMMIT_DEADLINE: Duration = Duration::from_secs(20);

/// One request's valid entries.
pub struct Submission {
    pub sender: MachineRef,
    pub offers: Vec<Offer>,
    pub witness: Option<Cursor>,
    pub reply: oneshot::Sender<Result<Receipt>>,
}

pub struct Offer {
    pub entry: NewEntry,
    pub draft: Draft,
}

impl Offer {
    fn recipient(&self) -> Option<&MachineName> {
        self.entry.to.as_ref()?.machine()
    }
}

pub struct Receipt {
    pub outcomes: Vec<Outcome>,
    pub head: Cursor,
}

pub enum Outcome {
    Stored { id: Uuid, seq: i64 },
    Duplicate { id: Uuid, seq: i64 },
    Conflict,
    Rejected(Rejection),
}

pub async fn run(hub: Arc<Hub>, vault: VaultRef, mut queue: mpsc::Receiver<Submission>) {
    let mut head = None;
    while let Some(first) = queue.recv().await {
        let mut group = gather(first, &mut queue);
        let started = Instant::now();
        let committed = tokio::time::timeout(COMMIT_DEADLINE, commit(&hub, &vault, head.take(), &mut group)).await;
        metrics::histogram!("hive_commit_duration_seconds").record(started.elapsed());
        match committed.unwrap_or_else(|_| Err(Error::busy("The database did not answer in time"))) {
            Ok((outcomes, new_head)) => {
                head = Some(new_head);
                for (submission, outcomes) in group.into_iter().zip(outcomes) {
                    submission.reply.send(outcomes.map(|outcomes| Receipt { outcomes, head: new_head })).ok();
                }
            }
            Err(error) => group.into_iter().for_each(|submission| drop(submission.reply.send(Err(error.clone())))),
        }
    }
}

fn gather(first: Submission, queue: &mut mpsc::Receiver<Submission>) -> Vec<Submission> {
    let (mut group, mut entries, mut bytes) = (Vec::new(), 0, 0);
    let mut next = Some(first);
    while let Some(submission) = next {
        entries += submission.offers.len();
        bytes += submission.offers.iter().map(|offer| offer.draft.payload.len()).sum::<usize>();
        group.push(submission);
        next = if entries < GROUP_ENTRIES && bytes < GROUP_BYTES { queue.try_recv().ok() } else { None };
    }
    group
}

type Committed = (Vec<Result<Vec<Outcome>>>, Cursor);

async fn commit(hub: &Hub, vault: &VaultRef, head: Option<Cursor>, group: &mut [Submission]) -> Result<Committed> {
    if let Some(head) = head
        && let Some(committed) = commit_unseen(hub, vault, head, group).await?
    {
        return Ok(committed);
    }
    let mut ledger = Ledger::open(hub, vault).await?;
    let ids: Vec<Uuid> = group.iter().flat_map(|submission| &submission.offers).map(|offer| offer.draft.id).collect();
    let mut known = HashMap::new();
    for row in store::find(ledger.connection(), vault.id, &ids).await? {
        known.insert(row.draft.id, (row.seq, serde_json::from_slice::<NewEntry>(&row.draft.payload)?));
    }
    let mut all = Vec::new();
    for submission in group {
        all.push(match decide(hub, &mut ledger, &mut known, submission).await {
            Err(error) if error.code() != Code::CursorDiverged => return Err(error),
            outcomes => outcomes,
        });
    }
    Ok((all, ledger.commit(hub).await?))
}

async fn commit_unseen(
    hub: &Hub,
    vault: &VaultRef,
    head: Cursor,
    group: &mut [Submission],
) -> Result<Option<Committed>> {
    let offers = || group.iter().flat_map(|submission| &submission.offers);
    let drafts: Vec<&Draft> = offers().map(|offer| &offer.draft).collect();
    if drafts.is_empty() || offers().any(|offer| offer.recipient().is_some() || hub.rules.govern(&offer.entry.kind)) {
        return Ok(None);
    }
    let witnesses: Vec<Cursor> =
        group.iter().filter_map(|submission| submission.witness).filter(|witness| *witness != head).collect();
    let mark = rand::random();
    let Some(stored_at) = store::insert(&hub.pool, vault.id, head, mark, &drafts, &witnesses).await? else {
        return Ok(None);
    };
    let mut seqs = head.seq + 1..;
    let stored = |submission: &Submission| {
        Ok(submission
            .offers
            .iter()
            .zip(&mut seqs)
            .map(|(offer, seq)| Outcome::Stored { id: offer.draft.id, seq })
            .collect())
    };
    let outcomes = group.iter().map(stored).collect();
    let drafts = group.iter_mut().flat_map(|submission| submission.offers.drain(..)).map(|offer| offer.draft);
    Ok(Some((outcomes, hub.committed(vault.id, store::numbered(head, mark, stored_at, drafts)))))
}

async fn decide(
    hub: &Hub,
    ledger: &mut Ledger,
    known: &mut HashMap<Uuid, (i64, NewEntry)>,
    submission: &mut Submission,
) -> Result<Vec<Outcome>> {
    let vault = ledger.vault.id;
    if let Some(witness) = submission.witness {
        store::check_witness(ledger.connection(), vault, witness).await?;
    }
    let mut members = None;
    let mut outcomes = Vec::new();
    for offer in submission.offers.drain(..) {
        let recipient = offer.recipient().cloned();
        let Offer { entry, mut draft } = offer;
        let id = draft.id;
        let vacancy = match known.entry(id) {
            Slot::Vacant(vacancy) => vacancy,
            Slot::Occupied(first) => {
                let (seq, first) = first.get();
                outcomes.push(if entry.has_content_of(first) {
                    Outcome::Duplicate { id, seq: *seq }
                } else {
                    Outcome::Conflict
                });
                continue;
            }
        };
        if let Some(name) = &recipient {
            let members = match &members {
                Some(members) => members,
                None => members.insert(crate::access::vaults::members(ledger.connection(), vault).await?),
            };
            match members.iter().find(|member| member.name == *name) {
                Some(recipient) => draft.private_to = draft.private_to.and(Some(recipient.id)),
                None => {
                    outcomes.push(Outcome::Rejected(unknown_machine(name.as_str(), members)));
                    continue;
                }
            }
        }
        let mut announcements = Vec::new();
        if hub.rules.govern(&entry.kind) {
            let author = Author { machine: submission.sender.name.clone(), worker: entry.worker.clone() };
            let proposal =
                Proposal { id, seq: ledger.next_seq(), machine_id: submission.sender.id, author, entry: &entry };
            match hub.rules.rule(ledger, proposal).await? {
                Ok(follow_ups) => announcements = follow_ups,
                Err(rejection) => {
                    outcomes.push(Outcome::Rejected(rejection));
                    continue;
                }
            }
        }
        let seq = ledger.push(draft);
        for announcement in announcements {
            ledger.announce(&announcement).await?;
        }
        vacancy.insert((seq, entry));
        outcomes.push(Outcome::Stored { id, seq });
    }
    Ok(outcomes)
}

fn unknown_machine(name: &str, members: &[MachineRef]) -> Rejection {
    let mut names: Vec<String> = members.iter().take(50).map(|member| member.name.to_string()).collect();
    if members.len() > names.len() {
        names.push(terminal::counted((members.len() - names.len()) as u64, "other", "others"));
    }
    Rejection::new(
        Code::UnknownMachine,
        format!("The vault has no machine named {name}. Its machines are: {}", names.join(", ")),
    )
}
