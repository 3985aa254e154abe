//! Moves bundles to and from the relay, and keeps this machine's own in case the relay loses them.

use std::{fs, time::Duration};

use anyhow::{Result, ensure};
use hive_protocol::{
    names::Kind,
    problem::Code,
    run::{BundleHash, RunStep, StepData},
};
use uuid::Uuid;

use crate::{
    home::vault_id::VaultId,
    platform::files::replace_file,
    store::outbox::{self, HEALING_SPAN},
    workstation::Workstation,
};

pub async fn upload(
    workstation: &Workstation,
    vault: &VaultId,
    run: Uuid,
    bundle: &[u8],
) -> Result<()> {
    let kept = workstation.home.subfolder(super::BUNDLES_FOLDER)?;
    for file in fs::read_dir(&kept)?.flatten() {
        let age = file
            .metadata()
            .and_then(|file| file.modified())
            .ok()
            .and_then(|time| time.elapsed().ok());
        if age > Some(Duration::from_millis(HEALING_SPAN.unsigned_abs())) {
            fs::remove_file(file.path()).ok();
        }
    }
    replace_file(&kept.join(BundleHash::of(bundle).as_str()), bundle)?;
    put(workstation, vault, run, bundle).await
}

async fn put(workstation: &Workstation, vault: &VaultId, run: Uuid, bundle: &[u8]) -> Result<()> {
    workstation
        .routes(vault)?
        .without_timeout()
        .upload_bundle(run, bundle)
        .await?;
    Ok(())
}

pub async fn download(
    workstation: &Workstation,
    vault: &VaultId,
    run: Uuid,
    hash: &BundleHash,
) -> Result<Vec<u8>> {
    let bundle = workstation
        .routes(vault)?
        .without_timeout()
        .download_bundle(run, hash)
        .await?;
    ensure!(
        BundleHash::of(&bundle) == *hash,
        "the relay sent a bundle other than the one submitted; tell its operator"
    );
    Ok(bundle)
}

/// After a restore, uploads the bundles of the submissions that are being offered again, except
/// those in `sent`.
///
/// Returns whether none is left to do.
pub async fn restore(
    workstation: &Workstation,
    vault: &VaultId,
    sent: &mut Vec<Uuid>,
) -> Result<bool> {
    let mut is_done = true;
    for row in workstation
        .store
        .read(|db| outbox::of_kind_after(db, vault, Kind::RUN, i64::MAX.unsigned_abs()))?
    {
        if !sent.contains(&row.id)
            && let Ok(StepData {
                run: Some(run),
                step: RunStep::Submit { bundle: hash, .. },
                ..
            }) = row.entry.data_as()
            && let Ok(bundle) = fs::read(
                workstation
                    .home
                    .path(super::BUNDLES_FOLDER)
                    .join(hash.as_str()),
            )
        {
            // Asked first, so that a bundle is not sent again and again to a run that is not back
            // yet.
            match workstation.routes(vault)?.run(run).await {
                Err(failure) if failure.code() == Some(Code::NotFound) => is_done = false,
                found => {
                    if found?.phase.is_open() {
                        put(workstation, vault, run, &bundle).await?;
                    }
                    sent.push(row.id);
                }
            }
        }
    }
    Ok(is_done)
}
