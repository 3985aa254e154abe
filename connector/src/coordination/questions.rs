//! Asks a question and waits for its answer, answers one, and tells an asker when none will come.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail, ensure};
use hive_protocol::{
    address::{Address, Author},
    blob::Files,
    entry::{NewEntry, Privacy},
    friction::QUESTION_UNANSWERED,
    names::{Key, Kind, MachineName, Role},
    question::{self, Question, Unanswered},
    raw::LogEntry,
};
use serde::Serialize;
use uuid::Uuid;

use crate::{
    history,
    home::{vault_id::VaultId, wakeup::Wakeup},
    inbound::fence,
    outbound::{
        absence, attachments,
        post::{self, Origin},
    },
    relay::SHORT_TIMEOUT,
    store::{
        Db, friction,
        journal::{self, JournalRow},
        outbox::{self, State},
        questions::{self, Abandoned},
        workers,
    },
    worker::{
        reply,
        session::{Sent, Session},
    },
    workstation::Workstation,
};

pub struct NewQuestion {
    pub to: Address,
    pub text: String,
    pub choices: Vec<String>,
    pub attachments: Vec<PathBuf>,
    pub is_private: bool,
    pub key: Option<Key>,
}

pub async fn ask(session: &Session, new: NewQuestion) -> Result<Sent> {
    #[derive(Serialize)]
    struct Data {
        question: Question,
        #[serde(flatten)]
        files: Files,
    }
    ensure!(
        new.to.is_directed(),
        "not sent: a question needs somebody to answer it; ask @machine/worker, '@*/ROLE' or \
         '@*/human', or tell everyone with `hive send`"
    );
    ensure!(
        !new.text.trim().is_empty(),
        "not sent: the question has no text"
    );
    let to = match new.to {
        // A local entry would reach no dashboard.
        to if to.is_local() && to.is_for_people() => Address::Role(Role::HUMAN.parse()?),
        to => to,
    };
    let choices = new.choices.iter().map(|choice| choice.trim().to_owned());
    let question = Question {
        choices: choices.filter(|choice| !choice.is_empty()).collect(),
    };
    question.validate()?;
    let files = attachments::keep_all(&session.workstation.home, &new.attachments)?;
    let message = session.message(new.text);
    let mut sent = session.send(NewEntry {
        key: new.key.unwrap_or_else(|| message.key.clone()),
        to: Some(to),
        privacy: new.is_private.then_some(Privacy::Private),
        data: Some(serde_json::to_value(Data { question, files })?),
        ..message
    })?;
    if sent.warning.is_none() && !sent.is_duplicate {
        sent.warning = absence::warning_now(&session.workstation, &sent.row).await?;
    }
    Ok(sent)
}

/// How a wait for an answer ended.
#[derive(Serialize)]
pub struct Outcome {
    pub id: Uuid,
    pub answer: Option<LogEntry>,
    /// Why there will be none, where that is known.
    #[serde(flatten)]
    pub unanswered: Option<Unanswered>,
    #[serde(skip)]
    last_to_leave: Option<Author>,
    #[serde(skip)]
    positions: Vec<i64>,
    /// The relay has not taken the question yet.
    #[serde(skip)]
    is_unsent: bool,
}

impl Outcome {
    pub fn text(&self) -> String {
        let id = self.id;
        match (
            &self.answer,
            self.unanswered.zip(self.last_to_leave.as_ref()),
        ) {
            (Some(answer), _) => fence::entry(answer, fence::WHOLE),
            (_, Some((reason, worker))) => format!(
                "{worker} {}. If an answer to {id} still comes, it goes to your inbox.",
                describe(reason)
            ),
            _ if self.is_unsent => format!(
                "No answer to {id} yet, since it has not reached the relay; `hive status` says \
                 why. It is queued, and an answer goes to your inbox."
            ),
            _ => format!("No answer to {id} yet. When it comes, it goes to your inbox."),
        }
    }

    /// Call it once the asker has been given this, so that its inbox does not repeat it.
    pub fn mark_shown(&self, session: &Session) -> Result<()> {
        session.mark_shown(self.positions.iter().copied())
    }
}

fn describe(reason: Unanswered) -> &'static str {
    match reason {
        Unanswered::Idle => "read the question and ended its turn without answering",
        Unanswered::Finished => "has finished without answering",
    }
}

pub async fn wait_for_answer(session: &Session, id: Uuid, timeout: Duration) -> Result<Outcome> {
    let store = &session.workstation.store;
    let Some(asked) = store.read(|db| journal::find(db, id))? else {
        bail!("this machine no longer has question {id}; ask it again under a new key");
    };
    let mut outcome = Outcome {
        id,
        answer: None,
        unanswered: None,
        last_to_leave: None,
        positions: Vec::new(),
        is_unsent: false,
    };
    let waiting = watch_replies(session, &asked, &mut outcome);
    match tokio::time::timeout(timeout, waiting).await {
        Ok(ended) => ended?,
        // Its inbox still has the word of those that have left.
        Err(_) => {
            outcome = Outcome {
                unanswered: None,
                positions: Vec::new(),
                ..outcome
            }
        }
    }
    if outcome.answer.is_none() && !timeout.is_zero() {
        outcome.is_unsent = store.read(|db| outbox::state_of(db, id))? == Some(State::Queued);
        store.write_lazily(|db| friction::count(db, &session.worker, QUESTION_UNANSWERED))?;
    }
    Ok(outcome)
}

async fn watch_replies(session: &Session, asked: &JournalRow, outcome: &mut Outcome) -> Result<()> {
    let store = &session.workstation.store;
    let id = asked.entry.id;
    let mut news = Wakeup::Readers.listen(&session.workstation.home);
    let mut position = asked.position;
    let mut gone = Vec::new();
    loop {
        let (replies, row);
        (replies, row, position) = store.read(|db| {
            let replies = journal::replies(db, id, position)?;
            Ok((replies, outbox::find(db, id)?, journal::last_position(db)?))
        })?;
        if let Some(refused) = row.filter(|row| row.state == State::Refused) {
            let notices = replies
                .iter()
                .filter(|it| it.entry.machine == MachineName::hive());
            session.mark_shown(notices.map(|notice| notice.position))?;
            bail!("not asked: {}", refused.failure.unwrap_or_default());
        }
        for JournalRow {
            position, entry, ..
        } in replies
        {
            if question::answers(&entry, &asked.entry) {
                outcome.positions.push(position);
                outcome.unanswered = None;
                outcome.answer = Some(entry);
                return Ok(());
            }
            if entry.sent.kind.as_str() == Kind::UNANSWERED
                && let Ok(reason) = entry.sent.data_as()
            {
                outcome.positions.push(position);
                outcome.unanswered = Some(reason);
                outcome.last_to_leave = Some(entry.author());
                gone.push(entry.author());
            }
        }
        if !gone.is_empty() && !may_still_answer(session, &asked.entry, &gone).await? {
            return Ok(());
        }
        session.wait_for_news(&mut news).await?;
    }
}

/// Whether anybody who was asked is still there, other than those that have said that they will not.
async fn may_still_answer(session: &Session, asked: &LogEntry, gone: &[Author]) -> Result<bool> {
    let routes = session.workstation.routes(&session.scope.vault)?;
    let (Some(to), Ok(roster)) = (&asked.sent.to, routes.within(SHORT_TIMEOUT).roster().await)
    else {
        return Ok(false);
    };
    Ok(roster.workers.into_iter().filter(|it| it.live).any(|it| {
        let worker = Author {
            machine: it.machine,
            worker: it.worker,
        };
        worker != asked.author()
            && !gone.contains(&worker)
            && to.includes(&worker, it.role.as_ref())
    }))
}

/// Sends `answer` to the sender of the entry whose id starts with `id`.
pub async fn reply(session: &Session, id: &str, answer: NewEntry) -> Result<Sent> {
    let workstation = &session.workstation;
    let id = history::resolve_id(workstation, id)?;
    let known = workstation.store.read(|db| journal::find(db, id))?;
    let asked = match &known {
        Some(row) => row.entry.clone(),
        None => {
            history::track(workstation, &session.scope.vault, id)
                .await?
                .entry
        }
    };
    let sender = asked.author();
    ensure!(
        sender.machine != MachineName::hive() || sender.address().is_admin(),
        "not sent: Hive itself wrote that entry, and reads no answers; use `hive send --to ADDRESS`"
    );
    ensure!(
        sender != session.author(),
        "not sent: that entry is your own; to add to it, use `hive send --reply-to {id} --to ADDRESS`"
    );
    ensure!(
        session.is_person() || !asked.sent.to.as_ref().is_some_and(Address::is_for_people),
        "not sent: that entry is for a person, who answers it in the dashboard or in a terminal of \
         their own"
    );
    let answer = NewEntry {
        to: Some(reply::sender_of(&asked)),
        reply_to: Some(id),
        ..answer
    };
    let sent = session.send_in_reply(answer, Some(&asked))?;
    if !session.is_subagent {
        session.mark_shown(known.map(|row| row.position))?;
    }
    Ok(sent)
}

/// The word goes through the outbox, so it cannot overtake an answer.
pub fn tell_askers(workstation: &Workstation, vault: &VaultId) -> Result<()> {
    let store = &workstation.store;
    if store.read(|db| questions::abandoned(db, vault))?.is_empty() {
        return Ok(());
    }
    store.write(|db| {
        for abandoned in questions::abandoned(db, vault)? {
            tell_asker(workstation, db, &abandoned)?;
            questions::record_told(db, &abandoned)?;
        }
        Ok(())
    })
}

fn tell_asker(workstation: &Workstation, db: &Db, abandoned: &Abandoned) -> Result<()> {
    let asked = journal::at(db, abandoned.position)?;
    let Some((asked, worker)) = asked.zip(workers::by_number(db, abandoned.worker)?) else {
        return Ok(());
    };
    let asked = asked.entry;
    let me = Author {
        machine: workstation.credentials(&worker.vault)?.name.clone(),
        worker: worker.id.clone(),
    };
    let key = Key::nearest(&format!("unanswered:{}", asked.id));
    let body = format!("{me} {}.", describe(abandoned.reason));
    let mut entry = NewEntry {
        kind: Kind::known(Kind::UNANSWERED),
        data: Some(serde_json::to_value(abandoned.reason)?),
        to: Some(reply::sender_of(&asked)),
        reply_to: Some(asked.id),
        ..NewEntry::message(key, worker.id, body)
    };
    let origin = Origin {
        recipient_id: reply::keep_audience(&mut entry, &asked, &me)?,
        is_answered: true,
        ..Origin::default()
    };
    post::post(workstation, db, &worker.vault, entry, origin).map(drop)
}
