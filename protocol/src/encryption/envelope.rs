//! Signs text and then encrypts it. The result is one line that can stand wherever text does.

use base64::prelude::*;
use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{
    keyring::{Epoch, EpochId, Keyring, epoch_id},
    primitives::{self, Bytes32, NONCE_BYTES, PublicKeys, Secret, Signed, WRAPPED_BYTES},
};
use crate::{Invalid, entry::SEALED_PREFIX, names::MachineName};

const PRIVATE_KEY: &str = "hive 1 private key";

/// Keeps what was signed as one thing from passing as another.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Entry,
    Presence,
    Summary,
}

impl Purpose {
    fn label(self) -> &'static [u8] {
        match self {
            Self::Entry => b"hive 1 entry\0",
            Self::Presence => b"hive 1 presence\0",
            Self::Summary => b"hive 1 summary\0",
        }
    }
}

/// Why something that the relay has served is not a member's word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("it is not sealed by a member")]
    Unsealed,
    #[error("it is sealed with a key that this machine has not been given")]
    UnknownEpoch,
    #[error("its sealed part was changed, or is for another machine")]
    Undecryptable,
    #[error("it is not signed by a member")]
    Unsigned,
    #[error("it differs from what its sender signed")]
    Altered,
    #[error("no member's entry bears it out")]
    Unfounded,
    #[error("it repeats an earlier entry")]
    Replayed,
    #[error("its sender had been removed")]
    SenderRemoved,
}

impl Flaw {
    pub(super) fn unless(self, holds: bool) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(self) }
    }
}

/// The machine that has signed something.
#[derive(Debug, Clone)]
pub struct Signer {
    pub id: Uuid,
    pub name: MachineName,
    /// The number of the record that has removed it since.
    pub removed_in: Option<usize>,
}

pub(super) struct Opened {
    pub signer: Signer,
    /// On the relay's clock, as the signer heard it.
    pub sealed_at: DateTime<Utc>,
    pub content: String,
}

/// `PREFIX`, the epoch's id, `:` and the bytes.
pub(super) fn encode(epoch: &Epoch, bytes: &[u8]) -> String {
    let epoch = hex::encode(epoch_id(&epoch.hash));
    format!(
        "{SEALED_PREFIX}{epoch}:{}",
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    )
}

/// For the text after the prefix.
fn split_epoch(text: &str) -> Option<(EpochId, &str)> {
    let (digits, rest) = text.split_at_checked(2 * size_of::<EpochId>())?;
    let mut id = EpochId::default();
    hex::decode_to_slice(digits, &mut id).ok()?;
    Some((id, rest.strip_prefix(':')?))
}

fn signed_bytes(purpose: Purpose, epoch: &Epoch, message: &[u8]) -> Vec<u8> {
    [purpose.label(), &epoch.hash.0, message].concat()
}

impl Keyring {
    /// Whether it has the key of everything sealed that stands in `text`.
    pub fn has_keys_for(&self, text: &str) -> bool {
        let mut named = text.split(SEALED_PREFIX).skip(1).filter_map(split_epoch);
        named.all(|(id, _)| self.epochs.contains_key(&id))
    }

    /// Whether this holder could have sealed it with the keys that it has now. A restore can lose an
    /// epoch for good, and a machine that joins again has another seed.
    pub fn could_have_sealed(&self, text: &str) -> bool {
        let named = text.strip_prefix(SEALED_PREFIX).and_then(split_epoch);
        let epoch = named.and_then(|(id, _)| self.epochs.get(&id));
        epoch
            .zip(self.membership())
            .is_some_and(|(epoch, me)| me.includes(epoch.number))
    }

    pub(super) fn decode(&self, text: &str) -> Result<(&Epoch, Vec<u8>), Flaw> {
        let (id, digits) = text
            .strip_prefix(SEALED_PREFIX)
            .and_then(split_epoch)
            .ok_or(Flaw::Unsealed)?;
        let epoch = self.epochs.get(&id).ok_or(Flaw::UnknownEpoch)?;
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(digits);
        Ok((epoch, bytes.map_err(|_| Flaw::Undecryptable)?))
    }

    /// With a `recipient`, only that holder and this one can open it.
    pub(super) fn seal(
        &self,
        purpose: Purpose,
        content: &str,
        now: DateTime<Utc>,
        recipient: Option<&PublicKeys>,
    ) -> Result<String, Invalid> {
        let epoch = self.newest_epoch()?;
        let (key, mut bytes) = match recipient {
            None => (epoch.key.clone(), vec![0]),
            Some(recipient) => {
                let key = Secret::random();
                let own = self.keys.public.wrap(&key, PRIVATE_KEY)?;
                let theirs = recipient.wrap(&key, PRIVATE_KEY)?;
                (key, [vec![2], own, theirs].concat())
            }
        };
        let message = [&now.timestamp_micros().to_be_bytes(), content.as_bytes()].concat();
        let signature = self.keys.sign(&signed_bytes(purpose, epoch, &message));
        let signed = [&self.keys.public.signing.0[..], &signature, &message].concat();
        let nonce = primitives::random();
        let sealed = key.encrypt(nonce, &[purpose.label(), &bytes].concat(), signed);
        bytes.extend(nonce);
        bytes.extend(sealed);
        Ok(encode(epoch, &bytes))
    }

    pub(super) fn open(&self, purpose: Purpose, text: &str) -> Result<Opened, Flaw> {
        let (opened, signed) = self.open_unverified(purpose, text)?;
        Flaw::Unsigned.unless(signed.is_valid()).map(|()| opened)
    }

    /// Nothing of it counts until the signature has been checked.
    pub(super) fn open_unverified(
        &self,
        purpose: Purpose,
        text: &str,
    ) -> Result<(Opened, Signed), Flaw> {
        let (epoch, bytes) = self.decode(text)?;
        let signed = self
            .decrypt(purpose, epoch, &bytes)
            .ok_or(Flaw::Undecryptable)?;
        self.split_signed(purpose, epoch, &signed)
            .ok_or(Flaw::Unsigned)
    }

    fn decrypt(&self, purpose: Purpose, epoch: &Epoch, bytes: &[u8]) -> Option<Vec<u8>> {
        let count = bytes.first().filter(|count| matches!(count, 0 | 2))?;
        let (header, rest) = bytes.split_at_checked(1 + usize::from(*count) * WRAPPED_BYTES)?;
        let (nonce, sealed) = rest.split_first_chunk::<NONCE_BYTES>()?;
        let key = match count {
            0 => epoch.key.clone(),
            _ => header[1..]
                .chunks(WRAPPED_BYTES)
                .rev()
                .find_map(|it| self.keys.unwrap(it, PRIVATE_KEY))?,
        };
        key.decrypt(*nonce, &[purpose.label(), header].concat(), sealed.into())
    }

    fn split_signed(
        &self,
        purpose: Purpose,
        epoch: &Epoch,
        signed: &[u8],
    ) -> Option<(Opened, Signed)> {
        let (key, rest) = signed.split_first_chunk()?;
        let (signature, message) = rest.split_first_chunk()?;
        let (micros, content) = message.split_first_chunk()?;
        let member = self
            .log()
            .find(&Bytes32(*key))
            .filter(|it| it.includes(epoch.number))?;
        let (id, name) = member.holder.machine()?;
        let opened = Opened {
            signer: Signer {
                id,
                name: name.clone(),
                removed_in: member.removed_in,
            },
            sealed_at: DateTime::from_timestamp_micros(i64::from_be_bytes(*micros))?,
            content: String::from_utf8(content.into()).ok()?,
        };
        let message = signed_bytes(purpose, epoch, message);
        Some((
            opened,
            Signed {
                key: member.key(),
                message,
                signature: *signature,
            },
        ))
    }
}
