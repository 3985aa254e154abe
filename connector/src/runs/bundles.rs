//! Moves bundles to and from the relay, by way of this machine's blobs.

use anyhow::{Context, Result};
use hive_protocol::run::BundleHash;
use uuid::Uuid;

use crate::{
    encryption::seal_file,
    home::{blobs, vault_id::VaultId},
    inbound::files,
    outbound::uploads,
    relay::BlobOwner,
    workstation::Workstation,
};

pub async fn upload(
    workstation: &Workstation,
    vault: &VaultId,
    run: Uuid,
    bundle: &[u8],
) -> Result<()> {
    let mut hash = blobs::keep_copy(&workstation.home, bundle)?.sha256;
    if let Some(encrypted) = workstation.routes(vault)?.encrypted() {
        let sealed = seal_file(&workstation.home, &*encrypted.keyring()?, run, hash)?;
        hash = sealed
            .context("the bundle was removed from Hive's home")?
            .sealed
            .sha256;
    }
    uploads::send(workstation, vault, BlobOwner::Run(run), &hash).await
}

pub async fn download(
    workstation: &Workstation,
    vault: &VaultId,
    run: Uuid,
    hash: &BundleHash,
) -> Result<Vec<u8>> {
    let file = files::download(workstation, vault, BlobOwner::Run(run), hash).await?;
    Ok(std::fs::read(file)?)
}
