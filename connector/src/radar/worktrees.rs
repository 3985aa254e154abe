//! The worktrees of a vault, as this machine knows them: its own, and those that others share.

use std::collections::HashMap;

use anyhow::Result;
use hive_protocol::{
    limits,
    names::MachineName,
    worktree::{ChangeSummary, FileChange, OtherWorktree, address_of},
};
use uuid::Uuid;

use super::capture::Capture;
use crate::{
    home::{
        config::{Link, Radar},
        vault_id::VaultId,
    },
    platform::{
        checkout::{Checkout, RUN_MARKER},
        clock::{DAY, Millis},
    },
    store::{
        Db, edits, links, shared_worktrees,
        workers::{self, Via, Worker},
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
            .max_by_key(|it| (it.via != Via::Command, it.number));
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

/// A worktree that nobody has changed for longer is taken to be abandoned.
pub fn is_recent(row: &WorktreeRow, now: Millis) -> bool {
    now - row.active_at < limits::SUMMARY_KEPT_DAYS * DAY
}

pub fn links_with_radar(workstation: &Workstation) -> impl Iterator<Item = &Link> {
    let links = workstation.config.links.iter();
    links.filter(|link| link.radar == Radar::On && workstation.has_joined(&link.vault))
}

/// A run's worktrees overlap on purpose.
pub fn is_watched(checkout: &Checkout) -> bool {
    checkout.git_dir.is_some() && checkout.git_file(RUN_MARKER).is_none()
}

/// Only those whose links have the radar on.
pub fn own_rows(workstation: &Workstation, db: &Db, vault: &VaultId) -> Result<Vec<WorktreeRow>> {
    let mut rows = worktrees::all(db, vault)?;
    rows.retain(|row| link_of(workstation, vault, row).is_some());
    Ok(rows)
}

fn link_of<'a>(
    workstation: &'a Workstation,
    vault: &VaultId,
    row: &WorktreeRow,
) -> Option<&'a Link> {
    links_with_radar(workstation).find(|link| link.vault == *vault && link.path == row.link)
}

/// Forgets the worktrees that were removed or unlinked, or whose radar was turned off.
pub fn forget_unwatched(workstation: &Workstation, vault: &VaultId) -> Result<()> {
    let unwatched = workstation.store.read(|db| {
        let mut unwatched = Vec::new();
        for row in worktrees::all(db, vault)? {
            let is_kept = match link_of(workstation, vault, &row) {
                // It may be in a container that shares this home.
                Some(link) if link.is_missing() => !links::is_gone(db, link)?,
                Some(link) => Checkout::containing(&row.root)
                    .is_some_and(|it| it.root == row.root && link.covers(&it) && is_watched(&it)),
                None => false,
            };
            unwatched.extend((!is_kept).then_some(row));
        }
        Ok(unwatched)
    })?;
    unwatched.iter().try_for_each(|row| {
        workstation
            .store
            .write_lazily(|db| worktrees::remove(db, row))
    })
}
