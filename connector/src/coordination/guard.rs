//! The guard: what happens when an agent is about to edit a path that another worker has leased.

use anyhow::Result;
use globset::GlobBuilder;
use hive_protocol::{
    address::Address,
    entry::NewEntry,
    friction::EDIT_UNDER_LEASE,
    lease::{Lease, Resource},
    time::stamp,
};

use crate::{
    home::{
        config::{Guard, Link},
        vault_id::VaultId,
    },
    outbound::post::{self, Origin, Outcome},
    platform::clock::Millis,
    store::{
        Db, friction,
        leases::{self, EditUnderLease},
        reader_checks,
        workers::{self, Worker},
    },
    worker::session::Session,
    workstation::Workstation,
};

/// An older copy of the leases may hold one that has been released, so it stops no edit.
const TRUSTED_AGE: Millis = 90_000;
const PATHS_SHOWN: usize = 5;

pub enum Ruling {
    Warn(String),
    Deny(String),
}

/// A lease errs towards covering when it is asked for. Against a file, its glob can be matched.
pub fn protects(lease: &Lease, file: &Resource) -> bool {
    let pattern = lease.resource.as_str().trim();
    let matches = |glob: &str| {
        // Brackets stand for themselves, as they do when leases are compared.
        let glob = glob.replace('\\', "/").replace('[', "[[]");
        let glob = GlobBuilder::new(&glob)
            .literal_separator(true)
            .case_insensitive(true)
            .build();
        glob.map_or(true, |glob| glob.compile_matcher().is_match(file.as_str()))
    };
    let is_glob = || pattern.contains(['*', '?', '{']) && !lease.resource.is_same(file);
    lease.resource.covers(file)
        && (!is_glob() || matches(pattern) || matches(&format!("{pattern}/**")))
}

/// Rules on an edit of `files` from this machine's state alone. A warning is given once for each
/// lease and file.
pub fn check(session: &Session, files: &[(&Link, &Resource)]) -> Result<Option<Ruling>> {
    let store = &session.workstation.store;
    let vault = &session.scope.vault;
    let (in_force, copied_at) =
        store.read(|db| Ok((leases::in_force(db, vault)?, leases::copied_at(db, vault)?)))?;
    let is_trusted = copied_at.is_some_and(|at| store.clock.now() - at < TRUSTED_AGE);
    let mut edits = Vec::new();
    for &(link, path) in files
        .iter()
        .filter(|(link, _)| link.guard != Some(Guard::Off))
    {
        let Some(lease) = in_force.iter().find(|lease| protects(lease, path)) else {
            continue;
        };
        if !is_own(session, lease)? {
            edits.push(EditUnderLease {
                lease: lease.clone(),
                path: path.clone(),
                was_stopped: is_trusted && link.guard == Some(Guard::Deny),
                shares_path: link.guard.is_some(),
            });
        }
    }
    if edits.is_empty() {
        return Ok(None);
    }
    let mut new = Vec::new();
    store.write_lazily(|db| {
        for edit in &edits {
            if leases::record_edit(db, &session.worker, edit)? {
                friction::count(db, &session.worker, EDIT_UNDER_LEASE)?;
                new.push(edit);
            }
        }
        Ok(())
    })?;
    let stopped: Vec<_> = edits.iter().filter(|edit| edit.was_stopped).collect();
    Ok(if stopped.is_empty() {
        explain(&new, "Hive let this edit through, but:").map(Ruling::Warn)
    } else {
        explain(&stopped, "Hive stopped this edit:").map(Ruling::Deny)
    })
}

/// An agent may hold a lease under the name that LeanCTX gave it.
fn is_own(session: &Session, lease: &Lease) -> Result<bool> {
    if lease.machine != session.author().machine {
        return Ok(false);
    }
    let holder = session
        .workstation
        .store
        .read(|db| workers::find(db, &session.scope.vault, &lease.worker))?;
    Ok(holder.is_some_and(|holder| holder.reader() == session.worker.reader()))
}

/// It leaves out the lease's own name, which is another machine's text.
fn explain(edits: &[&EditUnderLease], opening: &str) -> Option<String> {
    let holder = edits.first()?.lease.holder();
    let leased = edits
        .iter()
        .take(PATHS_SHOWN)
        .map(|EditUnderLease { lease, path, .. }| {
            format!(
                "{path} is leased to {} until {}.",
                lease.holder(),
                stamp(lease.expires_at)
            )
        });
    Some(format!(
        "{opening} {} The holder is told. Work on something else, or ask: hive \
             send --to {holder} '...'",
        leased.collect::<Vec<_>>().join(" ")
    ))
}

/// Writes to the holders in the editors' names. The hook leaves this to the connector, since
/// screening an entry takes longer than a hook may.
pub fn tell_holders(workstation: &Workstation, vault: &VaultId) -> Result<()> {
    let unreported = workstation
        .store
        .read(|db| leases::unreported_edits(db, vault))?;
    let is_same = |(worker, edit): &(i64, EditUnderLease),
                   (other, next): &(i64, EditUnderLease)| {
        worker == other && edit.lease.token == next.lease.token
    };
    for group in unreported.chunk_by(is_same) {
        let edits: Vec<_> = group.iter().map(|(_, edit)| edit).collect();
        let number = group[0].0;
        workstation.store.write_lazily(|db| {
            edits
                .iter()
                .try_for_each(|edit| leases::mark_reported(db, number, edit))?;
            workers::by_number(db, number)?.map_or(Ok(()), |editor| {
                tell_holder(workstation, db, &editor, &edits)
            })
        })?;
    }
    Ok(())
}

/// The edits are one worker's, under one lease.
fn tell_holder(
    workstation: &Workstation,
    db: &Db,
    editor: &Worker,
    edits: &[&EditUnderLease],
) -> Result<()> {
    let EditUnderLease {
        lease, was_stopped, ..
    } = edits[0];
    let named = edits
        .iter()
        .filter(|edit| edit.shares_path)
        .take(PATHS_SHOWN);
    let paths: Vec<&str> = named.map(|edit| edit.path.as_str()).collect();
    let what = if paths.is_empty() {
        "a file".into()
    } else {
        paths.join(", ")
    };
    let did = if *was_stopped {
        "was stopped from editing"
    } else {
        "is editing"
    };
    let body = format!(
        "Hive's guard: this worker {did} {what}, under your lease on {}.",
        lease.resource.reduced()
    );
    let entry = NewEntry {
        to: Some(Address::Named(lease.machine.clone(), lease.worker.clone())),
        category: Some(EDIT_UNDER_LEASE.into()),
        ..NewEntry::message(post::new_key(), editor.id.clone(), body)
    };
    let origin = Origin {
        is_answered: true,
        ..Origin::default()
    };
    // The editor did not write it, and need not hear what became of it.
    if let Outcome::Accepted(row) = post::post(workstation, db, &editor.vault, entry, origin)? {
        reader_checks::record_warning(db, &row)?;
    }
    Ok(())
}
