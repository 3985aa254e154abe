//! Which of this machine's worktrees the radar watches.

use std::path::Path;

use anyhow::Result;
use hive_protocol::limits;

use super::capture::Capture;
use crate::{
    home::{
        config::{Link, Radar},
        vault_id::VaultId,
    },
    platform::{
        checkout::{Checkout, RUN_MARKER},
        clock::{DAY, Millis},
    },
    store::{
        Db, links,
        worktrees::{self, WorktreeRow},
    },
    workstation::Workstation,
};

/// A worktree that nobody has changed for longer is taken to be abandoned.
pub fn is_recent(row: &WorktreeRow, now: Millis) -> bool {
    now - row.active_at < limits::SUMMARY_KEPT_DAYS * DAY
}

/// Takes a worktree off the radar until it is next changed, since its work goes on elsewhere.
pub async fn set_aside(workstation: &Workstation, root: &Path) -> Result<()> {
    let linked = workstation.config.link_of(root);
    let Some((link, checkout)) = linked.filter(|(link, _)| link.radar == Radar::On) else {
        return Ok(());
    };
    Capture::refresh(workstation, link, &checkout).await?;
    workstation
        .store
        .write_lazily(|db| worktrees::make_inactive(db, &link.vault, root))
}

pub fn links_with_radar(workstation: &Workstation) -> impl Iterator<Item = &Link> {
    let links = workstation.config.links.iter();
    links.filter(|link| link.radar == Radar::On && workstation.has_joined(&link.vault))
}

/// A run's worktrees overlap on purpose.
pub fn is_watched(checkout: &Checkout) -> bool {
    checkout.git_dir.is_some() && checkout.git_file(RUN_MARKER).is_none()
}

/// Only those whose links have the radar on.
pub fn own_rows(workstation: &Workstation, db: &Db, vault: &VaultId) -> Result<Vec<WorktreeRow>> {
    let mut rows = worktrees::all(db, vault)?;
    rows.retain(|row| link_of(workstation, vault, row).is_some());
    Ok(rows)
}

fn link_of<'a>(
    workstation: &'a Workstation,
    vault: &VaultId,
    row: &WorktreeRow,
) -> Option<&'a Link> {
    links_with_radar(workstation).find(|link| link.vault == *vault && link.path == row.link)
}

/// Forgets the worktrees that were removed or unlinked, or whose radar was turned off.
pub fn forget_unwatched(workstation: &Workstation, vault: &VaultId) -> Result<()> {
    let unwatched = workstation.store.read(|db| {
        let mut unwatched = Vec::new();
        for row in worktrees::all(db, vault)? {
            let is_kept = match link_of(workstation, vault, &row) {
                // It may be in a container that shares this home.
                Some(link) if link.is_missing() => !links::is_gone(db, link)?,
                Some(link) => Checkout::containing(&row.root)
                    .is_some_and(|it| it.root == row.root && link.covers(&it) && is_watched(&it)),
                None => false,
            };
            unwatched.extend((!is_kept).then_some(row));
        }
        Ok(unwatched)
    })?;
    unwatched.iter().try_for_each(|row| {
        workstation
            .store
            .write_lazily(|db| worktrees::remove(db, row))
    })
}
