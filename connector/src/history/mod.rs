//! Looks back through a vault's log: the relay's if it answers, else this machine's copy.

mod senders;
mod tracking;

use std::collections::HashSet;

use anyhow::Result;
use chrono::{DateTime, Utc};
use hive_protocol::{
    log::ReadQuery,
    raw::{LogEntry, RawPage},
};
use serde::Serialize;
use uuid::Uuid;

pub use self::{
    senders::KnownSenders,
    tracking::{resolve_id, track},
};
use crate::{
    encryption::Fetched,
    home::vault_id::VaultId,
    relay::{Failure, SHORT_TIMEOUT},
    store::{journal, vaults},
    workstation::Workstation,
};

/// Searching happens here because the relay must not depend on what bodies say.
const MAX_SEARCHED: u64 = 100_000;
const STEP: u64 = 1_000;

#[derive(Default)]
pub struct Filter {
    /// `@machine`, `@machine/worker`, or a worker id or role.
    pub from: Option<String>,
    pub to: Option<String>,
    pub category: Option<String>,
    pub kind: Option<String>,
    /// Matched without regard to case.
    pub search: Option<String>,
    pub since: Option<DateTime<Utc>>,
    /// Every entry that answers this one, or that it answers, however indirectly.
    pub thread: Option<Uuid>,
}

impl Filter {
    pub fn matches(&self, entry: &LogEntry) -> bool {
        let sent = &entry.sent;
        let author = entry.author().to_string();
        let is_from = |from: &String| {
            *from == author
                || author.starts_with(&format!("{from}/"))
                || from == sent.worker.as_str()
                || sent
                    .role
                    .as_ref()
                    .is_some_and(|role| role.trim().eq_ignore_ascii_case(from))
        };
        self.from.as_ref().is_none_or(is_from)
            && self.to.as_ref().is_none_or(|wanted| {
                sent.to
                    .as_ref()
                    .map(ToString::to_string)
                    .is_some_and(|to| to == *wanted || to.starts_with(&format!("{wanted}/")))
            })
            && self
                .category
                .as_ref()
                .is_none_or(|category| Some(category) == sent.category.as_ref())
            && self
                .kind
                .as_ref()
                .is_none_or(|kind| kind == sent.kind.as_str())
            && self
                .search
                .as_ref()
                .is_none_or(|words| sent.body.to_lowercase().contains(&words.to_lowercase()))
            && self.since.is_none_or(|since| entry.stored_at >= since)
    }
}

#[derive(Default, Serialize)]
pub struct Listing {
    /// Oldest first.
    pub entries: Vec<LogEntry>,
    pub head: u64,
    /// Why the listing may be incomplete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
}

/// The newest `limit` entries that match.
pub async fn list(
    workstation: &Workstation,
    vault: &VaultId,
    filter: &Filter,
    limit: usize,
) -> Result<Listing> {
    let (mut listing, is_offline) = match from_relay(workstation, vault, filter, limit).await {
        Err(error) if error.downcast_ref().is_some_and(Failure::is_outage) => {
            let head = workstation
                .store
                .read(|db| vaults::progress(db, vault))?
                .head;
            (
                Listing {
                    head,
                    caveat: Some(format!("{error} Showing what this machine has fetched.")),
                    entries: Vec::new(),
                },
                true,
            )
        }
        listing => (listing?, false),
    };
    // Entries that are queued or stay local are only here.
    let (listed, mut position): (HashSet<Uuid>, _) = (
        listing.entries.iter().map(|entry| entry.id).collect(),
        i64::MAX,
    );
    for _ in 0..if is_offline { MAX_SEARCHED / STEP } else { 1 } {
        let row = workstation
            .store
            .read(|db| journal::before(db, vault, position, STEP as u32))?;
        let Some(oldest) = row.last() else { break };
        position = oldest.position;
        let own = row
            .into_iter()
            .map(|row| row.entry)
            .filter(|entry| (is_offline || entry.seq.is_none()) && !listed.contains(&entry.id));
        listing
            .entries
            .extend(own.filter(|entry| filter.matches(entry)));
        if listing.entries.len() >= limit && filter.thread.is_none() {
            break;
        }
    }
    // A relay can serve a signed entry twice.
    let mut sendings = HashSet::new();
    listing
        .entries
        .retain(|it| sendings.insert((it.id, it.sent.sent_at)));
    // The relay's times follow its order, and place the unnumbered entries among the rest.
    listing
        .entries
        .sort_by_key(|entry| (entry.stored_at, entry.seq));
    if let Some(id) = filter.thread {
        keep_thread(&mut listing.entries, id);
    }
    listing
        .entries
        .drain(..listing.entries.len().saturating_sub(limit));
    Ok(listing)
}

async fn from_relay(
    workstation: &Workstation,
    vault: &VaultId,
    filter: &Filter,
    limit: usize,
) -> Result<Listing> {
    let routes = workstation.routes(vault)?;
    let RawPage { head, oldest, .. } = routes
        .within(SHORT_TIMEOUT)
        .read(&ReadQuery {
            last: Some(0),
            ..ReadQuery::default()
        })
        .await?;
    let mut listing = Listing {
        head,
        ..Listing::default()
    };
    let mut upper = head;
    let floor = oldest.saturating_sub(1);
    let mut step = (limit as u64).clamp(1, STEP);
    let mut thread_root = filter.thread;
    let mut is_complete = false;
    while upper > floor && !is_complete {
        if head - upper >= MAX_SEARCHED.max(limit as u64) {
            listing.caveat = Some(format!(
                "Only the newest {} entries were searched.",
                head - upper
            ));
            break;
        }
        let lower = upper.saturating_sub(step).max(floor);
        let mut slice = Vec::new();
        let mut after = lower;
        while after < upper {
            let query = ReadQuery {
                after: Some(after),
                limit: Some((upper - after) as usize),
                ..ReadQuery::default()
            };
            let page = routes.read(&query).await?;
            after = page.next.max(after + 1);
            let entries = routes
                .open(page.entries)
                .await?
                .into_iter()
                .filter_map(Fetched::entry);
            slice.extend(entries.filter(|entry| entry.seq <= Some(upper)));
        }
        for entry in slice.into_iter().rev() {
            let is_ancestor = thread_root == Some(entry.id);
            if is_ancestor {
                thread_root = entry.sent.reply_to;
            }
            is_complete |= filter.since.is_some_and(|since| entry.stored_at < since);
            if filter.matches(&entry)
                && (filter.thread.is_none() || is_ancestor || entry.sent.reply_to.is_some())
            {
                listing.entries.push(entry);
            }
        }
        is_complete |= if filter.thread.is_some() {
            thread_root.is_none()
        } else {
            listing.entries.len() >= limit
        };
        (upper, step) = (lower, STEP);
    }
    Ok(listing)
}

/// `entries` are oldest first, so an answer comes after what it answers.
fn keep_thread(entries: &mut Vec<LogEntry>, id: Uuid) {
    let mut thread = HashSet::from([id]);
    for entry in entries.iter().rev() {
        thread.extend(entry.sent.reply_to.filter(|_| thread.contains(&entry.id)));
    }
    entries.retain(|entry| {
        thread.extend(
            entry
                .sent
                .reply_to
                .filter(|parent| thread.contains(parent))
                .map(|_| entry.id),
        );
        thread.contains(&entry.id)
    });
}
