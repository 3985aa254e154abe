//! Where setup has written, so that `hive uninstall` finds it from any folder and any shell.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    home::Home,
    hosts::{Host, settings::Target},
    platform::files::read_text,
};

pub const FILE: &str = "setups.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub hosts: BTreeSet<Place>,
    pub git_hooks: BTreeSet<PathBuf>,
    /// Its name comes from the home's path, which can be spelt in several ways.
    pub service: Option<String>,
    /// Files and folders that were not there before.
    created: BTreeSet<PathBuf>,
}

/// One host's settings, for the user or for a checkout.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub host: String,
    pub project: Option<PathBuf>,
    /// In the order in which the host lists them. Variables may have moved them.
    pub files: Vec<PathBuf>,
}

impl Place {
    pub fn of(host: &Host, target: &Target) -> Self {
        Self {
            host: host.name.into(),
            project: target.project.clone(),
            files: (host.settings)(target)
                .into_iter()
                .map(|it| it.path)
                .collect(),
        }
    }
}

impl Record {
    pub fn load(home: &Home) -> Self {
        home.read_json(FILE).unwrap_or_default()
    }

    /// Call it before `files` are written.
    pub fn add<'a>(
        home: &Home,
        files: impl IntoIterator<Item = &'a Path>,
        note: impl FnOnce(&mut Self),
    ) -> Result<()> {
        let paths = files.into_iter().flat_map(Path::ancestors);
        let missing: Vec<_> = paths
            .filter(|path| path.symlink_metadata().is_err())
            .collect();
        let lock = home.lock_file("setups")?;
        lock.lock()?;
        let mut record = Self::load(home);
        record.created.extend(missing.into_iter().map(Into::into));
        note(&mut record);
        home.write_json(FILE, &record)
    }

    /// Removes what setup created, if nothing of anybody else's has been put in it.
    pub fn remove_empty(&self) {
        // A folder sorts before its contents.
        for path in self.created.iter().rev() {
            if path.is_dir() {
                fs::remove_dir(path).ok();
            } else if holds_no_settings(path) {
                fs::remove_file(path).ok();
            }
        }
    }
}

/// Some hosts' files must state the version of their format.
fn holds_no_settings(file: &Path) -> bool {
    let text = read_text(file).ok().flatten();
    let settings = text.and_then(|text| serde_json::from_str::<Map<String, Value>>(&text).ok());
    settings.is_some_and(|settings| settings.keys().all(|key| key == "version"))
}
