//! Tells a run's opener that this machine cannot take its turn. Otherwise the run would wait for it
//! until the deadline, and nobody would know why.

use anyhow::Result;
use hive_protocol::{
    address::Address,
    entry::{NewEntry, entry_id},
    names::{Key, WorkerId},
    run::Run,
};

use super::{
    VERIFIER,
    base::{self, MissingBase},
};
use crate::{
    home::vault_id::VaultId,
    outbound::{
        post::{self, Origin},
        screening,
    },
    platform::git::Git,
    store::outbox,
    workstation::Workstation,
};

/// Fetches the base if need be. It is the opener who can push it, so the opener hears if that fails.
pub async fn require_base(
    workstation: &Workstation,
    vault: &VaultId,
    run: &Run,
    checkout: &Git,
) -> Result<()> {
    let fetched = base::fetch(checkout, &run.terms.base).await;
    if let Err(obstacle) = &fetched
        && obstacle.is::<MissingBase>()
        && run.phase.is_open()
    {
        report(workstation, vault, run, obstacle)?;
    }
    fetched
}

/// For each run, the opener hears once of a missing base and once of any other obstacle.
pub fn report(
    workstation: &Workstation,
    vault: &VaultId,
    run: &Run,
    obstacle: &anyhow::Error,
) -> Result<()> {
    let me = workstation.credentials(vault)?;
    let kind = if obstacle.is::<MissingBase>() {
        "base"
    } else {
        "other"
    };
    let key = Key::nearest(&format!("obstacle:{}:{kind}", run.id));
    let worker = WorkerId::nearest(VERIFIER);
    let id = entry_id(vault.name(), me.machine_id, &worker, &key);
    // Without its causes, which quote git and may name a private remote.
    let mut words = obstacle.to_string();
    if screening::credential_in(words.as_bytes()).is_some() {
        words = "`hive status` has the reason".into();
    }
    let body = format!(
        "Run {}: @{} cannot take its turn. On that machine: {words}",
        run.id, me.name
    );
    let entry = NewEntry {
        to: Some(Address::Machine(run.opened_by.machine.clone())),
        category: Some("run".into()),
        reply_to: Some(run.id),
        ..NewEntry::message(key, worker, body)
    };
    workstation.store.write(|db| {
        if outbox::find(db, id)?.is_none() {
            post::post(workstation, db, vault, entry, Origin::default())?;
        }
        Ok(())
    })
}
