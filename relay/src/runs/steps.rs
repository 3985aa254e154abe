//! Applies a run's steps as they are appended, and writes the steps that time takes.

use hive_protocol::{
    address::Author,
    entry::NewEntry,
    friction::{CHECK_REPEATED, RUN_REVISION},
    names::MachineName,
    problem::{Code, Rejection},
    ruling::Ruling,
    run::{OPEN_RUNS_PER_VAULT, Run, RunRecord, RunStep, StepData},
};
use sqlx::PgPool;
use uuid::Uuid;

use super::{bundles, store};
use crate::{
    access::vaults,
    error::{Error, Result},
    friction,
    log::{Applied, Overdue, PendingAppend, VaultTransaction, or_refuse},
};

pub async fn apply(
    transaction: &mut VaultTransaction,
    pending: &PendingAppend<'_>,
) -> Result<Applied> {
    let record = RunRecord {
        id: pending.id,
        seq: pending.seq.unsigned_abs(),
        at: transaction.now,
        by: pending.author.clone(),
        role: pending.entry.declared_role(),
        body: pending.entry.body.clone(),
        data: or_refuse!(pending.entry.data_as()),
    };
    let vault = transaction.vault.id;
    let journal = store::journal(
        transaction.connection(),
        vault,
        record.data.run.unwrap_or(record.id),
    )
    .await?;
    let holds = |id: Uuid| journal.iter().any(|earlier| earlier.id == id);
    if holds(record.id) {
        return Ok(Err(Rejection::new(
            Code::KeyConflict,
            "That key already made a step of this run",
        )));
    }
    if record.data.after.is_some_and(|after| !holds(after)) {
        return Ok(Err(Rejection::new(
            Code::OutOfTurn,
            "The run does not have the step that this one comes after",
        )));
    }
    let (said, run) = match record.data.run {
        None => (Vec::new(), or_refuse!(open(transaction, &record).await?)),
        Some(_) => {
            let before = or_refuse!(Run::replay(&journal));
            (before.messages(), or_refuse!(before.advance(&record)))
        }
    };
    if let RunStep::Submit { bundle, .. } = &record.data.step
        && !bundles::claim(transaction, run.id, bundle, pending.machine_id).await?
    {
        return Ok(Err(Rejection::new(
            Code::OutOfTurn,
            "This machine has not uploaded that bundle to the run",
        )));
    }
    store::save(transaction, &run, &record).await?;
    if let Some(signal) = rework(&run, &record.data.step) {
        friction::observe(
            transaction.connection(),
            vault,
            &record.by,
            record.role.as_ref(),
            signal,
            record.at,
        )
        .await?;
    }
    Ok(Ok(news(&run, &said)))
}

async fn open(
    transaction: &mut VaultTransaction,
    record: &RunRecord,
) -> Result<Result<Run, Rejection>> {
    let vault = transaction.vault.id;
    let run = or_refuse!(Run::replay(std::slice::from_ref(record)));
    let members = vaults::members(transaction.connection(), vault).await?;
    if let Some(stranger) = run
        .terms
        .machines()
        .find(|name| members.iter().all(|member| member.name != **name))
    {
        return Ok(Err(Rejection::new(
            Code::UnknownMachine,
            format!("The vault has no machine named {stranger}"),
        )
        .then("`hive who` lists the vault's machines.")));
    }
    let open = sqlx::query_scalar::<_, i64>(
        "select count(*) from runs where vault_id = $1 and open_until is not null",
    );
    if open.bind(vault).fetch_one(transaction.connection()).await? >= OPEN_RUNS_PER_VAULT {
        return Ok(Err(Rejection::new(
            Code::LimitReached,
            format!("A vault has at most {OPEN_RUNS_PER_VAULT} open runs"),
        )));
    }
    Ok(Ok(run))
}

/// The friction signal that a step amounts to, given the run after it.
fn rework(run: &Run, step: &RunStep) -> Option<&'static str> {
    match step {
        RunStep::Submit { candidate, .. } => {
            (run.candidate(candidate)?.submissions.len() > 1).then_some(RUN_REVISION)
        }
        RunStep::Check { candidate, .. } => {
            (run.candidate(candidate)?.latest()?.checks.len() > 1).then_some(CHECK_REPEATED)
        }
        _ => None,
    }
}

fn news(run: &Run, said: &[NewEntry]) -> Vec<NewEntry> {
    run.messages()
        .into_iter()
        .filter(|message| !said.contains(message))
        .collect()
}

/// The runs whose phase has outlasted its deadline.
pub async fn overdue(pool: &PgPool, longest_overdue: Option<f64>) -> Result<Vec<Overdue>> {
    let query = sqlx::query_as(
        "select v.id, name, is_encrypted, r.id as item
         from runs r join vaults v on v.id = vault_id
         where open_until <= now() and coalesce(open_until > now() - $1 * interval '1 second', true)
         order by v.id, open_until",
    );
    Ok(query.bind(longest_overdue).fetch_all(pool).await?)
}

/// Ends a run's phase, unless a step has done so meanwhile.
pub async fn pass_deadline(transaction: &mut VaultTransaction, id: Uuid) -> Result<()> {
    let query =
        sqlx::query("select from runs where vault_id = $1 and id = $2 and open_until <= $3");
    let query = query
        .bind(transaction.vault.id)
        .bind(id)
        .bind(transaction.now);
    if query
        .fetch_optional(transaction.connection())
        .await?
        .is_none()
    {
        return Ok(());
    }
    let vault = transaction.vault.id;
    let run = store::load(transaction.connection(), vault, id).await?;
    end_phase(transaction, run).await
}

async fn end_phase(transaction: &mut VaultTransaction, run: Run) -> Result<()> {
    let entry = Ruling::RunDeadline {
        run: run.id,
        phase: run.phase,
    }
    .entry();
    let record = RunRecord {
        seq: transaction.next_seq().unsigned_abs(),
        id: transaction.announce(&entry).await?,
        at: transaction.now,
        by: Author {
            machine: MachineName::hive(),
            worker: entry.worker,
        },
        role: None,
        body: entry.body,
        data: StepData::deadline(run.id, run.phase),
    };
    let said = run.messages();
    let run = run.advance(&record).map_err(Error::internal)?;
    store::save(transaction, &run, &record).await?;
    for message in news(&run, &said) {
        transaction.announce(&message).await?;
    }
    Ok(())
}
