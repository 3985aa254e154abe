//! Addresses an answer, and keeps it as private as the entry that it answers.

use anyhow::{Result, ensure};
use hive_protocol::{
    address::{Address, Author},
    entry::{NewEntry, Privacy},
    names::{Kind, Role},
    question::Question,
    raw::LogEntry,
};
use uuid::Uuid;

/// Where an entry's sender is reached.
pub fn sender_of(entry: &LogEntry) -> Address {
    match entry.sent.to.as_ref().is_some_and(Address::is_local) {
        true => Address::LocalWorker(entry.sent.worker.clone()),
        false => entry.author().address(),
    }
}

/// An answer to a question goes to its asker, whom that wakes. One to an entry for people says
/// whether a person wrote it.
pub fn address_answer(answer: &mut NewEntry, question: &LogEntry, is_person: bool, me: &Author) {
    if question.author() == *me {
        return;
    }
    if Question::of(&question.sent).is_some() {
        answer.to.get_or_insert_with(|| sender_of(question));
    }
    if is_person
        && question
            .sent
            .to
            .as_ref()
            .is_some_and(Address::is_for_people)
    {
        answer.role = Some(Role::HUMAN.into());
    }
}

/// Addresses `answer` if it must be, and returns the machine that it is then private to.
pub fn keep_audience(
    answer: &mut NewEntry,
    question: &LogEntry,
    me: &Author,
) -> Result<Option<Uuid>> {
    let asked = &question.sent;
    let Some(to) = asked
        .to
        .as_ref()
        .filter(|_| asked.kind.as_str() != Kind::NOTICE)
    else {
        return Ok(None);
    };
    let is_follow_up = question.author() == *me
        || (question.machine == me.machine && to.machine().is_some_and(|it| *it != me.machine));
    if to.is_local() {
        let asker = Address::LocalWorker(asked.worker.clone());
        answer
            .to
            .get_or_insert(if is_follow_up { to.clone() } else { asker });
        return Ok(None);
    }
    if !asked.is_private() {
        return Ok(None);
    }
    let (other, other_id) = if is_follow_up {
        (to.clone(), asked.recipient_id())
    } else {
        (question.author().address(), Some(question.machine_id))
    };
    let chosen = answer.to.get_or_insert(other.clone());
    let goes_to_other = chosen.machine() == other.machine();
    let stays_here = chosen.is_local() || chosen.machine() == Some(&me.machine);
    ensure!(
        goes_to_other || stays_here || answer.is_private(),
        "not sent: it answers a private entry, so it can only go to {other}. Leave out the \
         address, or send it as a new entry that answers nothing"
    );
    answer.privacy = Some(Privacy::Private);
    Ok(other_id.filter(|_| goes_to_other))
}
