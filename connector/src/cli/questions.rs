//! `hive ask` and `hive reply`.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::Args;
use hive_protocol::{address::Address, names::Key, time::parse_duration};

use super::{
    context::{Context, Exit, IdentityArgs, warn},
    entries::{report_sent, warn_if_unsent},
    text::{free_text, text_argument},
};
use crate::coordination::questions::{self, NewQuestion};

#[derive(Args)]
#[command(after_help = "\
It exits 3 if no answer comes in time. A later answer goes to your inbox.

Examples:
  hive ask '@*/reviewer' 'May refunds be partial?'
  hive ask '@*/human' 'Drop the old table?' --choices yes,no --wait 1h")]
pub struct Ask {
    /// @machine, @machine/worker, @machine/role or @*/role. The role `human` reaches people
    to: Address,
    /// The question, or - to read it from standard input
    #[arg(allow_hyphen_values = true, value_parser = free_text)]
    text: String,
    /// How long to wait for the answer
    #[arg(long, default_value = "10m", value_parser = parse_duration, value_name = "DURATION")]
    wait: Duration,
    /// Answers to suggest, with commas between
    #[arg(long, value_delimiter = ',')]
    choices: Vec<String>,
    /// A file that goes with it; can be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Let only the machine that is asked read it
    #[arg(long)]
    private: bool,
    /// Asking the same under the same key again only waits again
    #[arg(long)]
    key: Option<Key>,
    #[command(flatten)]
    acting: IdentityArgs,
}

#[derive(Args)]
pub struct Reply {
    /// The entry's id, or its start
    id: String,
    /// The answer, or - to read it from standard input
    #[arg(allow_hyphen_values = true, value_parser = free_text)]
    text: String,
    /// A file that goes with it; can be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Sending the same key and content again does nothing
    #[arg(long)]
    key: Option<Key>,
    #[command(flatten)]
    acting: IdentityArgs,
}

pub async fn ask(context: &Context, options: Ask) -> Result<()> {
    let text = text_argument(options.text)?;
    let session = context.session(&options.acting)?;
    let new = NewQuestion {
        to: options.to,
        text,
        choices: options.choices,
        attachments: options.attach,
        is_private: options.private,
        key: options.key,
    };
    let sent = questions::ask(&session, new).await?;
    sent.warning.iter().for_each(|warning| warn(warning));
    warn_if_unsent(context, &sent);
    let outcome = questions::wait_for_answer(&session, sent.row.id, options.wait).await?;
    context.show(&outcome, outcome.text())?;
    outcome.mark_shown(&session)?;
    outcome.answer.map(drop).ok_or(Exit::NO.into())
}

pub async fn reply(context: &Context, options: Reply) -> Result<()> {
    let text = text_argument(options.text)?;
    let session = context.session(&options.acting)?;
    let answer = session.message_with(text, options.key, &options.attach)?;
    report_sent(
        context,
        &questions::reply(&session, &options.id, answer).await?,
    )
}
