//! One holder's keys for one vault, and the records that it can sign.

use std::{collections::HashMap, fmt, str::FromStr};

use base64::prelude::*;

use super::{
    key_log::{Change, KeyLog, Membership, Record, Statement},
    primitives::{Bytes32, NONCE_BYTES, PrivateKeys, Secret},
};
use crate::Invalid;

const EPOCH_KEY: &str = "hive 1 epoch key";
const PREVIOUS_KEY: &[u8] = b"hive 1 previous key";

/// The start of the hash of the record that began an epoch.
pub(super) type EpochId = [u8; 16];

pub(super) struct Epoch {
    pub number: usize,
    pub hash: Bytes32,
    pub key: Secret,
}

pub(super) fn epoch_id(hash: &Bytes32) -> EpochId {
    std::array::from_fn(|index| hash.0[index])
}

pub struct Keyring {
    seed: Secret,
    log: KeyLog,
    pub(super) keys: PrivateKeys,
    /// Those whose keys this holder has.
    pub(super) epochs: HashMap<EpochId, Epoch>,
}

impl Keyring {
    /// It unwraps the newest key that was wrapped to the seed, and each key gives the one before.
    pub fn new(seed: Secret, log: KeyLog) -> Self {
        let keys = PrivateKeys::of_seed(&seed);
        let decode = |text: &String| BASE64_STANDARD.decode(text).ok();
        let mut epochs = HashMap::new();
        let mut from_next: Option<Secret> = None;
        for (number, (record, hash)) in log.records().iter().zip(log.hashes()).enumerate().rev() {
            let Ok(statement) = record.parse() else {
                continue;
            };
            let unwrap = || {
                keys.unwrap(
                    &decode(statement.wrapped.get(&keys.public.signing)?)?,
                    EPOCH_KEY,
                )
            };
            let Some(key) = from_next.take().or_else(unwrap) else {
                continue;
            };
            from_next = (statement.previous_key.as_ref().and_then(decode))
                .and_then(|sealed| key.decrypt([0; NONCE_BYTES], PREVIOUS_KEY, sealed))
                .and_then(|bytes| Secret::from_slice(&zeroize::Zeroizing::new(bytes)));
            epochs.insert(
                epoch_id(hash),
                Epoch {
                    number,
                    hash: *hash,
                    key,
                },
            );
        }
        Self {
            seed,
            log,
            keys,
            epochs,
        }
    }

    pub fn seed(&self) -> &Secret {
        &self.seed
    }

    pub fn log(&self) -> &KeyLog {
        &self.log
    }

    /// `None` unless it is a holder of the newest epoch.
    pub fn membership(&self) -> Option<&Membership> {
        self.log.find_current(&self.keys.public.signing)
    }

    /// Fails, with the next step, unless it can seal.
    pub fn require_membership(&self) -> Result<(), Invalid> {
        self.newest_epoch().map(drop)
    }

    pub(super) fn newest_epoch(&self) -> Result<&Epoch, Invalid> {
        let newest = self.log.hashes().last();
        newest.and_then(|hash| self.epochs.get(&epoch_id(hash))).ok_or_else(|| {
            Invalid(format!(
                "this machine does not hold the key of {} any more; to come back, join with a code \
                 from a member's `hive invite`",
                self.log.vault()
            ))
        })
    }

    /// The log after this holder has made a change, and with it a new epoch.
    pub fn changed(&self, change: Change) -> Result<KeyLog, Invalid> {
        let signer = self.keys.public.signing;
        let previous = self.log.hashes().last().copied();
        let previous_key = previous.map(|_| self.newest_epoch()).transpose()?;
        let key = Secret::random();
        let wrap = |it: &Membership| {
            let wrapped = it.holder.keys.wrap(&key, EPOCH_KEY)?;
            Ok((it.key(), BASE64_STANDARD.encode(wrapped)))
        };
        let holders = self.log.holders_after(signer, &change)?;
        let statement = Statement {
            vault: self.log.vault().clone(),
            previous,
            signer,
            change,
            wrapped: holders.iter().map(wrap).collect::<Result<_, Invalid>>()?,
            previous_key: previous_key.map(|epoch| {
                let sealed = key.encrypt([0; NONCE_BYTES], PREVIOUS_KEY, epoch.key.bytes().into());
                BASE64_STANDARD.encode(sealed)
            }),
        };
        let statement = serde_json::json!(statement).to_string();
        let signature = BASE64_STANDARD.encode(self.keys.sign(&Record::signed_bytes(&statement)));
        let mut log = self.log.clone();
        log.append(Record {
            statement,
            signature,
        })?;
        Ok(log)
    }
}

/// What admits a machine: the end of an invite's code, or a recovery key. It never goes to a relay.
#[derive(Clone)]
pub struct VaultKey {
    pub seed: Secret,
    /// The hash of the record that made the seed a holder. No relay can make up a log that has it.
    pub record: Bytes32,
}

impl VaultKey {
    pub const PREFIX: &str = "hive_key_";
}

impl FromStr for VaultKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // One that was written down may come back in capitals, or on several lines.
        let mut text = text.to_ascii_lowercase();
        text.retain(|c| !c.is_whitespace() && c != '\u{feff}');
        let parse = || {
            let (seed, record) = text.strip_prefix(Self::PREFIX)?.split_at_checked(64)?;
            Some(Self {
                seed: seed.parse::<Bytes32>().ok()?.into(),
                record: record.parse().ok()?,
            })
        };
        parse().ok_or_else(|| {
            Invalid(format!(
                "that is not a whole key; copy all of it, which is {} and 128 hexadecimal digits",
                Self::PREFIX
            ))
        })
    }
}

impl fmt::Display for VaultKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = hex::encode([self.seed.bytes(), &self.record.0].concat());
        write!(out, "{}{digits}", Self::PREFIX)
    }
}
