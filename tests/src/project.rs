//! A repository that several workstations have cloned.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use crate::{Relay, Workstation, git, scratch};

pub struct Project {
    /// The bare repository that they push to.
    pub origin: PathBuf,
    _folder: TempDir,
}

/// The lines `line 1` to `line COUNT`.
pub fn numbered_lines(count: usize) -> String {
    (1..=count)
        .map(|number| format!("line {number}\n"))
        .collect()
}

pub fn write_file(checkout: &Path, path: &str, content: impl AsRef<[u8]>) {
    let file = checkout.join(path);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, content).unwrap();
}

/// Replaces the line that reads `line NUMBER`, wherever it has moved to.
#[track_caller]
pub fn replace_line(checkout: &Path, path: &str, number: usize, text: &str) {
    let content = fs::read_to_string(checkout.join(path)).unwrap();
    let old = format!("line {number}\n");
    assert!(content.contains(&old), "{path} has no {old}");
    write_file(
        checkout,
        path,
        content.replacen(&old, &format!("{text}\n"), 1),
    );
}

/// Commits everything, and returns the commit's id.
pub fn commit_all(checkout: &Path) -> String {
    git(checkout, &["add", "--all"]);
    git(
        checkout,
        &["commit", "--quiet", "--allow-empty", "--message=Change"],
    );
    git(checkout, &["rev-parse", "HEAD"])
}

impl Project {
    /// Each file has 40 numbered lines.
    pub fn with_files(paths: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let folder = scratch();
        let first = folder.path().join("first");
        git(
            folder.path(),
            &["init", "--quiet", "--initial-branch=main", "first"],
        );
        git(&first, &["config", "gc.auto", "0"]);
        for path in paths {
            write_file(&first, path.as_ref(), numbered_lines(40));
        }
        commit_all(&first);
        git(
            folder.path(),
            &["clone", "--quiet", "--bare", "first", "origin"],
        );
        Self {
            origin: folder.path().join("origin"),
            _folder: folder,
        }
    }

    pub fn workstation(&self, relay: &Relay, name: &str) -> Workstation {
        Workstation::cloning(name, &self.origin, &[]).join(relay, &relay.url)
    }
}

impl Workstation {
    /// Not enrolled yet. `options` are those of `git clone`.
    pub fn cloning(name: &str, origin: &Path, options: &[&str]) -> Self {
        let workstation = Self::new(name);
        fs::remove_dir_all(workstation.checkout.join(".git")).unwrap();
        let clone = [
            &["clone", "--quiet"],
            options,
            &[origin.to_str().unwrap(), "."],
        ];
        git(&workstation.checkout, &clone.concat());
        workstation
    }

    /// What `hive overlap` reports, whatever its exit code.
    #[track_caller]
    pub fn overlap(&self, arguments: &[&str]) -> serde_json::Value {
        let ran = self.hive(&[&["--json", "overlap"], arguments].concat());
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr))
    }
}
