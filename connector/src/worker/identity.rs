//! Decides which worker a caller is. A worker is a conversation, whatever processes and session ids
//! it goes through.

use anyhow::{Context, Result};
use hive_protocol::names::WorkerId;

use super::{
    caller::{Caller, Channel},
    names,
};
use crate::{
    hosts::{Host, event::Opening},
    platform::{environment::variable, machine, process::Process},
    store::{
        Db,
        conversations::{self, Conversation},
        tool_calls::{self, CallOwner},
        workers::{self, Via, Worker},
    },
};

/// Who is acting.
#[derive(Debug, Clone, Default)]
pub struct Identity {
    /// A worker that was named outright.
    pub id: Option<WorkerId>,
    /// A role, or else a display name.
    pub role: Option<String>,
    /// The same from a host's settings. It gives way to a role that the agent has declared.
    pub default_role: Option<String>,
    pub status: Option<String>,
    pub caller: Caller,
}

pub struct Identified {
    pub id: WorkerId,
    pub is_subagent: bool,
    /// The process that the worker lives as long as.
    pub process: Option<Process>,
    /// The caller's session, if what is recorded of it has to change.
    pub changed_conversation: Option<Conversation>,
    /// A worker that the session was wrongly taken to continue.
    pub parted_from: Option<WorkerId>,
}

/// The caller of a command: the enclosing agent, if there is one and no other worker is `named`.
pub fn command_caller(db: &Db, named: Option<&WorkerId>) -> Result<Caller> {
    let agents = live_agents(db)?;
    if named.is_some_and(|id| agents.iter().all(|agent| agent.id != *id)) {
        return Ok(Caller::default());
    }
    let caller =
        Caller::of_command(|process| agents.iter().any(|agent| agent.process == Some(process)));
    let identity = Identity {
        caller,
        ..Identity::default()
    };
    let is_another = match named {
        Some(id) => !identity.caller.is_agent() || identify(db, &identity)?.id != *id,
        None => false,
    };
    Ok(if is_another {
        Caller::default()
    } else {
        identity.caller
    })
}

/// Ties a worker that is known only by its host's daemon to the terminal that has just been typed
/// at.
pub fn adopt_terminal(db: &Db, worker: &Worker, terminals: &[Process]) -> Result<()> {
    let agents = live_agents(db)?;
    let unused = only(
        terminals
            .iter()
            .filter(|terminal| agents.iter().all(|agent| agent.process != Some(**terminal))),
    );
    unused.map_or(Ok(()), |terminal| {
        workers::save(
            db,
            &Worker {
                process: Some(*terminal),
                ..worker.clone()
            },
        )
    })
}

/// `--as`, else the caller's conversation, else the login name. It changes nothing.
pub fn identify(db: &Db, identity: &Identity) -> Result<Identified> {
    let caller = &identity.caller;
    let recorded = match caller.host.zip(caller.session.as_ref()) {
        Some((host, session)) => conversations::find(db, host.name, session)?,
        None => None,
    };
    let agents = live_agents(db)?;
    let terminal = terminal(caller, &agents);
    let process = terminal.or(caller.process);
    let mut neighbours: Vec<Worker> = agents
        .into_iter()
        .filter(|agent| process.is_some() && agent.process == process)
        .collect();
    neighbours.sort_by_key(|agent| std::cmp::Reverse((agent.seen_at, agent.number)));

    let known = match (&identity.id, &recorded) {
        (Some(id), _) => Some(id.clone()),
        (None, Some(recorded)) => worker_of_known_session(db, caller, recorded, &neighbours)?,
        (None, None) if caller.session.is_some() => {
            worker_continued(db, caller, &neighbours, terminal.is_some())?
        }
        (None, None) => worker_without_session(db, caller, &neighbours)?,
    };
    let continues_another = known.is_some() && recorded.is_none();
    let id = known.map_or_else(|| new_name(db, caller), Ok)?;
    let conversation = conversation(caller, &id, recorded.as_ref(), continues_another);
    Ok(Identified {
        is_subagent: caller.is_subagent || is_subagents_call(db, caller, &id)?,
        process: lasting_process(db, caller, &id, process)?,
        changed_conversation: conversation.filter(|now| Some(now) != recorded.as_ref()),
        parted_from: recorded
            .map(|recorded| recorded.worker)
            .filter(|before| *before != id),
        id,
    })
}

fn live_agents(db: &Db) -> Result<Vec<Worker>> {
    Ok(workers::unfinished(db)?
        .into_iter()
        .filter(|worker| worker.via == Via::Agent)
        .collect())
}

/// Of several terminals that may have opened a session, it was the one that had none.
fn terminal(caller: &Caller, agents: &[Worker]) -> Option<Process> {
    let is_unused =
        |terminal: &&Process| agents.iter().all(|agent| agent.process != Some(**terminal));
    only(caller.terminals.iter())
        .or_else(|| only(caller.terminals.iter().filter(is_unused)))
        .copied()
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// `None` if the session turns out to be a conversation of its own.
fn worker_of_known_session(
    db: &Db,
    caller: &Caller,
    recorded: &Conversation,
    neighbours: &[Worker],
) -> Result<Option<WorkerId>> {
    let is_neighbour = neighbours.iter().any(|agent| agent.id == recorded.worker);
    let worker = workers::latest(db, &recorded.worker)?;
    let is_live = worker.as_ref().is_some_and(|worker| !worker.has_finished());
    // A server keeps the id that it started with while its host moves on to other conversations.
    if caller.channel == Channel::Server
        && caller.has_process_to_itself()
        && !is_neighbour
        && !neighbours.is_empty()
    {
        return Ok(Some(neighbours[0].id.clone()));
    }
    // It was met before any hook, when it could not be told whose `/clear` it was.
    if caller.opening == Some(Opening::Cleared)
        && worker.is_some_and(|worker| !worker.hooked)
        && let Some(cleared) = only(
            neighbours
                .iter()
                .filter(|agent| agent.id != recorded.worker),
        )
    {
        return Ok(Some(cleared.id.clone()));
    }
    // The part before a `/clear` is resumed while the part after it goes on elsewhere.
    let has_branched = !recorded.is_current && is_live && !is_neighbour;
    let is_own =
        caller.opening == Some(Opening::Fresh) && (recorded.is_unconfirmed || has_branched);
    Ok((!is_own).then(|| recorded.worker.clone()))
}

/// The worker that a new session id continues, if any.
fn worker_continued(
    db: &Db,
    caller: &Caller,
    neighbours: &[Worker],
    has_terminal: bool,
) -> Result<Option<WorkerId>> {
    let continues = match caller.opening {
        Some(Opening::Fresh) => false,
        Some(Opening::Cleared) => true,
        Some(Opening::Unconfirmed) => has_terminal,
        None => caller.has_process_to_itself(),
    };
    let mut candidates = Vec::new();
    for agent in neighbours {
        // One with no session is this conversation, met before any hook had run.
        if continues || conversations::current(db, &agent.id)?.is_none() {
            candidates.push(agent.id.clone());
        }
    }
    candidates.dedup();
    Ok(if caller.has_process_to_itself() {
        candidates.into_iter().next()
    } else {
        only(candidates.into_iter())
    })
}

/// The worker whose hook announced this call, or else the one in the caller's process.
fn worker_without_session(
    db: &Db,
    caller: &Caller,
    neighbours: &[Worker],
) -> Result<Option<WorkerId>> {
    for owner in call_owners(db, caller)? {
        // An editor may run its hooks and its servers from different processes.
        let is_same_editor = caller.channel == Channel::Server
            && !caller.has_process_to_itself()
            && conversations::current(db, &owner.worker)?
                .is_some_and(|it| Host::named(&it.host) == caller.host);
        if is_same_editor || neighbours.iter().any(|agent| agent.id == owner.worker) {
            return Ok(Some(owner.worker));
        }
    }
    Ok(neighbours.first().map(|agent| agent.id.clone()))
}

fn call_owners(db: &Db, caller: &Caller) -> Result<Vec<CallOwner>> {
    caller
        .call
        .as_ref()
        .map_or(Ok(Vec::new()), |call| tool_calls::owners(db, call))
}

fn is_subagents_call(db: &Db, caller: &Caller, id: &WorkerId) -> Result<bool> {
    let owners = call_owners(db, caller)?;
    let owner = owners.iter().find(|owner| owner.worker == *id);
    Ok(owner.is_some_and(|owner| owner.is_subagent)
        || (caller.is_agent() && tool_calls::is_delegating(db, id)?))
}

pub fn login_name() -> WorkerId {
    let login = variable("USER")
        .or_else(|| variable("LOGNAME"))
        .or_else(machine::user_name);
    WorkerId::nearest(&login.unwrap_or_default())
}

fn new_name(db: &Db, caller: &Caller) -> Result<WorkerId> {
    if !caller.is_agent() {
        return Ok(login_name());
    }
    let seed = caller
        .session
        .clone()
        .unwrap_or_else(|| format!("{:?}", caller.process));
    for name in names::candidates(caller.host.map_or("agent", Host::worker_prefix), &seed) {
        // With neither a session nor a process, the name is all that a caller is known by.
        if workers::latest(db, &name)?.is_none()
            || (caller.session.is_none() && caller.process.is_none())
        {
            return Ok(name);
        }
    }
    None.context("no default name is free; pass --as NAME")
}

/// A worker stays with the process that it has while that runs, since its callers may see another
/// one, or none.
fn lasting_process(
    db: &Db,
    caller: &Caller,
    id: &WorkerId,
    seen: Option<Process>,
) -> Result<Option<Process>> {
    let worker = workers::latest(db, id)?
        .filter(|worker| worker.via == Via::Agent && !worker.has_finished());
    // One in another container may have been killed unnoticed, which a new start suggests.
    let current = worker
        .and_then(|worker| worker.process)
        .filter(|it| it.is_visible() || caller.opening.is_none());
    Ok(current.or(seen))
}

/// The caller's session as it stands after this call.
fn conversation(
    caller: &Caller,
    id: &WorkerId,
    recorded: Option<&Conversation>,
    continues_another: bool,
) -> Option<Conversation> {
    // A server or a command may have a session id from before a `/clear`.
    let is_in_use = caller.channel == Channel::Hook || caller.opening.is_some();
    let before = recorded.cloned().unwrap_or(Conversation {
        host: caller.host?.name.into(),
        session: caller.session.clone()?,
        worker: id.clone(),
        is_current: true,
        is_unconfirmed: continues_another && caller.opening == Some(Opening::Unconfirmed),
        has_ended: false,
        transcript: None,
        server: None,
    });
    Some(Conversation {
        worker: if is_in_use { id.clone() } else { before.worker },
        is_current: before.is_current || is_in_use,
        is_unconfirmed: before.is_unconfirmed && caller.channel != Channel::Hook,
        has_ended: before.has_ended && !is_in_use,
        transcript: caller
            .transcript
            .clone()
            .filter(|_| !caller.is_subagent)
            .or(before.transcript),
        server: caller.server.or(before.server),
        ..before
    })
}
