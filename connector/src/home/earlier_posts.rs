//! Which posts were on a bus when a checkout was linked, or its sharing was widened, and which
//! diary entries and facts there were when it opted in to those.
//!
//! Their place on the bus decides that they stay, and not their times, since the clock may have
//! been set in between. The lists are files so that they outlast a damaged state.

use std::{collections::BTreeSet, path::Path};

use anyhow::Result;
use chrono::{DateTime, Utc};
use sha2::{Digest, Sha256};

use super::{Home, config::Link};

const FOLDER: &str = "earlier-posts";

pub type PostIds = BTreeSet<String>;

/// `moment` is a link's `linked_at`, `widened_at` or `knowledge_since`, and serves only as a name.
fn name(moment: DateTime<Utc>, bus: &Path) -> String {
    let bus = Sha256::digest(bus.as_os_str().as_encoded_bytes());
    format!(
        "{FOLDER}/{}.{}",
        moment.timestamp_micros(),
        hex::encode(&bus[..8])
    )
}

pub fn load(home: &Home, moment: DateTime<Utc>, bus: &Path) -> Option<PostIds> {
    home.read_json(&name(moment, bus))
}

pub fn save(home: &Home, moment: DateTime<Utc>, bus: &Path, posts: &PostIds) -> Result<()> {
    home.subfolder(FOLDER)?;
    home.write_json(&name(moment, bus), posts)
}

pub fn remove(home: &Home, moment: DateTime<Utc>, bus: &Path) {
    std::fs::remove_file(home.path(name(moment, bus))).ok();
}

pub fn remove_all_but_those_of(home: &Home, links: &[Link]) {
    let moments = links
        .iter()
        .flat_map(|link| [Some(link.linked_at), link.widened_at, link.knowledge_since])
        .flatten();
    let kept: BTreeSet<_> = moments
        .map(|moment| moment.timestamp_micros().to_string())
        .collect();
    for file in std::fs::read_dir(home.path(FOLDER))
        .into_iter()
        .flatten()
        .flatten()
    {
        if file
            .path()
            .file_stem()
            .is_some_and(|stem| !kept.contains(&*stem.to_string_lossy()))
        {
            std::fs::remove_file(file.path()).ok();
        }
    }
}
