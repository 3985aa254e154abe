//! Exchanges worktrees' summaries with the relay. The connector and `hive overlap` both do so.

use std::{fs::File, time::Duration};

use anyhow::Result;
use hive_protocol::{
    limits,
    worktree::{ChangeSummary, SharedWorktree},
};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::watched::{is_recent, own_rows};
use crate::{
    encryption::Routes,
    home::vault_id::VaultId,
    relay::SHORT_TIMEOUT,
    store::{Db, shared_worktrees, worktrees},
    workstation::Workstation,
};

const LOCK_POLL: Duration = Duration::from_millis(2);

/// Keeps an older summary from overtaking a newer one. It is not waited for long, since the next
/// exchange mends that too.
async fn take_turn(workstation: &Workstation, vault: &VaultId) -> Result<File> {
    let lock = workstation
        .home
        .lock_file(&format!("worktrees-{}", vault.as_str()))?;
    let waiting = async {
        while lock.try_lock().is_err() {
            tokio::time::sleep(LOCK_POLL).await;
        }
    };
    tokio::time::timeout(SHORT_TIMEOUT, waiting).await.ok();
    Ok(lock)
}

/// Brings this machine's copy of the vault's summaries up to date.
pub async fn fetch(workstation: &Workstation, vault: &VaultId, routes: Routes<'_>) -> Result<()> {
    let _turn = take_turn(workstation, vault).await?;
    let store = &workstation.store;
    let mut after = store
        .read(|db| shared_worktrees::versions(db, vault))?
        .pop_last();
    let mut last_missing = None;
    loop {
        let page = routes.worktrees(after).await?;
        let held = store.write_lazily(|db| {
            page.worktrees
                .iter()
                .try_for_each(|it| shared_worktrees::save(db, vault, it))?;
            shared_worktrees::keep_only(db, vault, &page.versions)?;
            shared_worktrees::versions(db, vault)
        })?;
        match page.versions.iter().find(|version| !held.contains(version)) {
            Some(&missing) if last_missing < Some(missing) => {
                last_missing = Some(missing);
                after = Some(missing.saturating_sub(1));
            }
            _ => return Ok(()),
        }
    }
}

/// A worktree of this machine's that the relay does not have as it now is.
struct Update {
    id: Uuid,
    /// It is sent even if it then has to go, since it shows how its conflicts ended.
    summary: Option<String>,
    is_removal: bool,
}

fn updates(workstation: &Workstation, db: &Db, vault: &VaultId) -> Result<Vec<Update>> {
    let machine = &workstation.credentials(vault)?.name;
    let mut left_over = shared_worktrees::all(db, vault)?;
    left_over.retain(|row| row.machine == *machine);
    let mut updates = Vec::new();
    let rows = own_rows(workstation, db, vault)?.into_iter();
    for row in rows
        .filter(|row| is_recent(row, db.now()))
        .take(limits::WORKTREES_PER_MACHINE)
    {
        left_over.retain(|it| it.id != row.id);
        let shared = shared_worktrees::summary(db, vault, row.id)?;
        let summary = worktrees::summary(db, vault, &row.root)?;
        let Some(json) = summary.filter(|it| Some(it) != shared.as_ref()) else {
            continue;
        };
        let is_removal = ChangeSummary::parse(&json)?.files.is_empty();
        if shared.is_some() || !is_removal {
            updates.push(Update {
                id: row.id,
                summary: Some(json),
                is_removal,
            });
        }
    }
    let removals = left_over.iter().map(|row| Update {
        id: row.id,
        summary: None,
        is_removal: true,
    });
    Ok(removals.chain(updates).collect())
}

pub async fn publish(workstation: &Workstation, vault: &VaultId, routes: Routes<'_>) -> Result<()> {
    let _turn = take_turn(workstation, vault).await?;
    let store = &workstation.store;
    for Update {
        id,
        summary,
        is_removal,
    } in store.read(|db| updates(workstation, db, vault))?
    {
        if let Some(json) = summary {
            let summary = RawValue::from_string(json)?;
            let version = routes.replace_worktree(id, &summary).await?.version;
            let machine = workstation.credentials(vault)?.name.clone();
            let shared = SharedWorktree {
                id,
                machine,
                version,
                summary,
            };
            if !is_removal {
                store.write_lazily(|db| shared_worktrees::save(db, vault, &shared))?;
            }
        }
        if is_removal {
            routes.remove_worktree(id).await?;
            store.write_lazily(|db| shared_worktrees::remove(db, vault, id))?;
        }
    }
    Ok(())
}
