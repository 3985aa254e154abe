//! Shows a worker one page of its inbox. Only what was shown becomes read.

use std::time::Duration;

use anyhow::{Result, ensure};
use hive_protocol::{friction::WAIT_TIMEOUT, raw::LogEntry, terminal::pluralize};
use serde::Serialize;

use super::{
    digest::Digest,
    selection::{Contents, Selection, select},
    session::Session,
};
use crate::{
    home::wakeup::Wakeup,
    inbound::fence,
    outbound::notice,
    store::{
        Db, friction,
        inbox::{self, Part},
        journal, offers,
        routing::Reader,
    },
};

/// How much one page holds.
#[derive(Clone, Copy)]
pub struct PageSize {
    pub entries: usize,
    /// Of the fenced text. A longer entry is cut to a preview.
    pub bytes: usize,
}

/// What a fence's two lines can take at most.
const FRAME_BYTES: usize = 1_100;

#[derive(Default, Serialize)]
pub struct Page {
    pub entries: Vec<LogEntry>,
    /// Unread entries that did not fit, up to [`inbox::MAX_COUNTED`].
    pub more: u64,
    /// Entries that came while this worker was away, and that it will not be given.
    pub earlier: u64,
    #[serde(skip)]
    fenced: Vec<String>,
    #[serde(skip)]
    positions: Vec<i64>,
    #[serde(skip)]
    digest: Option<Digest>,
}

impl Page {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.earlier == 0 && self.digest.is_none()
    }

    /// For programs, which get the log's order as long as one page holds everything.
    pub fn in_order_if_whole(&self) -> Self {
        let mut entries: Vec<_> = self.positions.iter().zip(&self.entries).collect();
        if self.more == 0 {
            entries.sort_by_key(|(position, _)| **position);
        }
        Self {
            entries: entries
                .into_iter()
                .map(|(_, entry)| entry.clone())
                .collect(),
            more: self.more,
            earlier: self.earlier,
            ..Self::default()
        }
    }

    /// `how_to_go_on` says how the rest is read.
    pub fn text(&self, how_to_go_on: &str) -> String {
        let mut parts = self.fenced.clone();
        parts.extend((self.more > 0).then(|| {
            format!(
                "{}{}: {how_to_go_on}",
                inbox::qualifier(self.more),
                pluralize(self.more, "more entry waits", "more entries wait")
            )
        }));
        parts.extend(self.digest.as_ref().map(|digest| digest.text.clone()));
        parts.extend((self.earlier > 0).then(|| notice::earlier(self.earlier)));
        parts.join("\n\n")
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReadMode {
    /// Marks nothing.
    Peek,
    /// Waits while another process shows this worker a page.
    Read,
    /// Shows nothing if another process is showing this worker a page.
    ReadUnlessBusy,
    /// The same, for a page that the model may never be given. It is only [offered](offers).
    OfferUnlessBusy,
}

impl Session {
    pub fn reader(&self, db: &Db) -> Result<Reader> {
        inbox::reader(db, &self.worker)
    }

    pub fn has_unread(&self, selection: Selection) -> Result<bool> {
        self.workstation
            .store
            .read(|db| Ok(!select(db, &self.reader(db)?, selection, 1)?.is_empty()))
    }

    pub fn has_important(&self) -> Result<bool> {
        self.workstation
            .store
            .read(|db| Ok(!inbox::oldest(db, &self.reader(db)?, Part::Important, 1)?.is_empty()))
    }

    /// Returns when something is unread or the time is up. A wait that ends empty is counted.
    pub async fn wait_for_unread(&self, selection: Selection<'_>, timeout: Duration) -> Result<()> {
        if timeout.is_zero() || self.is_subagent || self.has_unread(selection)? {
            return Ok(());
        }
        let mut news = Wakeup::Readers.listen(&self.workstation.home);
        let arrival = async {
            while !self.has_unread(selection)? {
                self.wait_for_news(&mut news).await?;
            }
            Ok(())
        };
        tokio::time::timeout(timeout, arrival)
            .await
            .unwrap_or_else(|_| {
                self.workstation
                    .store
                    .write(|db| friction::count(db, &self.worker, WAIT_TIMEOUT))?;
                Ok(())
            })
    }

    /// Passes a page to `show`, and marks it read if that succeeds.
    pub fn read_page(
        &self,
        selection: Selection,
        size: PageSize,
        mode: ReadMode,
        show: impl FnOnce(&Page) -> Result<()>,
    ) -> Result<()> {
        let store = &self.workstation.store;
        if mode == ReadMode::Peek {
            return show(&store.read(|db| self.fill(db, selection, size, |_, _| Ok(())))?);
        }
        self.refuse_subagent()?;
        if !self.worker.was_absent && !self.has_unread(selection)? {
            return show(&Page::default());
        }
        // The state's own lock must not be held while printing, since the reader of a pipe can
        // stall.
        let turn = self
            .workstation
            .home
            .worker_lock_file("reader", self.worker.reader())?;
        // On Windows a second lock through the same handle would wait for the first.
        if !matches!(mode, ReadMode::ReadUnlessBusy | ReadMode::OfferUnlessBusy) {
            turn.lock()?;
        } else if turn.try_lock().is_err() {
            return Ok(());
        }
        // A filter parses the whole backlog, which must not keep other writers waiting.
        let matching;
        let selection = if let Selection::Matching(_) = selection {
            matching = store
                .read(|db| select(db, &self.reader(db)?, selection, usize::MAX))?
                .into_iter()
                .collect();
            Selection::Among(&matching)
        } else {
            selection
        };
        let mut claims = Vec::new();
        let page = store.write_lazily(|db| {
            self.fill(db, selection, size, |reader, row| {
                claims.push((row.position, inbox::claim(db, reader, row)?));
                Ok(())
            })
        })?;
        let shown = show(&page);
        store.write(|db| {
            for (position, was_unclaimed) in claims {
                if shown.is_ok() && mode != ReadMode::OfferUnlessBusy {
                    inbox::mark_read(db, &self.worker, position)?;
                    continue;
                }
                if shown.is_ok() {
                    offers::add(db, &self.worker, position)?;
                }
                if was_unclaimed {
                    inbox::release(db, position)?;
                }
            }
            if shown.is_err() {
                return Ok(());
            }
            let reader = self.reader(db)?;
            if let Some(digest) = &page.digest {
                inbox::record_digest(db, &reader, digest.through)?;
            }
            inbox::record_told_of_earlier(db, &reader)
        })?;
        shown
    }

    /// Marks entries as read without showing them, and returns how many.
    pub fn mark_read(&self, selection: Selection) -> Result<u64> {
        self.refuse_subagent()?;
        let store = &self.workstation.store;
        let positions = store.read(|db| select(db, &self.reader(db)?, selection, usize::MAX))?;
        let mut positions = positions.into_iter();
        let mut marked = 0;
        store.write_in_turns(|db| {
            let Some(position) = positions.next() else {
                return Ok(false);
            };
            marked += u64::from(inbox::mark_read(db, &self.worker, position)?);
            Ok(true)
        })?;
        Ok(marked)
    }

    /// For entries that the worker has been shown in another way.
    pub fn mark_shown(&self, positions: impl IntoIterator<Item = i64>) -> Result<()> {
        self.workstation.store.write(|db| {
            let mark = |position| inbox::mark_read(db, &self.worker, position).map(drop);
            positions.into_iter().try_for_each(mark)
        })
    }

    fn refuse_subagent(&self) -> Result<()> {
        ensure!(
            !self.is_subagent,
            "entries for {} go to the agent that started you, so a subagent cannot take them; the \
             log has them all",
            self.author()
        );
        Ok(())
    }

    fn fill(
        &self,
        db: &Db,
        selection: Selection,
        size: PageSize,
        mut take: impl FnMut(&Reader, &journal::JournalRow) -> Result<()>,
    ) -> Result<Page> {
        let reader = self.reader(db)?;
        let earlier = if self.worker.was_absent {
            inbox::count_earlier(db, &reader)?
        } else {
            0
        };
        let Contents {
            positions,
            count,
            digest,
        } = Contents::of(db, &reader, selection, size.entries)?;
        let room = size
            .bytes
            .saturating_sub(digest.as_ref().map_or(0, |digest| digest.text.len()));
        let mut page = Page {
            more: count,
            earlier,
            digest,
            ..Page::default()
        };
        let mut bytes = 0;
        for position in positions {
            let Some(row) = journal::at(db, position)? else {
                continue;
            };
            let fenced = fence::entry(&row.entry, room.saturating_sub(FRAME_BYTES));
            bytes += fenced.len() + 2;
            if bytes > room && !page.entries.is_empty() {
                break;
            }
            take(&reader, &row)?;
            page.more = page.more.saturating_sub(1);
            page.entries.push(row.entry);
            page.fenced.push(fenced);
            page.positions.push(position);
        }
        page.more = page.more.min(inbox::MAX_COUNTED);
        Ok(page)
    }
}
