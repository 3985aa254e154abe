//! The worktrees of a vault, as this machine knows them: its own, and those that others share.

use std::collections::HashMap;

use anyhow::Result;
use hive_protocol::{
    names::MachineName,
    worktree::{ChangeSummary, FileChange, OtherWorktree, address_of},
};
use uuid::Uuid;

use super::{
    capture::Capture,
    watched::{is_recent, own_rows},
};
use crate::{
    home::vault_id::VaultId,
    platform::{checkout::Checkout, clock::Millis},
    store::{
        Db, edits, shared_worktrees,
        workers::{self, Worker},
        worktrees::{self, WorktreeRow},
    },
    workstation::Workstation,
};

/// A worktree as others see it.
pub struct Peer {
    pub id: Uuid,
    pub machine: MachineName,
    pub summary: ChangeSummary,
    /// When this machine learnt of its last change.
    pub changed_at: Millis,
}

impl Peer {
    /// Whom to write to about one of its files.
    pub fn contact(&self, file: &FileChange) -> OtherWorktree {
        let address = address_of(&self.machine, self.summary.worker_of(file));
        OtherWorktree {
            id: self.id,
            address,
        }
    }
}

/// One of this machine's worktrees.
pub struct Own {
    pub row: WorktreeRow,
    pub capture: Capture,
    /// With what its last review added.
    pub peer: Peer,
    /// The live workers that are in it.
    workers: Vec<Worker>,
    /// The live workers that have edited each path, the latest last.
    editors: HashMap<String, Vec<Worker>>,
}

impl Own {
    fn new(
        db: &Db,
        row: WorktreeRow,
        capture: Capture,
        machine: &MachineName,
        live: &[Worker],
    ) -> Result<Self> {
        let mut editors: HashMap<String, Vec<Worker>> = HashMap::new();
        let mut last_editor = None;
        for (path, number) in edits::in_worktree(db, &row.root)? {
            if let Some(worker) = live.iter().find(|worker| worker.number == number) {
                editors
                    .entry(path.to_string())
                    .or_default()
                    .push(worker.clone());
                last_editor = Some(worker);
            }
        }
        let is_here = |worker: &&Worker| worker.root.as_ref() == Some(&row.root);
        let here: Vec<Worker> = live.iter().filter(is_here).cloned().collect();
        let newest = here
            .iter()
            .max_by_key(|it| (!it.via.is_command_line(), it.number));
        let mut summary = capture.summary.clone();
        summary.worker = last_editor.or(newest).map(|worker| worker.id.clone());
        for file in &mut summary.files {
            let editor = editors.get(file.path.as_str()).and_then(|it| it.last());
            file.worker = editor
                .map(|it| it.id.clone())
                .filter(|id| Some(id) != summary.worker.as_ref());
        }
        let peer = Peer {
            id: row.id,
            machine: machine.clone(),
            summary,
            changed_at: row.changed_at,
        };
        Ok(Self {
            row,
            capture,
            peer,
            workers: here,
            editors,
        })
    }

    /// For a worktree that the radar does not watch.
    pub fn unshared(checkout: &Checkout, capture: Capture, machine: MachineName) -> Self {
        let root = checkout.root.clone();
        let id = Uuid::nil();
        Self {
            row: WorktreeRow {
                link: root.clone(),
                root,
                id,
                changed_at: 0,
                active_at: 0,
            },
            peer: Peer {
                id,
                machine,
                summary: capture.summary.clone(),
                changed_at: 0,
            },
            capture,
            workers: Vec::new(),
            editors: HashMap::new(),
        }
    }

    /// Those whom a conflict in this file concerns.
    pub fn workers_on(&self, path: &str) -> &[Worker] {
        self.editors.get(path).unwrap_or(&self.workers)
    }
}

#[derive(Default)]
pub struct Worktrees {
    pub own: Vec<Own>,
    others: Vec<Peer>,
    /// The machines whose summaries break the protocol's rules.
    pub unreadable: Vec<MachineName>,
    pub now: Millis,
}

impl Worktrees {
    pub fn load(workstation: &Workstation, db: &Db, vault: &VaultId) -> Result<Self> {
        let machine = &workstation.credentials(vault)?.name;
        let live = live_workers(db, vault)?;
        let mut all = Self {
            now: db.now(),
            ..Self::default()
        };
        for row in own_rows(workstation, db, vault)? {
            let Some(capture) = Capture::load(db, vault, &row.root)? else {
                continue;
            };
            let reviewed = worktrees::summary(db, vault, &row.root)?;
            let mut own = Own::new(db, row, capture, machine, &live)?;
            if let Some(reviewed) = reviewed.and_then(|json| ChangeSummary::parse(&json).ok()) {
                let ChangeSummary {
                    base_diffs,
                    since_commits,
                    merged,
                    conflicts,
                    ..
                } = reviewed;
                own.peer.summary = ChangeSummary {
                    base_diffs,
                    since_commits,
                    merged,
                    conflicts,
                    ..own.peer.summary
                };
            }
            all.own.push(own);
        }
        for row in shared_worktrees::all(db, vault)?
            .into_iter()
            .filter(|row| row.machine != *machine)
        {
            let json = shared_worktrees::summary(db, vault, row.id)?.unwrap_or_default();
            match ChangeSummary::parse(&json) {
                Ok(summary) => all.others.push(Peer {
                    id: row.id,
                    machine: row.machine,
                    summary,
                    changed_at: row.received_at,
                }),
                Err(_) => all.unreadable.push(row.machine),
            }
        }
        all.unreadable.dedup();
        Ok(all)
    }

    /// The other worktrees that may be of the same repository.
    pub fn peers_of<'a>(&'a self, own: &'a Own) -> impl Iterator<Item = &'a Peer> {
        let neighbours = self.own.iter().filter(|it| is_recent(&it.row, self.now));
        let peers = neighbours.map(|it| &it.peer).chain(&self.others);
        let mine = &own.peer.summary;
        peers.filter(move |Peer { id, summary, .. }| {
            let may_match =
                mine.repository == summary.repository || mine.is_shallow || summary.is_shallow;
            *id != own.peer.id && may_match
        })
    }
}

pub fn live_workers(db: &Db, vault: &VaultId) -> Result<Vec<Worker>> {
    let mut live = workers::as_recorded(db, vault)?;
    live.retain(|worker| worker.is_live(db.now()) && worker.alias_of.is_none());
    Ok(live)
}
