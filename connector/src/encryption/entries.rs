//! Opens the entries that the relay serves.

use std::{collections::HashMap, num::NonZero, sync::Arc};

use hive_protocol::{
    encryption::{Flaw, Keyring},
    entry::{NewEntry, entry_id},
    names::MachineName,
    problem::Code,
    raw::LogEntry,
    redaction::is_marker,
    ruling::Ruling,
    run::Run,
};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::{EncryptedVault, Result, Routes, local};
use crate::relay::Failure;

/// Fewer are opened on the spot, and more on threads of their own.
const OPENED_IN_PASSING: usize = 8;

pub enum Fetched {
    Entry {
        entry: Box<LogEntry>,
        /// The record of the key log that has removed its sender since.
        removed_in: Option<usize>,
    },
    /// This version cannot parse it.
    Unreadable(String),
    /// It is sealed with a key that may yet come.
    Locked(String),
}

impl Fetched {
    fn of(entry: LogEntry) -> Self {
        Self::Entry {
            entry: entry.into(),
            removed_in: None,
        }
    }

    fn parse(json: &RawValue) -> Self {
        LogEntry::parse(json.get()).map_or_else(|_| Self::Unreadable(json.get().into()), Self::of)
    }

    pub fn entry(self) -> Option<LogEntry> {
        match self {
            Self::Entry { entry, .. } => Some(*entry),
            _ => None,
        }
    }
}

/// An entry after the checks that need nothing but keys.
enum Checked {
    Done(Fetched),
    Flawed(Uuid, Flaw, String),
    /// The relay's own.
    Announcement(Box<LogEntry>),
}

/// `Err` for an entry that should be a member's, and so has to be opened.
fn check_unsealed(json: &RawValue) -> std::result::Result<Checked, Box<LogEntry>> {
    let served = match Fetched::parse(json) {
        Fetched::Entry { entry, .. } => entry,
        unreadable => return Ok(Checked::Done(unreadable)),
    };
    match served.as_redaction() {
        Some(redaction) => Ok(Checked::Done(Fetched::of(redaction))),
        None if served.machine_id.is_nil() => Ok(Checked::Announcement(served)),
        None => Err(served),
    }
}

fn check(keyring: &Keyring, served: &[Box<RawValue>]) -> Vec<Checked> {
    let parsed = Vec::from_iter(served.iter().map(|json| check_unsealed(json)));
    let sealed = Vec::from_iter(
        parsed
            .iter()
            .filter_map(|it| it.as_ref().err().map(Box::as_ref)),
    );
    let mut opened = keyring.open_entries(&sealed).into_iter();
    let mut finish =
        |sealed: Box<LogEntry>, json: &RawValue| match opened.next().unwrap_or(Err(Flaw::Unsealed))
        {
            Ok((entry, signer)) => Checked::Done(Fetched::Entry {
                entry: entry.into(),
                removed_in: signer.removed_in,
            }),
            Err(flaw) => Checked::Flawed(sealed.id, flaw, json.get().into()),
        };
    let each = parsed.into_iter().zip(served);
    each.map(|(parsed, json)| parsed.unwrap_or_else(|sealed| finish(sealed, json)))
        .collect()
}

/// Checking a signature costs more than all else that is done with an entry.
async fn check_all(keyring: Arc<Keyring>, served: Vec<Box<RawValue>>) -> Result<Vec<Checked>> {
    if served.len() <= OPENED_IN_PASSING {
        return Ok(check(&keyring, &served));
    }
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
    let share = served.len().div_ceil(threads).max(OPENED_IN_PASSING);
    let mut served = served.into_iter();
    let mut tasks = Vec::new();
    while served.len() > 0 {
        let (keyring, part) = (keyring.clone(), Vec::from_iter(served.by_ref().take(share)));
        tasks.push(tokio::task::spawn_blocking(move || check(&keyring, &part)));
    }
    let mut checked = Vec::new();
    for task in tasks {
        checked.extend(task.await.map_err(local)?);
    }
    Ok(checked)
}

impl Routes<'_> {
    /// For the entries of a page. One that is not genuine is reported and left out.
    pub async fn open(self, served: Vec<Box<RawValue>>) -> Result<Vec<Fetched>> {
        match self.encrypted() {
            Some(vault) => vault.open(served).await,
            None => Ok(served.iter().map(|json| Fetched::parse(json)).collect()),
        }
    }

    pub async fn entry(self, id: Uuid) -> Result<LogEntry> {
        let served = self.relay.entry(id).await?;
        let Some(vault) = self.encrypted() else {
            return Ok(served);
        };
        let opened = vault
            .open(vec![RawValue::from_string(served.json()).map_err(local)?])
            .await?;
        let mut entries = opened.into_iter().filter_map(Fetched::entry);
        entries.find(|entry| entry.id == id).ok_or_else(|| {
            Failure::Local(format!(
                "The relay's entry {id} is not what a member has signed; `hive status` says more."
            ))
        })
    }
}

impl EncryptedVault<'_> {
    async fn open(self, served: Vec<Box<RawValue>>) -> Result<Vec<Fetched>> {
        let keyring = self
            .keyring_for(Vec::from_iter(served.iter().map(|json| json.get())))
            .await?;
        let checked = check_all(keyring, served).await?;
        let mut announcements = Vec::new();
        let mut of_runs = HashMap::new();
        for announcement in &checked {
            if let Checked::Announcement(served) = announcement {
                announcements.push(self.reword(served, &checked, &mut of_runs).await?);
            }
        }
        let mut announcements = announcements.into_iter();
        let mut opened = Vec::with_capacity(checked.len());
        for entry in checked {
            opened.extend(match entry {
                Checked::Done(fetched) => Some(fetched),
                Checked::Announcement(_) => announcements.next().flatten().map(Fetched::of),
                Checked::Flawed(id, flaw, json) => {
                    self.checked::<()>("entry", id, Err(flaw))?;
                    (flaw == Flaw::UnknownEpoch).then_some(Fetched::Locked(json))
                }
            });
        }
        Ok(opened)
    }

    /// Words one of the relay's own entries here, from its typed ruling or from a run's signed
    /// steps. It counts only if the relay's words are the same.
    async fn reword(
        self,
        served: &LogEntry,
        page: &[Checked],
        of_runs: &mut HashMap<Uuid, Vec<NewEntry>>,
    ) -> Result<Option<LogEntry>> {
        let run = served
            .sent
            .reply_to
            .filter(|_| served.sent.worker == Run::clerk());
        let expected = match (Ruling::of(&served.sent), run) {
            (Some(ruling), _) => match ruling.step() {
                None => Some(ruling.entry()),
                Some(id) => match self.step(id, page).await? {
                    Some(step) if is_marker(&step.sent) => return Ok(None),
                    step => step
                        .filter(|it| ruling.follows_from(it))
                        .map(|_| ruling.entry()),
                },
            },
            (None, Some(run)) => {
                if let std::collections::hash_map::Entry::Vacant(e) = of_runs.entry(run) {
                    let journal = unless_missing(self.journal(run).await)?;
                    e.insert(journal.map(|it| it.0.messages()).unwrap_or_default());
                }
                of_runs[&run]
                    .iter()
                    .find(|it| it.key == served.sent.key)
                    .cloned()
            }
            (None, None) => None,
        };
        let is_same = |entry: &NewEntry| {
            served.id == entry_id(self.vault.name(), Uuid::nil(), &entry.worker, &entry.key)
                && served.machine == MachineName::hive()
                && served.sent.parsed().is_ok_and(|it| it == *entry)
        };
        let reworded = expected
            .filter(is_same)
            .map(|entry| served.with(entry.into()));
        self.checked("entry", served.id, reworded.ok_or(Flaw::Unfounded))
    }

    /// A member's entry. It mostly stands in the same page as the ruling that follows from it.
    async fn step(self, id: Uuid, page: &[Checked]) -> Result<Option<LogEntry>> {
        let in_page = page.iter().find_map(|it| match it {
            Checked::Done(Fetched::Entry { entry, .. }) if entry.id == id => {
                Some(LogEntry::clone(entry))
            }
            _ => None,
        });
        if in_page.is_some() {
            return Ok(in_page);
        }
        let Some(served) = unless_missing(self.relay.entry(id).await)? else {
            return Ok(None);
        };
        let keyring = self.keyring_for([served.sent.body.as_str()]).await?;
        let opened = served
            .as_redaction()
            .or_else(|| Some(keyring.open_entries(&[&served]).pop()?.ok()?.0));
        Ok(opened.filter(|it| it.id == id))
    }
}

/// An answer that the relay cannot give, or that is no use, must not hold up the entries behind.
fn unless_missing<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(failure) if failure.code() == Some(Code::NotFound) => Ok(None),
        Err(Failure::Local(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}
