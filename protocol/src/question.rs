//! Questions. One is a message whose sender waits for a message with its id in `reply_to`.

use serde::{Deserialize, Serialize};

use crate::{
    Invalid,
    address::Author,
    entry::NewEntry,
    limits,
    names::{Kind, is_plain},
    raw::{LogEntry, RawEntry},
    require,
};

/// A message's `data.question`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// Suggested answers. Any other text is an answer too.
    pub choices: Vec<String>,
}

impl Question {
    pub fn of(entry: &RawEntry) -> Option<Self> {
        #[derive(Deserialize)]
        struct Data {
            question: Option<Question>,
        }
        let is_directed_message = entry.kind.as_str() == Kind::MESSAGE && entry.is_directed();
        is_directed_message.then(|| entry.data_as::<Option<Data>>().ok()??.question)?
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        let fits = |choice: &String| is_plain(choice, limits::CHOICE_BYTES);
        require!(
            self.choices.len() <= limits::CHOICES_PER_QUESTION && self.choices.iter().all(fits),
            "a question has at most {} choices, each one line of at most {} bytes",
            limits::CHOICES_PER_QUESTION,
            limits::CHOICE_BYTES
        );
        Ok(())
    }
}

/// The `data` of an entry of kind [`Kind::UNANSWERED`], whose `reply_to` is the question.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Unanswered {
    Idle,
    Finished,
}

/// Whether a person wrote it, at a terminal or in the dashboard.
pub fn is_from_person(author: &Author, entry: &NewEntry) -> bool {
    author.address().is_admin() || entry.declared_role().is_some_and(|role| role.is_human())
}

/// A remark by the asker or by a machine that was not asked is no answer, and nor is an agent's word
/// on a question for people.
pub fn answers(reply: &LogEntry, question: &LogEntry) -> bool {
    let author = reply.author();
    let is_reply = reply.sent.kind.as_str() == Kind::MESSAGE
        && reply.sent.reply_to == Some(question.id)
        && author != question.author();
    let was_asked = question.sent.to.as_ref().is_some_and(|to| {
        !to.is_for_people() && to.machine().is_none_or(|asked| *asked == reply.machine)
    });
    is_reply && (was_asked || is_from_person(&author, &reply.sent))
}
