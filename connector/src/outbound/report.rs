//! Tells the relay about friction, presence and reads.

use anyhow::Result;
use hive_protocol::{
    address::Address,
    friction::REGISTRATION_RENEWED,
    limits,
    names::is_plain,
    presence::{DetailedReport, PresenceReceipt, Present, PresentDetail},
    problem::Code,
    question,
    receipt::ReadReport,
};

use crate::{
    home::vault_id::VaultId,
    outbound::{notice, screening},
    platform::checkout::Checkout,
    store::{
        friction, inbox, journal,
        outbox::{self, OutboxRow, State},
        problems,
        workers::{self, Worker},
    },
    workstation::Workstation,
};

pub async fn friction(workstation: &Workstation, vault: &VaultId) -> Result<()> {
    loop {
        let unreported = workstation.store.write_lazily(|db| {
            friction::credit_presence(db, vault).and_then(|()| friction::unreported(db, vault))
        })?;
        let answer = workstation
            .routes(vault)?
            .without_timeout()
            .report_friction(&unreported.report)
            .await;
        workstation.store.write_lazily(|db| {
            match answer {
                // Sending it again would be refused again, and would hold up every later counter.
                Err(failure)
                    if matches!(
                        failure.code(),
                        Some(Code::LimitReached | Code::InvalidRequest)
                    ) =>
                {
                    problems::event(
                        db,
                        &format!("counters:{}", vault.as_str()),
                        &format!("The relay refused some friction counters: {failure}"),
                    )?;
                }
                answer => _ = answer?,
            }
            friction::reported(db, vault, &unreported)
        })?;
        if unreported.is_complete {
            return Ok(());
        }
    }
}

/// The live workers, with an agent that is on the bus and has hooks listed once.
pub fn present(workstation: &Workstation, vault: &VaultId) -> Result<Vec<PresentDetail>> {
    let everyone = workstation
        .store
        .read(|db| workers::as_recorded(db, vault))?;
    let now = workstation.store.clock.now();
    let sharable = |text: &String| {
        is_plain(text, limits::STATUS_BYTES) && screening::credential_in(text.as_bytes()).is_none()
    };
    let live = everyone
        .iter()
        .rev()
        .filter(|worker| worker.is_live(now) && worker.alias_of.is_none())
        .take(limits::WORKERS_PER_MACHINE);
    let present = |worker: &Worker| Present {
        worker: worker.id.clone(),
        role: worker.role.clone().or_else(|| {
            everyone
                .iter()
                .rfind(|other| other.alias_of == Some(worker.number))?
                .role
                .clone()
        }),
        status: worker
            .status
            .clone()
            .filter(sharable)
            .or(Some("active".into())),
        branch: worker
            .root
            .as_deref()
            .and_then(|root| Checkout::containing(root)?.branch())
            .filter(sharable),
        idle_seconds: ((now - worker.seen_at) / 1_000).clamp(0, u32::MAX.into()) as u32,
    };
    let live: Vec<_> = live.map(|worker| (worker, present(worker))).collect();
    workstation.store.read(|db| {
        let detail = |(worker, present)| {
            let state = workers::state(db, worker)?;
            Ok(PresentDetail { present, state })
        };
        live.into_iter().map(detail).collect()
    })
}

pub async fn presence(
    workstation: &Workstation,
    vault: &VaultId,
    workers: Vec<PresentDetail>,
) -> Result<()> {
    let report = DetailedReport {
        workers,
        ttl_seconds: None,
    };
    let receipt: PresenceReceipt = workstation
        .routes(vault)?
        .without_timeout()
        .report_presence(report)
        .await?;
    if receipt.renewed.is_empty() {
        return Ok(());
    }
    workstation.store.write(|db| {
        for id in &receipt.renewed {
            if let Some(worker) = workers::find(db, vault, id)? {
                friction::count(db, &worker, REGISTRATION_RENEWED)?;
                let text = "Your presence ran out while this machine was out of touch, and has \
                    been renewed. Check that your leases still hold.";
                notice::send(db, vault, Some(id), None, text.into())?;
            }
        }
        Ok(())
    })?;
    Ok(())
}

pub async fn reads(workstation: &Workstation, vault: &VaultId) -> Result<()> {
    loop {
        let report = ReadReport {
            reads: workstation
                .store
                .read(|db| inbox::unreported_reads(db, vault))?,
        };
        if report.reads.is_empty() {
            return Ok(());
        }
        workstation
            .routes(vault)?
            .without_timeout()
            .report_reads(&report)
            .await?;
        workstation.store.write_lazily(|db| {
            report
                .reads
                .iter()
                .try_for_each(|read| inbox::read_reported(db, read))
        })?;
    }
}

/// Gives notice of directed entries that have expired or been removed unread, and of refusals whose
/// sender stopped waiting for them.
pub async fn expiries(workstation: &Workstation, vault: &VaultId) -> Result<()> {
    let (due, unheard) = workstation.store.read(|db| {
        Ok((
            outbox::receipts_due(db, vault)?,
            outbox::unreported_refusals(db, vault)?,
        ))
    })?;
    for refused in &unheard {
        // The reason may be in the relay's words, which are not signed.
        let unsigned = workstation
            .is_encrypted(vault)
            .then(|| "it was refused; run the command again to see why".into());
        let told = OutboxRow {
            awaited_until: None,
            failure: unsigned.or(refused.failure.clone()),
            ..refused.clone()
        };
        workstation
            .store
            .write(|db| outbox::update(db, &told).and_then(|()| notice::of_failure(db, &told)))?;
    }
    for row in &due {
        let failure = match was_read(workstation, row).await? {
            Some(true) => None,
            Some(false) => Some(
                "it expired with no sign that anyone read it; check the address with `hive who`",
            ),
            None => Some(
                "the relay's retention removed it, with no sign that anyone had read it; send it \
                 again if it still matters",
            ),
        };
        workstation.store.write(|db| {
            let Some(current) = outbox::find(db, row.id)?
                .filter(|it| it.state == row.state && it.receipt_due.is_some())
            else {
                return Ok(());
            };
            let settled = OutboxRow {
                receipt_due: None,
                failure: failure.map(String::from),
                ..current
            };
            outbox::update(db, &settled)?;
            failure.map_or(Ok(()), |_| notice::of_failure(db, &settled))
        })?;
    }
    Ok(())
}

/// `None` if the relay no longer has the entry, and knows of nobody who read it.
pub(super) async fn was_read(workstation: &Workstation, row: &OutboxRow) -> Result<Option<bool>> {
    let was_read_here = workstation.store.read(|db| {
        // An answer from the dashboard comes with no receipt.
        let is_for_people = row.entry.to.as_ref().is_some_and(Address::is_for_people);
        let was_answered = match journal::find(db, row.id)?.filter(|_| is_for_people) {
            Some(asked) => journal::replies(db, row.id, asked.position)?
                .iter()
                .any(|reply| question::answers(&reply.entry, &asked.entry)),
            None => false,
        };
        Ok(was_answered || inbox::was_read_here(db, row.id)?)
    })?;
    if was_read_here || row.state != State::Stored {
        return Ok(Some(was_read_here));
    }
    match workstation.routes(&row.vault)?.receipts(row.id).await {
        Err(failure) if failure.code() == Some(Code::NotFound) => Ok(None),
        receipts => Ok(Some(!receipts?.read.is_empty())),
    }
}
