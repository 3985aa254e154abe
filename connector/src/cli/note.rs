//! `hive note`.

use anyhow::Result;
use clap::{Args, Subcommand};
use hive_protocol::{
    names::{Key, NoteName},
    note::NoteType,
};

use super::{
    context::{Context, Exit, IdentityArgs},
    text::{free_text, text_argument},
};
use crate::{
    coordination::notes::{self, Change},
    inbound::fence,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Write a note. Exits 3 if another edit came first; yours is then kept as a conflict
    #[command(
        after_help = "Example:\n  hive note set money --type decision 'Amounts are integer cents, \
            everywhere'"
    )]
    Set {
        #[command(flatten)]
        edit: Edit,
        /// The text, or - for standard input
        #[arg(allow_hyphen_values = true, value_parser = free_text)]
        text: String,
        /// decision, discovery, blocker or progress [default: as it was, else discovery]
        #[arg(long = "type", value_name = "TYPE")]
        note_type: Option<NoteType>,
    },
    /// Print a note and its conflicts
    Get {
        name: NoteName,
        #[command(flatten)]
        acting: IdentityArgs,
    },
    /// List the notes
    List,
    /// Remove a note
    Rm(Edit),
}

#[derive(Args)]
pub struct Edit {
    name: NoteName,
    /// The version that you edited [default: the one that you last read or wrote, else the current
    /// one]
    #[arg(long, value_name = "VERSION")]
    base: Option<u64>,
    /// Making the same edit under the same key again does nothing
    #[arg(long)]
    key: Option<Key>,
    #[command(flatten)]
    acting: IdentityArgs,
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let (edit, body, note_type) = match command {
        Command::Set {
            edit,
            text,
            note_type,
        } => (edit, Some(text_argument(text)?), note_type),
        Command::Rm(edit) => (edit, None, None),
        Command::Get { name, acting } => {
            let session = context.session(&acting)?;
            notes::ensure_fetched(&session.workstation, &session.scope.vault).await;
            let note = notes::get(&session, &name)?;
            return context.show(&note, notes::text(&note, fence::WHOLE));
        }
        Command::List => {
            let (workstation, scope) = context.scope()?;
            notes::ensure_fetched(&workstation, &scope.vault).await;
            let list = notes::list(&workstation, &scope.vault)?;
            let text = if list.is_empty() {
                "No notes. Write one with `hive note set NAME TEXT`.".into()
            } else {
                notes::overview(&list, list.len(), usize::MAX)
            };
            return context.show(&serde_json::json!({"notes": list}), text);
        }
    };
    let session = context.session(&edit.acting)?;
    notes::ensure_fetched(&session.workstation, &session.scope.vault).await;
    let changed = notes::change(
        &session,
        Change {
            name: edit.name,
            body,
            note_type,
            base: edit.base,
            key: edit.key,
        },
    )
    .await?;
    context.show(&changed, changed.text())?;
    if changed.conflict {
        Err(Exit::NO.into())
    } else {
        Ok(())
    }
}
