//! The tools that send and read entries.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hive_protocol::{
    address::Address,
    entry::{NewEntry, Privacy},
    names::Key,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, paths, wait, with_warning};
use crate::{
    history::{self, Filter},
    inbound::{
        fence,
        files::{self, RECEIVED_FOLDER},
    },
    worker::{
        inbox_page::{PageSize, ReadMode},
        selection::Selection,
        session::Session,
    },
};

const PAGE: PageSize = PageSize {
    entries: 20,
    bytes: 12_000,
};
const LOG_ENTRIES: usize = 10;
const LOG_PREVIEW_BYTES: usize = 600;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Send {
    text: String,
    #[schemars(with = "Option<String>")]
    to: Option<Address>,
    reply_to: Option<String>,
    #[schemars(with = "Option<String>")]
    key: Option<Key>,
    #[serde(default)]
    private: bool,
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    attach: Vec<PathBuf>,
}

impl Tool for Send {
    const NAME: &str = "send";
    const DESCRIPTION: &str = "Send a message. to: @machine, @machine/worker, @machine/role or \
        @*/role; omit for everyone. reply_to: an entry id. attach: file paths. A repeated key sends once.";
    const IS_ALWAYS_LOADED: bool = true;

    async fn call(self, session: &Session, folder: &Path) -> Result<String> {
        let files = paths::within_reach(session, folder, &self.attach)?;
        let message = session.message_with(self.text, self.key, &files)?;
        let entry = NewEntry {
            to: self.to,
            privacy: self.private.then_some(Privacy::Private),
            reply_to: self
                .reply_to
                .map(|id| history::resolve_id(&session.workstation, &id))
                .transpose()?,
            ..message
        };
        let sent = session.send(entry)?;
        Ok(with_warning(format!("{sent}."), sent.warning))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Inbox {
    #[serde(default)]
    wait_seconds: u64,
    search: Option<String>,
    #[serde(default)]
    mark_read: bool,
}

impl Tool for Inbox {
    const NAME: &str = "inbox";
    const DESCRIPTION: &str = "Read a page of your unread entries, waiting up to wait_seconds \
        (max 50) for one. mark_read: skip them all unseen.";
    const IS_ALWAYS_LOADED: bool = true;

    async fn call(self, session: &Session, _: &Path) -> Result<String> {
        let filter = self.search.map(|search| Filter {
            search: Some(search),
            ..Filter::default()
        });
        let selection = filter.as_ref().map_or(Selection::All, Selection::Matching);
        if self.mark_read {
            return Ok(format!("Marked {} as read.", session.mark_read(selection)?));
        }
        session
            .wait_for_unread(selection, wait(self.wait_seconds))
            .await?;
        let mut text = "Nothing is unread.".to_owned();
        session.read_page(selection, PAGE, ReadMode::Read, |page| {
            if !page.is_empty() {
                text = page.text("call inbox again.");
            }
            Ok(())
        })?;
        Ok(text)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Log {
    id: Option<String>,
    thread: Option<String>,
    search: Option<String>,
    from: Option<String>,
    #[serde(default)]
    page: usize,
    #[serde(default)]
    save: bool,
}

impl Tool for Log {
    const NAME: &str = "log";
    const DESCRIPTION: &str = "Search past entries or follow a thread, newest last; page goes \
        further back. With id: that entry and who has read it; save fetches its files.";

    async fn call(self, session: &Session, _: &Path) -> Result<String> {
        let workstation = &session.workstation;
        let vault = &session.scope.vault;
        let page = self.page.clamp(1, 100);
        if let Some(id) = self.id {
            let id = history::resolve_id(workstation, &id)?;
            if self.save {
                let folder = workstation
                    .home
                    .subfolder(RECEIVED_FOLDER)?
                    .join(id.to_string());
                let saved = files::save_all(workstation, vault, id, &folder).await?;
                return Ok(fence::around(
                    &files::saved_lines(&saved),
                    "the saved files",
                    "",
                ));
            }
            let tracked = history::track(workstation, vault, id).await?;
            return Ok(format!(
                "{}\n{}",
                fence::entry(&tracked.entry, fence::WHOLE),
                tracked.progress()
            ));
        }
        let thread = self
            .thread
            .map(|id| history::resolve_id(workstation, &id))
            .transpose()?;
        let filter = Filter {
            thread,
            search: self.search,
            from: self.from,
            ..Filter::default()
        };
        let listing = history::list(workstation, vault, &filter, page * LOG_ENTRIES + 1).await?;
        let shown = listing
            .entries
            .rchunks(LOG_ENTRIES)
            .nth(page - 1)
            .unwrap_or_default();
        let mut parts: Vec<String> = shown
            .iter()
            .map(|entry| fence::entry(entry, LOG_PREVIEW_BYTES))
            .collect();
        parts.extend(shown.is_empty().then(|| "No entries.".into()));
        parts.extend(
            (listing.entries.len() > page * LOG_ENTRIES)
                .then(|| format!("There are older ones: page {}.", page + 1)),
        );
        Ok(parts
            .into_iter()
            .chain(listing.caveat)
            .collect::<Vec<_>>()
            .join("\n\n"))
    }
}
