//! Decides on appends one at a time, while their vault is locked.

use std::collections::HashMap;

use hive_protocol::{
    address::Author,
    names::MachineName,
    problem::{Code, Rejection},
    raw::RawEntry,
    redaction, terminal,
};
use uuid::Uuid;

use super::{
    projection::{PendingAppend, Projection, or_refuse},
    row::NewRow,
    store,
    submission::{Append, Outcome, Submission},
    transaction::VaultTransaction,
};
use crate::{
    access::{MachineRef, vaults},
    error::Result,
};

const REMEMBERED_RECIPIENTS: usize = 1_000;

/// The machines that entries were last addressed to. Postgres confirms them with each use.
pub type Recipients = HashMap<MachineName, Uuid>;

/// An entry that the log has, or will have when the transaction commits.
struct Known {
    seq: i64,
    entry: RawEntry,
    /// The two machines that can read it, if it is private.
    parties: Option<[Uuid; 2]>,
}

fn parties(new_row: &NewRow) -> Option<[Uuid; 2]> {
    new_row
        .private_to
        .map(|recipient| [new_row.machine_id, recipient])
}

pub struct Admission<'a> {
    transaction: &'a mut VaultTransaction,
    projection: &'static dyn Projection,
    recipients: &'a mut Recipients,
    known: HashMap<Uuid, Known>,
    redacted: HashMap<Uuid, store::Redaction>,
    /// Loaded when first needed.
    members: Option<Vec<MachineRef>>,
}

impl<'a> Admission<'a> {
    /// Loads the entries that the group repeats or answers.
    pub async fn prepare(
        transaction: &'a mut VaultTransaction,
        projection: &'static dyn Projection,
        recipients: &'a mut Recipients,
        group: &[Submission],
    ) -> Result<Self> {
        let mut ids = Vec::new();
        for append in group.iter().flat_map(|submission| &submission.appends) {
            ids.push(append.new_row.id);
            ids.extend(append.openly_answered());
        }
        ids.sort_unstable();
        ids.dedup();
        let vault = transaction.vault.id;
        let mut known = HashMap::new();
        for row in store::find(transaction.connection(), vault, &ids).await? {
            let found = Known {
                seq: row.seq,
                entry: row.new_row.entry()?,
                parties: parties(&row.new_row),
            };
            known.insert(row.new_row.id, found);
        }
        Ok(Self {
            redacted: store::redacted_among(transaction.connection(), vault, &ids).await?,
            transaction,
            projection,
            recipients,
            known,
            members: None,
        })
    }

    pub async fn admit_all(&mut self, submission: &mut Submission) -> Result<Vec<Outcome>> {
        if let Some(witness) = submission.witness {
            let vault = self.transaction.vault.id;
            store::check_witness(self.transaction.connection(), vault, witness).await?;
        }
        let mut outcomes = Vec::new();
        for append in submission.appends.drain(..) {
            outcomes.push(self.admit(&submission.sender, append).await?);
        }
        Ok(outcomes)
    }

    async fn admit(&mut self, sender: &MachineRef, mut append: Append) -> Result<Outcome> {
        let id = append.new_row.id;
        let vault = self.transaction.vault.id;
        if let Some(Known { seq, entry, .. }) = self.known.get(&id) {
            // Either side may have redacted it since it was first sent.
            let is_repeat = append.entry.has_content_of(entry)
                || self.redacted.contains_key(&id)
                || redaction::is_marker(&append.entry);
            return Ok(if is_repeat {
                Outcome::Duplicate { id, seq: *seq }
            } else {
                Outcome::Conflict
            });
        }
        let is_awaited = self.redacted.get(&id).is_some_and(|it| it.is_awaited);
        if is_awaited {
            append.entry = redaction::marker_for(&append.entry)?;
            append.new_row = NewRow::new(&self.transaction.vault.name, sender, &append.entry);
        }
        if let Err(rejection) = self.choose_readers(&mut append).await? {
            return Ok(Outcome::Rejected(rejection));
        }
        let Append { entry, new_row } = append;
        let mut announcements = Vec::new();
        if self.projection.applies_to(&entry) {
            let pending = PendingAppend {
                id,
                seq: self.transaction.next_seq(),
                machine_id: sender.id,
                author: Author {
                    machine: sender.name.clone(),
                    worker: entry.worker.clone(),
                },
                entry: &entry,
            };
            match self.projection.apply(self.transaction, pending).await? {
                Ok(follow_ups) => announcements = follow_ups,
                Err(rejection) => return Ok(Outcome::Rejected(rejection)),
            }
        }
        if is_awaited {
            store::end_wait_for_redacted(self.transaction.connection(), vault, id).await?;
        }
        let parties = parties(&new_row);
        let seq = self.transaction.push(new_row);
        for announcement in announcements {
            self.transaction.announce(&announcement).await?;
        }
        self.known.insert(
            id,
            Known {
                seq,
                entry,
                parties,
            },
        );
        Ok(Outcome::Stored { id, seq })
    }

    /// Binds a private entry to its recipient, and keeps an answer as private as its question.
    async fn choose_readers(&mut self, append: &mut Append) -> Result<Result<(), Rejection>> {
        let mut recipient = None;
        if let Some(name) = append.recipient().cloned() {
            let member = self.member_named(name.clone()).await?;
            let id = or_refuse!(member.map_err(|unknown| match append.entry.reply_to {
                Some(_) => unknown.then(
                    "A CI job or a machine that has left cannot be answered; `hive who` shows who \
                     can.",
                ),
                None => unknown,
            }));
            if !append.is_meant_for(id) {
                let detail = format!(
                    "It is private to an earlier machine named {name}, and not to the one that \
                     has the name now"
                );
                return Ok(Err(Rejection::new(Code::UnknownMachine, detail)
                    .then("Send it again if it is meant for that one too.")));
            }
            append.new_row.bind_to(id);
            recipient = Some(id);
        }
        let sender = append.new_row.machine_id;
        let question = append
            .openly_answered()
            .and_then(|id| self.known.get(&id)?.parties);
        let Some([asker, asked]) = question.filter(|parties| parties.contains(&sender)) else {
            return Ok(Ok(()));
        };
        let is_shared = append.entry.kind.is_applied();
        if is_shared || recipient.is_some_and(|id| id != asker && id != asked) {
            let detail = "It answers a private entry, so it cannot go to another machine; leave \
                out `reply_to`";
            return Ok(Err(Rejection::new(Code::InvalidEntry, detail)));
        }
        append.new_row.private_to = Some(if sender == asker { asked } else { asker });
        Ok(Ok(()))
    }

    async fn member_named(&mut self, name: MachineName) -> Result<Result<Uuid, Rejection>> {
        let vault = self.transaction.vault.id;
        let members = match &self.members {
            Some(members) => members,
            None => self
                .members
                .insert(vaults::members(self.transaction.connection(), vault).await?),
        };
        let Some(member) = members.iter().find(|member| member.name == name) else {
            self.recipients.remove(&name);
            return Ok(Err(unknown_machine(name.as_str(), members)));
        };
        if self.recipients.len() == REMEMBERED_RECIPIENTS {
            self.recipients.clear();
        }
        self.recipients.insert(name, member.id);
        Ok(Ok(member.id))
    }
}

fn unknown_machine(name: &str, members: &[MachineRef]) -> Rejection {
    let mut names: Vec<String> = members
        .iter()
        .take(50)
        .map(|member| member.name.to_string())
        .collect();
    if members.len() > names.len() {
        names.push(terminal::pluralize(
            (members.len() - names.len()) as u64,
            "other",
            "others",
        ));
    }
    Rejection::new(
        Code::UnknownMachine,
        format!(
            "The vault has no machine named {name}. Its machines are: {}",
            names.join(", ")
        ),
    )
}
