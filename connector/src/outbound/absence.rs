//! Warns a sender whose directed entry has nobody to read it: the address is mistyped, or its agent
//! has gone.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use hive_protocol::{
    address::Address,
    names::{Kind, MachineName},
    presence::Roster,
};

use super::{access, report};
use crate::{
    home::vault_id::VaultId,
    outbound::{notice, readers},
    platform::clock::{HOUR, MINUTE, Millis},
    relay::Failure,
    store::{
        self, Db,
        clock::lifetime,
        outbox::{self, OutboxRow},
        reader_checks,
    },
    workstation::Workstation,
};

/// Gives a worker that is just starting the time to show itself.
const FIRST_CHECK: Millis = 3_000;
const MAX_GAP: Millis = 4 * MINUTE;
/// An agent that ends later than this without reading is reported when the entry expires.
const WATCHED: Millis = HOUR;
/// The notice of a shorter life's end comes soon enough.
const MIN_LIFETIME: Millis = 30_000;
const ROSTER_TIMEOUT: Duration = Duration::from_secs(1);

/// For an entry that the relay has just stored.
pub fn watch(db: &Db, row: &OutboxRow) -> Result<()> {
    let entry = &row.entry;
    let is_offer = entry.kind.as_str() == Kind::HANDOFF && entry.reply_to.is_none();
    let needs_reader = (row.receipt_due.is_some() || is_offer) && row.requeued_at.is_none();
    if needs_reader && lifetime(entry) >= MIN_LIFETIME {
        reader_checks::schedule(db, row, db.now() + FIRST_CHECK)?;
    }
    Ok(())
}

/// For a person at a terminal, who would not look for a notice. `None` also if the relay is slow to
/// answer.
pub async fn warning_now(workstation: &Workstation, row: &OutboxRow) -> Result<Option<String>> {
    if !row
        .entry
        .to
        .as_ref()
        .is_some_and(|to| to.is_directed() && !to.is_local())
    {
        return Ok(None);
    }
    let here = &workstation.credentials(&row.vault)?.name;
    let roster = workstation
        .routes(&row.vault)?
        .within(ROSTER_TIMEOUT)
        .roster()
        .await;
    let mut warning = roster
        .ok()
        .and_then(|it| readers::warning_from_roster(&it, here, row));
    if warning.is_some() {
        if let Some(name) = unknown_machine(workstation, row).await? {
            warning = Some(format!(
                "The vault has no machine named {name}, so the relay refuses the entry. `hive who` \
                 lists its machines."
            ));
        }
        workstation
            .store
            .write_lazily(|db| reader_checks::record_warning(db, row))?;
    }
    Ok(warning)
}

/// The machine in the entry's address, if the relay says in time that it has no such member.
async fn unknown_machine<'a>(
    workstation: &Workstation,
    row: &'a OutboxRow,
) -> Result<Option<&'a MachineName>> {
    let Some(name) = row.entry.to.as_ref().and_then(Address::machine) else {
        return Ok(None);
    };
    let is_known = || {
        let id = (workstation.store).read(|db| store::access::member_id(db, &row.vault, name));
        id.map(|id| id.is_some())
    };
    if is_known()? {
        return Ok(None);
    }
    let refreshed = tokio::time::timeout(ROSTER_TIMEOUT, access::exchange(workstation, &row.vault));
    let is_current = matches!(refreshed.await, Ok(Ok(true)));
    Ok((is_current && !is_known()?).then_some(name))
}

/// Makes the checks that are due.
pub async fn check(workstation: &Workstation, vault: &VaultId) -> Result<()> {
    let due = workstation.store.read(|db| reader_checks::due(db, vault))?;
    if due.is_empty() {
        return Ok(());
    }
    let roster: Roster = workstation.routes(vault)?.roster().await?;
    let mut conversations: HashMap<_, Vec<OutboxRow>> = HashMap::new();
    for id in due {
        match workstation.store.read(|db| outbox::find(db, id))? {
            Some(row) => conversations
                .entry((row.entry.worker.clone(), row.entry.to.clone()))
                .or_default()
                .push(row),
            None => workstation
                .store
                .write_lazily(|db| reader_checks::remove(db, id))?,
        }
    }
    for entries in conversations.values() {
        // An inbox is read in order, so the newest entry speaks for the others.
        let newest = &entries[0];
        let warning =
            readers::warning_from_roster(&roster, &workstation.credentials(vault)?.name, newest);
        let is_unread = warning.is_some()
            && newest.failure.is_none()
            && newest.requeued_at.is_none()
            && report::was_read(workstation, newest).await? == Some(false);
        workstation.store.write_lazily(|db| {
            if let Some(warning) = warning.as_ref().filter(|_| is_unread)
                && reader_checks::record_warning(db, newest)?
            {
                notice::warn_sender(db, newest, warning)?;
            }
            entries.iter().try_for_each(|row| {
                match next_check(row, db.now()).filter(|_| warning.is_none()) {
                    Some(due_at) => reader_checks::schedule(db, row, due_at),
                    None => reader_checks::remove(db, row.id),
                }
            })
        })?;
    }
    Ok(())
}

/// The gaps double, and end at round times so that many entries share one request.
fn next_check(row: &OutboxRow, now: Millis) -> Option<Millis> {
    let age = now - row.posted_at;
    let gap = age
        .clamp(FIRST_CHECK, MAX_GAP)
        .unsigned_abs()
        .next_power_of_two()
        .cast_signed();
    (age < WATCHED.min(lifetime(&row.entry))).then(|| (now / gap + 1) * gap)
}

/// Tells each sender, once, that its entries cannot leave this machine.
pub fn warn_of_refusal(db: &Db, waiting: &[OutboxRow], refusal: &Failure) -> Result<()> {
    let mut first_of_each = HashMap::new();
    for row in waiting.iter().filter(|row| row.requeued_at.is_none()) {
        if reader_checks::record_warning(db, row)? {
            first_of_each.entry(&row.entry.worker).or_insert(row);
        }
    }
    let warning = readers::refused_machine_warning(&refusal.to_string());
    first_of_each
        .into_values()
        .try_for_each(|row| notice::warn_sender(db, row, &warning))
}
