//! LeanCTX's project memory: its agents' diaries, and the knowledge that they share.

mod diaries;
mod export;
mod facts;
mod files;
mod import;
mod item;
mod local_paths;
mod opt_in;

use std::path::{Path, PathBuf};

use anyhow::Result;
use uuid::Uuid;

use self::{
    files::{Files, Format},
    item::Source,
};
use crate::{
    home::{config::Link, earlier_posts::PostIds},
    store::{memory, problems},
    workstation::Workstation,
};

/// Marks what Hive has written, which is never sent on.
const INBOUND: &str = "hive-inbound";
const UNREADABLE_TOPIC: &str = "leanctx-memory";

const FORMATS: [Format; 2] = [
    Format {
        source: Source::Diary,
        folder: diaries::FOLDER,
        read: diaries::content,
    },
    Format {
        source: Source::Knowledge,
        folder: facts::FOLDER,
        read: facts::content,
    },
];

pub struct ProjectMemory {
    files: Files,
    has_started: bool,
    /// What `hive status` was last given about the files that cannot be read.
    reported: Option<Option<String>>,
}

impl ProjectMemory {
    pub fn new(agents_dir: PathBuf) -> Self {
        Self {
            files: Files::new(agents_dir, &FORMATS),
            has_started: false,
            reported: None,
        }
    }

    /// Queues the new items, and with `exports` also writes those of other machines. It reads no
    /// file unless a link has opted in.
    pub fn sync(&mut self, workstation: &Workstation, exports: bool) -> Result<()> {
        let links = &workstation.config.links;
        if exports && !self.has_started {
            opt_in::forget_ended(workstation, &self.files);
        }
        if !links.iter().any(Link::shares_knowledge) {
            self.has_started = true;
            return Ok(());
        }
        self.files.refresh();
        // An item may be from after its link opted out. The connector is about to reload.
        if exports && workstation.config.is_outdated(&workstation.home) {
            return Ok(());
        }
        import::new_items(workstation, &mut self.files, !self.has_started)?;
        self.has_started = true;
        if exports {
            self.report_unreadable(workstation)?;
            export::new_entries(workstation, &mut self.files)?;
        }
        Ok(())
    }

    fn report_unreadable(&mut self, workstation: &Workstation) -> Result<()> {
        let message = self.files.unreadable().next().map(|path| {
            format!(
                "{} cannot be read as LeanCTX's diary or shared knowledge, so what it holds is \
                 not shared. Hive leaves it as it is; repair the file, or remove it.",
                path.display()
            )
        });
        if self.reported.as_ref() != Some(&message) {
            workstation
                .store
                .write_lazily(|db| problems::condition(db, UNREADABLE_TOPIC, message.as_deref()))?;
            self.reported = Some(message);
        }
        Ok(())
    }

    /// What a link that opts in now keeps on this machine, and the name that the list goes by.
    pub fn present_items(&mut self) -> (PathBuf, PostIds) {
        self.files.refresh();
        (opt_in::list_name(&self.files), opt_in::list(&self.files))
    }

    /// The ids of this machine's items, as of the last pass.
    pub(super) fn item_ids(&self) -> impl Iterator<Item = &str> {
        self.files.item_ids()
    }

    pub(super) fn has_unreadable_file(&self) -> bool {
        self.files.unreadable().next().is_some()
    }

    /// Takes the copies of some entries out of LeanCTX's files.
    pub fn remove_entries(&mut self, workstation: &Workstation, ids: &[Uuid]) -> Result<()> {
        // A copy's first line is its fence, which names its entry.
        let is_meant = |text: &str| {
            let fence = text.lines().next().unwrap_or_default();
            ids.iter().any(|id| fence.contains(&format!(", id {id}")))
        };
        for root in workstation
            .store
            .read(|db| memory::roots(db, &self.files.folder))?
        {
            self.files.refresh();
            diaries::remove_entries(&self.files, &root, is_meant)?;
            facts::remove_some_copies(&mut self.files, &root, is_meant)?;
        }
        Ok(())
    }

    /// Takes what this home wrote out of LeanCTX's files, for the roots that `is_meant`.
    pub fn remove_copies(
        &mut self,
        workstation: &Workstation,
        is_meant: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        let folder = self.files.folder.clone();
        let roots = workstation.store.read(|db| memory::roots(db, &folder))?;
        for root in roots.iter().filter(|root| is_meant(root)) {
            self.files.refresh();
            diaries::remove_copies(&self.files, root, 0)?;
            facts::remove_copies(&mut self.files, root)?;
            workstation
                .store
                .write_lazily(|db| memory::forget_root(db, &folder, root))?;
        }
        Ok(())
    }
}
