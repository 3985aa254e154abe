//! Leases on paths and names. They change under the vault's lock, so there is one holder across
//! relays.

mod requests;
mod store;

use chrono::TimeDelta;
use hive_protocol::{
    address::Author,
    handoff::Handoff,
    lease::{Lease, Resource},
    limits,
    problem::{Code, Rejection},
};
use sqlx::PgPool;

pub use self::{
    requests::{acquire, force_release, list, release, renew, withdraw},
    store::forget_old_withdrawals,
};
use crate::{
    error::Result,
    log::{Overdue, PendingAppend, VaultTransaction},
};

/// The vaults where leases have run out and nobody has asked for one since.
pub async fn overdue(pool: &PgPool) -> Result<Vec<Overdue>> {
    let query = sqlx::query_as(
        "select id, name, is_encrypted, null::uuid as item
         from vaults
         where id in (select vault_id from leases where expires_at <= now())",
    );
    Ok(query.fetch_all(pool).await?)
}

/// Removes and counts the leases that have run out.
pub async fn expire(transaction: &mut VaultTransaction) -> Result<()> {
    store::current(transaction).await.map(drop)
}

/// Keeps the offered leases alive until the offer is answered.
pub async fn hold_for_handoff(transaction: &mut VaultTransaction, handoff: &Handoff) -> Result<()> {
    for lease in handoff.offered_among(store::current(transaction).await?) {
        store::hold(transaction, &lease.resource, handoff.deadline).await?;
    }
    Ok(())
}

/// Leaves the offered leases with their holder, each for its own length from now.
pub async fn hand_back(transaction: &mut VaultTransaction, handoff: &Handoff) -> Result<()> {
    for lease in handoff.offered_among(store::current(transaction).await?) {
        store::end_hold(transaction, &lease.resource, handoff.deadline).await?;
    }
    Ok(())
}

/// Gives the offered leases to the worker that accepts. Returns those that moved.
pub async fn hand_over(
    transaction: &mut VaultTransaction,
    handoff: &Handoff,
    acceptance: &PendingAppend<'_>,
) -> Result<Vec<Resource>> {
    let mut moved = Vec::new();
    for lease in handoff.offered_among(store::current(transaction).await?) {
        store::transfer(transaction, &lease.resource, acceptance).await?;
        moved.push(lease.resource);
    }
    Ok(moved)
}

/// Why a worker cannot have all these paths, if it cannot.
pub async fn refusal(
    transaction: &mut VaultTransaction,
    worker: &Author,
    paths: &[Resource],
) -> Result<Option<Rejection>> {
    if paths.is_empty() {
        return Ok(None);
    }
    let in_force = store::current(transaction).await?;
    let held = paths
        .iter()
        .find_map(|path| obstacle(&in_force, worker, path));
    Ok(match held {
        Some(lease) => Some(Rejection::new(Code::LeaseHeld, requests::describe(lease))),
        None => (in_force.len() + paths.len() > limits::LEASES_PER_VAULT).then(|| {
            let most = limits::LEASES_PER_VAULT;
            Rejection::new(
                Code::LimitReached,
                format!("A vault has at most {most} leases"),
            )
        }),
    })
}

fn obstacle<'a>(in_force: &'a [Lease], worker: &Author, path: &Resource) -> Option<&'a Lease> {
    let wanted = path.pattern();
    in_force
        .iter()
        .find(|lease| lease.holder() != *worker && lease.resource.pattern().overlaps(&wanted))
}

/// Leases a task's paths to the worker that takes it, for the longest time that a lease can have.
/// Those that another worker holds are left out.
pub async fn grant_free(
    transaction: &mut VaultTransaction,
    taking: &PendingAppend<'_>,
    paths: &[Resource],
) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let mut in_force = store::current(transaction).await?;
    for path in paths {
        if obstacle(&in_force, &taking.author, path).is_some() {
            continue;
        }
        let (resource, token) = match in_force.iter().find(|own| own.resource.is_same(path)) {
            Some(own) => (own.resource.clone(), own.token),
            None => (path.clone(), store::next_token(transaction).await?),
        };
        let lease = Lease {
            resource,
            machine: taking.author.machine.clone(),
            worker: taking.author.worker.clone(),
            role: taking.entry.declared_role(),
            token,
            expires_at: transaction.now + TimeDelta::seconds(limits::MAX_LEASE_SECONDS.into()),
        };
        store::save(transaction, taking.machine_id, &lease, None).await?;
        in_force.push(lease);
    }
    Ok(())
}

/// Ends a worker's leases on these paths.
pub async fn free(
    transaction: &mut VaultTransaction,
    worker: &Author,
    paths: &[Resource],
) -> Result<()> {
    for lease in store::current(transaction).await? {
        if lease.holder() == *worker && paths.iter().any(|path| path.is_same(&lease.resource)) {
            store::remove(transaction, &lease.resource).await?;
        }
    }
    Ok(())
}
