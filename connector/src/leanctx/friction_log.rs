//! Counts the lines of `friction.jsonl`.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use hive_protocol::{
    names::{Signal, WorkerId},
    terminal::pluralize,
};
use serde::Deserialize;

use super::{Install, position::Position, registry::Registry, roots::Roots};
use crate::{
    platform::files,
    store::{
        Db,
        friction::{self, Place},
        problems, workers,
    },
    workstation::Workstation,
};

pub const FILE: &str = "friction.jsonl";
const POSITION: &str = "friction_log";
/// Far more than LeanCTX lets the log hold. Of a longer file, only this much of the end is read.
const MAX_BYTES: u64 = 16 * 1024 * 1024;

#[derive(Deserialize)]
struct Line {
    at: DateTime<Utc>,
    signal: Signal,
    agent: Option<String>,
    root: Option<String>,
}

/// Counts and position change in one transaction. Returns whether there were new lines.
pub fn count_new_lines(
    workstation: &Workstation,
    install: &Install,
    registry: Option<&Registry>,
) -> Result<()> {
    let path = install.agents_dir().join(FILE);
    workstation.store.write(|db| {
        // Read under the store's lock, so that of two processes the later also has the later text.
        let Ok(file) = File::open(&path) else {
            return Ok(());
        };
        let (identity, log) =
            read(file).with_context(|| format!("cannot read {}", path.display()))?;
        let mut position =
            Position::from_bytes(&db.setting::<Vec<u8>>(POSITION)?.unwrap_or_default());
        let fresh = position.advance(identity, &log);
        let mut roots = Roots::new(workstation);
        let mut garbled = 0;
        for text in &fresh {
            // Writers take no lock, so two of them can land on one line.
            for line in serde_json::Deserializer::from_slice(
                text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text),
            )
            .into_iter()
            {
                match line {
                    Ok(line) => count(db, &line, registry, &mut roots)?,
                    Err(_) => garbled += 1,
                }
            }
        }
        if garbled > 0 {
            let lines = pluralize(garbled, "garbled line", "garbled lines");
            problems::event(
                db,
                "friction-log",
                &format!(
                    "Skipped {lines} in {}. The other lines were counted, and nothing needs doing.",
                    path.display()
                ),
            )?;
        }
        db.set(POSITION, position.to_bytes())?;
        Ok(())
    })
}

fn read(mut file: File) -> std::io::Result<(u64, Vec<u8>)> {
    let identity = files::identity(&file)?;
    file.seek(SeekFrom::Start(
        file.metadata()?.len().saturating_sub(MAX_BYTES),
    ))?;
    let mut log = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut log)?;
    Ok((identity, log))
}

fn count(db: &Db, line: &Line, registry: Option<&Registry>, roots: &mut Roots) -> Result<()> {
    let worker = line
        .agent
        .as_deref()
        .map_or_else(WorkerId::unattributed, WorkerId::nearest);
    let listed = registry
        .zip(line.agent.as_deref())
        .and_then(|(registry, id)| registry.agent(id));
    let remembered = if line.agent.is_some() {
        workers::latest(db, &worker)?
    } else {
        None
    };
    let role = listed
        .and_then(|agent| agent.declared_role()?.parse().ok())
        .or_else(|| remembered.as_ref()?.role.clone());
    let root = line
        .root
        .as_deref()
        .or(listed.map(|agent| agent.project_root.as_str()))
        .or_else(|| remembered.as_ref()?.root.as_deref()?.to_str());
    let root = root.unwrap_or_default();
    let place = roots
        .link(db, root)?
        .map_or(Place::Unlinked(root), |link| Place::Vault(&link.vault));
    friction::add(
        db,
        place,
        line.at.timestamp_millis(),
        &worker,
        role.as_ref(),
        line.signal.as_str(),
        1,
    )
}
