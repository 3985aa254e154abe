//! Reads and rewrites a project's shared knowledge. What Hive does not change is carried over.
//!
//! While a project has no file, Hive starts one under a name of its own, which LeanCTX copies to
//! the proper name when an agent first shares or receives.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use hive_protocol::raw::LogEntry;
use serde::Deserialize;
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};
use uuid::Uuid;

use super::{
    INBOUND,
    files::{Content, Files},
    item::{self, Item, Source},
};
use crate::{
    inbound::fence,
    leanctx::{LOCK_TIMEOUT, registry},
    platform::files::{create_private_folder, read_text, replace_file},
};

pub const FOLDER: &str = "shared_knowledge";
const SCHEMA_VERSION: u32 = 1;
/// LeanCTX's limit, past which it drops the oldest.
const MAX_FACTS: usize = 500;
/// Leaves most of the room to this machine's agents.
const MAX_COPIES: usize = 200;
/// A project that has filled its file would otherwise never get another machine's fact.
const COPIES_IN_FULL_FILE: usize = 50;

struct Knowledge {
    root: String,
    facts: Vec<(Fact, Box<RawValue>)>,
    fields: BTreeMap<String, Box<RawValue>>,
}

#[derive(Deserialize)]
struct Fact {
    id: String,
    from_agent: String,
    category: String,
    text: String,
    timestamp: DateTime<Utc>,
}

impl Fact {
    fn parse(raw: Box<RawValue>) -> serde_json::Result<(Self, Box<RawValue>)> {
        Ok((serde_json::from_str(raw.get())?, raw))
    }

    /// It has no `binding`: that is LeanCTX's own approval, which Hive does not forge.
    fn copy_of(entry: &LogEntry) -> serde_json::Result<(Self, Box<RawValue>)> {
        Self::parse(to_raw_value(&json!({
            "id": format!("{INBOUND}:{}", entry.id),
            "from_agent": entry.author(),
            "category": fence::safe_word(entry.sent.category.as_deref().unwrap_or("general")),
            "text": item::fenced_text(entry),
            "timestamp": entry.stored_at,
            "received_by": [],
        }))?)
    }

    fn is_copy(&self) -> bool {
        self.id.starts_with(INBOUND)
    }
}

impl Knowledge {
    fn empty(root: &str) -> Result<Self> {
        let fields = [
            ("schema_version".into(), to_raw_value(&SCHEMA_VERSION)?),
            ("project_root".into(), to_raw_value(root)?),
        ];
        Ok(Self {
            root: root.into(),
            facts: Vec::new(),
            fields: fields.into(),
        })
    }

    fn parse(text: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Known {
            schema_version: u32,
            project_root: String,
            facts: Vec<Box<RawValue>>,
        }
        let known: Known = serde_json::from_str(text).ok()?;
        let facts = known.facts.into_iter().map(|raw| Fact::parse(raw).ok());
        (known.schema_version == SCHEMA_VERSION).then_some(Self {
            root: known.project_root,
            facts: facts.collect::<Option<_>>()?,
            fields: serde_json::from_str(text).ok()?,
        })
    }

    fn read(path: &Path) -> Result<Self> {
        read_text(path)?
            .and_then(|text| Self::parse(&text))
            .with_context(|| format!("{} does not parse; repair or remove it", path.display()))
    }

    fn write(mut self, path: &Path) -> Result<()> {
        let facts: Vec<_> = self.facts.iter().map(|(_, raw)| raw).collect();
        self.fields.insert("facts".into(), to_raw_value(&facts)?);
        replace_file(path, &serde_json::to_vec_pretty(&self.fields)?)
    }

    /// Returns whether any of them was new.
    fn add(&mut self, copies: &[(Fact, Box<RawValue>)]) -> Result<bool> {
        let before = self.facts.len();
        let mut held: HashSet<_> = self.facts.iter().map(|(fact, _)| fact.id.clone()).collect();
        for (_, raw) in copies.iter().filter(|(it, _)| held.insert(it.id.clone())) {
            self.facts.push(Fact::parse(raw.clone())?);
        }
        Ok(self.facts.len() > before)
    }

    /// Drops the oldest copies, and only then the oldest of this machine's facts.
    fn trim(&mut self) {
        let copies = self.facts.iter().filter(|(it, _)| it.is_copy()).count();
        let own = self.facts.len() - copies;
        let room = MAX_FACTS
            .saturating_sub(own)
            .clamp(COPIES_IN_FULL_FILE, MAX_COPIES);
        let mut spare_copies = copies.saturating_sub(room);
        let mut spare_own = (own + copies.min(room)).saturating_sub(MAX_FACTS);
        self.facts.retain(|(fact, _)| {
            let spare = match fact.is_copy() {
                true => &mut spare_copies,
                false => &mut spare_own,
            };
            let is_kept = *spare == 0;
            *spare = spare.saturating_sub(1);
            is_kept
        });
    }
}

pub fn content(path: &Path) -> Option<Content> {
    let Knowledge { root, facts, .. } = Knowledge::read(path).ok()?;
    let own = facts.into_iter().filter(|(fact, _)| !fact.is_copy());
    let items = own.map(|(fact, _)| Item {
        source: Source::Knowledge,
        own_id: Some(fact.id),
        agent: fact.from_agent,
        category: fact.category,
        text: fact.text,
        written_at: fact.timestamp,
    });
    Some(Content::new(Source::Knowledge, root, items.collect()))
}

/// One root's files.
struct RootFiles {
    /// There are several after a project's identity has changed, and Hive cannot tell which is in
    /// use.
    leanctxs: Vec<PathBuf>,
    hives: Vec<PathBuf>,
}

impl RootFiles {
    fn find(files: &Files, root: &Path) -> Self {
        let is_hives = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default();
            name.to_string_lossy().starts_with(INBOUND)
        };
        let paths = files.of_root(Source::Knowledge, root).into_iter();
        let (hives, leanctxs) = paths.map(|(path, _)| path.to_owned()).partition(is_hives);
        Self { leanctxs, hives }
    }
}

/// Adds the entries that are not there yet. Returns false if LeanCTX's lock stayed taken.
pub fn add(files: &mut Files, root: &str, entries: &[&LogEntry]) -> Result<bool> {
    let Some(_lock) = registry::lock(&files.folder, LOCK_TIMEOUT)? else {
        return Ok(false);
    };
    // An agent may have made the proper file since the last look.
    files.refresh();
    let RootFiles {
        leanctxs: mut targets,
        hives: mut superseded,
    } = RootFiles::find(files, Path::new(root));
    if targets.is_empty() {
        targets.extend(superseded.pop());
    }
    let mut copies = Vec::new();
    for path in &superseded {
        copies.extend(Knowledge::read(path)?.facts);
    }
    for entry in &entries[entries.len().saturating_sub(MAX_COPIES)..] {
        copies.push(Fact::copy_of(entry)?);
    }
    let add_to = |mut knowledge: Knowledge, path: &Path| {
        if knowledge.add(&copies)? {
            knowledge.trim();
            knowledge.write(path)?;
        }
        anyhow::Ok(())
    };
    for path in &targets {
        add_to(Knowledge::read(path)?, path)?;
    }
    if targets.is_empty() {
        let folder = files.folder.join(FOLDER);
        create_private_folder(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        // Under a new name, so that one which no longer parses is left as it is.
        let name = format!("{INBOUND}-{}.json", Uuid::new_v4().simple());
        add_to(Knowledge::empty(root)?, &folder.join(name))?;
    }
    remove_files(&superseded)?;
    Ok(true)
}

/// Whether Hive's file stands beside LeanCTX's. [`add`] then moves over what that lacks, as it does
/// if it was garbled when the facts came.
pub fn has_superseded_file(files: &Files, root: &str) -> bool {
    let found = RootFiles::find(files, Path::new(root));
    !found.hives.is_empty() && !found.leanctxs.is_empty()
}

pub fn remove_copies(files: &mut Files, root: &Path) -> Result<()> {
    remove_some_copies(files, root, |_| true)
}

/// `is_meant` is given each copy's text. A file of Hive's own goes with its last fact.
pub fn remove_some_copies(
    files: &mut Files,
    root: &Path,
    is_meant: impl Fn(&str) -> bool,
) -> Result<()> {
    if files.of_root(Source::Knowledge, root).is_empty() {
        return Ok(());
    }
    let _lock = registry::lock(&files.folder, LOCK_TIMEOUT)?.context(
        "LeanCTX is too busy to take other machines' facts out of its knowledge; try again",
    )?;
    files.refresh();
    let found = RootFiles::find(files, root);
    for path in found.leanctxs.iter().chain(&found.hives) {
        let mut knowledge = Knowledge::read(path)?;
        let before = knowledge.facts.len();
        knowledge
            .facts
            .retain(|(fact, _)| !(fact.is_copy() && is_meant(&fact.text)));
        if knowledge.facts.is_empty() && found.hives.contains(path) {
            remove_files(std::slice::from_ref(path))?;
        } else if knowledge.facts.len() < before {
            knowledge.write(path)?;
        }
    }
    Ok(())
}

fn remove_files(paths: &[PathBuf]) -> Result<()> {
    paths.iter().try_for_each(|path| {
        fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))
    })
}
