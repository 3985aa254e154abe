//! Applies the steps that only a handoff has: the offer, its answers and its deadline.

use chrono::TimeDelta;
use hive_protocol::{
    address::Author,
    blob::Files,
    handoff::{AnswersAs, DEFAULT_DEADLINE_SECONDS, HandoffStep, Offer},
    limits,
    names::is_plain,
    problem::{Code, Rejection},
    ruling::Ruling,
    task::{AsTask, HandoffTerms, Task, TaskState},
};
use sqlx::PgPool;
use uuid::Uuid;

use super::{APPLIED, lifecycle, refuse, restores, store};
use crate::{
    error::Result,
    leases,
    log::{Applied, Overdue, PendingAppend, VaultTransaction, or_refuse},
    presence,
};

const SEE_LIST: &str = "`hive handoff list` shows the open ones.";

pub async fn apply(
    transaction: &mut VaultTransaction,
    step: &PendingAppend<'_>,
) -> Result<Applied> {
    match or_refuse!(step.entry.data_as()) {
        HandoffStep::Offer(terms) => offer(transaction, step, terms).await,
        HandoffStep::Accept { handoff } => accept(transaction, step, handoff).await,
        HandoffStep::Decline { handoff } => decline(transaction, step, handoff).await,
        HandoffStep::Expire { .. } => refuse(
            Code::IllegalStep,
            "Only the relay expires a handoff",
            "Withdraw it with `hive handoff cancel ID`.",
        ),
    }
}

async fn offer(
    transaction: &mut VaultTransaction,
    step: &PendingAppend<'_>,
    terms: Offer,
) -> Result<Applied> {
    let invalid = |detail| Ok(Err(Rejection::new(Code::InvalidEntry, detail)));
    let Some(to) = step.entry.to.clone().filter(|to| to.is_directed()) else {
        return invalid("A handoff is offered to @machine, @machine/worker or @*/role");
    };
    let seconds = terms.deadline_seconds.unwrap_or(DEFAULT_DEADLINE_SECONDS);
    if !(1..=limits::MAX_LEASE_SECONDS).contains(&seconds) {
        return invalid("A handoff's deadline is between one second and 24 hours");
    }
    let mut labels = terms.branch.iter().chain(&terms.commit);
    if !labels.all(|text| is_plain(text, limits::STATUS_BYTES)) {
        return invalid("A branch or commit is 1-256 bytes with no control characters");
    }
    if store::load(transaction, step.id).await?.is_some() {
        return Ok(Err(Rejection::new(
            Code::KeyConflict,
            "That key already made a handoff",
        )));
    }
    let vault = transaction.vault.id;
    let open = store::open_handoffs(transaction.connection(), vault).await?;
    if open.len() as i64 >= limits::OPEN_HANDOFFS_PER_VAULT {
        let most = limits::OPEN_HANDOFFS_PER_VAULT;
        let detail = format!("A vault has at most {most} open handoffs");
        return refuse(
            Code::LimitReached,
            detail,
            "Cancel some, or use `hive task add`.",
        );
    }
    let AsTask { continues, .. } = or_refuse!(step.entry.data_as());
    if let Some(attempt) = continues {
        let task = or_refuse!(lifecycle::find(transaction, attempt.task).await?);
        if task.state == TaskState::HandedOff && task.attempt == attempt.attempt {
            return refuse(Code::OutOfTurn, lifecycle::describe(&task), SEE_LIST);
        }
        or_refuse!(lifecycle::check_worker(&task, attempt, step));
        hand_off(transaction, task, step.id).await?;
    }
    let task = Task {
        paths: terms.leases,
        files: Files::of(step.entry),
        handoff: Some(HandoffTerms {
            to,
            deadline: transaction.now + TimeDelta::seconds(seconds.into()),
            branch: terms.branch,
            commit: terms.commit,
            declined_by: Vec::new(),
            continues: continues.map(|attempt| attempt.task),
        }),
        ..Task::new(
            step.id,
            step.entry.body.clone(),
            step.author.clone(),
            transaction.now,
        )
    };
    if let Some(offer) = task.as_handoff() {
        leases::hold_for_handoff(transaction, &offer).await?;
    }
    store::save(transaction, &task).await?;
    APPLIED
}

async fn hand_off(transaction: &mut VaultTransaction, task: Task, handoff: Uuid) -> Result<()> {
    let handed_off = Task {
        state: TaskState::HandedOff,
        handed_off_in: Some(handoff),
        ..task
    };
    store::save(transaction, &handed_off).await
}

/// The handoff, if this worker is among those that it was offered to.
async fn answerable(
    transaction: &mut VaultTransaction,
    step: &PendingAppend<'_>,
    id: Uuid,
) -> Result<Result<(Task, HandoffTerms), Rejection>> {
    let found = store::load(transaction, id).await?;
    let Some((terms, task)) = found.and_then(|task| Some((task.handoff.clone()?, task))) else {
        return Ok(Err(Rejection::new(
            Code::OutOfTurn,
            "The vault has no such handoff",
        )));
    };
    let AnswersAs { answers_as } = or_refuse!(step.entry.data_as());
    let addressee = Author {
        worker: answers_as.unwrap_or(step.author.worker.clone()),
        ..step.author.clone()
    };
    let role = step.entry.declared_role();
    if step.author == task.from {
        let next_step = format!("Withdraw it with `hive handoff cancel {id}`.");
        let detail = format!("{} offered the handoff, and cannot answer it", task.from);
        return Ok(Err(
            Rejection::new(Code::IllegalStep, detail).then(&next_step)
        ));
    }
    if !terms.to.includes(&addressee, role.as_ref()) {
        let detail = format!(
            "The handoff was offered by {} to {}, and {} cannot answer it",
            task.from, terms.to, step.author
        );
        let next_step = "Answer as a worker with that name or role, using --as or --role.";
        return Ok(Err(
            Rejection::new(Code::IllegalStep, detail).then(next_step)
        ));
    }
    // The sender's machine may have left the vault, and then there is nobody to tell.
    if step
        .entry
        .to
        .as_ref()
        .is_some_and(|to| *to != task.from.address())
    {
        let detail = format!("Address the answer to {}, or to nobody", task.from);
        return Ok(Err(Rejection::new(Code::InvalidEntry, detail)));
    }
    Ok(Ok((task, terms)))
}

fn no_longer_open(task: &Task) -> Result<Applied> {
    let answer = task
        .as_handoff()
        .and_then(|it| Some((it.state, it.answered_by?)));
    let detail = match (task.state, answer) {
        (TaskState::Cancelled, _) => "The handoff was cancelled".into(),
        (_, Some((state, by))) => format!("The handoff was already {} by {by}", state.as_str()),
        (_, None) => "The handoff's deadline has passed, and it went back to its sender".into(),
    };
    refuse(Code::IllegalStep, detail, SEE_LIST)
}

async fn accept(
    transaction: &mut VaultTransaction,
    step: &PendingAppend<'_>,
    id: Uuid,
) -> Result<Applied> {
    let (mut task, terms) = or_refuse!(answerable(transaction, step, id).await?);
    let AsTask { attempt, .. } = or_refuse!(step.entry.data_as());
    let number = attempt.unwrap_or(task.next_attempt().attempt);
    let is_healing = restores::is_healing(transaction).await?;
    match task.state {
        TaskState::Open if number > task.attempt => {}
        // As for a task: after a restore, the later attempt is the one that stood.
        TaskState::Taken if is_healing && attempt > Some(task.attempt) => {
            lifecycle::free_leases(transaction, &task).await?;
        }
        // The restored presence did not show that this worker had yet to answer.
        TaskState::Declined
            if is_healing && attempt.is_some() && terms.declined_by != [step.author.clone()] =>
        {
            if let Some(earlier) = terms.continues
                && let Some(earlier) = store::load(transaction, earlier).await?
                && earlier.state == TaskState::Taken
            {
                hand_off(transaction, earlier, id).await?;
            }
        }
        TaskState::Open => return refuse(Code::IllegalStep, "That attempt is over", SEE_LIST),
        _ => return no_longer_open(&task),
    }
    match task.as_handoff().filter(|_| task.attempt == 0) {
        Some(offer) => task.paths = leases::hand_over(transaction, &offer, step).await?,
        None => leases::grant_free(transaction, step, &task.paths).await?,
    }
    let mut task = task.taken(number, step.author.clone(), step.machine_id);
    if attempt.is_some() {
        store::save(transaction, &task).await?;
    } else {
        // Its worker cannot say when it is done, and keeps the leases for their own length.
        task.state = TaskState::Done;
        lifecycle::finish(transaction, task, step.id).await?;
    }
    APPLIED
}

async fn decline(
    transaction: &mut VaultTransaction,
    step: &PendingAppend<'_>,
    id: Uuid,
) -> Result<Applied> {
    let (mut task, mut terms) = or_refuse!(answerable(transaction, step, id).await?);
    let is_healing = restores::is_healing(transaction).await?;
    match task.state {
        TaskState::Open => {}
        // It came before the acceptance, and a restore has swapped the two.
        _ if is_healing => return APPLIED,
        _ => return no_longer_open(&task),
    }
    terms.declined_by.retain(|worker| *worker != step.author);
    terms.declined_by.push(step.author.clone());
    let vault = transaction.vault.id;
    let mut undecided = presence::live_at(transaction.connection(), vault, &terms.to).await?;
    undecided.retain(|worker| *worker != task.from && !terms.declined_by.contains(worker));
    let still_open = Ruling::HandoffStillOpen {
        handoff: id,
        from: task.from.clone(),
        to: terms.to.clone(),
        undecided: undecided.len() as u64,
        step: step.id,
    };
    task.handoff = Some(terms);
    if undecided.is_empty() {
        lifecycle::end(transaction, task, TaskState::Declined).await?;
        return APPLIED;
    }
    store::save(transaction, &task).await?;
    Ok(Ok(Vec::from_iter(
        (!is_healing).then(|| still_open.entry()),
    )))
}

/// The handoffs that nobody has answered in time, or whose machine has left the vault.
pub async fn overdue(pool: &PgPool, longest_overdue: Option<f64>) -> Result<Vec<Overdue>> {
    let query = sqlx::query_as(
        "select v.id, name, is_encrypted, t.id as item
         from tasks t join vaults v on v.id = vault_id
         where open_until is not null and (
             open_until <= now() and coalesce(open_until > now() - $1 * interval '1 second', true)
             or offered_to is not null and not exists (
                 select
                 from memberships s join machines m on m.id = machine_id
                 where s.vault_id = v.id and m.name = offered_to
             )
         )
         order by v.id, open_until",
    );
    Ok(query.bind(longest_overdue).fetch_all(pool).await?)
}

/// Returns the work to its sender, unless the handoff has been answered meanwhile.
pub async fn expire(transaction: &mut VaultTransaction, id: Uuid) -> Result<()> {
    let found = store::load(transaction, id).await?;
    let open = found.filter(|task| task.state == TaskState::Open);
    let Some((terms, task)) = open.and_then(|task| Some((task.handoff.clone()?, task))) else {
        return Ok(());
    };
    let expired = Ruling::HandoffExpired {
        handoff: id,
        from: task.from.clone(),
        is_requeued: terms.continues.is_some() && task.attempt > 0,
        to: terms.to,
        is_late: terms.deadline <= transaction.now,
    };
    transaction.announce(&expired.entry()).await?;
    lifecycle::end(transaction, task, TaskState::Expired).await
}
