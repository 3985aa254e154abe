//! Reads LeanCTX's diaries, and keeps a copy of each other machine's in a folder of Hive's own.
//!
//! LeanCTX takes no lock on a diary, so Hive never writes to one that an agent has.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use hive_protocol::raw::LogEntry;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    INBOUND,
    files::{Content, Files},
    item::{self, Item, Source},
};
use crate::platform::files::{create_private_folder, read_text, replace_file};

pub const FOLDER: &str = "diaries";
/// LeanCTX's limit.
const MAX_ENTRIES: usize = 100;
/// An agent gets a new id, and so a new diary, each time it starts.
const MAX_COPIES_PER_ROOT: usize = 100;
/// LeanCTX ignores a diary with any other type. The first is its default.
const ENTRY_TYPES: [&str; 5] = ["Progress", "Discovery", "Decision", "Blocker", "Insight"];

#[derive(Serialize, Deserialize)]
struct Diary {
    agent_id: String,
    agent_type: String,
    project_root: String,
    entries: Vec<DiaryEntry>,
    created_at: DateTime<Utc>,
    updated_at: DateTime<Utc>,
}

#[derive(Serialize, Deserialize)]
struct DiaryEntry {
    entry_type: String,
    content: String,
    context: Option<String>,
    timestamp: DateTime<Utc>,
}

fn read(path: &Path) -> Option<Diary> {
    serde_json::from_str(&read_text(path).ok()??).ok()
}

pub fn content(path: &Path) -> Option<Content> {
    let diary = read(path)?;
    if diary.agent_type == INBOUND {
        let mut content = Content::new(Source::Diary, diary.project_root, Vec::new());
        content.copy_of = Some((diary.agent_id, diary.updated_at));
        return Some(content);
    }
    let items = diary.entries.into_iter().map(|entry| Item {
        source: Source::Diary,
        own_id: None,
        agent: diary.agent_id.clone(),
        category: entry.entry_type.to_lowercase(),
        text: match entry.context {
            Some(context) => format!("{}\nContext: {context}", entry.content),
            None => entry.content,
        },
        written_at: entry.timestamp,
    });
    let items = items.collect();
    Some(Content::new(Source::Diary, diary.project_root, items))
}

/// Adds each entry to the copy of its author's diary, unless it is there.
pub fn add(files: &mut Files, root: &str, entries: &[&LogEntry]) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let mut by_author = BTreeMap::<_, Vec<_>>::new();
    for entry in entries {
        let author = entry.author().to_string();
        by_author.entry(author).or_default().push(*entry);
    }
    let folder = files.folder.join(FOLDER).join(INBOUND);
    create_private_folder(&folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    let copies = copies(files, Path::new(root));
    for (author, entries) in by_author {
        let existing = copies
            .iter()
            .filter(|copy| copy.author == author)
            .find_map(|copy| Some((copy.path.to_owned(), read(copy.path)?)));
        // Under a new name, so that a copy which no longer parses is left as it is.
        let (path, mut diary) = existing.unwrap_or_else(|| {
            let name = format!("{}.json", Uuid::new_v4().simple());
            (folder.join(name), Diary::empty_copy(author, root))
        });
        entries.into_iter().for_each(|entry| diary.add(entry));
        replace_file(&path, &serde_json::to_vec_pretty(&diary)?)?;
    }
    files.refresh();
    remove_copies(files, Path::new(root), MAX_COPIES_PER_ROOT)
}

impl Diary {
    fn empty_copy(author: String, root: &str) -> Self {
        Self {
            agent_id: author,
            agent_type: INBOUND.into(),
            project_root: root.into(),
            entries: Vec::new(),
            created_at: Utc::now(),
            updated_at: Utc::now(),
        }
    }

    fn add(&mut self, entry: &LogEntry) {
        // The fence names the entry, so equal text is the same entry.
        let content = item::fenced_text(entry);
        if self.entries.iter().any(|held| held.content == content) {
            return;
        }
        let category = entry.sent.category.as_deref().unwrap_or_default();
        let entry_type = ENTRY_TYPES
            .into_iter()
            .find(|name| name.eq_ignore_ascii_case(category));
        self.entries.push(DiaryEntry {
            entry_type: entry_type.unwrap_or(ENTRY_TYPES[0]).into(),
            content,
            context: None,
            timestamp: entry.stored_at,
        });
        self.entries
            .drain(..self.entries.len().saturating_sub(MAX_ENTRIES));
        self.updated_at = entry.stored_at;
    }
}

struct DiaryCopy<'a> {
    path: &'a Path,
    author: &'a str,
    updated_at: DateTime<Utc>,
}

fn copies<'a>(files: &'a Files, root: &Path) -> Vec<DiaryCopy<'a>> {
    let diaries = files.of_root(Source::Diary, root).into_iter();
    diaries
        .filter_map(|(path, content)| {
            let (author, updated_at) = content.copy_of.as_ref()?;
            Some(DiaryCopy {
                path,
                author,
                updated_at: *updated_at,
            })
        })
        .collect()
}

/// Removes all but the `kept` copies that grew last.
pub fn remove_copies(files: &Files, root: &Path, kept: usize) -> Result<()> {
    let mut copies = copies(files, root);
    copies.sort_by_key(|copy| std::cmp::Reverse(copy.updated_at));
    copies.iter().skip(kept).try_for_each(|copy| {
        fs::remove_file(copy.path).with_context(|| format!("cannot remove {}", copy.path.display()))
    })
}

pub fn remove_entries(files: &Files, root: &Path, is_meant: impl Fn(&str) -> bool) -> Result<()> {
    for copy in copies(files, root) {
        if let Some(mut diary) = read(copy.path)
            && diary
                .entries
                .extract_if(.., |entry| is_meant(&entry.content))
                .count()
                > 0
        {
            replace_file(copy.path, &serde_json::to_vec_pretty(&diary)?)?;
        }
    }
    Ok(())
}
