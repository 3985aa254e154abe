//! Samples linked checkouts for merge conflicts.

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
};

use anyhow::Result;
use hive_protocol::{friction::MERGE_CONFLICT, names::WorkerId};
use sha2::{Digest, Sha256};

use crate::{
    home::vault_id::VaultId,
    platform::{checkout::Checkout, clock::wall, files::FileVersion, git::Git},
    store::{
        Db,
        friction::{self, Place},
        workers,
    },
    workstation::Workstation,
};

#[derive(Default)]
pub struct Sampler {
    /// Git runs only when a worktree's index has changed.
    indexes: HashMap<PathBuf, Option<FileVersion>>,
}

impl Sampler {
    pub async fn sample(&mut self, workstation: &Workstation) -> Result<()> {
        let before = std::mem::take(&mut self.indexes);
        for link in &workstation.config.links {
            for checkout in link.checkouts() {
                let Some(index) = checkout
                    .worktree_git_dir
                    .as_ref()
                    .map(|folder| FileVersion::of(&folder.join("index")))
                else {
                    continue;
                };
                if self.indexes.insert(checkout.root.clone(), index).is_some()
                    || before.get(&checkout.root) == Some(&index)
                {
                    continue;
                }
                let git = Git::checkout(&checkout.root);
                match git.bytes(&["ls-files", "--unmerged", "-z"], &[]).await {
                    Ok(listing) => workstation
                        .store
                        .write(|db| record(db, &link.vault, &checkout, &listing))?,
                    Err(error) => tracing::debug!("no conflict sample: {error:#}"),
                }
            }
        }
        Ok(())
    }
}

/// A conflict counts once, however many files it has and however long it lasts.
fn record(db: &Db, vault: &VaultId, checkout: &Checkout, listing: &[u8]) -> Result<()> {
    let setting = format!("unmerged:{}", checkout.root.display());
    let lines = listing
        .split(|byte| *byte == 0)
        .filter(|line| !line.is_empty());
    let unmerged: BTreeSet<String> = lines
        .map(|line| hex::encode(&Sha256::digest(line)[..6]))
        .collect();
    let before: String = db.setting(&setting)?.unwrap_or_default();
    if unmerged.is_empty() {
        return db.unset(&setting);
    }
    let is_new = !unmerged.is_subset(&before.split(' ').map(str::to_owned).collect());
    db.set(&setting, Vec::from_iter(unmerged).join(" "))?;
    if is_new {
        let everyone = workers::all(db, vault)?;
        let here = everyone.iter().filter(|worker| {
            worker.is_live(db.now()) && worker.root.as_ref() == Some(&checkout.root)
        });
        match here.max_by_key(|worker| worker.seen_at) {
            Some(worker) => friction::count(db, worker, MERGE_CONFLICT)?,
            None => friction::add(
                db,
                Place::Vault(vault),
                wall(),
                &WorkerId::unattributed(),
                None,
                MERGE_CONFLICT,
                1,
            )?,
        }
    }
    Ok(())
}
