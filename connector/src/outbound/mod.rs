//! What leaves this machine, and what its senders are told about it. The connector repeats each
//! exchange with the relay; a command can make them itself when no connector runs.

pub mod absence;
pub mod access;
pub mod attachments;
pub mod channels;
pub mod leases;
pub mod notice;
pub mod post;
pub mod push;
pub mod readers;
pub mod redactions;
pub mod report;
pub mod screening;
pub mod settlement;
pub mod tasks;
pub mod uploads;

use std::time::Duration;

use anyhow::Result;
use hive_protocol::terminal::pluralize;

use crate::{
    home::{pidfile, vault_id::VaultId, wakeup::Wakeup},
    store::{
        self, Db, friction, outbox,
        outbox::{OutboxRow, State},
        problems, vaults,
    },
    workstation::Workstation,
};

/// Heals after the relay's database was restored: reads the log again, and offers again what this
/// machine sent and counted. `epoch` is the one that the failed request was made in.
pub fn heal_after_restore(db: &Db, vault: &VaultId, epoch: i64) -> Result<()> {
    if vaults::progress(db, vault)?.epoch != epoch {
        return Ok(());
    }
    vaults::forget_history(db, vault)?;
    friction::report_recent_again(db, vault)?;
    store::uploads::offer_again(db, vault)?;
    let requeued = pluralize(
        outbox::requeue_recent(db, vault)? as u64,
        "entry",
        "entries",
    );
    let message = format!(
        "The relay's database was restored to an earlier state. This machine is reading {vault} \
         again and offering {requeued} again; nothing needs doing."
    );
    problems::event(db, &format!("restore:{}", vault.as_str()), &message)
}

/// Sees that the outbox is being sent, by the connector or else by this process, until `is_done`
/// holds. Returns whether it came to hold in time.
pub async fn push_until(
    workstation: &Workstation,
    vaults: &[VaultId],
    timeout: Duration,
    is_done: impl Fn(&Db) -> Result<bool>,
) -> Result<bool> {
    let mut news = Wakeup::Readers.listen(&workstation.home);
    let mut pusher = push::Pusher::default();
    let pushing = async {
        while !workstation.store.read(&is_done)? {
            let mut moved = false;
            if pidfile::running(&workstation.home).is_none() {
                for vault in vaults {
                    let outcome = match pusher.push(workstation, vault).await {
                        Ok(push::Pushed::Nothing | push::Pushed::Deferred)
                            if !workstation.store.read(&is_done)? =>
                        {
                            uploads::send_due(workstation, vault).await
                        }
                        outcome => outcome,
                    };
                    let message = outcome.as_ref().err().map(|error| format!("{error:#}"));
                    workstation.store.write_lazily(|db| {
                        problems::condition(
                            db,
                            &problems::topic(problems::SEND, vault),
                            message.as_deref(),
                        )
                    })?;
                    moved |= matches!(outcome, Ok(push::Pushed::Some));
                }
            }
            if !moved {
                news.wait().await;
            }
        }
        Ok(true)
    };
    tokio::time::timeout(timeout, pushing)
        .await
        .unwrap_or_else(|_| workstation.store.read(&is_done))
}

/// For an entry that was posted as awaited for `timeout`. It is still queued if no answer came, and
/// gone from the outbox if it was refused.
pub async fn await_ruling(
    workstation: &Workstation,
    row: OutboxRow,
    timeout: Duration,
) -> Result<OutboxRow> {
    let current = |db: &Db| {
        Ok(outbox::find(db, row.id)?.unwrap_or_else(|| OutboxRow {
            state: State::Stored,
            ..row.clone()
        }))
    };
    let is_ruled = |db: &Db| Ok(current(db)?.state != State::Queued);
    // It outwaits `awaited_until`, so that a refusal is never left without either an answer or a
    // notice.
    let timeout = timeout + Duration::from_millis(50);
    push_until(
        workstation,
        std::slice::from_ref(&row.vault),
        timeout,
        is_ruled,
    )
    .await?;
    let ruled = workstation.store.read(current)?;
    if ruled.state == State::Refused {
        workstation
            .store
            .write_lazily(|db| outbox::remove(db, ruled.id))?;
    }
    Ok(ruled)
}
