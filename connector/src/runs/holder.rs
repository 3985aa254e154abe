//! Which worker has a candidate, where several on this machine answer to its implementer.
//!
//! The journal cannot say: it records one `take`, under a name that several successors may share.
//! They are all on this machine, so a locked file decides between them.

use std::{
    fs::{self, File, TryLockError},
    io::{Read, Write},
    time::Duration,
};

use anyhow::{Result, bail};
use hive_protocol::{
    address::Author,
    names::WorkerId,
    run::{Candidate, MAX_DEADLINE_SECONDS},
    terminal::shell_word,
};
use uuid::Uuid;

use crate::{home::Home, store::workers, worker::session::Session};

const PREFIX: &str = "candidate-";
const LOCK_RETRY: Duration = Duration::from_millis(25);
const LONGEST_RUN: Duration = Duration::from_secs(2 * MAX_DEADLINE_SECONDS as u64);

/// While it lives, no other process here acts for the candidate.
pub struct CandidateLock {
    /// A line for each holder, oldest first.
    file: File,
    holder: Option<WorkerId>,
}

impl CandidateLock {
    pub async fn acquire(home: &Home, run: Uuid, place: usize) -> Result<Self> {
        remove_expired(home);
        let mut file = home.lock_file(&format!("{PREFIX}{run}-{place}"))?;
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_RETRY).await,
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        let mut holders = Vec::new();
        file.read_to_end(&mut holders)?;
        let holders = String::from_utf8_lossy(&holders);
        let holder = holders.lines().last().and_then(|id| id.parse().ok());
        Ok(Self { file, holder })
    }

    /// Fails if another worker has the candidate and has not finished.
    pub fn require_available(&self, session: &Session, candidate: &Candidate) -> Result<()> {
        // An earlier release left no file.
        let in_journal = candidate
            .latest()
            .map(|latest| &latest.by)
            .or(candidate.taken_by.as_ref());
        let Some(id) = self
            .holder
            .clone()
            .or_else(|| Some(in_journal?.worker.clone()))
        else {
            return Ok(());
        };
        let holder = session
            .workstation
            .store
            .read(|db| workers::find(db, &session.scope.vault, &id))?;
        if holder.is_some_and(|it| it.reader() != session.worker.reader() && !it.has_finished()) {
            let flag = format!("--as {}", shell_word(id.as_str()));
            let holder = Author {
                worker: id,
                ..session.author()
            };
            bail!(
                "{holder} has taken the work of {}, so leave it to that worker. Only if it has \
                 stopped, go on in its name: add `{flag}` to the `hive run` command",
                candidate.implementer
            );
        }
        Ok(())
    }

    pub fn record_holder(mut self, worker: &WorkerId) -> Result<()> {
        if self.holder.as_ref() != Some(worker) {
            self.file.write_all(format!("{worker}\n").as_bytes())?;
        }
        Ok(())
    }
}

fn remove_expired(home: &Home) {
    for file in fs::read_dir(home.path("locks"))
        .into_iter()
        .flatten()
        .flatten()
    {
        let age = || file.metadata().ok()?.modified().ok()?.elapsed().ok();
        if file.file_name().to_string_lossy().starts_with(PREFIX) && age() > Some(LONGEST_RUN) {
            fs::remove_file(file.path()).ok();
        }
    }
}
