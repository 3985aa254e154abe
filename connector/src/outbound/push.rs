//! Sends the outbox, one batch at a time so that its order holds.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use hive_protocol::{
    capability, limits,
    log::{AppendResult, AppendStatus},
    names::Kind,
    problem::{Code, Problem, Rejection},
    raw::RawEntry,
};

use super::{absence, access, heal_after_restore, settlement};
use crate::{
    encryption::{EncryptedVault, Routes},
    home::vault_id::VaultId,
    outbound::notice,
    relay::Failure,
    store,
    store::{
        Db, notes,
        outbox::{self, OutboxRow, State},
        vaults,
    },
    workstation::Workstation,
};

/// Under the 1 MiB that nginx accepts by default.
pub(super) const BATCH_BYTES: usize = 900 * 1024;
pub(super) const MIN_BATCH_BYTES: usize = 4 * 1024;

#[derive(PartialEq)]
pub enum Pushed {
    Nothing,
    /// Only entries that must wait for another machine.
    Deferred,
    Some,
}

pub struct Pusher {
    /// Shrinks for a proxy that is too strict for whole batches.
    max_bytes: usize,
    /// Whether the relay has answered each request since this machine last brought it its
    /// revocations. If not, it may have been restored.
    is_in_step: bool,
}

impl Default for Pusher {
    fn default() -> Self {
        Self {
            max_bytes: BATCH_BYTES,
            is_in_step: false,
        }
    }
}

impl Pusher {
    pub async fn push(&mut self, workstation: &Workstation, vault: &VaultId) -> Result<Pushed> {
        let routes = workstation.routes(vault)?.without_timeout();
        let batch_bytes = routes
            .bytes_at_a_time()
            .clamp(MIN_BATCH_BYTES, BATCH_BYTES)
            .min(self.max_bytes);
        let (mut batch, progress) = workstation.store.read(|db| {
            Ok((
                outbox::next_batch(db, vault, limits::BATCH_ENTRIES, batch_bytes)?,
                vaults::progress(db, vault)?,
            ))
        })?;
        if batch.is_empty() {
            return Ok(Pushed::Nothing);
        }
        let identity = workstation
            .store
            .read(|db| vaults::identity(db, vault.relay()))?;
        let is_current = identity.is_none_or(|machine| {
            workstation
                .credentials(vault)
                .is_ok_and(|it| it.machine_id == machine)
        });
        ensure!(
            is_current,
            "this machine has taken a new identity, under which its entries will be sent"
        );
        if !std::mem::take(&mut self.is_in_step)
            && !workstation
                .store
                .read(|db| store::access::revocations(db, vault))?
                .is_empty()
        {
            access::exchange(workstation, vault).await?;
        }
        access::bind_recipients(workstation, vault, &mut batch).await?;
        // A relay stores an entry of any kind, so `stored` would not say that it had applied it.
        let kinds: BTreeSet<&str> = batch.iter().map(|row| row.entry.kind.as_str()).collect();
        for kind in kinds
            .into_iter()
            .filter(|kind| Kind::APPLIED.contains(kind))
        {
            routes.require(&capability::for_kind(kind)).await?;
        }
        let sealed = match routes.encrypted() {
            Some(vault) => Some(seal(workstation, vault, &mut batch, batch_bytes).await),
            None => None,
        };
        let sealed = match sealed.transpose() {
            Err(error) if error.is::<Failure>() => {
                let failure = routes.for_agents(error.downcast()?);
                return self.handle_failure(workstation, batch, progress.epoch, failure);
            }
            sealed => sealed?,
        };
        let entries: Vec<_> = match &sealed {
            Some(sealed) if sealed.is_empty() => return Ok(Pushed::Some),
            Some(sealed) => sealed.iter().collect(),
            None => batch.iter().map(|row| &row.entry).collect(),
        };
        let mut response = match routes
            .append(&entries, progress.newest_cursor().as_deref())
            .await
        {
            Ok(response) => response,
            Err(failure) => {
                let failure = routes.for_agents(failure);
                return self.handle_failure(workstation, batch, progress.epoch, failure);
            }
        };
        ensure!(
            response.results.len() == batch.len(),
            "the relay answered for {} of {} entries",
            response.results.len(),
            batch.len()
        );
        for (row, result) in batch.iter().zip(&mut response.results) {
            if sealed.is_some() && result.status == AppendStatus::Conflict {
                compare_with_stored(routes, row, result).await?;
            }
        }
        self.is_in_step = true;
        self.max_bytes = BATCH_BYTES.min(self.max_bytes + self.max_bytes / 2 + 1);
        let pushed = workstation.store.write_lazily(|db| {
            if vaults::progress(db, vault)?.epoch != progress.epoch {
                return Ok(Pushed::Some);
            }
            vaults::witnessed(db, vault, &response.cursor, response.head)?;
            let mut pushed = Pushed::Deferred;
            for (row, result) in batch.into_iter().zip(response.results) {
                let was_deferred = row.state == State::Deferred;
                if record_result(db, row, result, sealed.is_some())? != State::Deferred
                    || !was_deferred
                {
                    pushed = Pushed::Some;
                }
            }
            Ok(pushed)
        })?;
        Ok(pushed)
    }

    fn handle_failure(
        &mut self,
        workstation: &Workstation,
        mut batch: Vec<OutboxRow>,
        epoch: i64,
        failure: Failure,
    ) -> Result<Pushed> {
        match failure.code() {
            Some(Code::CursorDiverged) => workstation
                .store
                .write(|db| heal_after_restore(db, &batch[0].vault, epoch))?,
            // Alone and still too large for a proxy: it must not hold up the entries behind it.
            Some(Code::TooLarge) if batch.len() == 1 => {
                workstation.store.write(|db| {
                    save(
                        db,
                        &settlement::refused(batch.remove(0), failure.to_string(), db.now()),
                    )
                })?;
            }
            Some(Code::TooLarge) => {
                self.max_bytes = batch
                    .iter()
                    .map(|row| row.entry.json().len())
                    .sum::<usize>()
                    / 2
            }
            Some(_) if failure.is_machine_refused() => {
                workstation
                    .store
                    .write_lazily(|db| absence::warn_of_refusal(db, &batch, &failure))?;
                return Err(failure.into());
            }
            _ => return Err(failure.into()),
        }
        Ok(Pushed::Some)
    }
}

/// Leaves in the batch the entries that are returned: those that can be sealed, as far as they fit.
async fn seal(
    workstation: &Workstation,
    vault: EncryptedVault<'_>,
    batch: &mut Vec<OutboxRow>,
    max_bytes: usize,
) -> Result<Vec<RawEntry>> {
    let outcomes = vault.seal_batch(&workstation.home, batch).await?;
    let mut sealed = Vec::new();
    let mut bytes = 0;
    for (row, outcome) in std::mem::take(batch).into_iter().zip(outcomes) {
        match outcome {
            Ok(entry) => {
                bytes += entry.json().len();
                if bytes > max_bytes && !sealed.is_empty() {
                    break;
                }
                sealed.push(entry);
                batch.push(row);
            }
            Err(fault) => workstation.store.write(|db| {
                if outbox::state_of(db, row.id)? == Some(row.state) {
                    save(db, &settlement::refused(row, fault.0, db.now()))?;
                }
                Ok(())
            })?,
        }
    }
    Ok(sealed)
}

/// The relay cannot tell that two sealings have one content, so a conflict may be a duplicate.
async fn compare_with_stored(
    routes: Routes<'_>,
    row: &OutboxRow,
    result: &mut AppendResult,
) -> Result<()> {
    match routes.entry(row.id).await {
        Ok(stored) if stored.sent.has_content_of(&row.entry) => {
            (result.status, result.seq, result.error) = (AppendStatus::Duplicate, stored.seq, None);
        }
        Err(failure) if failure.is_outage() => return Err(failure.into()),
        _ => {}
    }
    Ok(())
}

fn record_result(
    db: &Db,
    row: OutboxRow,
    mut result: AppendResult,
    is_encrypted: bool,
) -> Result<State> {
    // A command may have sent the same batch and settled it first.
    if outbox::state_of(db, row.id)? != Some(row.state) {
        return Ok(State::Stored);
    }
    let now = db.now();
    // The relay's words are not signed, and would reach an agent as a notice.
    if let Some(error) = result
        .error
        .as_mut()
        .filter(|_| is_encrypted && !row.is_awaited(now))
    {
        *error = Rejection::new(error.code, Problem::from(error.code).detail);
    }
    save(db, &settlement::after_answer(row, result, now))
}

fn save(db: &Db, row: &OutboxRow) -> Result<State> {
    outbox::update(db, row)?;
    match (row.state, row.seq) {
        (State::Stored, Some(seq)) if row.entry.kind.as_str() == Kind::NOTE => {
            notes::mark_wanted(db, &row.vault, seq)?
        }
        (State::Stored, _) => absence::watch(db, row)?,
        (State::Refused, _) if row.awaited_until.is_none() => notice::of_failure(db, row)?,
        _ => {}
    }
    Ok(row.state)
}
