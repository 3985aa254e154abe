//! The one store of attachments, handoffs' changes and runs' bundles. It keeps bytes by hash, in
//! parts, and never opens them.

mod upload;

use bytes::Bytes;
use futures_util::{Stream, stream};
use hive_protocol::{blob::BlobHash, problem::Code};
use sqlx::{FromRow, PgConnection, PgPool};
use uuid::Uuid;

pub use self::upload::{NewBlob, Upload};
use crate::{
    db::VaultId,
    error::{Error, Result},
};

#[derive(Clone, Copy, FromRow)]
pub struct StoredBlob {
    id: i64,
    #[sqlx(try_from = "i64")]
    pub size: u64,
    #[sqlx(try_from = "i64")]
    pub received: u64,
    pub is_whole: bool,
}

/// The upload for an entry or a task, which only its sender can have made.
pub async fn of_owner(
    pool: &PgPool,
    vault: VaultId,
    owner: Uuid,
    hash: &BlobHash,
) -> Result<Option<StoredBlob>> {
    let query = sqlx::query_as(
        "select blobs.*
         from blob_owners join blobs on id = blob_id
         where owner = $1 and vault_id = $2 and hash = $3",
    );
    let query = query.bind(owner).bind(vault).bind(hash.as_str());
    Ok(query.fetch_optional(pool).await?)
}

impl StoredBlob {
    /// One part at a time, with no connection held between them.
    pub fn read(self, pool: PgPool, offset: u64) -> impl Stream<Item = Result<Bytes>> {
        stream::try_unfold(offset, move |offset| {
            let pool = pool.clone();
            async move {
                if offset >= self.size {
                    return Ok(None);
                }
                let query = sqlx::query_scalar::<_, Vec<u8>>(
                    "select substring(content from ($2 - start + 1)::integer)
                     from blob_parts
                     where blob_id = $1 and start <= $2
                     order by start desc limit 1",
                );
                let query = query.bind(self.id).bind(offset.cast_signed());
                let part = query.fetch_optional(&pool).await?;
                let part = part.filter(|part| !part.is_empty());
                let part =
                    part.ok_or_else(|| Error::new(Code::NotFound, "The blob was removed"))?;
                let next = offset + part.len() as u64;
                Ok(Some((part.into(), next)))
            }
        })
    }
}

/// Removes an entry's blobs, but for those that another entry has too.
pub async fn remove_of(connection: &mut PgConnection, vault: VaultId, owner: Uuid) -> Result<()> {
    let query = sqlx::query_scalar::<_, i64>(
        "delete from blob_owners using blobs b where owner = $1 and b.id = blob_id and vault_id = $2
         returning blob_id",
    );
    let released = query
        .bind(owner)
        .bind(vault)
        .fetch_all(&mut *connection)
        .await?;
    // The lock waits for an upload that is adopting one.
    sqlx::query("select from blobs where id = any($1) for update")
        .bind(&released)
        .execute(&mut *connection)
        .await?;
    remove_unowned(connection, &released).await
}

async fn remove_unowned(connection: &mut PgConnection, locked: &[i64]) -> Result<()> {
    let query = sqlx::query(
        "delete from blobs
         where id = any($1) and not exists (select from blob_owners where blob_id = id)",
    );
    query.bind(locked).execute(connection).await?;
    Ok(())
}

/// Removes the blobs whose entries, tasks and runs are all gone.
pub async fn collect(pool: &PgPool) -> Result<()> {
    sqlx::query(
        "delete from blob_owners using blobs b
         where b.id = blob_id
             and (select true from entries where id = owner) is null
             and (select true from tasks where vault_id = b.vault_id and id = owner) is null
             and (select true from runs where vault_id = b.vault_id and id = owner) is null",
    )
    .execute(pool)
    .await?;
    let mut transaction = pool.begin().await?;
    let query = sqlx::query_scalar::<_, i64>(
        "select id from blobs where not exists (select from blob_owners where blob_id = id)
         for update skip locked",
    );
    let unowned = query.fetch_all(&mut *transaction).await?;
    // Asked again under the lock, since an upload may have adopted one meanwhile.
    remove_unowned(&mut transaction, &unowned).await?;
    Ok(transaction.commit().await?)
}
