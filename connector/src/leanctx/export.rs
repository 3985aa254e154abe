//! Puts the front of each agent's inbox on the bus, and records what agents have read there.
//!
//! Nothing here remembers what was placed: each pass compares the bus with the store, which also
//! mends a crash or an entry that LeanCTX has dropped.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use hive_protocol::names::WorkerId;
use serde_json::value::RawValue;

use super::{
    agents::BusAgent,
    copy,
    placement::{self, Copy, CopyAction, Queue, Slot},
    registry::{Post, Registry},
};
use crate::{
    outbound::notice,
    store::{Db, inbox, journal, routing::Reader, workers, workers::Worker},
};

const MAX_UNREAD: usize = 50;
const MAX_READ_KEPT: usize = 50;

/// Records what agents have read on the bus, and gives notice to those that have been away.
pub fn record_reads(db: &Db, registry: &Registry, agents: &[BusAgent]) -> Result<()> {
    let by_id: HashMap<&str, &Worker> = agents
        .iter()
        .map(|it| (it.agent_id.as_str(), &it.worker))
        .collect();
    for post in registry.posts() {
        let Some(position) = position_of(db, post)? else {
            continue;
        };
        for reader in copy::readers(post) {
            let worker = match by_id.get(reader.as_str()) {
                Some(listed) => Some(Worker::clone(listed)),
                None => workers::latest(db, &WorkerId::nearest(reader))?,
            };
            if let Some(worker) = worker {
                inbox::mark_read(db, &worker, position)?;
            }
        }
    }
    agents
        .iter()
        .try_for_each(|agent| tell_of_earlier(db, &agent.worker))
}

/// `None` for a post that is not one of Hive's copies.
pub fn position_of(db: &Db, post: &Post) -> Result<Option<i64>> {
    copy::entry_id(post).map_or(Ok(None), |id| {
        journal::position_of_copy(db, id, copy::position(post))
    })
}

/// The new scratchpad, if it has to change.
pub fn next_scratchpad(
    db: &Db,
    registry: &Registry,
    agents: &[BusAgent],
    capacity: usize,
) -> Result<Option<Vec<Box<RawValue>>>> {
    let mut others = Vec::new();
    let mut copies = Vec::new();
    for (post, raw) in &registry.scratchpad {
        match position_of(db, post)? {
            Some(position) => {
                let root = post.project_root.clone().unwrap_or_default();
                copies.push((
                    Slot {
                        position,
                        root,
                        to_agent: post.to_agent.clone(),
                    },
                    post,
                    raw,
                ));
            }
            None => others.push(raw),
        }
    }
    let live: Vec<&BusAgent> = agents
        .iter()
        .filter(|agent| !agent.worker.finished)
        .collect();
    let wanted = placement::allocate_slots(queues(db, &live, room(capacity))?, room(capacity));
    let describe = |slot: &Slot, post| Copy {
        slot: slot.clone(),
        audience: copy::audience(post, &live),
        first_reader: copy::readers(post).next().map(String::as_str),
    };
    let described: Vec<Copy> = copies
        .iter()
        .map(|(slot, post, _)| describe(slot, post))
        .collect();
    let fates = placement::review(&described, &wanted);
    let is_settled = fates
        .iter()
        .all(|fate| matches!(fate, CopyAction::Stays | CopyAction::Spent));
    let mut standing = BTreeMap::new();
    let mut spent = Vec::new();
    for ((slot, _, raw), fate) in copies.into_iter().zip(fates) {
        match fate {
            CopyAction::Stays => _ = standing.insert(slot, raw),
            CopyAction::Spent => spent.push(raw.clone()),
            CopyAction::Sealed(reader) => spent.push(copy::seal(raw, reader)?),
            CopyAction::Removed => {}
        }
    }
    if is_settled && standing.len() == wanted.len() {
        return Ok(None);
    }

    let mut unread = Vec::new();
    for (slot, audience) in &wanted {
        if let Some(raw) = standing.get(slot) {
            unread.push(Box::clone(raw));
        } else if let Some(row) = journal::at(db, slot.position)? {
            let neighbours = live
                .iter()
                .filter(|agent| slot.to_agent.is_none() && agent.root == slot.root)
                .map(|agent| agent.agent_id.as_str());
            let hidden_from: Vec<&str> = neighbours
                .filter(|agent| !audience.contains(agent))
                .collect();
            let readers = live
                .iter()
                .filter(|agent| audience.contains(agent.agent_id.as_str()));
            // If the clock has been set back, LeanCTX would hide a copy from a "later" agent.
            let stamp = readers
                .map(|agent| agent.started_at)
                .fold(Utc::now(), Ord::max);
            let life_left = TimeDelta::milliseconds(row.expires_at - db.now());
            let is_first_with_id =
                journal::position_of_copy(db, row.entry.id, None)? == Some(row.position);
            unread.push(copy::make(
                &row,
                is_first_with_id,
                slot,
                &hidden_from,
                stamp,
                life_left,
            )?);
        }
    }
    // Hive's read copies go first, so that they are also the first that LeanCTX drops.
    spent.drain(..spent.len().saturating_sub(MAX_READ_KEPT));
    let mut scratchpad: Vec<_> = spent
        .into_iter()
        .chain(others.into_iter().cloned())
        .chain(unread)
        .collect();
    // A bus that is already over the limit shows that LeanCTX was given a higher one.
    scratchpad.drain(
        ..scratchpad
            .len()
            .saturating_sub(capacity.max(registry.scratchpad.len())),
    );
    Ok(Some(scratchpad))
}

fn room(capacity: usize) -> usize {
    MAX_UNREAD.min(capacity.div_ceil(4))
}

/// Those that have read most lately come first.
fn queues<'a>(db: &Db, live: &[&'a BusAgent], room: usize) -> Result<Vec<Queue<'a>>> {
    let vaults: BTreeSet<_> = live.iter().map(|agent| &agent.worker.vault).collect();
    let rosters = vaults
        .into_iter()
        .map(|vault| Ok((vault, workers::as_recorded(db, vault)?)));
    let rosters = rosters.collect::<Result<BTreeMap<_, _>>>()?;
    let mut queues = Vec::new();
    for agent in live.iter().filter(|agent| agent.worker.alias_of.is_none()) {
        let everyone = &rosters[&agent.worker.vault];
        let reader = Reader::of(&agent.worker, everyone);

        let read_at = everyone
            .iter()
            .find(|worker| worker.number == reader.number)
            .and_then(|worker| worker.read_at);
        let mut slots = Vec::new();
        for position in inbox::unread(db, &reader, room)? {
            let to_agent =
                (!journal::is_for_everyone(db, position)?).then(|| agent.agent_id.clone());
            slots.push(Slot {
                position,
                root: agent.root.clone(),
                to_agent,
            });
        }
        queues.push((
            (read_at, agent.started_at),
            Queue {
                agent: &agent.agent_id,
                has_ever_read: read_at.is_some(),
                slots,
            },
        ));
    }
    queues.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));
    Ok(queues.into_iter().map(|(_, queue)| queue).collect())
}

/// Only for an agent that has declared a role: most of the others are servers that never read.
fn tell_of_earlier(db: &Db, worker: &Worker) -> Result<()> {
    if worker.was_absent && worker.role.is_some() && !worker.finished && worker.alias_of.is_none() {
        let reader = Reader::of(worker, &workers::as_recorded(db, &worker.vault)?);
        if let count @ 1.. = inbox::count_earlier(db, &reader)? {
            notice::send(
                db,
                &reader.vault,
                Some(&worker.id),
                None,
                notice::earlier(count),
            )?;
        }
        inbox::record_told_of_earlier(db, &reader)?;
    }
    Ok(())
}
