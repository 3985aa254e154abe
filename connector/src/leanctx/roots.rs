//! Says which link each of LeanCTX's roots falls under, asking the disk once for each.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::Result;
use hive_protocol::names::WorkerId;

use crate::{
    station::{Scope, Station},
    store::{Db, workers},
};

pub struct Roots<'a> {
    station: &'a Station,
    known: HashMap<PathBuf, Option<Scope>>,
}

impl<'a> Roots<'a> {
    pub fn new(station: &'a Station) -> Self {
        Self { station, known: HashMap::new() }
    }

    pub fn scope(&mut self, root: &Path) -> Option<Scope> {
        self.known
            .entry(root.into())
            .or_insert_with(|| root.is_absolute().then(|| self.station.linked(root)).flatten())
            .clone()
    }

    /// As `scope`, also for a worktree that has been removed since `agent` was seen working in it.
    pub fn scope_for(&mut self, db: &Db, root: &Path, agent: &WorkerId) -> Result<Option<Scope>> {
        if let scope @ Some(_) = self.scope(root) {
            return Ok(scope);
        }
        let worker =
            workers::latest(db, agent)?.filter(|worker| worker.root.as_deref() == Some(root) && !root.exists());
        let link = worker.and_then(|worker| self.station.config.links.iter().find(|link| link.vault == worker.vault));
        Ok(link.map(|link| Scope { vault: link.vault.clone(), link: Some(link.clone()), root: None }))
    }
}
