//! One worker acting in one vault. The command line, the MCP server and the hooks all work through this.

use std::time::Duration;

use anyhow::{Result, bail};
use hive_protocol::{
    address::{Address, Author},
    entry::NewEntry,
    names::{Kind, Role, WorkerId},
};
use serde::Serialize;

use crate::{
    client::PATIENTLY,
    delivery::post::{self, Origin, Outcome},
    home::bell::Bell,
    station::{Scope, Station},
    store::{
        Db,
        outbox::{self, Posted, State},
        workers::{self, Sighting, Via, Worker},
    },
    sync,
    system::{
        clock::now,
        process::{self, Ancestor},
    },
};

/// Who is acting.
#[derive(Debug, Clone, Default)]
pub struct Identity {
    pub id: Option<WorkerId>,
    /// A role, or else a display name.
    pub role: Option<String>,
    /// The agent that started this process as its hook or MCP server.
    pub host: Option<Ancestor>,
    pub hooked: bool,
    pub status: Option<String>,
}

pub struct Sent {
    pub posted: Posted,
    pub is_duplicate: bool,
    /// Why the address may not be what its sender meant.
    pub doubt: Option<String>,
}

impl std::fmt::Display for Sent {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {}", if self.is_duplicate { "Already sent as" } else { "Sent" }, self.posted.id)
    }
}

pub struct Session {
    pub station: Station,
    pub scope: Scope,
    pub worker: Worker,
    display_name: Option<String>,
}

impl Session {
    /// Records that the worker is here.
    pub fn begin(station: Station, scope: Scope, identity: &Identity) -> Result<Self> {
        let role: Option<Role> = identity.role.as_deref().and_then(|role| role.parse().ok());
        let (id, host) = station.store.read(|db| identify(db, identity))?;
        let sighting = Sighting {
            vault: &scope.vault,
            id: &id,
            role: role.clone(),
            via: if host.is_some() { Via::Agent } else { Via::Command },
            root: scope.root.as_deref(),
            status: identity.status.clone(),
            process: host.map(|host| host.process),
            hooked: identity.hooked,
            at: now(),
        };
        let worker = match station.store.read(|db| workers::find(db, &scope.vault, &id))? {
            Some(known) if sighting.applied_to(&known) == known => known,
            _ => {
                let worker = station.store.write_lazily(|db| workers::record(db, &sighting))?;
                Bell::Work.ring(&station.home);
                worker
            }
        };
        let display_name = identity.role.as_ref().filter(|_| role.is_none()).map(|name| name.trim().to_owned());
        Ok(Self { station, scope, worker, display_name })
    }

    pub fn author(&self) -> Author {
        Author { machine: self.station.credentials.name.clone(), worker: self.worker.id.clone() }
    }

    /// A message from this worker to the whole vault, under a new key.
    pub fn message(&self, body: impl Into<String>) -> NewEntry {
        let role = self.display_name.clone().or_else(|| self.worker.role.as_ref().map(Role::to_string));
        NewEntry { role, ..NewEntry::message(post::new_key(), self.worker.id.clone(), body) }
    }

    /// An entry of another kind, with its `data`.
    pub fn record(&self, kind: &'static str, data: &impl Serialize, body: impl Into<String>) -> Result<NewEntry> {
        let role = self.worker.role.as_ref().map(Role::to_string);
        Ok(NewEntry { kind: Kind::known(kind), data: Some(serde_json::to_value(data)?), role, ..self.message(body) })
    }

    /// Commits an entry locally. Returns it, and whether it had been posted before.
    pub fn post(&self, entry: NewEntry, origin: Origin) -> Result<(Posted, bool)> {
        let origin = Origin { is_answered: true, ..origin };
        let outcome = self.station.store.write(|db| post::post(&self.station, db, &self.scope.vault, entry, origin))?;
        Bell::Work.ring(&self.station.home);
        Bell::News.ring(&self.station.home);
        match outcome {
            Outcome::Accepted(posted) => Ok((posted, false)),
            Outcome::Duplicate(posted) => Ok((posted, true)),
            Outcome::Refused(fault) => bail!("not sent: {fault}"),
        }
    }

    /// Posts a message that a person or an agent has written.
    pub fn send(&self, entry: NewEntry) -> Result<Sent> {
        let (posted, is_duplicate) = self.post(entry, Origin::default())?;
        Ok(Sent { doubt: self.doubt_about(&posted.entry)?, posted, is_duplicate })
    }

    /// A bare name that no worker here has is most often a machine's, typed without its `@`.
    fn doubt_about(&self, entry: &NewEntry) -> Result<Option<String>> {
        let Some(Address::LocalWorker(name)) = &entry.to else { return Ok(None) };
        let everyone = self.station.store.read(|db| workers::all(db, &self.scope.vault))?;
        let is_known = everyone.iter().any(|worker| {
            worker.id == *name || worker.role.as_ref().is_some_and(|role| role.as_str() == name.as_str())
        });
        Ok((!is_known).then(|| format!("This machine has no worker named {name} yet, so the entry waits here for one. For another machine, write @{name}.")))
    }

    /// Posts an entry that the relay rules on, and waits for the ruling; a refusal is the error.
    /// The entry goes through the outbox, so it keeps its order and is offered again after a restore.
    pub async fn submit(&self, entry: NewEntry) -> Result<Posted> {
        match self.submit_within(entry, PATIENTLY).await? {
            posted @ Posted { state: State::Stored, .. } => Ok(posted),
            _ => bail!(
                "the relay has not answered, so this has not taken effect yet. It stays queued, and you get a notice if it is refused"
            ),
        }
    }

    /// As [`Self::submit`], returning the entry still queued if no ruling comes in time.
    pub async fn submit_within(&self, entry: NewEntry, patience: Duration) -> Result<Posted> {
        let origin = Origin { awaited_until: Some(now() + patience.as_millis() as i64), ..Origin::default() };
        let (posted, _) = self.post(entry, origin)?;
        let current = |db: &Db| {
            Ok(outbox::find(db, posted.id)?.unwrap_or_else(|| Posted { state: State::Stored, ..posted.clone() }))
        };
        let is_ruled = |db: &Db| Ok(current(db)?.state != State::Queued);
        // It outwaits `awaited_until`, so that a refusal is never left without either an answer or a notice.
        sync::push_until(&self.station, patience + Duration::from_millis(50), is_ruled).await?;
        match self.station.store.read(current)? {
            Posted { state: State::Refused, id, failure, .. } => {
                self.station.store.write_lazily(|db| outbox::remove(db, id))?;
                bail!("{}", failure.unwrap_or_default())
            }
            posted => Ok(posted),
        }
    }
}

/// `--as`, else the enclosing agent, else the login name.
fn identify(db: &Db, identity: &Identity) -> Result<(WorkerId, Option<Ancestor>)> {
    if let Some(id) = &identity.id {
        return Ok((id.clone(), identity.host.clone()));
    }
    let agents: Vec<Worker> = workers::unfinished(db)?.into_iter().filter(|worker| worker.via == Via::Agent).collect();
    let known = |host: &Ancestor| {
        agents.iter().rfind(|agent| agent.process == Some(host.process)).map(|agent| agent.id.clone())
    };
    let enclosing =
        || process::ancestors(process::own_pid()).find(|host| known(host).is_some() || host.known_host().is_some());
    if let Some(host) = identity.host.clone().or_else(enclosing) {
        return Ok((known(&host).unwrap_or_else(|| host.worker_id()), Some(host)));
    }
    let account = || Some(nix::unistd::User::from_uid(nix::unistd::getuid()).ok()??.name);
    let login = ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok()).or_else(account);
    Ok((WorkerId::nearest(&login.unwrap_or_default()), None))
}
