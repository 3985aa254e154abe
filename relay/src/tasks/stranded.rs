//! Returns the tasks of machines that are silent or revoked to the queue.

use hive_protocol::{
    ruling::{Cause, Ruling},
    task::TaskState,
};
use sqlx::FromRow;
use uuid::Uuid;

use super::{steps, store};
use crate::{
    error::Result,
    log::{Overdue, VaultTransaction},
    state::Relay,
};

#[derive(FromRow)]
struct Quiet {
    #[sqlx(flatten)]
    task: Overdue,
    machine: Uuid,
    /// Null for a machine that has left the vault.
    silent_seconds: Option<f64>,
}

/// An open read is not silence, and nor is the time for which the relay or its database was down.
pub async fn overdue(relay: &Relay) -> Result<Vec<Overdue>> {
    let timeout = relay.settings.task_timeout;
    let query = sqlx::query_as::<_, Quiet>(
        "select v.id, v.name, is_encrypted, t.id as item, taken_on as machine, silent_seconds
         from tasks t join vaults v on v.id = t.vault_id
             left join lateral (
                 select extract(
                     epoch from now() - greatest(last_seen_at, pg_postmaster_start_time())
                 )::float8 as silent_seconds
                 from memberships join machines on id = machine_id
                 where vault_id = t.vault_id and machine_id = taken_on
             ) member on true
         where worker is not null and taken_on is not null
             and coalesce(silent_seconds > $1 / 3, true)
         order by v.id",
    );
    let has_been_up = relay.started.elapsed() > timeout;
    let timeout = timeout.as_secs_f64();
    let mut overdue = Vec::new();
    for quiet in query.bind(timeout).fetch_all(&relay.pool).await? {
        match quiet.silent_seconds {
            None => overdue.push(quiet.task),
            Some(_) if relay.limits.open_reads.is_held_by(&quiet.machine) => {
                relay.last_seen.saw(quiet.machine)
            }
            Some(seconds) if seconds > timeout && has_been_up => overdue.push(quiet.task),
            Some(_) => {}
        }
    }
    Ok(overdue)
}

/// It does nothing if another relay was first, and a worker that is there has the task by now.
pub async fn reclaim(transaction: &mut VaultTransaction, id: Uuid) -> Result<()> {
    let found = store::load(transaction, id).await?;
    let Some(task) = found.filter(|task| task.state == TaskState::Taken) else {
        return Ok(());
    };
    let query = sqlx::query_scalar(
        "select last_seen_at > now() - interval '2 seconds'
         from memberships join machines on id = machine_id
         where vault_id = $1 and machine_id = $2",
    );
    let query = query.bind(transaction.vault.id).bind(task.machine_id);
    let cause = match query.fetch_optional(transaction.connection()).await? {
        Some(true) => return Ok(()),
        Some(false) => Cause::MachineSilent,
        None => Cause::MachineLeft,
    };
    let step = Ruling::Stranded {
        attempt: task.current_attempt(),
        cause: cause.clone(),
    };
    transaction.announce(&step.entry()).await?;
    for notice in steps::reclaim(transaction, task, cause)
        .await?
        .unwrap_or_default()
    {
        transaction.announce(&notice).await?;
    }
    Ok(())
}
