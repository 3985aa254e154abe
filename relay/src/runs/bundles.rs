//! Who may upload and download candidates' git bundles. The blob store keeps them.

use hive_protocol::{
    problem::Code,
    run::{BundleHash, SEATS},
};
use sqlx::PgPool;
use uuid::Uuid;

use super::store;
use crate::{
    access::Member,
    blobs::StoredBlob,
    db::VaultId,
    error::{Error, Result},
    log::VaultTransaction,
};

/// Uploads kept for one machine and run before a step submits them: enough for every implementer at
/// once.
const UNSUBMITTED: i64 = SEATS as i64;

/// Fails unless this machine may upload the bundle, and makes room for it.
pub async fn prepare_upload(
    pool: &PgPool,
    writer: &Member,
    run: Uuid,
    hash: &BundleHash,
) -> Result<()> {
    let run = store::load(pool, writer.vault.id, run).await?;
    let mut implementers = run.terms.implementers.iter();
    if !run.phase.is_open() || !implementers.any(|it| it.machine() == Some(&writer.machine.name)) {
        return Err(Error::new(
            Code::IllegalStep,
            "Only the implementers of an open run upload bundles to it",
        ));
    }
    sqlx::query(
        "delete from blob_owners
         where owner = $1 and blob_id in (
             select id
             from blob_owners join blobs on id = blob_id
             where owner = $1 and (vault_id, machine_id) = ($2, $3) and not submitted and hash <> $4
             order by added_at desc offset $5 - 1
         )",
    )
    .bind(run.id)
    .bind(writer.vault.id)
    .bind(writer.machine.id)
    .bind(hash.as_str())
    .bind(UNSUBMITTED)
    .execute(pool)
    .await?;
    Ok(())
}

/// `machine` is the caller's, if it is one.
pub async fn find(
    pool: &PgPool,
    vault: VaultId,
    machine: Option<Uuid>,
    run: Uuid,
    hash: &BundleHash,
) -> Result<StoredBlob> {
    let run = store::load(pool, vault, run).await?;
    let query = sqlx::query_as(
        "select blobs.*
         from blob_owners join blobs on id = blob_id
         where (vault_id, owner, hash) = ($1, $2, $3) and is_whole
             and (machine_id = $4 or submitted and not $5)
         limit 1",
    );
    let query = query.bind(vault).bind(run.id).bind(hash.as_str());
    match query
        .bind(machine)
        .bind(run.sealed)
        .fetch_optional(pool)
        .await?
    {
        Some(bundle) => Ok(bundle),
        None if run.submissions().any(|it| it.bundle == *hash) => Err(Error::new(
            Code::Forbidden,
            "The run's candidates are sealed",
        )
        .then("Wait until every implementer has submitted or the deadline has passed.")),
        None => Err(Error::new(Code::NotFound, "The run has no such bundle")),
    }
}

/// Marks a machine's upload as submitted. Returns whether there is one.
pub async fn claim(
    transaction: &mut VaultTransaction,
    run: Uuid,
    hash: &BundleHash,
    machine: Uuid,
) -> Result<bool> {
    let query = sqlx::query(
        "update blob_owners
         set submitted = true
         from blobs
         where id = blob_id and (vault_id, owner, hash, machine_id) = ($1, $2, $3, $4) and is_whole",
    );
    let query = query
        .bind(transaction.vault.id)
        .bind(run)
        .bind(hash.as_str());
    let updated = query
        .bind(machine)
        .execute(transaction.connection())
        .await?;
    Ok(updated.rows_affected() > 0)
}
