//! The folder that holds one connector's files.

use crate::platform::{
    files,
    files::{read_text, replace_file},
};
pub mod blobs;
pub mod config;
pub mod control;
pub mod credentials;
pub mod earlier_posts;
pub mod keys;
pub mod next_identity;
pub mod pidfile;
pub mod vault_id;
pub mod wakeup;
pub mod webhook;

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use self::vault_id::RelayNumber;

pub const RELAYS_FOLDER: &str = "relays";
/// It holds the worktrees of runs and handoffs that were given no other place.
pub const WORKTREES_FOLDER: &str = "runs/worktrees";

#[derive(Debug, Clone)]
pub struct Home(PathBuf);

impl Home {
    pub fn locate(chosen: Option<PathBuf>) -> Result<Self> {
        Ok(Self(match chosen {
            Some(folder) => std::path::absolute(folder)?,
            None => files::local_data_folder()
                .context("there is no home folder; set HIVE_HOME")?
                .join("hive"),
        }))
    }

    /// The folder of one relay's credentials and tokens.
    pub fn of_relay(&self, number: RelayNumber) -> Self {
        if number.is_first() {
            self.clone()
        } else {
            Self(self.path(RELAYS_FOLDER).join(number.0.to_string()))
        }
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }

    /// Found by trying, since a sandbox can refuse what the folder's mode allows.
    pub fn is_read_only(&self) -> bool {
        tempfile::tempfile_in(&self.0).is_err_and(|error| {
            matches!(
                error.kind(),
                ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied
            )
        })
    }

    /// Creates a folder inside the home, closed to other users.
    pub fn subfolder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.path(name);
        files::create_private_folder(&folder).with_context(|| {
            format!(
                "cannot create {}; set HIVE_HOME to a folder that you can write to",
                folder.display()
            )
        })?;
        Ok(folder)
    }

    /// Opens a file that only its owner can read, without emptying it.
    pub fn open(&self, name: &str) -> Result<File> {
        let path = self.path(name);
        files::private()
            .read(true)
            .append(true)
            .open(&path)
            .with_context(|| format!("cannot open {}", path.display()))
    }

    /// A file to lock. The lock ends when the file is dropped or its process dies.
    pub fn lock_file(&self, name: &str) -> Result<File> {
        self.subfolder("locks")?;
        self.open(&format!("locks/{name}"))
    }

    /// A file to lock for one purpose of one worker.
    pub fn worker_lock_file(&self, purpose: &str, worker: i64) -> Result<File> {
        self.lock_file(&format!("{purpose}.{worker}"))
    }

    pub fn worker_lock_path(&self, purpose: &str, worker: i64) -> PathBuf {
        self.path(format!("locks/{purpose}.{worker}"))
    }

    pub fn remove_worker_lock_files(&self, is_forgotten: impl Fn(i64) -> bool) {
        let worker_of = |path: &Path| path.extension()?.to_str()?.parse().ok();
        for path in fs::read_dir(self.path("locks"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|file| file.path())
        {
            if worker_of(&path).is_some_and(&is_forgotten) {
                fs::remove_file(path).ok();
            }
        }
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.subfolder("")?;
        replace_file(&self.path(name), bytes)
    }

    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write(name, &serde_json::to_vec_pretty(value)?)
    }

    /// For files that people may edit: one that is missing reads as empty. `repair` says what to do
    /// with a bad one.
    pub fn read_toml<T: DeserializeOwned>(
        &self,
        name: &str,
        newest_format: u32,
        repair: &str,
    ) -> Result<T> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let path = self.path(name);
        let text = read_text(&path)?.unwrap_or_default();
        let format = toml::from_str(&text).map_or(newest_format, |Versioned { format }| format);
        ensure!(
            format <= newest_format,
            "{} was written by a newer hive (format {format}); upgrade hive. Nothing was changed",
            path.display()
        );
        toml::from_str(&text).with_context(|| format!("{} is not valid; {repair}", path.display()))
    }

    /// For files that can be made again: one that is missing or damaged reads as `None`.
    pub fn read_json<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.path(name)).ok()?).ok()
    }
}
