//! How an entry changes shared state, such as a note, in the transaction that appends it.

use futures_util::future::BoxFuture;
use hive_protocol::{address::Author, entry::NewEntry, problem::Rejection, raw::RawEntry};
use uuid::Uuid;

use super::transaction::VaultTransaction;
use crate::error::Result;

/// A new entry that is about to be appended.
pub struct PendingAppend<'a> {
    pub id: Uuid,
    pub seq: i64,
    pub machine_id: Uuid,
    pub author: Author,
    pub entry: &'a RawEntry,
}

/// Entries of Hive's own that follow the applied one, or why it is refused.
pub type Applied = Result<Vec<NewEntry>, Rejection>;

pub trait Projection: Send + Sync {
    fn applies_to(&self, entry: &RawEntry) -> bool;

    /// Runs inside the append's transaction, which goes on after a refusal: so refuse before
    /// writing.
    fn apply<'a>(
        &self,
        transaction: &'a mut VaultTransaction,
        pending: PendingAppend<'a>,
    ) -> BoxFuture<'a, Result<Applied>>;
}

/// As `?`, for a refusal inside a function that returns `Result<Applied>`.
macro_rules! or_refuse {
    ($outcome:expr) => {
        match $outcome {
            Ok(value) => value,
            Err(refusal) => return Ok(Err(refusal.into())),
        }
    };
}
pub(crate) use or_refuse;
