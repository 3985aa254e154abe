//! Frees the leases that nobody wants: those of finished workers, and those that were granted late.

use anyhow::Result;
use hive_protocol::{
    address::Author,
    handoff::HandoffState,
    lease::{Lease, LeaseRequest, Leases},
    problem::Code,
    task::HandoffDetails,
};

use crate::{
    home::vault_id::VaultId,
    outbound::{notice, tasks},
    store::{
        lease_requests,
        workers::{self, Worker},
    },
    workstation::Workstation,
};

/// Their tasks return to the queue too. What is offered in a handoff stays until that is answered, or runs out.
pub async fn free_those_of_finished(workstation: &Workstation, vault: &VaultId) -> Result<()> {
    let finished = workstation
        .store
        .read(|db| workers::with_leases_to_free(db, vault))?;
    if finished.is_empty() {
        return Ok(());
    }
    let routes = workstation.routes(vault)?;
    let Leases { leases } = routes.leases().await?;
    for worker in &finished {
        let holder = Author {
            machine: workstation.credentials(vault)?.name.clone(),
            worker: worker.id.clone(),
        };
        let held: Vec<Lease> = leases
            .iter()
            .filter(|lease| lease.holder() == holder)
            .cloned()
            .collect();
        let is_handing_off = tasks::reclaim_from(workstation, worker, holder).await?;
        let mut offered = Vec::new();
        if !held.is_empty() {
            let HandoffDetails { handoffs } = routes.handoffs().await?;
            let open = handoffs
                .iter()
                .map(|detail| &detail.handoff)
                .filter(|handoff| handoff.state == HandoffState::Offered);
            offered.extend(open.flat_map(|handoff| handoff.offered_among(held.clone())));
        }
        release(
            workstation,
            worker,
            held.into_iter().filter(|lease| !offered.contains(lease)),
        )
        .await?;
        workstation.store.write_lazily(|db| {
            workers::record_leases_freed(db, worker, is_handing_off || !offered.is_empty())
        })?;
    }
    Ok(())
}

async fn release(
    workstation: &Workstation,
    worker: &Worker,
    leases: impl Iterator<Item = Lease>,
) -> Result<()> {
    let mut freed = Vec::new();
    for Lease { resource, .. } in leases {
        if workstation
            .store
            .read(|db| workers::by_number(db, worker.number))?
            .is_some_and(|now| !now.finished)
        {
            break;
        }
        freed.push(resource.reduced());
        let request = LeaseRequest {
            resource,
            worker: worker.id.clone(),
            role: None,
            ttl_seconds: None,
        };
        match workstation
            .routes(&worker.vault)?
            .release_lease(&request)
            .await
        {
            // It ran out meanwhile, and another worker has it.
            Err(failure) if failure.code() == Some(Code::LeaseHeld) => {}
            outcome => outcome?,
        }
    }
    if freed.is_empty() {
        return Ok(());
    }
    let text = format!(
        "Your leases were freed when you ended: {}. Acquire them again to go on.",
        freed.join(", ")
    );
    workstation
        .store
        .write_lazily(|db| notice::leave_for(db, worker, text))
}

/// A worker that was told "no ruling" does not know that it holds a lease, so it must not hold one.
pub async fn withdraw_abandoned(workstation: &Workstation, vault: &VaultId) -> Result<()> {
    let abandoned = workstation
        .store
        .read(|db| lease_requests::abandoned(db, vault))?;
    for id in &abandoned {
        match workstation.routes(vault)?.withdraw_lease_request(*id).await {
            // An older relay lets the lease run out.
            Err(failure) if failure.code() == Some(Code::NotFound) => {}
            outcome => outcome?,
        }
        workstation
            .store
            .write_lazily(|db| lease_requests::forget(db, *id))?;
    }
    if !abandoned.is_empty() {
        // The link may have become slower than the commands allow for.
        workstation
            .remote(vault.relay())?
            .client()?
            .measure_round_trip()
            .await?;
    }
    Ok(())
}
