//! The entries that wait for a person, so that the dashboard need not search the log for them.

use std::time::Duration;

use hive_protocol::{
    address::{ADMIN, Address},
    names::{Kind, MachineName},
    question::{Question, is_from_person},
    raw::RawEntry,
    redaction,
};
use sqlx::PgPool;
use uuid::Uuid;

use crate::{
    access::MachineRef,
    db::VaultId,
    error::Result,
    log::{Applied, PendingAppend, Row, VaultTransaction},
};

const LISTED: i64 = 100;

/// Whether it is for people, or may be a person's answer.
pub fn concerns(entry: &RawEntry) -> bool {
    let may_be_answer = entry.reply_to.is_some()
        && (entry.worker.as_str() == ADMIN
            || entry.declared_role().is_some_and(|it| it.is_human()));
    entry.kind.as_str() == Kind::MESSAGE
        && !redaction::is_marker(entry)
        && (may_be_answer || entry.to.as_ref().is_some_and(Address::is_for_people))
}

pub async fn apply(transaction: &mut VaultTransaction, new: &PendingAppend<'_>) -> Result<Applied> {
    let vault = transaction.vault.id;
    if let Some(to) = new.entry.to.as_ref().filter(|to| to.is_for_people()) {
        sqlx::query(
            "insert into entries_for_people (vault_id, id, machine, is_question)
             values ($1, $2, $3, $4) on conflict do nothing",
        )
        .bind(vault)
        .bind(new.id)
        .bind(to.machine().map(MachineName::as_str))
        .bind(Question::of(new.entry).is_some())
        .execute(transaction.connection())
        .await?;
    }
    if let Some(id) = new
        .entry
        .reply_to
        .filter(|_| is_from_person(&new.author, new.entry))
    {
        sqlx::query(
            "insert into entries_for_people (vault_id, id, is_answered) values ($1, $2, true)
             on conflict (vault_id, id) do update set is_answered = true",
        )
        .bind(vault)
        .bind(id)
        .execute(transaction.connection())
        .await?;
    }
    Ok(Ok(Vec::new()))
}

pub async fn forget(transaction: &mut VaultTransaction, id: Uuid) -> Result<()> {
    let query = sqlx::query(
        "update entries_for_people set is_answered = true where vault_id = $1 and id = $2",
    );
    query
        .bind(transaction.vault.id)
        .bind(id)
        .execute(transaction.connection())
        .await?;
    Ok(())
}

/// Oldest first. A question waits until it is answered, and any other entry until it is read.
pub async fn waiting(
    pool: &PgPool,
    vault: VaultId,
    viewer: Option<&MachineRef>,
) -> Result<Vec<Row>> {
    let query = sqlx::query_as(
        "select e.*
         from entries_for_people p, lateral (select * from entries where id = p.id limit 1) e
         where p.vault_id = $1 and not is_answered
             and stored_at + ttl_seconds * interval '1 second' > now()
             and coalesce(machine = $2, true)
             and (private_to is null or $3 in (private_to, machine_id))
             and (is_question or not exists (select from receipts where vault_id = $1 and seq = e.seq))
         order by seq limit $4",
    );
    Ok(query
        .bind(vault)
        .bind(viewer.map(|machine| machine.name.as_str()))
        .bind(viewer.map(|machine| machine.id))
        .bind(LISTED)
        .fetch_all(pool)
        .await?)
}

pub async fn prune(pool: &PgPool, retention: Duration) -> Result<()> {
    sqlx::query("delete from entries_for_people where added_at < now() - $1 * interval '1 second'")
        .bind(retention.as_secs_f64())
        .execute(pool)
        .await?;
    Ok(())
}
