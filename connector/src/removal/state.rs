//! Removes a home's files, and the program if a relay installed it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::Removal;
use crate::{
    home::{Home, RELAYS_FOLDER, WORKTREES_FOLDER, blobs, keys},
    inbound::files::RECEIVED_FOLDER,
    platform::{files, git::Git, program},
    setup::record,
    store,
};

/// `HIVE_HOME` may name a folder that holds other things too, so only these are removed. Those by
/// which a home is known are last, so that a purge that fails can be run again.
const OWN_FILES: [&str; 25] = [
    blobs::EARLIER_FOLDER,
    blobs::FOLDER,
    keys::FOLDER,
    RECEIVED_FOLDER,
    WORKTREES_FOLDER,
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
    "resume.json",
    "token.json",
    "unconfirmed-secret.json",
    "state.db-journal",
    "state.db-shm",
    "state.db-wal",
    store::FILE,
    record::FILE,
];

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn name(path: &Path) -> &str {
    path.file_name()
        .and_then(|it| it.to_str())
        .unwrap_or_default()
}

/// A run's branch stays in the repository, but other work would go with its worktree.
pub async fn require_no_unsaved_work(home: &Home) -> Result<()> {
    for worktree in entries(&home.path(WORKTREES_FOLDER)) {
        let git = Git::checkout(&worktree);
        let worktree = worktree.display();
        ensure!(
            git.uncommitted_changes()
                .await
                .is_ok_and(|it| it.is_empty()),
            "the worktree {worktree} has changes that are not committed; commit or move them"
        );
        let on_no_branch = [
            "rev-list",
            "-1",
            "HEAD",
            "--not",
            "--branches",
            "--tags",
            "--remotes",
        ];
        ensure!(
            git.text(&on_no_branch).await?.is_empty(),
            "the worktree {worktree} has commits that are on no branch; run `git branch \
             NAME` there"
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
        files::make_removable(&worktree).await;
        // Git also forgets it. If the repository is gone, there is nothing to forget.
        let remove = [
            "worktree".as_ref(),
            "remove".as_ref(),
            "--force".as_ref(),
            worktree.as_os_str(),
        ];
        Git::checkout(&worktree).attempt(&remove, &[]).await.ok();
    }
    let relays = entries(&home.path(RELAYS_FOLDER)).filter(|it| name(it).parse::<u32>().is_ok());
    let damaged = entries(home.folder())
        .filter(|it| name(it).starts_with("damaged-") && name(it).contains(".db"));
    for path in relays
        .chain(damaged)
        .chain(OWN_FILES.map(|it| home.path(it)))
    {
        remove(&path).with_context(|| {
            format!(
                "cannot remove {}; close the agents that use Hive, and run this again",
                path.display()
            )
        })?;
    }
    for shared in [RELAYS_FOLDER, "runs"] {
        fs::remove_dir(home.path(shared)).ok();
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

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// It stays if a package manager owns it, or if another home still uses it.
pub fn remove_program(removal: &mut Removal) -> Result<()> {
    let shown = program::own()?.display().to_string();
    if removal.is_program_in_use
        || Home::locate(None).is_ok_and(|usual| usual.path(store::FILE).exists())
    {
        removal
            .steps
            .push(format!("Another Hive home uses {shown}, so it stays."));
        return Ok(());
    }
    let Some(file) = program::installed_from_relay() else {
        removal
            .steps
            .push(format!("Remove {shown} in the way that you installed it."));
        return Ok(());
    };
    program::remove_running(&file).with_context(|| format!("cannot remove {shown}"))?;
    // Windows could not remove an earlier version while it ran.
    let is_leftover =
        |it: &PathBuf| name(it) == program::INSTALL_MARK || name(it).starts_with(".hive-old-");
    for leftover in entries(file.parent().unwrap_or(&file)).filter(is_leftover) {
        fs::remove_file(leftover).ok();
    }
    removal.removed.push(file);
    Ok(())
}
