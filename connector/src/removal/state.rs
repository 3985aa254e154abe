//! Removes a home's files, and the program if a relay installed it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::Removal;
use crate::{
    home::Home,
    platform::{files::RealPath, git::Git, program},
    runs::WORKTREES_FOLDER,
    setup::record,
    store,
};

/// `HIVE_HOME` may name a folder that holds other things too, so only these are removed.
const OWN_FILES: [&str; 22] = [
    "bells",
    "checks.toml",
    "claim.json",
    "config.toml",
    "connector.lock",
    "connector.log",
    "connector.log.old",
    "connector.pid",
    "credentials.json",
    "earlier-posts",
    "locks",
    "next-identity.json",
    "relays",
    "resume.json",
    "runs",
    "setups.json",
    "state.db",
    "state.db-journal",
    "state.db-shm",
    "state.db-wal",
    "token.json",
    "unconfirmed-secret.json",
];
/// The relay's install scripts put this beside the program.
const INSTALL_MARK: &str = ".hive-from-relay";

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn name(path: &Path) -> &str {
    path.file_name()
        .and_then(|it| it.to_str())
        .unwrap_or_default()
}

/// Commits made in a run's worktree stay in the repository, but other changes would go with it.
pub async fn require_no_unsaved_work(home: &Home) -> Result<()> {
    for worktree in entries(&home.path(WORKTREES_FOLDER)) {
        let status = Git::checkout(&worktree)
            .text(&["status", "--porcelain"])
            .await;
        ensure!(
            status.is_ok_and(|changes| changes.is_empty()),
            "the run's worktree {} has changes that are not committed; commit or move them",
            worktree.display()
        );
    }
    Ok(())
}

pub async fn remove_home(home: &Home, removal: &mut Removal) -> Result<()> {
    if ![store::FILE, record::FILE]
        .iter()
        .any(|it| home.path(it).exists())
    {
        return Ok(());
    }
    for worktree in entries(&home.path(WORKTREES_FOLDER)) {
        // Git also forgets it. If the repository is gone, there is nothing to forget.
        let remove = [
            "worktree".as_ref(),
            "remove".as_ref(),
            "--force".as_ref(),
            worktree.as_os_str(),
        ];
        Git::checkout(&worktree).attempt(&remove, &[]).await.ok();
    }
    let is_own = |path: &PathBuf| {
        OWN_FILES.contains(&name(path))
            || (name(path).starts_with("damaged-") && name(path).contains(".db"))
    };
    for path in entries(home.folder()).filter(is_own) {
        let removed = if path.is_dir() {
            fs::remove_dir_all(&path)
        } else {
            fs::remove_file(&path)
        };
        removed.with_context(|| {
            format!(
                "cannot remove {}; close the agents that use Hive, and run this again",
                path.display()
            )
        })?;
    }
    if fs::remove_dir(home.folder()).is_ok() {
        removal.removed.push(home.folder().into());
    } else {
        let folder = home.folder().display();
        removal.steps.push(format!(
            "Hive's files are gone from {folder}, which holds others too."
        ));
    }
    Ok(())
}

/// It stays if a package manager owns it, or if the usual home, which is another, still uses it.
pub fn remove_program(removal: &mut Removal) -> Result<()> {
    let file = std::env::current_exe()?.real_path()?;
    let mark = file.with_file_name(INSTALL_MARK);
    let is_in_use = Home::locate(None).is_ok_and(|usual| usual.path(store::FILE).exists());
    if !mark.exists() || is_in_use {
        let file = file.display();
        removal
            .steps
            .push(format!("Remove {file} in the way that you installed it."));
        return Ok(());
    }
    program::remove_running(&file).with_context(|| format!("cannot remove {}", file.display()))?;
    let beside = entries(file.parent().unwrap_or(&file));
    // Windows could not remove an earlier version while it ran.
    for leftover in beside.filter(|it| *it == mark || name(it).starts_with(".hive-old-")) {
        fs::remove_file(leftover).ok();
    }
    removal.removed.push(file);
    Ok(())
}
