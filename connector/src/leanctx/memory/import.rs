//! Copies the agents' new diary entries and facts into the outbox.

use std::path::Path;

use anyhow::Result;

use super::{files::Files, local_paths::LocalPaths, opt_in::Earlier};
use crate::{
    leanctx::roots::Roots,
    outbound::post::{self, Origin},
    store::bus,
    workstation::Workstation,
};

pub fn new_items(workstation: &Workstation, files: &mut Files, is_first: bool) -> Result<()> {
    let changed = files.with_unexamined_items();
    // The first pass makes any list that is missing, so that it holds nothing from later.
    if changed.is_empty() && !is_first {
        return Ok(());
    }
    let mut opted_in = Vec::new();
    for link in &workstation.config.links {
        if link.shares_knowledge() {
            opted_in.push((link, Earlier::of(&workstation.home, link, files)?));
        }
    }
    let home = std::env::home_dir();
    let mut roots = Roots::new(workstation);
    let mut changed = changed.into_iter();
    workstation.store.write_in_turns(|db| {
        let Some((path, content)) = changed.next() else {
            return Ok(false);
        };
        let link = roots.link(db, &content.root)?;
        let Some((link, earlier)) = opted_in.iter().find(|(it, _)| Some(*it) == link) else {
            return Ok(true);
        };
        let paths = LocalPaths::new(&[Path::new(&content.root), &link.path], home.as_deref());
        for item in &content.unexamined {
            let id = item.id();
            if !earlier.contains(item, path) && !bus::is_imported(db, &id)? {
                bus::record_import(db, &id)?;
                let entry = item.entry(&paths);
                post::post(workstation, db, &link.vault, entry, Origin::default())?;
            }
        }
        Ok(true)
    })?;
    files.mark_examined();
    Ok(())
}
