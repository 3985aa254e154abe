//! Seals an entry, and opens one.
//!
//! The relay gets an ordinary entry with the same header. Its body is the sealed original, and its
//! `data` has only what the relay rules on. A reader uses nothing but the original.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::{
    Flaw, Keyring, PublicKeys, Signer,
    envelope::{Opened, Purpose},
    files::SealedFile,
    primitives::Signed,
};
use crate::{
    Invalid,
    address::{Address, Author},
    blob::{Attachment, BlobHash, Files},
    entry::{NewEntry, entry_id},
    handoff::HandoffStep,
    limits,
    names::{Key, Kind, is_plain},
    question::Question,
    raw::{LogEntry, RawEntry},
    redaction::{self, Redactions},
    require,
    run::{RunStep, StepData},
    task::TaskStep,
};

/// The line that is sealed in front of the entry. It has what is also in clear, so that a reader
/// need not know which parts a later version leaves there.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Preamble {
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
    /// A second line of the body.
    #[serde(skip_serializing_if = "Option::is_none")]
    trailer: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files: Vec<SealedFile>,
}

/// An entry as a member has signed it.
pub struct SignedEntry {
    pub id: Uuid,
    pub signer: Signer,
    pub sent: RawEntry,
    pub files: Vec<SealedFile>,
    sealed_at: DateTime<Utc>,
    clear_data: Option<Value>,
}

impl SignedEntry {
    pub fn author(&self) -> Author {
        Author {
            machine: self.signer.name.clone(),
            worker: self.sent.worker.clone(),
        }
    }

    pub(super) fn has_clear_data(&self, data: &StepData) -> bool {
        let signed = self.clear_data.as_ref().map(StepData::deserialize);
        signed.is_some_and(|it| it.is_ok_and(|it| it == *data))
    }
}

impl RawEntry {
    /// The blobs that it names, each with the entry or the run that it belongs to.
    pub fn blobs(&self, id: Uuid) -> Vec<(Uuid, BlobHash)> {
        match self.run_step() {
            Some(StepData {
                run: Some(run),
                step: RunStep::Submit { bundle, .. },
                ..
            }) => vec![(run, bundle)],
            _ => Files::of(self)
                .blobs()
                .map(|it| (id, it.sha256.clone()))
                .collect(),
        }
    }

    fn run_step(&self) -> Option<StepData> {
        (self.kind.as_str() == Kind::RUN).then(|| self.data_as().ok())?
    }
}

/// The header that the relay sees, with another body and `data`.
fn outline(entry: &RawEntry, body: String, data: Option<Value>) -> RawEntry {
    let mut outline = RawEntry::from(NewEntry {
        kind: entry.kind.clone(),
        data,
        to: entry.to.clone(),
        role: entry.declared_role().map(|role| role.to_string()),
        priority: entry.priority,
        privacy: entry.privacy,
        reply_to: entry.reply_to,
        sent_at: entry.sent_at,
        ttl_seconds: entry.ttl_seconds,
        ..NewEntry::message(entry.key.clone(), entry.worker.clone(), body)
    });
    entry
        .recipient_id()
        .into_iter()
        .for_each(|machine| outline.bind_to(machine));
    outline
}

fn has_header_of(outline: &RawEntry, entry: &RawEntry) -> bool {
    let header = |it: &RawEntry| {
        (
            it.priority,
            it.privacy,
            it.reply_to,
            it.sent_at,
            it.ttl_seconds,
            it.recipient_id(),
        )
    };
    header(outline) == header(entry)
        && (&outline.key, &outline.worker, &outline.kind, &outline.to)
            == (&entry.key, &entry.worker, &entry.kind, &entry.to)
        && outline.role == entry.declared_role().map(|role| role.to_string())
        && outline.category.is_none()
        && outline.metadata.is_empty()
}

fn clear_data(entry: &RawEntry, files: &[SealedFile]) -> Result<Option<Value>, Invalid> {
    if let Some(mut data) = entry.run_step() {
        match (&mut data.step, files) {
            (RunStep::Submit { bundle, .. }, [file]) => *bundle = file.sealed.sha256.clone(),
            (RunStep::Check { report, .. }, _) => report.protected_edits.clear(),
            _ => {}
        }
        return Ok(Some(json!(data)));
    }
    if entry.kind.as_str() == Kind::REDACTION {
        return entry.data_as();
    }
    let mut data: Map<_, _> = redaction::step_fields(entry)?.unwrap_or_default();
    if Question::of(entry).is_some() {
        data.insert("question".into(), json!(Question::default()));
    }
    if !files.is_empty() {
        let unnamed = |file: &SealedFile| Attachment {
            name: String::new(),
            blob: file.sealed.clone(),
        };
        data.insert(
            "attachments".into(),
            json!(Vec::from_iter(files.iter().map(unnamed))),
        );
    }
    Ok((!data.is_empty()).then(|| data.into()))
}

/// The relay's rules for the parts that it cannot see.
fn check_sealed_parts(entry: &RawEntry) -> Result<(), Invalid> {
    require!(
        entry.kind.as_str() != Kind::NOTICE,
        "only Hive writes entries of kind notice"
    );
    match entry.kind.as_str() {
        Kind::RUN => entry.data_as::<StepData>()?.step.validate(&entry.body)?,
        Kind::TASK => require!(
            !(matches!(entry.data_as(), Ok(TaskStep::Add(_))) && entry.body.trim().is_empty()),
            "the task has no text; say what is to be done"
        ),
        Kind::HANDOFF => {
            if let Ok(HandoffStep::Offer(offer)) = entry.data_as() {
                require!(
                    offer
                        .branch
                        .is_none_or(|it| is_plain(&it, limits::STATUS_BYTES)),
                    "a branch is 1-{} bytes with no control characters",
                    limits::STATUS_BYTES
                );
            }
        }
        _ => {}
    }
    Ok(())
}

impl Keyring {
    /// `files` are those of [`RawEntry::blobs`]. A marker has nothing to seal, and stays one.
    pub fn seal_entry(
        &self,
        entry: &RawEntry,
        files: Vec<SealedFile>,
        now: DateTime<Utc>,
    ) -> Result<RawEntry, Invalid> {
        if redaction::is_marker(entry) {
            return redaction::marker_for(&outline(entry, String::new(), entry.data_as()?));
        }
        check_sealed_parts(entry)?;
        let recipient = self.recipient_of(entry)?;
        let trailer = entry.run_step().and_then(|it| it.step.trailer(&entry.body));
        let preamble = Preamble {
            data: clear_data(entry, &files)?,
            trailer: trailer.map(String::from),
            files,
        };
        let content = format!("{}\n{}", json!(preamble), entry.json());
        let mut body = self.seal(Purpose::Entry, &content, now, recipient)?;
        body.extend(trailer.map(|line| format!("\n{line}")));
        Ok(outline(entry, body, preamble.data))
    }

    /// The only other holder that may read it, if it is private.
    fn recipient_of(&self, entry: &RawEntry) -> Result<Option<&PublicKeys>, Invalid> {
        let to = entry
            .to
            .as_ref()
            .filter(|to| !to.is_admin() || entry.is_private());
        let Some(name) = to.and_then(Address::machine) else {
            return Ok(None);
        };
        let Some(member) = self.log().machine_named(name) else {
            let mut names = Vec::from_iter(self.log().machines().map(|(_, name)| name.as_str()));
            names.sort_unstable();
            return Err(Invalid(format!(
                "the vault has no machine named {name}. Its machines are: {}",
                names.join(", ")
            )));
        };
        require!(
            !entry.is_private() || entry.recipient_id() == member.holder.relay_id(),
            "it is private to an earlier machine named {name}, and not to the one that has the \
             name now; send it again if it is meant for that one too"
        );
        Ok(entry.is_private().then_some(&member.holder.keys))
    }

    /// For a sealed body, wherever the relay has copied it to.
    pub fn open_body(&self, body: &str) -> Result<SignedEntry, Flaw> {
        let (entry, signed) = self.open_body_unverified(body)?;
        Flaw::Unsigned.unless(signed.is_valid()).map(|()| entry)
    }

    fn open_body_unverified(&self, body: &str) -> Result<(SignedEntry, Signed), Flaw> {
        let (sealed, trailer) = body
            .split_once('\n')
            .map_or((body, None), |(sealed, line)| (sealed, Some(line)));
        let (
            Opened {
                signer,
                sealed_at,
                content,
            },
            signed,
        ) = self.open_unverified(Purpose::Entry, sealed)?;
        let parse = || {
            let (preamble, entry) = content.split_once('\n')?;
            let entry = RawEntry::parse(entry).ok()?;
            entry
                .validate(self.log().vault())
                .and(check_sealed_parts(&entry))
                .ok()?;
            Some((serde_json::from_str::<Preamble>(preamble).ok()?, entry))
        };
        let (preamble, sent) = parse().ok_or(Flaw::Unsigned)?;
        Flaw::Altered.unless(
            preamble.trailer.as_deref() == trailer
                && !sent.to.as_ref().is_some_and(Address::is_local),
        )?;
        // Its recipient could have sealed the signed bytes again, for others.
        let me = self
            .log()
            .find(&self.keys.public.signing)
            .and_then(|it| it.holder.relay_id());
        Flaw::Undecryptable
            .unless(!sent.is_private() || me == Some(signer.id) || me == sent.recipient_id())?;
        let entry = SignedEntry {
            id: entry_id(self.log().vault(), signer.id, &sent.worker, &sent.key),
            signer,
            sent,
            files: preamble.files,
            sealed_at,
            clear_data: preamble.data,
        };
        Ok((entry, signed))
    }

    /// For entries that the relay says are members'. Each expires by its signed time.
    pub fn open_entries(&self, served: &[&LogEntry]) -> Vec<Result<(LogEntry, Signer), Flaw>> {
        let one_by_one = || {
            served
                .iter()
                .map(|it| self.open_body(&it.sent.body)?.in_place_of(it))
                .collect()
        };
        if served.len() == 1 {
            return one_by_one();
        }
        let mut signatures = Vec::new();
        let mut open = |served: &&LogEntry| {
            let (entry, signed) = self.open_body_unverified(&served.sent.body)?;
            signatures.push(signed);
            entry.in_place_of(served)
        };
        let opened = served.iter().map(&mut open).collect();
        if Signed::are_all_valid(&signatures) {
            opened
        } else {
            one_by_one()
        }
    }
}

impl SignedEntry {
    fn in_place_of(self, served: &LogEntry) -> Result<(LogEntry, Signer), Flaw> {
        Flaw::Altered.unless(
            (served.id, served.machine_id, &served.machine)
                == (self.id, self.signer.id, &self.signer.name)
                && has_header_of(&served.sent, &self.sent)
                && served.sent.data_as() == Ok(self.clear_data),
        )?;
        let lifetime = TimeDelta::seconds(self.sent.lifetime_seconds().into());
        let expires_at = self
            .sealed_at
            .min(served.stored_at)
            .checked_add_signed(lifetime);
        let entry = LogEntry {
            expires_at: expires_at.ok_or(Flaw::Altered)?,
            ..served.with(self.sent)
        };
        Ok((entry, self.signer))
    }
}

impl LogEntry {
    /// Another entry in this one's place.
    pub fn with(&self, sent: RawEntry) -> Self {
        Self {
            machine: self.machine.clone(),
            sent,
            ..*self
        }
    }

    /// A marker or the announcement of a redaction, less any text that the relay could choose.
    /// Neither is signed, since the operator may redact, and neither is shown to an agent.
    pub fn as_redaction(&self) -> Option<Self> {
        if let Some(mut announced) = Redactions::announced_in(self) {
            announced
                .redacted
                .retain(|it| it.proof.len() <= 64 && hex::decode(&it.proof).is_ok());
            return Some(
                self.with(
                    announced
                        .announcement(self.sent.key.as_str().parse().ok()?)
                        .into(),
                ),
            );
        }
        // Without `reply_to` and a role, it cannot pass for somebody's answer.
        let marker = redaction::is_marker(&self.sent).then(|| NewEntry {
            key: Key::nearest(&self.id.to_string()),
            reply_to: None,
            role: None,
            ..NewEntry::clone(&self.sent)
        })?;
        Some(self.with(redaction::marker_for(&marker.into()).ok()?))
    }
}
