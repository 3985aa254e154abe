//! `hive send` and `hive inbox`.

use std::{io::IsTerminal, path::PathBuf, time::Duration};

use anyhow::Result;
use clap::Args;
use hive_protocol::{
    address::Address,
    entry::{NewEntry, Priority, Privacy},
    names::Key,
    terminal::pluralize,
    time::{parse_duration, seconds},
};
use serde_json::json;

use super::{
    context::{Context, IdentityArgs, warn},
    text::{free_text, text_argument},
};
use crate::{
    history::{self, Filter},
    home::pidfile,
    outbound::absence,
    store::outbox::State,
    worker::{
        inbox_page::{PageSize, ReadMode},
        selection::Selection,
        session::Sent,
    },
};

/// What an agent's shell tool shows without cutting it.
const TEXT_PAGE_BYTES: usize = 24 * 1024;
/// Holds the longest entry whole.
const JSON_PAGE_BYTES: usize = 256 * 1024;

#[derive(Args)]
#[command(after_help = "\
Examples:
  hive send 'main is green again'
  hive send --to '@*/reviewer' --category review 'PR 12 is ready'
  hive send --to @desk --attach build.log 'The linker fails'
  git diff --stat | hive send --to @desk --private -")]
pub struct Send {
    /// The text, or - to read it from standard input
    #[arg(allow_hyphen_values = true, value_parser = free_text, required_unless_present = "attach")]
    text: Option<String>,
    /// A file to send with it, of up to 32 MiB; can be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// #vault, @machine, @machine/worker, @machine/role, @*/role, local or a local worker [default:
    /// the whole vault]
    #[arg(long, value_name = "ADDRESS")]
    to: Option<Address>,
    /// Sending the same key and content again does nothing
    #[arg(long)]
    key: Option<Key>,
    /// A word that readers can filter by, such as review
    #[arg(long)]
    category: Option<String>,
    /// The entry that this answers. An answer to a private entry is as private
    #[arg(long, value_name = "ID")]
    reply_to: Option<String>,
    /// Let only the machine in --to read it
    #[arg(long)]
    private: bool,
    /// Have it shown first, and wake idle agents even if it goes to the whole vault
    #[arg(long)]
    urgent: bool,
    /// How long it waits for a reader [default: 7d]
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    ttl: Option<Duration>,
    #[command(flatten)]
    acting: IdentityArgs,
}

#[derive(Args)]
#[command(after_help = "\
Directed and urgent entries come first.

Examples:
  hive inbox --as bob --role reviewer --wait 30s
  hive inbox --from @ci --search failed
  hive inbox --category status --mark-read")]
pub struct Inbox {
    /// If nothing is unread, wait this long for an entry
    #[arg(long, default_value = "0", value_parser = parse_duration, value_name = "DURATION")]
    wait: Duration,
    /// Leave the entries unread
    #[arg(long)]
    peek: bool,
    /// Mark all the unread entries that match as read, without showing them
    #[arg(long, conflicts_with_all = ["peek", "wait"])]
    mark_read: bool,
    /// Only from this @machine, @machine/worker, worker or role
    #[arg(long, value_name = "SENDER")]
    from: Option<String>,
    /// Only in this category
    #[arg(long)]
    category: Option<String>,
    /// Only entries whose text holds this, in any case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text)]
    search: Option<String>,
    /// The most entries on the page
    #[arg(
        long,
        default_value_t = 50,
        value_parser = clap::value_parser!(u16).range(1..=1_000),
        value_name = "N",
    )]
    limit: u16,
    #[command(flatten)]
    acting: IdentityArgs,
}

pub async fn send(context: &Context, options: Send) -> Result<()> {
    let body = text_argument(options.text.unwrap_or_default())?;
    let session = context.session(&options.acting)?;
    let message = session.message_with(body, options.key, &options.attach)?;
    let entry = NewEntry {
        to: options.to,
        category: options.category,
        priority: options.urgent.then_some(Priority::High),
        privacy: options.private.then_some(Privacy::Private),
        reply_to: options
            .reply_to
            .map(|id| history::resolve_id(&session.workstation, &id))
            .transpose()?,
        ttl_seconds: options.ttl.map(seconds),
        ..message
    };
    let mut sent = session.send(entry)?;
    if sent.warning.is_none() && std::io::stderr().is_terminal() {
        sent.warning = absence::warning_now(&session.workstation, &sent.row).await?;
    }
    report_sent(context, &sent)
}

pub fn warn_if_unsent(context: &Context, sent: &Sent) {
    if sent.row.state == State::Queued && pidfile::running(&context.home).is_none() {
        warn(
            "The connector is not running, so the entry waits for `hive connect` or `hive flush`.",
        );
    }
}

pub fn report_sent(context: &Context, sent: &Sent) -> Result<()> {
    let row = &sent.row;
    sent.warning.iter().for_each(|warning| warn(warning));
    warn_if_unsent(context, sent);
    let status = if sent.is_duplicate {
        json!("duplicate")
    } else {
        json!(row.state)
    };
    let mut report = json!({"id": row.id, "key": row.entry.key, "status": status, "seq": row.seq});
    if let Some(warning) = &sent.warning {
        report["warning"] = warning.as_str().into();
    }
    context.show(&report, sent.to_string())
}

pub async fn inbox(context: &Context, options: Inbox) -> Result<()> {
    let session = context.session(&options.acting)?;
    let Inbox {
        from,
        category,
        search,
        ..
    } = options;
    let is_filtered = from.is_some() || category.is_some() || search.is_some();
    let filter = Filter {
        from,
        category,
        search,
        ..Filter::default()
    };
    let selection = if is_filtered {
        Selection::Matching(&filter)
    } else {
        Selection::All
    };
    if options.mark_read {
        let marked = session.mark_read(selection)?;
        let text = format!("Marked {} as read.", pluralize(marked, "entry", "entries"));
        return context.show(&json!({"marked": marked}), text);
    }
    session.wait_for_unread(selection, options.wait).await?;
    let size = PageSize {
        entries: options.limit.into(),
        bytes: if context.json {
            JSON_PAGE_BYTES
        } else {
            TEXT_PAGE_BYTES
        },
    };
    session.read_page(
        selection,
        size,
        if options.peek {
            ReadMode::Peek
        } else {
            ReadMode::Read
        },
        |page| {
            context.show(
                &page.in_order_if_whole(),
                if page.is_empty() && is_filtered {
                    "Nothing unread matches.".into()
                } else if page.is_empty() {
                    "Nothing is unread.".into()
                } else {
                    page.text("run `hive inbox` again.")
                },
            )
        },
    )
}
