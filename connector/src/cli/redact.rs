//! `hive redact`.

use anyhow::{Context as _, Result};
use clap::Args;
use hive_protocol::{names::NoteName, redaction::Request};
use serde_json::json;

use super::{
    context::{Context, IdentityArgs},
    task::with_exit_code,
};
use crate::{history, redaction};

#[derive(Args)]
#[command(after_help = "\
It exits 4 if the relay is away, and then takes effect there once it is back. Backups keep the text, and \
so does an agent that has read it: replace a secret that has leaked.")]
pub struct Options {
    /// The id of an entry that this machine sent, or its start
    #[arg(required_unless_present = "note")]
    id: Option<String>,
    /// Redact every version of this note that this machine wrote
    #[arg(long, conflicts_with = "id", value_name = "NAME")]
    note: Option<NoteName>,
    #[command(flatten)]
    acting: IdentityArgs,
}

pub async fn run(context: &Context, options: Options) -> Result<()> {
    let session = context.session(&options.acting)?;
    let request = match options.id {
        Some(id) => Request::Entry(history::resolve_id(&session.workstation, &id)?),
        None => Request::Note(options.note.context("name an entry or a note")?),
    };
    with_exit_code(redaction::redact(&session, request.clone()).await)?;
    let text = "Redacted. Each other machine removes its copy when it next connects. Backups keep \
        theirs, and so does an agent that has read it.";
    context.show(&json!({"redacted": request}), text)
}
