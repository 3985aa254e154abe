//! One worker acting in one vault. The command line, the MCP server and the hooks all work through
//! this.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use hive_protocol::{
    address::{Address, Author},
    entry::NewEntry,
    names::{Key, Kind, MachineName, Role},
    raw::LogEntry,
};
use serde::Serialize;

use super::{
    caller::{Channel, is_inside_conversation},
    identity::{Identity, identify, login_name},
    reply,
};
use crate::{
    home::wakeup::Listener,
    outbound,
    outbound::{
        attachments,
        post::{self, Origin, Outcome},
        readers,
    },
    relay::LONG_TIMEOUT,
    store::{
        Db, conversations, journal,
        outbox::{OutboxRow, State},
        reader_checks,
        routing::{Alias, Target},
        workers::{self, Via, Wakes, Worker, WorkerUpdate},
    },
    workstation::{Scope, VaultChoice, Workstation},
};

pub struct Sent {
    pub row: OutboxRow,
    pub is_duplicate: bool,
    /// Why nobody can read it yet, where this machine can tell.
    pub warning: Option<String>,
}

impl std::fmt::Display for Sent {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            out,
            "{} {}",
            if self.is_duplicate {
                "Already sent as"
            } else {
                "Sent"
            },
            self.row.id
        )
    }
}

/// Why an entry that needs the relay's ruling has not taken effect.
#[derive(Debug, thiserror::Error)]
pub enum NotApplied {
    #[error("{0}")]
    Refused(String),
    #[error(
        "the relay has not answered, so this has not taken effect yet. It stays queued, and you \
         get a notice if it is refused"
    )]
    NoRuling,
}

pub struct Session {
    pub workstation: Workstation,
    pub scope: Scope,
    pub worker: Worker,
    /// A subagent sends and holds leases as its parent, but reads none of its entries.
    pub is_subagent: bool,
    machine: MachineName,
    display_name: Option<String>,
}

impl Session {
    /// Records that the worker is here.
    pub fn begin(workstation: Workstation, scope: Scope, identity: &Identity) -> Result<Self> {
        let (worker, is_subagent) = match workstation
            .store
            .read(|db| check_in(db, &scope, identity, false))?
        {
            Some(unchanged) => unchanged,
            None => {
                let recorded = workstation
                    .store
                    .write_lazily(|db| check_in(db, &scope, identity, true))?;
                recorded.context("the worker was not recorded")?
            }
        };
        let label = identity.role.as_ref().or(identity.default_role.as_ref());
        let display_name = label
            .filter(|text| text.parse::<Role>().is_err())
            .map(|name| name.trim().to_owned());
        let machine = workstation.credentials(&scope.vault)?.name.clone();
        Ok(Self {
            workstation,
            scope,
            worker,
            is_subagent,
            machine,
            display_name,
        })
    }

    pub fn author(&self) -> Author {
        Author {
            machine: self.machine.clone(),
            worker: self.worker.id.clone(),
        }
    }

    /// The id and role under which this worker answers to an address, if it does.
    pub fn alias_for(&self, address: &Address) -> Result<Option<Alias>> {
        let reader = self.workstation.store.read(|db| self.reader(db))?;
        Ok(reader
            .answers_as(&Target::of_address(address, &self.machine))
            .cloned())
    }

    /// A message from this worker to the whole vault, under a new key.
    pub fn message(&self, body: impl Into<String>) -> NewEntry {
        let role = self
            .display_name
            .clone()
            .or_else(|| self.worker.role.as_ref().map(Role::to_string));
        NewEntry {
            role,
            ..NewEntry::message(post::new_key(), self.worker.id.clone(), body)
        }
    }

    /// A person may use any name, but a worker with another role is taken to be a script.
    pub fn is_person(&self) -> bool {
        let Worker { via, role, .. } = &self.worker;
        *via == Via::Person || (*via == Via::Command && role.is_none() && !is_inside_conversation())
    }

    /// A message with its writer's key and files, if there are any.
    pub fn message_with(
        &self,
        body: String,
        key: Option<Key>,
        attachments: &[PathBuf],
    ) -> Result<NewEntry> {
        let files = attachments::keep_all(&self.workstation.home, attachments)?;
        let message = self.message(body);
        Ok(NewEntry {
            key: key.unwrap_or_else(|| message.key.clone()),
            data: (!files.is_empty())
                .then(|| serde_json::to_value(files))
                .transpose()?,
            ..message
        })
    }

    /// Returns when there may be news, or after a second, and shows the worker as waiting.
    pub async fn wait_for_news(&self, news: &mut Listener) -> Result<()> {
        news.wait().await;
        self.record_waiting()
    }

    pub fn record_waiting(&self) -> Result<()> {
        let store = &self.workstation.store;
        store.write_lazily(|db| workers::record_waiting(db, &self.worker))
    }

    /// An entry of another kind, with its `data`.
    pub fn record(
        &self,
        kind: &'static str,
        data: &impl Serialize,
        body: impl Into<String>,
    ) -> Result<NewEntry> {
        let role = self.worker.role.as_ref().map(Role::to_string);
        Ok(NewEntry {
            kind: Kind::known(kind),
            data: Some(serde_json::to_value(data)?),
            role,
            ..self.message(body)
        })
    }

    /// Commits an entry locally. Returns it, and whether it had been posted before.
    pub fn post(&self, entry: NewEntry, origin: Origin) -> Result<(OutboxRow, bool)> {
        let origin = Origin {
            is_answered: true,
            ..origin
        };
        let outcome = self
            .workstation
            .store
            .write(|db| post::post(&self.workstation, db, &self.scope.vault, entry, origin))?;
        match outcome {
            Outcome::Accepted(row) => Ok((row, false)),
            Outcome::Duplicate(row) => Ok((row, true)),
            Outcome::Refused(fault) => bail!("not sent: {fault}"),
        }
    }

    /// Posts a message that a person or an agent has written.
    pub fn send(&self, entry: NewEntry) -> Result<Sent> {
        let find = |id| self.workstation.store.read(|db| journal::find(db, id));
        let question = entry.reply_to.map(find).transpose()?.flatten();
        self.send_in_reply(entry, question.as_ref().map(|row| &row.entry))
    }

    pub fn send_in_reply(&self, mut entry: NewEntry, question: Option<&LogEntry>) -> Result<Sent> {
        let mut origin = Origin::default();
        if let Some(question) = question {
            reply::address_answer(&mut entry, question, self.is_person(), &self.author());
            origin.recipient_id = reply::keep_audience(&mut entry, question, &self.author())?;
        }
        let (row, is_duplicate) = self.post(entry, origin)?;
        let warning = self
            .workstation
            .store
            .read(|db| readers::warning_at_sending(db, &self.workstation, &row))?;
        if warning.is_some() {
            self.workstation
                .store
                .write_lazily(|db| reader_checks::record_warning(db, &row))?;
        }
        Ok(Sent {
            warning,
            row,
            is_duplicate,
        })
    }

    /// Posts an entry that the relay may refuse, and waits for its answer; a refusal is the error.
    /// The entry goes through the outbox, so it keeps its order and is offered again after a
    /// restore.
    pub async fn submit(&self, entry: NewEntry) -> Result<OutboxRow> {
        match self.submit_within(entry, LONG_TIMEOUT).await? {
            row @ OutboxRow {
                state: State::Stored,
                ..
            } => Ok(row),
            _ => Err(NotApplied::NoRuling.into()),
        }
    }

    /// As [`Self::submit`], returning the entry still queued if no answer comes in time.
    pub async fn submit_within(&self, entry: NewEntry, timeout: Duration) -> Result<OutboxRow> {
        let origin = Origin {
            awaited_until: Some(self.workstation.store.clock.now() + timeout.as_millis() as i64),
            ..Origin::default()
        };
        let (row, _) = self.post(entry, origin)?;
        match outbound::await_ruling(&self.workstation, row, timeout).await? {
            OutboxRow {
                state: State::Refused,
                failure,
                ..
            } => Err(NotApplied::Refused(failure.unwrap_or_default()).into()),
            row => Ok(row),
        }
    }
}

/// The vault to act in. A conversation keeps that of its project, wherever its shell or its server
/// is.
pub fn scope(
    workstation: &Workstation,
    choice: &VaultChoice,
    folder: &Path,
    identity: &Identity,
) -> Result<Scope> {
    let caller = &identity.caller;
    // Without a session id, one process may stand for several projects, each with a server of its
    // own.
    let is_placed = caller.channel == Channel::Server
        && caller.session.is_none()
        && workstation.linked(folder).is_some();
    let project = if caller.is_agent() && identity.id.is_none() && !is_placed {
        workstation
            .store
            .read(|db| workers::first_root(db, &identify(db, identity)?.id))?
    } else {
        None
    };
    let project = project
        .and_then(|root| workstation.linked(&root))
        .filter(|it| workstation.allows(choice, &it.vault));
    match project {
        Some(project) => Ok(workstation
            .linked(folder)
            .filter(|here| here.vault == project.vault)
            .unwrap_or(project)),
        None => workstation.scope(choice, folder),
    }
}

/// The role to record, or `None` to keep the one that the worker has.
fn new_role(identity: &Identity, known: Option<&Worker>) -> Option<Role> {
    let default = identity
        .default_role
        .as_ref()
        .filter(|_| known.is_none_or(|worker| worker.role.is_none()));
    identity.role.as_ref().or(default)?.parse().ok()
}

/// Records the worker and its conversation. Without `may_write`, it gives `None` if either would
/// have to change.
fn check_in(
    db: &Db,
    scope: &Scope,
    identity: &Identity,
    may_write: bool,
) -> Result<Option<(Worker, bool)>> {
    let found = identify(db, identity)?;
    let known = workers::find(db, &scope.vault, &found.id)?;
    let caller = &identity.caller;
    // A command that an agent left running does not bring that agent back.
    let is_left_behind =
        caller.channel == Channel::Command && caller.session.is_some() && caller.process.is_none();
    if let Some(ended) = known
        .as_ref()
        .filter(|it| is_left_behind && it.via == Via::Agent && it.has_finished())
    {
        return Ok(Some((ended.clone(), found.is_subagent)));
    }
    let may_be_person = !caller.is_agent() && !is_inside_conversation();
    let role = new_role(identity, known.as_ref())
        .filter(|role| !found.is_subagent && (may_be_person || !role.is_human()));
    let known_role = known.as_ref().and_then(|it| it.role.as_ref());
    let has_persons_name = role.as_ref().or(known_role).is_some_and(Role::is_human)
        || found.id.is_human()
        || found.id == login_name();
    let via = match caller.is_agent() {
        true => Via::Agent,
        false if may_be_person && has_persons_name => Via::Person,
        false => Via::Command,
    };
    let update = WorkerUpdate {
        vault: &scope.vault,
        id: &found.id,
        role,
        via,
        root: scope.root.as_deref(),
        status: identity.status.clone().filter(|_| !found.is_subagent),
        process: found.process,
        hooked: caller.channel == Channel::Hook,
        at: db.now(),
    };
    if !may_write {
        let unchanged = known.filter(|known| {
            found.changed_conversation.is_none() && update.applied_to(known) == *known
        });
        return Ok(unchanged.map(|worker| (worker, found.is_subagent)));
    }
    if let Some(conversation) = &found.changed_conversation {
        conversations::save(db, conversation)?;
    }
    if let Some(other) = found
        .parted_from
        .as_ref()
        .map(|id| workers::latest(db, id))
        .transpose()?
        .flatten()
    {
        // Its wake may have gone to this session.
        workers::set_wakes(
            db,
            &other,
            Wakes {
                pending: false,
                ..workers::wakes(db, &other)?
            },
        )?;
        if conversations::current(db, &other.id)?.is_none_or(|left| left.has_ended) {
            workers::finish(db, &other.id)?;
        }
    }
    Ok(Some((workers::record(db, &update)?, found.is_subagent)))
}
