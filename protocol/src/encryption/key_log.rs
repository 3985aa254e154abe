//! A vault's key log: a signed hash chain that says who holds its key.
//!
//! Every record changes the holders and starts an *epoch*, which is a new key that is wrapped to
//! each of them. The relay only keeps the records in order.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use base64::prelude::*;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;
use uuid::Uuid;

use super::primitives::{Bytes32, PublicKeys, Signed};
use crate::{
    Invalid, limits,
    names::{MachineName, VaultName},
    require,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = KeyLogRecord)]
#[cfg_attr(feature = "postgres", derive(sqlx::FromRow))]
pub struct Record {
    /// JSON, which is kept as text because its bytes are signed.
    pub statement: String,
    /// In base64.
    pub signature: String,
}

impl Record {
    pub fn hash(&self) -> Bytes32 {
        Bytes32(Sha256::digest(&self.statement).into())
    }

    pub(super) fn signed_bytes(statement: &str) -> Vec<u8> {
        [b"hive 1 key log\0", statement.as_bytes()].concat()
    }

    pub(super) fn parse(&self) -> Result<Statement, Invalid> {
        // The parser's message could quote the relay.
        serde_json::from_str(&self.statement)
            .map_err(|_| Invalid::new("this version of hive cannot read it"))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Statement {
    pub vault: VaultName,
    pub previous: Option<Bytes32>,
    pub signer: Bytes32,
    pub change: Change,
    /// The epoch's key for each holder, by its signing key, in base64.
    pub wrapped: BTreeMap<Bytes32, String>,
    /// The previous epoch's key, encrypted with this one's, in base64.
    pub previous_key: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub add: Vec<Holder>,
    /// By their signing keys.
    pub remove: Vec<Bytes32>,
}

impl Change {
    pub fn is_empty(&self) -> bool {
        self.add.is_empty() && self.remove.is_empty()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    #[serde(flatten)]
    pub kind: HolderKind,
    #[serde(flatten)]
    pub keys: PublicKeys,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum HolderKind {
    Machine { id: Uuid, name: MachineName },
    Invite(InviteTerms),
    Recovery,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "postgres", derive(sqlx::FromRow))]
pub struct InviteTerms {
    /// The relay's id for it.
    pub id: Uuid,
    /// How many machines it may still admit.
    #[cfg_attr(feature = "postgres", sqlx(try_from = "i64"))]
    pub uses: u32,
    pub expires_at: DateTime<Utc>,
    pub replaces: Option<MachineName>,
    /// Its machines are meant to come and go.
    pub is_ephemeral: bool,
}

impl Holder {
    pub fn machine(&self) -> Option<(Uuid, &MachineName)> {
        match &self.kind {
            HolderKind::Machine { id, name } => Some((*id, name)),
            _ => None,
        }
    }

    /// The id by which the relay knows it.
    pub fn relay_id(&self) -> Option<Uuid> {
        match &self.kind {
            HolderKind::Machine { id, .. } | HolderKind::Invite(InviteTerms { id, .. }) => {
                Some(*id)
            }
            HolderKind::Recovery => None,
        }
    }

    /// Whether the two are machines with one name or one id.
    pub fn clashes_with(&self, other: &Self) -> bool {
        let both = self.machine().zip(other.machine());
        both.is_some_and(|(one, other)| one.0 == other.0 || one.1 == other.1)
    }
}

/// A holder, and the epochs that it was given. They are numbered as the records are, from 0.
#[derive(Debug, Clone)]
pub struct Membership {
    pub holder: Holder,
    pub added_by: Bytes32,
    pub added_in: usize,
    pub removed_in: Option<usize>,
}

impl Membership {
    pub fn key(&self) -> Bytes32 {
        self.holder.keys.signing
    }

    pub fn includes(&self, epoch: usize) -> bool {
        self.added_in <= epoch && self.removed_in.is_none_or(|removed| epoch < removed)
    }
}

#[derive(Clone)]
pub struct KeyLog {
    vault: VaultName,
    records: Vec<Record>,
    hashes: Vec<Bytes32>,
    current: Vec<Membership>,
    former: HashMap<Bytes32, Membership>,
    /// The keys of former holders, and those that were removed in records which a restore has lost.
    barred: BTreeSet<Bytes32>,
}

impl KeyLog {
    pub fn new(vault: VaultName) -> Self {
        Self {
            vault,
            records: Vec::new(),
            hashes: Vec::new(),
            current: Vec::new(),
            former: HashMap::new(),
            barred: BTreeSet::new(),
        }
    }

    /// For records whose signatures were checked before they were stored.
    pub fn of_stored(vault: VaultName, records: Vec<Record>) -> Result<Self, Invalid> {
        let mut log = Self::new(vault);
        for record in records {
            log.apply(record.parse()?, record)?;
        }
        Ok(log)
    }

    pub fn vault(&self) -> &VaultName {
        &self.vault
    }

    pub fn records(&self) -> &[Record] {
        &self.records
    }

    pub fn hashes(&self) -> &[Bytes32] {
        &self.hashes
    }

    /// The holders of the newest epoch, in the order of their coming.
    pub fn current(&self) -> &[Membership] {
        &self.current
    }

    pub fn former(&self) -> impl Iterator<Item = &Membership> {
        self.former.values()
    }

    /// A current or a former holder.
    pub fn find(&self, key: &Bytes32) -> Option<&Membership> {
        self.find_current(key).or_else(|| self.former.get(key))
    }

    pub fn find_current(&self, key: &Bytes32) -> Option<&Membership> {
        self.current.iter().find(|it| it.key() == *key)
    }

    fn has_had(&self, key: &Bytes32) -> bool {
        self.barred.contains(key) || self.find_current(key).is_some()
    }

    pub fn machines(&self) -> impl Iterator<Item = (Uuid, &MachineName)> {
        self.current.iter().filter_map(|it| it.holder.machine())
    }

    pub fn machine_named(&self, name: &MachineName) -> Option<&Membership> {
        let has_name = |it: &&Membership| it.holder.machine().is_some_and(|it| it.1 == name);
        self.current.iter().find(has_name)
    }

    /// Whether the record names this log's last one, whatever else it says.
    pub fn is_followed_by(&self, record: &Record) -> bool {
        record
            .parse()
            .is_ok_and(|it| it.previous.as_ref() == self.hashes.last())
    }

    /// Adds a record that comes from elsewhere, or says what is wrong with it and stays as it was.
    pub fn append(&mut self, record: Record) -> Result<(), Invalid> {
        require!(
            record.statement.len() <= limits::KEY_LOG_PAGE_BYTES,
            "it is too large"
        );
        let statement = record.parse()?;
        let signed = || {
            Some(Signed {
                key: statement.signer,
                message: Record::signed_bytes(&record.statement),
                signature: BASE64_STANDARD
                    .decode(&record.signature)
                    .ok()?
                    .try_into()
                    .ok()?,
            })
        };
        require!(
            signed().is_some_and(|it| it.is_valid()),
            "its signature is not valid"
        );
        self.apply(statement, record)
    }

    fn apply(&mut self, statement: Statement, record: Record) -> Result<(), Invalid> {
        require!(
            statement.vault == self.vault && statement.previous.as_ref() == self.hashes.last(),
            "it does not follow the record before it"
        );
        let holders = self.holders_after(statement.signer, &statement.change)?;
        require!(
            statement.wrapped.len() == holders.len()
                && holders
                    .iter()
                    .all(|it| statement.wrapped.contains_key(&it.key())),
            "its key is not wrapped to exactly its holders"
        );
        let removed_in = Some(self.records.len());
        for before in std::mem::replace(&mut self.current, holders) {
            if !statement.wrapped.contains_key(&before.key()) {
                self.barred.insert(before.key());
                self.former.insert(
                    before.key(),
                    Membership {
                        removed_in,
                        ..before
                    },
                );
            }
        }
        self.barred.extend(statement.change.remove);
        self.hashes.push(record.hash());
        self.records.push(record);
        Ok(())
    }

    /// Who holds the next epoch if `signer` makes this change, or why it may not.
    pub(super) fn holders_after(
        &self,
        signer: Bytes32,
        change: &Change,
    ) -> Result<Vec<Membership>, Invalid> {
        require!(
            self.records.len() < limits::KEY_LOG_RECORDS,
            "the vault's members have changed {} times, which is the most; move to a new vault",
            limits::KEY_LOG_RECORDS
        );
        let author = match self.records.is_empty() {
            true => change
                .add
                .iter()
                .find(|it| it.keys.signing == signer && it.machine().is_some()),
            false => self.find_current(&signer).map(|it| &it.holder),
        };
        let author = author.ok_or_else(|| Invalid::new("its signer is not a member"))?;
        require!(
            author.machine().is_some()
                || matches!(&change.add[..], [one] if one.machine().is_some()),
            "an invite or a recovery key admits one machine"
        );
        // A signer knows the key that it makes.
        require!(
            !change.remove.contains(&signer),
            "its signer removes itself"
        );

        let mut holders = self.current.clone();
        holders.retain_mut(|it| {
            let is_signer = it.key() == signer;
            match &mut it.holder.kind {
                HolderKind::Invite(terms) if is_signer => {
                    terms.uses = terms.uses.saturating_sub(1);
                    terms.uses > 0
                }
                _ => !change.remove.contains(&it.holder.keys.signing),
            }
        });
        require!(
            holders.len() + change.add.len() <= limits::HOLDERS_PER_VAULT,
            "an encrypted vault has at most {} machines and open invites; remove some with `hive \
             vault remove`",
            limits::HOLDERS_PER_VAULT
        );
        for holder in &change.add {
            let is_taken =
                |it: &Membership| it.key() == holder.keys.signing || it.holder.clashes_with(holder);
            require!(
                !self.has_had(&holder.keys.signing)
                    && !change.remove.contains(&holder.keys.signing)
                    && !holders.iter().any(is_taken),
                "it adds a key, a name or an id that is taken"
            );
            holders.push(Membership {
                holder: holder.clone(),
                added_by: signer,
                added_in: self.records.len(),
                removed_in: None,
            });
        }
        Ok(holders)
    }

    /// The change that removes these holders, with the open invites whose keys they have seen: those
    /// that they made, and those that they joined by unless `spares_ephemeral`.
    pub fn removal(
        &self,
        is_removed: impl Fn(&Membership) -> bool,
        spares_ephemeral: bool,
    ) -> Change {
        let removed: Vec<_> = self
            .current
            .iter()
            .chain(self.former())
            .filter(|it| is_removed(it))
            .collect();
        let is_exposed = |it: &Membership| match &it.holder.kind {
            HolderKind::Invite(terms) => removed.iter().any(|gone| {
                it.added_by == gone.key()
                    || (gone.added_by == it.key() && !(spares_ephemeral && terms.is_ephemeral))
            }),
            _ => false,
        };
        let all = self
            .current
            .iter()
            .filter(|it| is_removed(it) || is_exposed(it));
        Change {
            add: Vec::new(),
            remove: all.map(Membership::key).collect(),
        }
    }

    /// For two logs that have parted, as after a restore: the change that gives `other` every
    /// removal of this one, and its machines and recovery key. `None` if `other` cannot be trusted,
    /// because it has another first record, only goes back, or has a record from a holder that this
    /// log has removed.
    pub fn missing_from(&self, other: &Self) -> Option<Change> {
        let pairs = self.hashes.iter().zip(&other.hashes);
        let shared = pairs.take_while(|(one, other)| one == other).count();
        let theirs = &other.records[shared..];
        let is_trusted = |record: &Record| {
            record
                .parse()
                .is_ok_and(|it| !self.barred.contains(&it.signer))
        };
        if shared == 0 || theirs.is_empty() || !theirs.iter().all(is_trusted) {
            return None;
        }
        let mut remove: BTreeSet<_> = self.barred.difference(&other.barred).copied().collect();
        remove.extend(
            other
                .removal(|it| self.barred.contains(&it.key()), true)
                .remove,
        );
        let mut add = Vec::new();
        // The relay has lost the invites too.
        let is_kept = |own: &&Membership| {
            !other.has_had(&own.key()) && !matches!(own.holder.kind, HolderKind::Invite(_))
        };
        for own in self.current.iter().filter(is_kept) {
            let mut staying = other
                .current
                .iter()
                .filter(|it| !remove.contains(&it.key()));
            if !staying.any(|it| it.holder.clashes_with(&own.holder)) {
                add.push(own.holder.clone());
                // The new record will not show that it has seen this invite's key.
                let invite = other
                    .find_current(&own.added_by)
                    .filter(|it| matches!(it.holder.kind, HolderKind::Invite(_)));
                remove.extend(invite.map(Membership::key));
            }
        }
        Some(Change {
            add,
            remove: remove.into_iter().collect(),
        })
    }
}
