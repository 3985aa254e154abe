//! Offers work to another worker, and answers such offers.

use anyhow::{Result, bail};
use hive_protocol::{
    address::Address,
    entry::NewEntry,
    handoff::{DEFAULT_DEADLINE_SECONDS, Handoff, HandoffStep, Handoffs, Offer},
    names::{Key, Kind, VaultName},
    presence::Roster,
    terminal::table,
    time::stamp,
};
use uuid::Uuid;

use super::leases;
use crate::{
    station::Station,
    system::{checkout::Checkout, git},
    worker::session::Session,
};

const SUMMARY_SHOWN: usize = 60;

/// The branch and commit default to the checkout's.
pub async fn offer(
    session: &Session,
    to: Address,
    summary: String,
    mut terms: Offer,
    key: Option<Key>,
) -> Result<Handoff> {
    let (station, vault) = (&session.station, &session.scope.vault);
    // Asked even with no leases to check, so that nothing is queued while the relay is away.
    let held = leases::list(station, vault).await?.leases;
    if let Some(missing) = terms
        .leases
        .iter()
        .find(|resource| !held.iter().any(|lease| lease.resource == **resource && lease.holder() == session.author()))
    {
        bail!(
            "{} holds no lease on {missing}, so it cannot hand that over; `hive lease list` shows the leases",
            session.author()
        );
    }
    if let Some(root) = &session.scope.root {
        terms.commit = terms.commit.or_else(|| {
            git::line(root, &["rev-parse", "--verify", "--end-of-options", terms.branch.as_deref().unwrap_or("HEAD")])
                .ok()
        });
        terms.branch = terms.branch.or_else(|| Checkout::containing(root)?.branch());
    }
    let to = match to {
        Address::LocalWorker(name) => Address::Named(station.credentials.name.clone(), name),
        to => to,
    };
    // An offer that can no longer be accepted is not worth delivering.
    let ttl_seconds = Some(terms.deadline_seconds.unwrap_or(DEFAULT_DEADLINE_SECONDS));
    let entry = session.record(Kind::HANDOFF, &HandoffStep::Offer(terms), summary)?;
    let posted = session
        .submit(NewEntry { to: Some(to), ttl_seconds, key: key.unwrap_or_else(|| entry.key.clone()), ..entry })
        .await?;
    find(station, vault, posted.id).await
}

pub async fn answer(session: &Session, id: Uuid, accepts: bool, words: String) -> Result<Handoff> {
    let (station, vault) = (&session.station, &session.scope.vault);
    let handoff = find(station, vault, id).await?;
    let (step, verb) = if accepts {
        (HandoffStep::Accept { handoff: id }, "accepted")
    } else {
        (HandoffStep::Decline { handoff: id }, "declined")
    };
    if handoff.answered_by == Some(session.author()) && handoff.state.as_str() == verb {
        return Ok(handoff);
    }
    // A machine that handed off and then left cannot be addressed.
    let roster: Roster = station.client()?.ask(vault, "workers").await?;
    let to =
        roster.machines.iter().any(|member| member.machine == handoff.from.machine).then(|| handoff.from.address());
    let body = if words.is_empty() { format!("Handoff {verb}.") } else { words };
    session.submit(NewEntry { to, reply_to: Some(id), ..session.record(Kind::HANDOFF, &step, body)? }).await?;
    find(station, vault, id).await
}

async fn find(station: &Station, vault: &VaultName, id: Uuid) -> Result<Handoff> {
    Ok(station.client()?.ask(vault, format!("handoffs/{id}")).await?)
}

pub async fn list(station: &Station, vault: &VaultName) -> Result<Handoffs> {
    Ok(station.client()?.ask(vault, "handoffs").await?)
}

/// Says where a handoff stands, in Hive's own words only.
pub fn standing(handoff: &Handoff) -> String {
    let (id, leases) = (handoff.id, hive_protocol::terminal::counted(handoff.leases.len() as u64, "lease", "leases"));
    match &handoff.answered_by {
        Some(worker) => {
            format!("Handoff {id} from {}, with {leases}, is {} by {worker}.", handoff.from, handoff.state.as_str())
        }
        None => format!(
            "Handoff {id} to {}, with {leases}, is {}; its deadline is {}.",
            handoff.to,
            handoff.state.as_str(),
            stamp(handoff.deadline)
        ),
    }
}

pub fn list_text(handoffs: &[Handoff]) -> String {
    if handoffs.is_empty() {
        return "No handoffs.".into();
    }
    let row = |handoff: &Handoff| {
        let to = handoff.answered_by.as_ref().map_or(handoff.to.to_string(), ToString::to_string);
        [
            handoff.id.to_string(),
            handoff.state.as_str().into(),
            handoff.from.to_string(),
            to,
            handoff.summary.chars().take(SUMMARY_SHOWN).collect(),
        ]
    };
    table(["ID", "STATE", "FROM", "TO", "SUMMARY"], handoffs.iter().map(row))
}
