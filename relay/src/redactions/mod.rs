//! Removes entries' text and files, and tells every machine to do the same.

mod targets;

use hive_protocol::{
    entry::NewEntry,
    problem::Rejection,
    redaction::{PROOFS_AT_ONCE, Redacted, Redactions, Request},
};
use sha2::{Digest, Sha256};
use sqlx::PgPool;
use uuid::Uuid;

use crate::{
    access::{
        MachineRef, Member, VaultRef,
        audit::{self, Actor},
    },
    blobs,
    error::Result,
    log::{Applied, LogService, PendingAppend, VaultTransaction, or_refuse},
    notes, people, tasks,
};

pub async fn apply(
    transaction: &mut VaultTransaction,
    pending: &PendingAppend<'_>,
) -> Result<Applied> {
    let asker = MachineRef {
        id: pending.machine_id,
        name: pending.author.machine.clone(),
    };
    let request = or_refuse!(pending.entry.data_as());
    let ids = or_refuse!(targets::of(transaction, &asker, &request).await?);
    redact_all(transaction, &Actor::machine(&asker.name), &ids)
        .await
        .map(Ok)
}

/// Returns the entries that were redacted.
pub async fn as_operator(
    mut transaction: VaultTransaction,
    log: &LogService,
    request: &Request,
) -> Result<Result<Vec<Uuid>, Rejection>> {
    let ids = or_refuse!(targets::of(&mut transaction, &MachineRef::hive(), request).await?);
    redact_and_commit(transaction, log, &Actor::command_line(), &ids).await?;
    Ok(Ok(ids))
}

/// Repeats the redactions that a restore has undone. A proof that is not this vault's is ignored.
pub async fn heal(log: &LogService, member: &Member, known: &[Redacted]) -> Result<()> {
    let key = proof_key(log.pool(), &member.vault).await?;
    let proven = known.iter().filter(|it| it.proof == proof(&key, it.id));
    let proven: Vec<_> = proven.map(|it| it.id).collect();
    let query = "select unnest($2::uuid[]) except select id from redactions where vault_id = $1";
    let undone = || {
        sqlx::query_scalar::<_, Uuid>(query)
            .bind(member.vault.id)
            .bind(&proven)
    };
    if undone().fetch_all(log.pool()).await?.is_empty() {
        return Ok(());
    }
    let mut transaction = log.begin(&member.vault).await?;
    let ids = undone().fetch_all(transaction.connection()).await?;
    redact_and_commit(
        transaction,
        log,
        &Actor::machine(&member.machine.name),
        &ids,
    )
    .await
}

async fn redact_and_commit(
    mut transaction: VaultTransaction,
    log: &LogService,
    actor: &Actor,
    ids: &[Uuid],
) -> Result<()> {
    for announcement in redact_all(&mut transaction, actor, ids).await? {
        transaction.announce(&announcement).await?;
    }
    log.commit(transaction).await
}

/// Returns the entries that announce it.
async fn redact_all(
    transaction: &mut VaultTransaction,
    actor: &Actor,
    ids: &[Uuid],
) -> Result<Vec<NewEntry>> {
    let vault = transaction.vault.clone();
    for id in ids.iter().copied() {
        let is_in_log = transaction.redact(id).await?;
        tasks::store::redact(transaction, id).await?;
        notes::redact(transaction, id).await?;
        people::forget(transaction, id).await?;
        blobs::remove_of(transaction.connection(), vault.id, id).await?;
        let query = sqlx::query(
            "insert into redactions (vault_id, id, is_awaited) values ($1, $2, $3) on conflict do nothing",
        );
        query
            .bind(vault.id)
            .bind(id)
            .bind(!is_in_log)
            .execute(transaction.connection())
            .await?;
        let subject = format!("{id} in {}", vault.name);
        audit::record(transaction.connection(), actor, "entry_redacted", &subject).await?;
    }
    // The other relays drop the rows that they hold in memory as soon as they read on.
    let query = sqlx::query("select pg_notify($1, 'redaction ' || $2)");
    query
        .bind(crate::db::CHANNEL)
        .bind(vault.id)
        .execute(transaction.connection())
        .await?;
    let key = proof_key(transaction.connection(), &vault).await?;
    let announcement = |ids: &[Uuid]| {
        let redacted = ids.iter().map(|id| Redacted {
            id: *id,
            proof: proof(&key, *id),
        });
        Redactions {
            redacted: redacted.collect(),
        }
        .announcement(Uuid::new_v4())
    };
    Ok(ids.chunks(PROOFS_AT_ONCE).map(announcement).collect())
}

/// A vault that takes a deleted one's name gets another key, and so none of its redactions.
async fn proof_key(database: impl sqlx::PgExecutor<'_>, vault: &VaultRef) -> Result<Vec<u8>> {
    let query = sqlx::query_scalar(
        "select redaction_key
             || int8send(coalesce((select head_seq from deleted_vaults where name = $1), -1))
             || convert_to($1, 'utf8')
         from relay",
    );
    Ok(query.bind(vault.name.as_str()).fetch_one(database).await?)
}

/// Half of the hash is left out, so that nobody can extend it to another input.
fn proof(key: &[u8], id: Uuid) -> String {
    hex::encode(&Sha256::digest([key, id.as_bytes()].concat())[..16])
}

/// Machines offer entries again for 7 days. After that, the id can only be a new use of its key.
pub async fn end_old_waits(pool: &PgPool) -> Result<()> {
    let query = "update redactions set is_awaited = false
        where is_awaited and redacted_at < now() - interval '8 days'";
    sqlx::query(query).execute(pool).await?;
    Ok(())
}
