//! The tools that ask and answer.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hive_protocol::{address::Address, names::Key};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{MAX_WAIT_SECONDS, Tool, paths, wait, with_warning};
use crate::{
    coordination::questions::{self, NewQuestion},
    worker::session::Session,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ask {
    #[schemars(with = "String")]
    to: Address,
    text: String,
    #[serde(default)]
    choices: Vec<String>,
    wait_seconds: Option<u64>,
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    attach: Vec<PathBuf>,
    #[serde(default)]
    private: bool,
    #[schemars(skip)]
    key: Option<Key>,
}

impl Tool for Ask {
    const NAME: &str = "ask";
    const DESCRIPTION: &str = "Ask, and wait up to 50 seconds for the answer; a later one comes to your inbox. to: as for send; @*/human asks a person.";

    async fn call(self, session: &Session, folder: &Path) -> Result<String> {
        let new = NewQuestion {
            to: self.to,
            text: self.text,
            choices: self.choices,
            attachments: paths::within_reach(session, folder, &self.attach)?,
            is_private: self.private,
            key: self.key,
        };
        let sent = questions::ask(session, new).await?;
        let timeout = wait(self.wait_seconds.unwrap_or(MAX_WAIT_SECONDS));
        let outcome = questions::wait_for_answer(session, sent.row.id, timeout).await?;
        outcome.mark_shown(session)?;
        Ok(with_warning(
            outcome.text(),
            sent.warning.filter(|_| outcome.answer.is_none()),
        ))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    id: String,
    text: String,
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    attach: Vec<PathBuf>,
    #[schemars(skip)]
    key: Option<Key>,
}

impl Tool for Reply {
    const NAME: &str = "reply";
    const DESCRIPTION: &str = "Answer the sender of the entry with this id.";
    const IS_ALWAYS_LOADED: bool = true;

    async fn call(self, session: &Session, folder: &Path) -> Result<String> {
        let files = paths::within_reach(session, folder, &self.attach)?;
        let answer = session.message_with(self.text, self.key, &files)?;
        let sent = questions::reply(session, &self.id, answer).await?;
        Ok(with_warning(format!("{sent}."), sent.warning))
    }
}
