//! Says whether anybody is there to read an entry, and if not, who is.

use anyhow::Result;
use hive_protocol::{
    address::{Address, Author},
    names::{MachineName, Role, WorkerId},
    presence::Roster,
};

use crate::{
    home::vault_id::VaultId,
    store::{
        Db, access,
        outbox::{OutboxRow, State},
        problems,
        routing::{Envelope, Reader, Target},
        workers,
    },
    workstation::Workstation,
};

const LISTED_WORKERS: usize = 8;

/// What this machine can tell without asking the relay.
pub fn warning_at_sending(
    db: &Db,
    workstation: &Workstation,
    row: &OutboxRow,
) -> Result<Option<String>> {
    let refusal = problems::message(db, &problems::topic(problems::MEMBERSHIP, &row.vault))?;
    if let Some(refusal) = refusal.filter(|_| row.state == State::Queued) {
        return Ok(Some(refused_machine_warning(&refusal)));
    }
    let here = &workstation.credentials(&row.vault)?.name;
    let (to, name) = match &row.entry.to {
        Some(to) if to.is_for_people() => return Ok(None),
        Some(to @ Address::LocalWorker(name)) => (to, name),
        Some(to @ Address::Named(machine, name)) if machine == here => (to, name),
        _ => return Ok(None),
    };
    let everyone = workers::all(db, &row.vault)?;
    let envelope = Envelope {
        target: Target::of_entry(&row.entry, here),
        ..Envelope::default()
    };
    if Reader::all_live(&everyone, db.now())
        .iter()
        .any(|reader| reader.accepts(&envelope))
    {
        return Ok(None);
    }
    let others = everyone
        .iter()
        .filter(|it| it.is_live(db.now()) && it.alias_of.is_none() && it.id != row.entry.worker);
    let present =
        who_is_there(others.map(|worker| (author(here, &worker.id), worker.role.as_ref())));
    Ok(Some(
        if to.is_local() && workers::find(db, &row.vault, name)?.is_none() {
            format!(
                "This machine has no worker named {name} yet, so the entry waits here for one. {} \
                 {present}",
                advice_on_bare_name(db, &row.vault, name)?
            )
        } else {
            absence_warning(to, &present)
        },
    ))
}

/// A name with no `@` means a worker on this machine, which is seldom what its writer meant.
pub fn advice_on_bare_name(db: &Db, vault: &VaultId, name: &WorkerId) -> Result<String> {
    let is_machine = match name.as_str().parse() {
        Ok(machine) => access::member_id(db, vault, &machine)?.is_some(),
        Err(_) => false,
    };
    Ok(match name.as_str().parse::<Role>() {
        _ if is_machine => format!("For the machine of that name, write @{name}."),
        Ok(role) => format!(
            "For that role on any machine, write '@*/{role}'; a machine's name needs an @ before it."
        ),
        Err(_) => format!("For a worker on another machine, write @MACHINE/{name}."),
    })
}

/// `None` if a live worker other than the sender answers to the entry's address.
pub fn warning_from_roster(roster: &Roster, here: &MachineName, row: &OutboxRow) -> Option<String> {
    let to =
        row.entry.to.as_ref().filter(|to| {
            to.is_directed() && !to.is_local() && !to.is_admin() && !to.is_for_people()
        })?;
    let sender = author(here, &row.entry.worker);
    let live = roster.workers.iter().filter(|worker| worker.live);
    let mut others: Vec<_> = live
        .map(|it| (author(&it.machine, &it.worker), it.role.as_ref()))
        .collect();
    others.retain(|(worker, _)| *worker != sender);
    others.sort_by_key(|(worker, _)| to.machine() != Some(&worker.machine));
    let is_answered = others
        .iter()
        .any(|(worker, role)| to.includes(worker, *role));
    (!is_answered).then(|| absence_warning(to, &who_is_there(others.into_iter())))
}

/// For a machine that the relay turns away.
pub fn refused_machine_warning(refusal: &str) -> String {
    format!(
        "Nobody can read it yet: it waits on this machine, because the relay refuses it. {refusal}"
    )
}

fn absence_warning(to: &Address, present: &str) -> String {
    format!(
        "Nobody is at {to} now, so the entry waits until a worker there reads it, or it expires. \
         {present}"
    )
}

fn author(machine: &MachineName, worker: &WorkerId) -> Author {
    Author {
        machine: machine.clone(),
        worker: worker.clone(),
    }
}

fn who_is_there<'a>(workers: impl Iterator<Item = (Author, Option<&'a Role>)>) -> String {
    let describe = |(worker, role): (Author, Option<&Role>)| match role {
        Some(role) => format!("{worker} ({role})"),
        None => worker.to_string(),
    };
    let names: Vec<String> = workers.take(LISTED_WORKERS + 1).map(describe).collect();
    match names.len() {
        0 => "No other worker is there.".into(),
        count if count > LISTED_WORKERS => {
            format!(
                "These are there: {}, and more in `hive who`.",
                names[..LISTED_WORKERS].join(", ")
            )
        }
        _ => format!("These are there: {}.", names.join(", ")),
    }
}
