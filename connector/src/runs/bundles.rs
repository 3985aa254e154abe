//! Moves bundles to and from the relay, by way of this machine's blobs.

use anyhow::Result;
use hive_protocol::run::BundleHash;
use uuid::Uuid;

use crate::{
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
    let hash = blobs::keep_copy(&workstation.home, bundle)?.sha256;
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
