//! Takes a blob in, from wherever its last upload broke off.

use std::pin::pin;

use bytesize::ByteSize;
use futures_util::TryStreamExt;
use hive_protocol::{blob::Blob, problem::Code};
use sha2::{Digest, Sha256};
use sqlx::{PgConnection, PgPool};
use uuid::Uuid;

use super::StoredBlob;
use crate::{
    access::Member,
    error::{Error, Result},
};

/// The first key of the advisory lock under which a vault's quota is spent.
const QUOTA_LOCK: i32 = 0x4869_7642;
/// What the smallest blob counts for, so that the quota bounds their number too.
const MIN_CHARGED_BYTES: i64 = 16 * 1024;

pub struct NewBlob<'a> {
    pub uploader: &'a Member,
    /// The entry or the run that it belongs to.
    pub owner: Uuid,
    pub blob: Blob,
}

pub struct Upload<'a> {
    pool: &'a PgPool,
    blob: Blob,
    pub stored: StoredBlob,
}

impl<'a> Upload<'a> {
    /// A machine's earlier upload of the same content serves again, whole or not.
    pub async fn open(pool: &'a PgPool, new: NewBlob<'_>, quota: ByteSize) -> Result<Self> {
        let mut transaction = pool.begin().await?;
        sqlx::query("select pg_advisory_xact_lock($1, $2)")
            .bind(QUOTA_LOCK)
            .bind(new.uploader.vault.id)
            .execute(&mut *transaction)
            .await?;
        let earlier = sqlx::query_as::<_, StoredBlob>(
            "select * from blobs where (vault_id, machine_id, hash) = ($1, $2, $3) for key share",
        )
        .bind(new.uploader.vault.id)
        .bind(new.uploader.machine.id)
        .bind(new.blob.sha256.as_str())
        .fetch_optional(&mut *transaction)
        .await?;
        let stored = match earlier {
            Some(stored) if stored.size == new.blob.size => stored,
            Some(_) => return Err(Error::invalid("The blob was begun with another size")),
            None => create(&mut transaction, &new, quota).await?,
        };
        sqlx::query("insert into blob_owners values ($1, $2) on conflict do nothing")
            .bind(stored.id)
            .bind(new.owner)
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await?;
        Ok(Self {
            pool,
            blob: new.blob,
            stored,
        })
    }

    /// Keeps what it lacks of the bytes that start at `offset`, if they join on to what it has.
    pub async fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let known = self.stored.received.checked_sub(offset);
        let new = known.and_then(|known| bytes.get(usize::try_from(known).ok()?..));
        let Some(new) = new.filter(|new| !new.is_empty()) else {
            return Ok(());
        };
        if self.stored.received + new.len() as u64 > self.stored.size {
            return Err(Error::invalid("The body goes past the blob's size"));
        }
        let query = sqlx::query(
            "with grown as (
                 update blobs set received = received + octet_length($3)
                 where id = $1 and received = $2
                 returning id
             )
             insert into blob_parts select id, $2, $3 from grown",
        );
        let query = query
            .bind(self.stored.id)
            .bind(self.stored.received.cast_signed());
        if query.bind(new).execute(self.pool).await?.rows_affected() == 0 {
            return Err(Error::busy("Another upload of this blob is under way"));
        }
        self.stored.received += new.len() as u64;
        Ok(())
    }

    /// Checks the hash once everything has come.
    pub async fn close(self) -> Result<StoredBlob> {
        let stored = self.stored;
        if stored.is_whole || stored.received < stored.size {
            return Ok(stored);
        }
        let mut hasher = Sha256::new();
        let mut parts = pin!(stored.read(self.pool.clone(), 0));
        while let Some(part) = parts.try_next().await? {
            hasher.update(part);
        }
        let is_whole = hex::encode(hasher.finalize()) == self.blob.sha256.as_str();
        let query = match is_whole {
            true => "update blobs set is_whole = true where id = $1",
            false => "delete from blobs where id = $1",
        };
        sqlx::query(query)
            .bind(stored.id)
            .execute(self.pool)
            .await?;
        match is_whole {
            true => Ok(StoredBlob { is_whole, ..stored }),
            false => Err(Error::invalid(
                "The body's SHA-256 is not the one in the path",
            )),
        }
    }
}

async fn create(
    connection: &mut PgConnection,
    new: &NewBlob<'_>,
    quota: ByteSize,
) -> Result<StoredBlob> {
    let created = sqlx::query_as(
        "insert into blobs (vault_id, machine_id, hash, size)
         select $1, $2, $3, $4
         from blobs
         where vault_id = $1
         having coalesce(sum(greatest(size, $5)), 0) + greatest($4, $5) <= $6
         returning *",
    )
    .bind(new.uploader.vault.id)
    .bind(new.uploader.machine.id)
    .bind(new.blob.sha256.as_str())
    .bind(new.blob.size.cast_signed())
    .bind(MIN_CHARGED_BYTES)
    .bind(i64::try_from(quota.as_u64()).unwrap_or(i64::MAX));
    created.fetch_optional(connection).await?.ok_or_else(|| {
        let detail = format!("The vault's files would pass their quota of {quota}");
        Error::new(Code::LimitReached, detail).then(
            "Send less, or ask the relay's operator for a higher --file-quota or a shorter \
             --retention.",
        )
    })
}
