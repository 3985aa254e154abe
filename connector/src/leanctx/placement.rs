//! Decides which entries stand on the bus, and for whom.
//!
//! The scratchpad is small and drops its oldest entries read or not, so the store stays the record
//! of what is unread and the bus shows each agent the front of its queue. Nothing here remembers
//! what was placed: each pass compares the bus with the store, which also mends a crash or a drop.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::value::RawValue;

use super::{
    agents::BusAgent,
    copy::{self, Slot},
    registry::{Post, Registry},
};
use crate::{
    delivery::notice,
    store::{Db, inbox, journal, routing::Reader, workers},
};

const MOST_UNREAD: usize = 50;
const MOST_READ_KEPT: usize = 50;

/// The agents that each copy should be shown to, in order of arrival.
type Wanted<'a> = BTreeMap<Slot, BTreeSet<&'a str>>;

/// Records what agents have read, and returns the new scratchpad if it has to change.
pub fn plan(db: &Db, registry: &Registry, agents: &[BusAgent], capacity: usize) -> Result<Option<Vec<Box<RawValue>>>> {
    let (mut others, mut copies) = (Vec::new(), Vec::new());
    for (post, raw) in &registry.scratchpad {
        match copy::entry_id(post)
            .map(|id| journal::position_at(db, id, post.timestamp.timestamp_millis()))
            .transpose()?
            .flatten()
        {
            Some(position) => copies.push((
                Slot { position, root: post.project_root.clone().unwrap_or_default(), to_agent: post.to_agent.clone() },
                post,
                raw,
            )),
            None => others.push(raw),
        }
    }
    for (slot, post, _) in &copies {
        record_reads(db, slot.position, post, agents)?;
    }

    let live: Vec<&BusAgent> = agents.iter().filter(|agent| !agent.worker.finished).collect();
    let wanted = wanted(db, &live, MOST_UNREAD.min(capacity.div_ceil(4)))?;
    let (mut standing, mut spent, mut is_settled) = (BTreeMap::new(), Vec::new(), true);
    for (slot, post, raw) in copies {
        let audience = copy::audience(post, &live);
        if wanted.get(&slot) == Some(&audience) && standing.last_key_value().is_none_or(|(last, _)| *last < slot) {
            standing.insert(slot, raw);
            continue;
        }
        let is_placed_again = wanted.keys().any(|other| {
            (other.position, &other.root) == (slot.position, &slot.root) && (other.to_agent.is_none() || *other == slot)
        });
        match copy::readers(post).next().filter(|_| !is_placed_again) {
            Some(_) if slot.to_agent.is_some() && audience.is_empty() => spent.push(raw.clone()),
            Some(reader) => {
                spent.push(copy::seal(raw, reader)?);
                is_settled = false;
            }
            None => is_settled = false,
        }
    }
    if is_settled && standing.len() == wanted.len() {
        return Ok(None);
    }

    let mut unread = Vec::new();
    for (slot, audience) in &wanted {
        if let Some(raw) = standing.get(slot) {
            unread.push(Box::clone(raw));
        } else if let Some(kept) = journal::at(db, slot.position)? {
            let neighbours = live
                .iter()
                .filter(|agent| slot.to_agent.is_none() && agent.root == slot.root)
                .map(|agent| agent.agent_id.as_str());
            let hidden_from: Vec<&str> = neighbours.filter(|agent| !audience.contains(agent)).collect();
            unread.push(copy::make(&kept, slot, &hidden_from)?);
        }
    }
    // Hive's read copies go first, so that they are also the first that LeanCTX drops.
    spent.drain(..spent.len().saturating_sub(MOST_READ_KEPT));
    let mut scratchpad: Vec<_> = spent.into_iter().chain(others.into_iter().cloned()).chain(unread).collect();
    // A bus that is already over the limit shows that LeanCTX was given a higher one.
    scratchpad.drain(..scratchpad.len().saturating_sub(capacity.max(registry.scratchpad.len())));
    Ok(Some(scratchpad))
}

fn record_reads(db: &Db, position: i64, post: &Post, agents: &[BusAgent]) -> Result<()> {
    for reader in copy::readers(post) {
        let listed = agents.iter().find(|agent| agent.agent_id == *reader).map(|agent| agent.worker.clone());
        let worker = listed.map_or_else(
            || workers::latest(db, &hive_protocol::names::WorkerId::nearest(reader)),
            |worker| Ok(Some(worker)),
        )?;
        if let Some(worker) = worker {
            inbox::mark_read(db, &worker, position)?;
        }
    }
    Ok(())
}

/// Shares the room out in turns. Agents that are known to read get most of it first, so that those
/// which never read cannot hold them back.
fn wanted<'a>(db: &Db, live: &[&'a BusAgent], room: usize) -> Result<Wanted<'a>> {
    let vaults: BTreeSet<_> = live.iter().map(|agent| &agent.worker.vault).collect();
    let rosters = vaults.into_iter().map(|vault| Ok((vault, workers::all(db, vault)?)));
    let (rosters, mut queues) = (rosters.collect::<Result<BTreeMap<_, _>>>()?, Vec::new());
    for agent in live.iter().filter(|agent| agent.worker.twin.is_none()) {
        let everyone = &rosters[&agent.worker.vault];
        let reader = Reader::of(&agent.worker, everyone);
        tell_of_earlier(db, agent, &reader)?;
        let read_at = everyone.iter().find(|worker| worker.number == reader.number).and_then(|worker| worker.read_at);
        queues.push((read_at, *agent, inbox::unread(db, &reader, room)?.into_iter().peekable()));
    }
    queues.sort_by_key(|(read_at, agent, _)| std::cmp::Reverse((*read_at, agent.started_at)));

    let mut wanted = Wanted::new();
    for (readers_only, limit) in [(true, room - room / 5), (false, room)] {
        let mut moved = true;
        while std::mem::take(&mut moved) {
            for (_, agent, queue) in queues.iter_mut().filter(|(read_at, ..)| read_at.is_some() || !readers_only) {
                let Some(&position) = queue.peek() else { continue };
                let to_agent = (!journal::is_for_everyone(db, position)?).then(|| agent.agent_id.clone());
                let slot = Slot { position, root: agent.root.clone(), to_agent };
                if wanted.len() < limit || wanted.contains_key(&slot) {
                    wanted.entry(slot).or_default().insert(&agent.agent_id);
                    queue.next();
                    moved = true;
                }
            }
        }
    }
    Ok(wanted)
}

/// Only for an agent that has declared a role: most of the others are servers that never read.
fn tell_of_earlier(db: &Db, agent: &BusAgent, reader: &Reader) -> Result<()> {
    if agent.worker.was_absent && agent.worker.role.is_some() {
        if let count @ 1.. = inbox::count_earlier(db, reader)? {
            notice::tell(db, &reader.vault, Some(&agent.worker.id), None, notice::earlier(count))?;
        }
        inbox::told_of_earlier(db, reader)?;
    }
    Ok(())
}
