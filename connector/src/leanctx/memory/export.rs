//! Gives the journal's diary entries and facts to each root whose link has opted in.

use anyhow::{Context, Result};
use hive_protocol::raw::LogEntry;

use super::{diaries, facts, files::Files, item::Source};
use crate::{
    home::config::Link,
    store::{bus, memory::Cursor},
    workstation::Workstation,
};

/// A root that fails holds up no other.
pub fn new_entries(workstation: &Workstation, files: &mut Files) -> Result<()> {
    // The entries wait in the journal until LeanCTX has been used here.
    if !files.folder.is_dir() {
        return Ok(());
    }
    let mut outcome = Ok(());
    for link in &workstation.config.links {
        if !link.shares_knowledge() || !workstation.has_joined(&link.vault) {
            continue;
        }
        for checkout in link.checkouts() {
            if let Some(root) = checkout.root.to_str() {
                outcome = outcome.and(to_root(workstation, files, link, root));
            }
        }
    }
    outcome.with_context(|| {
        format!(
            "Other machines' diaries and knowledge are kept until they can be written. Check that \
             {} is writable and that its disk has room",
            files.folder.display()
        )
    })
}

/// The cursor moves after the files are written. If that is cut short, the files show what they
/// have already.
fn to_root(workstation: &Workstation, files: &mut Files, link: &Link, root: &str) -> Result<()> {
    let store = &workstation.store;
    let me = workstation.credentials(&link.vault)?.machine_id;
    let folder = files.folder.clone();
    let cursor = Cursor {
        folder: &folder,
        root,
        vault: &link.vault,
    };
    if facts::has_superseded_file(files, root) && !facts::add(files, root, &[])? {
        return Ok(());
    }
    while let Some(page) = store.read(|db| cursor.next_page(db))? {
        let mut foreign: Vec<&LogEntry> = Vec::new();
        store.read(|db| {
            for entry in &page.entries {
                // The key also shows what this machine sent under an earlier identity.
                let is_own =
                    entry.machine_id == me || bus::is_imported(db, entry.sent.key.as_str())?;
                // Every agent in the project can read these files.
                foreign.extend((!is_own && !entry.sent.is_directed()).then_some(entry));
            }
            Ok(())
        })?;
        let from = |source| -> Vec<&LogEntry> {
            let entries = foreign.iter().copied();
            entries
                .filter(|it| Source::of(it) == Some(source))
                .collect()
        };
        let new_facts = from(Source::Knowledge);
        if !new_facts.is_empty() && !facts::add(files, root, &new_facts)? {
            return Ok(());
        }
        diaries::add(files, root, &from(Source::Diary))?;
        store.write_lazily(|db| cursor.advance(db, &page))?;
    }
    Ok(())
}
