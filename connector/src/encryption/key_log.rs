//! Keeps this machine's key log and the relay's the same, and adds to it.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use hive_protocol::{
    encryption::{
        Bytes32, Keyring,
        api::{KeyLogPage, KeyLogQuery},
        key_log::{Change, HolderKind, KeyLog},
    },
    limits,
    names::VaultName,
    problem::Code,
};

use super::{EncryptedVault, Result, local};
use crate::relay::{Failure, VaultRoutes};

/// Each round takes in a page of records, or loses a race with another member.
const MAX_ROUNDS: usize = 100;

/// Keys that are fit to seal with: the relay has just said that nobody who holds them has gone.
pub struct Current {
    pub keyring: Arc<Keyring>,
    /// The relay's clock.
    pub now: DateTime<Utc>,
}

fn query_after(log: &KeyLog) -> KeyLogQuery {
    let holders = log.current().iter().map(|it| &it.holder);
    let invites = holders.filter(|it| matches!(it.kind, HolderKind::Invite(_)));
    KeyLogQuery {
        after: log.records().len() as u32,
        machines: log.machines().map(|(id, _)| id).collect(),
        invites: invites.filter_map(|it| it.relay_id()).collect(),
    }
}

/// The relay's whole log as far as it is valid, and the page that ended it.
pub async fn fetch_key_log(
    relay: VaultRoutes<'_>,
    vault: &VaultName,
) -> Result<(KeyLog, KeyLogPage)> {
    let mut log = KeyLog::new(vault.clone());
    loop {
        let page = relay.key_log(&query_after(&log)).await?;
        if page.records.is_empty()
            || page
                .records
                .iter()
                .any(|it| log.append(it.clone()).is_err())
        {
            return Ok((log, page));
        }
    }
}

fn never_settles() -> Failure {
    Failure::Local(
        "The relay does not take this machine's change to the vault's members. Try again, and then \
         tell its operator."
            .into(),
    )
}

impl EncryptedVault<'_> {
    /// Takes in new records, supplies those that the relay has lost, and removes holders that have
    /// ended. Whatever the relay says, this machine never goes back to an older key.
    pub async fn current(self) -> Result<Current> {
        let mut supplied_after = None;
        for _ in 0..MAX_ROUNDS {
            let keyring = self.keyring()?;
            let log = keyring.log();
            let page = match self.relay.key_log(&query_after(log)).await {
                Err(failure) if failure.code() == Some(Code::NotFound) => {
                    self.report_loss(log, 0)?;
                    return Ok(Current {
                        keyring,
                        now: Utc::now(),
                    });
                }
                page => page?,
            };
            let length = page.length as usize;
            let shared = &log.hashes()[..length.min(log.hashes().len())];
            let has_moved = if page.last_shared.as_ref() != shared.last() {
                self.merge(&keyring).await?
            } else if length < log.records().len() {
                self.report_loss(log, length)?;
                supplied_after.replace(length) != Some(length) && self.supply(log, length).await?
            } else {
                self.take_in(&keyring, &page)?
            };
            if has_moved {
                continue;
            }
            let Some(me) = keyring.membership() else {
                return Ok(Current {
                    keyring,
                    now: page.now,
                });
            };
            let has_ended = |id| page.ended.contains(&id);
            let removal = log.removal(
                |it| it.key() != me.key() && it.holder.relay_id().is_some_and(has_ended),
                true,
            );
            if removal.is_empty() {
                self.report_keyless(log, &page)?;
                return Ok(Current {
                    keyring,
                    now: page.now,
                });
            }
            self.propose(&keyring, &keyring.changed(removal).map_err(local)?)
                .await?;
        }
        Err(never_settles())
    }

    /// Signs what `change` asks for, until that is nothing more. Returns the keys as they then are.
    pub async fn change(self, change: impl Fn(&KeyLog) -> Change) -> Result<Arc<Keyring>> {
        for _ in 0..MAX_ROUNDS {
            let keyring = self.current().await?.keyring;
            let change = change(keyring.log());
            if change.is_empty() {
                return Ok(keyring);
            }
            self.propose(&keyring, &keyring.changed(change).map_err(local)?)
                .await?;
        }
        Err(never_settles())
    }

    /// Offers the last record of `log`, and keeps that log unless another member was first.
    async fn propose(self, before: &Keyring, log: &KeyLog) -> Result<()> {
        let records = log.records();
        match self
            .relay
            .append_key_log(&records[records.len().saturating_sub(1)..])
            .await
        {
            Err(failure) if failure.code() == Some(Code::OutOfTurn) => Ok(()),
            Err(failure) => Err(failure),
            Ok(()) => self
                .keyrings
                .advance(self.vault, before, log)
                .map_err(local),
        }
    }

    fn take_in(self, before: &Keyring, page: &KeyLogPage) -> Result<bool> {
        if page.records.is_empty() {
            return Ok(false);
        }
        let mut log = before.log().clone();
        for record in &page.records {
            if let Err(fault) = log.append(record.clone()) {
                self.report_record(record.hash(), &fault.0)?;
                break;
            }
        }
        let has_grown = log.records().len() > before.log().records().len();
        if has_grown {
            self.keyrings
                .advance(self.vault, before, &log)
                .map_err(local)?;
        }
        Ok(has_grown)
    }

    /// Returns whether the relay may now have more than `length` records.
    async fn supply(self, log: &KeyLog, length: usize) -> Result<bool> {
        let lost = &log.records()[length..];
        let mut bytes = 0;
        let fitting = lost.iter().take_while(|record| {
            bytes += record.statement.len();
            bytes <= limits::KEY_LOG_PAGE_BYTES
        });
        match self.relay.append_key_log(&lost[..fitting.count()]).await {
            Err(failure) if failure.code() == Some(Code::InvalidRequest) => Ok(false),
            Err(failure) if failure.code() != Some(Code::OutOfTurn) => Err(failure),
            _ => Ok(true),
        }
    }

    /// After a restore, a member that had not heard of the lost records may have signed others. This
    /// machine then takes the relay's log, with one more record that makes up for the lost ones.
    async fn merge(self, own: &Keyring) -> Result<bool> {
        let (theirs, page) = fetch_key_log(self.relay, self.vault.name()).await?;
        let missing = own
            .log()
            .missing_from(&theirs)
            .filter(|_| page.records.is_empty());
        let Some(missing) = missing else {
            let subject = page
                .records
                .last()
                .map(|it| it.hash())
                .or(theirs.hashes().last().copied());
            let fault = "it is in a key log that parts from this machine's, and that its members have not signed";
            subject.map_or(Ok(()), |hash| self.report_record(hash, fault))?;
            return Ok(false);
        };
        if missing.is_empty() {
            self.keyrings
                .advance(self.vault, own, &theirs)
                .map_err(local)?;
            return Ok(true);
        }
        let merged = Keyring::new(own.seed().clone(), theirs);
        if merged.membership().is_none() {
            return Err(Failure::Local(format!(
                "A restore of the relay has lost this machine's place in {}. It gets that back once \
                 a member that knew of it connects, or by joining with a new code from `hive invite`.",
                self.vault
            )));
        }
        self.propose(own, &merged.changed(missing).map_err(local)?)
            .await?;
        Ok(true)
    }

    fn report_record(self, hash: Bytes32, fault: &str) -> Result<()> {
        let message = format!(
            "This machine has refused the change {} to the members of {}, because {fault}. It goes \
             on with the members that `hive vault members` lists. The relay or its database may \
             have been tampered with; tell its operator.",
            hash.short(),
            self.vault
        );
        self.report("members", &String::from(hash), &message)
    }

    fn report_loss(self, log: &KeyLog, length: usize) -> Result<()> {
        let message = format!(
            "The relay has {length} of the {} records of who holds the key of {}. This machine \
             keeps to the newest key, and offers the rest again. Unless the relay's database was \
             restored, it may have been tampered with; tell its operator.",
            log.records().len(),
            self.vault
        );
        let newest = log.hashes().last().map(Bytes32::short).unwrap_or_default();
        self.report("rollback", &format!("rollback from {newest}"), &message)
    }

    /// A restore brings back removed machines for a moment, so those are left out.
    fn report_keyless(self, log: &KeyLog, page: &KeyLogPage) -> Result<()> {
        let is_known = |id| log.former().any(|it| it.holder.relay_id() == Some(id));
        for machine in page.without_key.iter().filter(|it| !is_known(it.id)) {
            let message = format!(
                "The relay has let {0} into {1}, but no member has given it the key, so it reads \
                 nothing and is not heard. Invite it with `hive invite`, or have the operator run \
                 `hive-relay revoke {0}`.",
                machine.name, self.vault
            );
            self.report("machine", &machine.id.to_string(), &message)?;
        }
        Ok(())
    }
}
