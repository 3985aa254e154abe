//! `hive log` and `hive show`.

use std::{
    collections::HashSet,
    io::{IsTerminal, Write},
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use hive_protocol::{
    raw::LogEntry,
    terminal,
    time::{delta, parse_duration},
};
use serde::Serialize;

use super::{
    context::{Context, print, warn},
    text::free_text,
};
use crate::{
    history::{self, Filter, KnownSenders, Listing},
    home::{vault_id::VaultId, wakeup::Wakeup},
    inbound::{fence, files},
    store::{clock, journal},
    workstation::Workstation,
};

const PREVIEW_BYTES: usize = 2_000;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  hive log -f\n  hive log --from @desk --search migration\n  hive \
        log --thread 3f9a1c2b"
)]
pub struct Log {
    /// Keep printing entries as they arrive; with --json, one a line
    #[arg(short, long)]
    follow: bool,
    /// How many of the newest entries to list
    #[arg(short = 'n', long, default_value_t = 50, value_name = "N")]
    limit: usize,
    /// Only the conversation that this entry is part of
    #[arg(long, value_name = "ID")]
    thread: Option<String>,
    /// Only from this @machine, @machine/worker, worker or role
    #[arg(long, value_name = "SENDER")]
    from: Option<String>,
    /// Only to this address
    #[arg(long, value_name = "ADDRESS")]
    to: Option<String>,
    /// Only in this category
    #[arg(long)]
    category: Option<String>,
    /// Only of this kind, such as message, note or handoff
    #[arg(long)]
    kind: Option<String>,
    /// Only entries whose text holds this, in any case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text)]
    search: Option<String>,
    /// Only from this long ago on
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    since: Option<Duration>,
}

#[derive(Args)]
pub struct Show {
    /// The entry's id, or its start
    id: String,
    /// Save its files in this folder. No file there is overwritten
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Print only its text, exactly as it was sent, for a pipe
    #[arg(long, conflicts_with = "save")]
    raw: bool,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    listing: Listing,
    senders: KnownSenders,
}

fn text(entry: &LogEntry, senders: &KnownSenders) -> String {
    let number = entry
        .seq
        .map_or("not in the relay's log:".into(), |seq| format!("#{seq}"));
    format!(
        "{number} {}{}\n{}",
        entry.sent.kind,
        senders.describe(entry),
        fence::entry(entry, PREVIEW_BYTES)
    )
}

pub async fn log(context: &Context, options: Log) -> Result<()> {
    let (workstation, scope) = context.scope()?;
    let Log {
        follow,
        limit,
        thread,
        from,
        to,
        category,
        kind,
        search,
        since,
    } = options;
    let thread = thread
        .map(|id| history::resolve_id(&workstation, &id))
        .transpose()?;
    let relay_now = workstation
        .store
        .read(|db| clock::relay_now(db, scope.vault.relay()))?;
    let filter = Filter {
        from,
        to,
        category,
        kind,
        search,
        since: since.map(|since| relay_now - delta(since)),
        thread,
    };
    let newest = workstation
        .store
        .read(|db| journal::before(db, &scope.vault, i64::MAX, 1))?
        .first()
        .map_or(0, |row| row.position);
    let listing = history::list(&workstation, &scope.vault, &filter, limit).await?;
    listing.caveat.iter().for_each(|caveat| warn(caveat));
    if follow {
        return keep_printing(
            context,
            &workstation,
            &scope.vault,
            &filter,
            listing.entries,
            newest,
        )
        .await;
    }
    let mut senders = KnownSenders::default();
    senders
        .learn(&workstation, &scope.vault, &listing.entries)
        .await;
    let entries: Vec<String> = listing
        .entries
        .iter()
        .map(|it| text(it, &senders))
        .collect();
    context.show(
        &Shown { listing, senders },
        if entries.is_empty() {
            "No entries.".into()
        } else {
            entries.join("\n\n")
        },
    )
}

/// Follows this machine's copy, which the connector keeps whole through outages and restores.
async fn keep_printing(
    context: &Context,
    workstation: &Workstation,
    vault: &VaultId,
    filter: &Filter,
    first: Vec<LogEntry>,
    mut position: i64,
) -> Result<()> {
    let emit = |entry: &LogEntry, senders: &KnownSenders| {
        print(&if context.json {
            terminal::json(entry, false)?
        } else {
            terminal::escape_controls(&text(entry, senders)) + "\n"
        })
    };
    let mut senders = KnownSenders::default();
    senders.learn(workstation, vault, &first).await;
    first.iter().try_for_each(|entry| emit(entry, &senders))?;
    let mut shown: HashSet<_> = first.iter().map(|entry| entry.id).collect();
    let mut news = Wakeup::Readers.listen(&workstation.home);
    loop {
        let arrived = workstation
            .store
            .read(|db| journal::after(db, vault, position, 200))?;
        if arrived.is_empty() {
            news.wait().await;
        }
        for journal::JournalRow {
            position: next,
            entry,
            ..
        } in arrived
        {
            position = next;
            let is_in_thread = filter.thread.is_none()
                || entry
                    .sent
                    .reply_to
                    .is_some_and(|parent| shown.contains(&parent));
            if is_in_thread && filter.matches(&entry) && !shown.contains(&entry.id) {
                if !context.json {
                    senders
                        .learn(workstation, vault, std::slice::from_ref(&entry))
                        .await;
                }
                emit(&entry, &senders)?;
                shown.extend(filter.thread.map(|_| entry.id));
            }
        }
    }
}

pub async fn show(context: &Context, Show { id, save, raw }: Show) -> Result<()> {
    let (workstation, scope) = context.scope()?;
    let id = history::resolve_id(&workstation, &id)?;
    if let Some(folder) = save {
        let saved = files::save_all(&workstation, &scope.vault, id, &folder).await?;
        let text = context.fenced(&files::saved_lines(&saved), "the saved files");
        return context.show(&serde_json::json!({"id": id, "saved": saved}), text);
    }
    let tracked = history::track(&workstation, &scope.vault, id).await?;
    if raw {
        return print_raw(&tracked.entry.sent.body);
    }
    context.show(
        &tracked,
        format!(
            "{}\n{}",
            fence::entry(&tracked.entry, fence::WHOLE),
            tracked.progress()
        ),
    )
}

/// A terminal would obey the control characters in it.
fn print_raw(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout();
    if stdout.is_terminal() {
        return print(&terminal::escape_controls(text));
    }
    stdout.write_all(text.as_bytes())?;
    Ok(stdout.flush()?)
}
