//! The way into the logs: it checks entries, and hands them to their vault's writer.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use hive_protocol::{
    address::Address,
    entry::is_sealed,
    limits,
    log::{AppendResponse, AppendResult, AppendStatus},
    names::Kind,
    problem::{Code, Rejection},
    raw::RawEntry,
    redaction::is_marker,
};
use sqlx::PgPool;
use tokio::sync::{mpsc, oneshot};

use super::{
    append_pool::AppendPool,
    projection::Projection,
    row::NewRow,
    store,
    submission::{Append, Outcome, Submission},
    tails::Tails,
    transaction::VaultTransaction,
    writer::{self, Context},
};
use crate::{
    access::{Member, VaultRef},
    db::VaultId,
    error::{Error, Result},
    limits::lock,
};

const QUEUED_REQUESTS: usize = 4_096;

/// An entry, or its key and what is wrong with it.
pub type ParseResult = Result<RawEntry, (String, String)>;

pub struct LogService {
    context: Arc<Context>,
    writers: Mutex<HashMap<VaultId, mpsc::Sender<Submission>>>,
}

impl LogService {
    pub fn new(pool: PgPool, projection: &'static dyn Projection) -> Self {
        let context = Context {
            append_pool: AppendPool::new(pool.clone()),
            tails: Tails::new(pool.clone()),
            pool,
            projection,
        };
        Self {
            context: Arc::new(context),
            writers: Mutex::default(),
        }
    }

    pub fn pool(&self) -> &PgPool {
        &self.context.pool
    }

    pub fn tails(&self) -> &Tails {
        &self.context.tails
    }

    /// Each entry gets its own result, and a bad one does not hold up the others.
    pub async fn append(
        &self,
        sender: &Member,
        entries: Vec<ParseResult>,
        witness: Option<&str>,
    ) -> Result<AppendResponse> {
        let mut appends = Vec::with_capacity(entries.len());
        let mut slots = Vec::with_capacity(entries.len());
        for parsed in entries {
            slots.push(match parsed.and_then(|entry| check(sender, entry)) {
                Ok(entry) => {
                    let key = entry.key.to_string();
                    let new_row = NewRow::new(&sender.vault.name, &sender.machine, &entry);
                    appends.push(Append { entry, new_row });
                    (key, None)
                }
                Err((key, fault)) => (
                    key,
                    Some(Outcome::Rejected(Rejection::new(Code::InvalidEntry, fault))),
                ),
            });
        }
        let (reply, receipt) = oneshot::channel();
        let witness = witness.map(str::parse).transpose()?;
        self.submit(
            &sender.vault,
            Submission {
                sender: sender.machine.clone(),
                appends,
                witness,
                reply,
            },
        )?;
        let receipt = receipt.await.map_err(Error::internal)??;

        let mut outcomes = receipt.outcomes.into_iter();
        let results: Vec<_> = slots
            .into_iter()
            .filter_map(|(key, refused)| Some(result(key, refused.or_else(|| outcomes.next())?)))
            .collect();
        count(&results);
        Ok(AppendResponse {
            results,
            cursor: receipt.head.to_string(),
            head: receipt.head.seq.unsigned_abs(),
        })
    }

    fn submit(&self, vault: &VaultRef, submission: Submission) -> Result<()> {
        let mut writers = lock(&self.writers);
        if writers.get(&vault.id).is_some_and(mpsc::Sender::is_closed) {
            writers.remove(&vault.id);
        }
        let queue = writers.entry(vault.id).or_insert_with(|| {
            let (sender, receiver) = mpsc::channel(QUEUED_REQUESTS);
            tokio::spawn(writer::run(self.context.clone(), vault.clone(), receiver));
            sender
        });
        queue
            .try_send(submission)
            .map_err(|_| Error::busy("Too many appends are waiting for this vault"))
    }

    /// Fails if the cursor is no longer part of the log.
    pub async fn check_witness(&self, vault: VaultId, witness: Option<&str>) -> Result<()> {
        let Some(witness) = witness.map(str::parse).transpose()? else {
            return Ok(());
        };
        store::check_witness(&mut *self.pool().acquire().await?, vault, witness).await
    }

    /// Waits for the vault's turn to write.
    pub async fn begin(&self, vault: &VaultRef) -> Result<VaultTransaction> {
        VaultTransaction::open(self.pool().begin().await?, vault).await
    }

    /// For a job, which has other vaults to see to and will come back.
    pub async fn begin_briefly(&self, vault: &VaultRef) -> Result<VaultTransaction> {
        let transaction = self
            .pool()
            .begin_with("begin; set local lock_timeout = '1s'")
            .await?;
        VaultTransaction::open(transaction, vault).await
    }

    /// Also wakes the readers.
    pub async fn commit(&self, transaction: VaultTransaction) -> Result<()> {
        let vault = transaction.vault.id;
        self.tails().publish(vault, transaction.commit().await?);
        Ok(())
    }

    /// For when the database may have been replaced.
    pub fn forget(&self) {
        self.context.append_pool.forget();
        self.tails().forget();
    }
}

fn check(sender: &Member, entry: RawEntry) -> ParseResult {
    let vault = &sender.vault;
    let body_bytes = match vault.is_encrypted {
        true => limits::SEALED_BODY_BYTES,
        false => limits::BODY_BYTES,
    };
    let fault = match entry.validate_within(&vault.name, body_bytes) {
        Err(invalid) => invalid.0,
        Ok(()) if vault.is_encrypted && !is_sealed(&entry.body) && !is_marker(&entry) => format!(
            "{} is encrypted, and takes only entries that a member has sealed; send it with `hive \
             send`, or from that machine's `hive dashboard`",
            vault.name
        ),
        Ok(()) if entry.to.as_ref().is_some_and(Address::is_local) => {
            "that address stays on its machine; write @machine/worker".into()
        }
        Ok(()) if entry.kind.as_str() == Kind::NOTICE => {
            "only Hive writes entries of kind notice".into()
        }
        Ok(()) => return Ok(entry),
    };
    Err((entry.key.to_string(), fault))
}

fn result(key: String, outcome: Outcome) -> AppendResult {
    let (status, stored, error) = match outcome {
        Outcome::Stored { id, seq } => (AppendStatus::Stored, Some((id, seq)), None),
        Outcome::Duplicate { id, seq } => (AppendStatus::Duplicate, Some((id, seq)), None),
        Outcome::Conflict => (
            AppendStatus::Conflict,
            None,
            Some(Rejection::new(
                Code::KeyConflict,
                "This worker already used the key for other content",
            )),
        ),
        Outcome::Rejected(rejection) => (AppendStatus::Rejected, None, Some(rejection)),
    };
    AppendResult {
        key,
        status,
        id: stored.map(|(id, _)| id),
        seq: stored.map(|(_, seq)| seq.unsigned_abs()),
        error,
    }
}

fn count(results: &[AppendResult]) {
    for alike in results.chunk_by(|a, b| a.status == b.status) {
        let status = match alike[0].status {
            AppendStatus::Stored => "stored",
            AppendStatus::Duplicate => "duplicate",
            AppendStatus::Conflict => "conflict",
            AppendStatus::Rejected => "rejected",
        };
        metrics::counter!("hive_entries_total", "status" => status).increment(alike.len() as u64);
    }
}
