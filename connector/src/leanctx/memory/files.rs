//! Finds the diaries and the knowledge files, and parses each only when it has changed.
//!
//! Their names are hashes that only LeanCTX can make, so each is known by the root that it records.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use chrono::{DateTime, Utc};

use super::item::{Item, Source};
use crate::platform::files::{self, FileVersion};

/// One kind of file.
pub struct Format {
    pub source: Source,
    /// Inside LeanCTX's `agents` folder.
    pub folder: &'static str,
    pub read: fn(&Path) -> Option<Content>,
}

pub struct Files {
    formats: &'static [Format],
    /// LeanCTX's `agents` folder.
    pub folder: PathBuf,
    known: BTreeMap<PathBuf, Known>,
}

struct Known {
    version: FileVersion,
    /// `None` if the file cannot be read.
    content: Option<Content>,
}

pub struct Content {
    pub source: Source,
    /// As LeanCTX wrote it.
    pub root: String,
    real_root: PathBuf,
    /// Set for a diary that Hive wrote: whose it is, and when it last grew.
    pub copy_of: Option<(String, DateTime<Utc>)>,
    ids: Vec<String>,
    /// This machine's items, until they have been queued or passed over.
    pub unexamined: Vec<Item>,
}

impl Content {
    pub fn new(source: Source, root: String, own_items: Vec<Item>) -> Self {
        Self {
            source,
            real_root: files::resolve(Path::new(&root)).unwrap_or_default(),
            root,
            copy_of: None,
            ids: own_items.iter().map(Item::id).collect(),
            unexamined: own_items,
        }
    }
}

impl Files {
    pub fn new(folder: PathBuf, formats: &'static [Format]) -> Self {
        Self {
            formats,
            folder,
            known: BTreeMap::new(),
        }
    }

    pub fn refresh(&mut self) {
        let found = self.formats.iter().flat_map(|format| {
            // LeanCTX kept all diaries in one folder before it gave each project its own.
            let paths =
                children(&self.folder.join(format.folder)).flat_map(|child| match format.source {
                    Source::Diary if !is_json(&child) => children(&child).collect(),
                    _ => vec![child],
                });
            paths.map(move |path| (path, format))
        });
        let mut before = std::mem::take(&mut self.known);
        for (path, format) in found.filter(|(path, _)| is_json(path)) {
            let Some(version) = FileVersion::of(&path) else {
                continue;
            };
            let unchanged = before.remove(&path).filter(|it| it.version == version);
            let known = unchanged.unwrap_or_else(|| Known {
                version,
                // Opening a pipe would wait for ever.
                content: path.is_file().then(|| (format.read)(&path)).flatten(),
            });
            // One that was removed while it was being read is not damaged.
            if known.content.is_some() || path.exists() {
                self.known.insert(path, known);
            }
        }
    }

    fn readable(&self) -> impl Iterator<Item = (&Path, &Content)> {
        let known = self.known.iter();
        known.filter_map(|(path, known)| Some((path.as_path(), known.content.as_ref()?)))
    }

    pub fn unreadable(&self) -> impl Iterator<Item = &Path> {
        let known = self.known.iter();
        known.filter_map(|(path, known)| known.content.is_none().then_some(path.as_path()))
    }

    pub fn of_root(&self, source: Source, root: &Path) -> Vec<(&Path, &Content)> {
        self.readable()
            .filter(|(_, content)| content.source == source && content.real_root == root)
            .collect()
    }

    pub fn item_ids(&self) -> impl Iterator<Item = &str> {
        self.readable()
            .flat_map(|(_, content)| &content.ids)
            .map(String::as_str)
    }

    pub fn with_unexamined_items(&self) -> Vec<(&Path, &Content)> {
        self.readable()
            .filter(|(_, content)| !content.unexamined.is_empty())
            .collect()
    }

    pub fn mark_examined(&mut self) {
        for content in self.known.values_mut().flat_map(|it| &mut it.content) {
            content.unexamined = Vec::new();
        }
    }
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listing = fs::read_dir(folder).into_iter().flatten();
    listing.flatten().map(|child| child.path())
}

fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "json")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_is_parsed_again_only_once_it_has_changed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("shared_knowledge/1.json");
        fs::create_dir(path.parent().unwrap()).unwrap();
        let write = |text: &str| {
            let fact = json!({
                "id": "1", "from_agent": "a", "category": "c", "text": text,
                "timestamp": "2026-03-01T09:00:00Z",
            });
            let file = json!({"schema_version": 1, "project_root": "/r", "facts": [fact]});
            fs::write(&path, file.to_string()).unwrap();
        };
        let mut files = Files::new(folder.path().into(), &super::super::FORMATS);
        let mut parsed = || {
            files.refresh();
            let count = files.with_unexamined_items().len();
            files.mark_examined();
            count
        };

        write("a=1");
        assert_eq!([parsed(), parsed()], [1, 0]);
        write("a=10");
        assert_eq!([parsed(), parsed()], [1, 0]);
    }
}
