//! The connector's part in runs: checks that it may take unattended, and bundles that a restore has lost.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use hive_protocol::{
    address::Address,
    entry::{NewEntry, entry_id},
    names::{Key, Kind, VaultName, WorkerId},
    run::{CheckName, Duty, RunStep, StepData, Turn},
};
use sha2::{Digest, Sha256};
use tokio::{task::JoinSet, time::sleep};
use uuid::Uuid;

use super::{
    bundles,
    definitions::Definitions,
    examiner::Examiner,
    git::Git,
    participant::{list, load},
};
use crate::{
    daemon::Shared,
    post::{self, Origin, Outcome},
    store::{outbox, vaults},
};

const PACE: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(10);
/// The worker that unattended checks are recorded under.
const VERIFIER: &str = "verifier";

pub async fn attend(shared: Arc<Shared>) {
    let mut tasks = JoinSet::new();
    for vault in shared.station.vaults() {
        let (shared, vault) = (shared.clone(), vault.clone());
        tasks.spawn(async move { tokio::join!(heal(&shared, &vault), verify(&shared, &vault)) });
    }
    tasks.join_all().await;
}

async fn heal(shared: &Shared, vault: &VaultName) {
    let (station, mut work) = (&shared.station, shared.work.subscribe());
    let (mut epoch, mut sent, mut is_healed) = (0, Vec::new(), true);
    loop {
        let step = async {
            let current = station.store.read(|db| vaults::progress(db, vault))?.epoch;
            if current != epoch {
                (epoch, sent, is_healed) = (current, Vec::new(), false);
            }
            is_healed = is_healed || bundles::restore(station, vault, &mut sent).await?;
            Ok(())
        };
        shared.record(&format!("bundles:{vault}"), &step.await);
        sleep(PACE).await;
        work.changed().await.ok();
    }
}

/// It asks the relay what is due, so a check that was cut short is simply due again.
async fn verify(shared: &Shared, vault: &VaultName) {
    let (station, mut work) = (&shared.station, shared.work.subscribe());
    let mut handled = None;
    loop {
        let step = async {
            let definitions = Definitions::load(&station.home)?.0.remove(vault).unwrap_or_default();
            let allowed: Vec<_> =
                definitions.into_iter().filter(|(_, it)| it.unattended).map(|(name, _)| name).collect();
            let progress = station.store.read(|db| vaults::progress(db, vault))?;
            let situation = Some((progress.epoch, progress.fetched_seq, allowed.clone()));
            if !allowed.is_empty() && situation != handled {
                take_turns(shared, vault, &allowed).await?;
            }
            handled = situation;
            Ok(())
        };
        let outcome = step.await;
        shared.record(&format!("checks:{vault}"), &outcome);
        sleep(if outcome.is_ok() { PACE } else { AFTER_FAILURE }).await;
        work.changed().await.ok();
    }
}

/// One check that cannot run does not hold up the others.
async fn take_turns(shared: &Shared, vault: &VaultName, allowed: &[CheckName]) -> Result<()> {
    let here = Address::Machine(shared.station.credentials.name.clone());
    let mut outcome = Ok(());
    for run in list(&shared.station, vault).await?.runs {
        for turn in run.turns.into_iter().filter(|turn| turn.duty == Duty::Check && turn.to == here) {
            let taken = take_turn(shared, vault, run.id, turn, allowed).await;
            outcome = outcome.and(taken.with_context(|| format!("A check for run {} cannot run", run.id)));
        }
    }
    outcome
}

async fn take_turn(shared: &Shared, vault: &VaultName, id: Uuid, turn: Turn, allowed: &[CheckName]) -> Result<()> {
    let (station, worker) = (&shared.station, WorkerId::nearest(VERIFIER));
    let digest = Sha256::digest(format!("{id} {} {}", turn.candidate, turn.commit));
    let key = Key::nearest(&format!("check:{}", hex::encode(digest)));
    let reported = entry_id(vault, station.credentials.machine_id, &worker, &key);
    let (run, _) = load(station, vault, id).await?;
    let is_due = run.turns.contains(&turn) && allowed.contains(&run.terms.check);
    let Some(submission) = run.candidate(&turn.candidate).and_then(|it| it.latest()).filter(|_| is_due) else {
        return Ok(());
    };
    if station.store.read(|db| outbox::find(db, reported))?.is_some() {
        return Ok(());
    }
    let link = station.config.links.iter().find(|link| link.vault == *vault && !link.is_missing());
    let checkout = Git::checkout(
        &link.with_context(|| format!("no checkout is linked to {vault}; run `hive link {vault}` in one"))?.path,
    );
    let (report, output) = Examiner { station, vault, checkout, run: &run }.examine(submission).await?;

    // If the run has moved on meanwhile, nobody needs to hear of a refusal. If the relay is away, the result waits for it.
    if let Ok((now, _)) = load(station, vault, id).await
        && !(now.phase.is_open()
            && now.candidate(&turn.candidate).and_then(|it| it.latest()).is_some_and(|it| it.commit == turn.commit))
    {
        return Ok(());
    }
    let step = RunStep::Check { candidate: turn.candidate, commit: turn.commit, report };
    let data = serde_json::to_value(StepData { run: Some(id), after: Some(run.last_step), step })?;
    let entry = NewEntry { kind: Kind::known(Kind::RUN), data: Some(data), ..NewEntry::message(key, worker, output) };
    if let Outcome::Refused(fault) =
        station.store.write(|db| post::post(station, db, vault, entry, Origin::default()))?
    {
        bail!("its result was not sent: {fault}");
    }
    shared.wake();
    Ok(())
}
