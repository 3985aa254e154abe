//! Takes the checks that are due from this machine, where its owner lets the connector do so.

use anyhow::{Context, Result, bail};
use hive_protocol::{
    address::Address,
    entry::{NewEntry, entry_id},
    names::{Key, Kind, WorkerId},
    run::{CheckName, Duty, Run, RunStep, StepData, Turn},
};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{VERIFIER, definitions::Definitions, obstacle, participant::load, verifier::Verifier};
use crate::{
    home::vault_id::VaultId,
    outbound::post::{self, Origin, Outcome},
    platform::git::Git,
    relay::Failure,
    store::outbox,
    workstation::Workstation,
};

/// One check that cannot run does not hold up the others.
pub async fn take_due_checks(
    workstation: &Workstation,
    vault: &VaultId,
    allowed: &[CheckName],
) -> Result<()> {
    let here = Address::Machine(workstation.credentials(vault)?.name.clone());
    let mut outcome = Ok(());
    for run in workstation.routes(vault)?.unchecked_runs().await?.runs {
        for turn in run
            .turns
            .into_iter()
            .filter(|turn| turn.duty == Duty::Check && turn.to == here)
        {
            let taken = take_or_report(workstation, vault, run.id, turn, allowed).await;
            outcome = outcome
                .and(taken.with_context(|| format!("A check for run {} cannot run", run.id)));
        }
    }
    outcome
}

async fn take_or_report(
    workstation: &Workstation,
    vault: &VaultId,
    id: Uuid,
    turn: Turn,
    allowed: &[CheckName],
) -> Result<()> {
    let (run, _) = load(workstation, vault, id).await?;
    let taken = take_turn(workstation, vault, &run, turn, allowed).await;
    // Trouble with the relay passes without the opener's help.
    if let Err(fault) = &taken
        && !fault.is::<Failure>()
    {
        obstacle::report(workstation, vault, &run, fault)?;
    }
    taken
}

async fn take_turn(
    workstation: &Workstation,
    vault: &VaultId,
    run: &Run,
    turn: Turn,
    allowed: &[CheckName],
) -> Result<()> {
    let id = run.id;
    let worker = WorkerId::nearest(VERIFIER);
    let digest = Sha256::digest(format!("{id} {} {}", turn.candidate, turn.commit));
    let key = Key::nearest(&format!("check:{}", hex::encode(digest)));
    let reported = entry_id(
        vault.name(),
        workstation.credentials(vault)?.machine_id,
        &worker,
        &key,
    );
    let is_due = run.turns.contains(&turn);
    let Some(submission) = run
        .candidate(&turn.candidate)
        .and_then(|it| it.latest())
        .filter(|_| is_due)
    else {
        return Ok(());
    };
    if !allowed.contains(&run.terms.check) {
        // A name that is not defined here at all may be a slip, and nobody may be reading this
        // machine's inbox.
        return Definitions::load(&workstation.home)?
            .get(vault, &run.terms.check)
            .map(drop);
    }
    if workstation
        .store
        .read(|db| outbox::find(db, reported))?
        .is_some()
    {
        return Ok(());
    }
    let link = workstation
        .config
        .links
        .iter()
        .find(|link| link.vault == *vault && !link.is_missing());
    let checkout = Git::checkout(
        &link
            .with_context(|| {
                format!("no checkout is linked to {vault}; run `hive link {vault}` in one")
            })?
            .path,
    );
    let (report, output) = Verifier {
        workstation,
        vault,
        checkout,
        run,
    }
    .run_check(submission)
    .await?;

    // If the run has moved on meanwhile, nobody needs to hear of a refusal. If the relay is away,
    // the result waits for it.
    if let Ok((now, _)) = load(workstation, vault, id).await
        && !(now.phase.is_open()
            && now
                .candidate(&turn.candidate)
                .and_then(|it| it.latest())
                .is_some_and(|it| it.commit == turn.commit))
    {
        return Ok(());
    }
    let step = RunStep::Check {
        candidate: turn.candidate,
        commit: turn.commit,
        report,
    };
    let data = serde_json::to_value(StepData {
        run: Some(id),
        after: Some(run.last_step),
        step,
    })?;
    let entry = NewEntry {
        kind: Kind::known(Kind::RUN),
        data: Some(data),
        ..NewEntry::message(key, worker, output)
    };
    if let Outcome::Refused(fault) = workstation
        .store
        .write(|db| post::post(workstation, db, vault, entry, Origin::default()))?
    {
        bail!("its result was not sent: {fault}");
    }
    Ok(())
}
