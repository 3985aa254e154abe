//! What people are to be told of, and how far each channel has got with it.

use anyhow::Result;
use hive_protocol::{
    handoff::HandoffStep,
    names::Kind,
    question::{self, Question},
    raw::LogEntry,
    run::{RunStep, StepData},
    task::TaskStep,
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{DAY, Db, MINUTE, Millis, required, routing::Target};
use crate::home::{vault_id::VaultId, webhook::Event};

/// For how long a notification is worth sending.
const LIFETIME: Millis = DAY;
/// A conflict that lasts for longer than this is raised again.
const KEPT: Millis = 7 * DAY;
/// A phone shows less, and ntfy turns a body of over 4 kB into a file.
const TEXT_BYTES: usize = 1_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Notification {
    pub event: Event,
    /// In Hive's own words.
    pub title: String,
    pub text: String,
    /// The entry that it is about.
    pub id: Option<Uuid>,
    pub choices: Vec<String>,
}

impl Notification {
    pub fn new(event: Event, title: String, text: &str) -> Self {
        let mut shown = text[..text.floor_char_boundary(TEXT_BYTES)].to_owned();
        shown.extend((shown.len() < text.len()).then_some('…'));
        Self {
            event,
            title,
            text: shown,
            id: None,
            choices: Vec::new(),
        }
    }

    fn of_entry(entry: &LogEntry, target: &Target) -> Option<Self> {
        let sent = &entry.sent;
        let stalled = |title| Self::new(Event::Stalled, title, &sent.body);
        let notification = match sent.kind.as_str() {
            _ if target.is_people() => Self::for_people(entry),
            Kind::TASK
                if let Ok(TaskStep::Reclaim(it)) = sent.data_as()
                    && !question::is_from_person(&entry.author(), sent) =>
            {
                stalled(format!("Task {} has lost its worker", it.task))
            }
            Kind::HANDOFF if let Ok(HandoffStep::Expire { handoff }) = sent.data_as() => {
                stalled(format!("Handoff {handoff} was not answered"))
            }
            Kind::RUN
                if let Ok(StepData {
                    run: Some(run),
                    step: RunStep::Deadline { .. },
                    ..
                }) = sent.data_as() =>
            {
                stalled(format!("Run {run} has missed a deadline"))
            }
            _ => return None,
        };
        Some(Self {
            id: Some(entry.id),
            ..notification
        })
    }

    fn for_people(entry: &LogEntry) -> Self {
        let question =
            Question::of(&entry.sent).map(|it| it.validate().map_or(Vec::new(), |()| it.choices));
        let verb = if question.is_some() { "asks" } else { "writes" };
        let title = format!("{} {verb}", entry.author());
        if entry.sent.is_private() {
            return Self::new(
                Event::Asked,
                title,
                &format!("It is private: hive show {}", entry.id),
            );
        }
        Self {
            choices: question.unwrap_or_default(),
            ..Self::new(Event::Asked, title, &entry.sent.body)
        }
    }
}

/// Call it for each entry that the journal takes.
pub(super) fn track(
    db: &Db,
    vault: &VaultId,
    entry: &LogEntry,
    target: &Target,
    expires_at: Millis,
) -> Result<()> {
    if let Some(asked) = entry
        .sent
        .reply_to
        .filter(|_| question::is_from_person(&entry.author(), &entry.sent))
    {
        // A machine that is catching up need not tell of what has been answered meanwhile.
        let sql = "delete from notifications where vault = ? and subject = ? and happened_at < ?";
        db.run(sql, (vault.as_str(), asked.to_string(), db.now() - MINUTE))?;
    }
    match Notification::of_entry(entry, target).filter(|_| expires_at > db.now()) {
        Some(notification) => {
            let happened_at = expires_at - super::clock::lifetime(&entry.sent);
            insert(db, vault, &entry.id.to_string(), happened_at, &notification)
        }
        None => Ok(()),
    }
}

pub fn raise(db: &Db, vault: &VaultId, subject: &str, notification: &Notification) -> Result<()> {
    insert(db, vault, subject, db.now(), notification)
}

fn insert(
    db: &Db,
    vault: &VaultId,
    subject: &str,
    happened_at: Millis,
    notification: &Notification,
) -> Result<()> {
    db.wake_connector();
    let sql = "insert or ignore into notifications (vault, subject, happened_at, notification) values (?, ?, ?, ?)";
    db.run(
        sql,
        (
            vault.as_str(),
            subject,
            happened_at,
            serde_json::to_string(notification)?,
        ),
    )
    .map(drop)
}

pub fn was_raised(db: &Db, vault: &VaultId, subject: &str) -> Result<bool> {
    let sql = "select count(*) from notifications where vault = ? and subject = ?";
    Ok(db.count(sql, (vault.as_str(), subject))? > 0)
}

pub struct Due {
    pub number: i64,
    pub vault: VaultId,
    pub notification: Notification,
}

fn cursor(channel: &str) -> String {
    format!("notified:{channel}")
}

/// The oldest that a channel has not been told of.
pub fn next(db: &Db, channel: &str) -> Result<Option<Due>> {
    let sql = "select number, vault, notification from notifications
        where number > ? and happened_at > ? order by number limit 1";
    let after: i64 = db.setting(&cursor(channel))?.unwrap_or(0);
    db.first(sql, (after, db.now() - LIFETIME), |row| {
        Ok(Due {
            number: row.get(0)?,
            vault: required(row, 1)?,
            notification: serde_json::from_str(&row.get::<_, String>(2)?)?,
        })
    })
}

pub fn record_told(db: &Db, channel: &str, number: i64) -> Result<()> {
    db.set(&cursor(channel), number)
}

/// A new channel is told nothing from before it was there.
pub fn start_now(db: &Db, channel: &str) -> Result<()> {
    let newest = db.value("select max(number) from notifications", [])?;
    record_told(db, channel, newest.unwrap_or(0))
}

pub(super) fn prune(db: &Db) -> Result<()> {
    db.run(
        "delete from notifications where happened_at < ?",
        [db.now() - KEPT],
    )
    .map(drop)
}
