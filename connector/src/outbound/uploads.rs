//! Sends blobs to the relay, in parts and apart from the entries, so that they hold up none.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
};

use anyhow::{Result, bail, ensure};
use hive_protocol::{
    blob::{BlobHash, UploadQuery},
    capability,
    problem::Code,
};

use super::{
    notice,
    push::{BATCH_BYTES, MIN_BATCH_BYTES, Pushed},
};
use crate::{
    home::{blobs, vault_id::VaultId},
    relay::{BlobOwner, Failure},
    store::{
        outbox::{self, OutboxRow},
        uploads::{self, Upload},
    },
    workstation::Workstation,
};

/// Trying again would not help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unsendable(&'static str);

/// Goes on from wherever the relay's copy ends.
pub async fn send(
    workstation: &Workstation,
    vault: &VaultId,
    owner: BlobOwner,
    hash: &BlobHash,
) -> Result<()> {
    let routes = workstation.routes(vault)?.without_timeout();
    let mut file = File::open(blobs::path(&workstation.home, hash))
        .map_err(|_| Unsendable("This machine's copy is gone. Send it again."))?;
    let size = file.metadata()?.len();
    let takes_parts = routes
        .has(capability::BLOBS)
        .await
        .map_err(|it| routes.for_agents(it))?;
    ensure!(
        takes_parts || matches!(owner, BlobOwner::Run(_)),
        Unsendable("The relay is too old to keep files. Upgrade hive-relay, and send it again.")
    );
    let mut offset = 0;
    // An empty part only asks how far the relay has got.
    let mut length = if takes_parts { 0 } else { size as usize };
    let mut max_length = BATCH_BYTES;
    let mut part = Vec::new();
    loop {
        part.clear();
        file.seek(SeekFrom::Start(offset))?;
        (&mut file).take(length as u64).read_to_end(&mut part)?;
        let query = UploadQuery {
            offset: Some(offset),
            size: Some(size),
        };
        match routes.upload_part(owner, hash, query, &part).await {
            Ok(None) => return Ok(()),
            Ok(Some(progress)) => {
                ensure!(
                    progress.received < size && (length == 0 || progress.received != offset),
                    Unsendable("This machine's copy is damaged. Send it again.")
                );
                offset = progress.received;
            }
            // A proxy is stricter than the relay.
            Err(failure)
                if failure.code() == Some(Code::TooLarge)
                    && takes_parts
                    && length > MIN_BATCH_BYTES =>
            {
                max_length = length / 2;
            }
            Err(failure)
                if failure.code() == Some(Code::LimitReached)
                    && workstation.is_encrypted(vault) =>
            {
                bail!(Unsendable(
                    "The vault's files would pass their quota. Send less, or ask the relay's operator \
                     for a higher --file-quota."
                ))
            }
            Err(failure) => return Err(routes.for_agents(failure).into()),
        }
        length = routes
            .bytes_at_a_time()
            .min(max_length)
            .max(MIN_BATCH_BYTES);
    }
}

/// One that cannot be sent now holds up no other, unless the relay is away.
pub async fn send_due(workstation: &Workstation, vault: &VaultId) -> Result<Pushed> {
    let store = &workstation.store;
    let mut pushed = Pushed::Nothing;
    for upload in store.read(|db| uploads::due(db, vault))? {
        let owner = upload
            .run
            .map_or(BlobOwner::Entry(upload.entry), BlobOwner::Run);
        let hash = match &upload.sealed_hash {
            Some(sealed) => sealed,
            // A step that was rescued from a damaged state has to be sealed again first.
            None if workstation.is_encrypted(vault) => {
                pushed = Pushed::Deferred;
                continue;
            }
            None => &upload.hash,
        };
        let Err(error) = send(workstation, vault, owner, hash).await else {
            store.write_lazily(|db| uploads::record_sent(db, &upload))?;
            pushed = Pushed::Some;
            continue;
        };
        match error.downcast_ref().and_then(Failure::code) {
            // After a restore, its entry or its run is not back yet.
            Some(Code::NotFound) => pushed = Pushed::Deferred,
            Some(
                Code::LimitReached | Code::TooLarge | Code::InvalidRequest | Code::IllegalStep,
            ) => give_up(workstation, &upload, &error)?,
            _ if error.is::<Unsendable>() => give_up(workstation, &upload, &error)?,
            _ => return Err(error),
        }
    }
    Ok(pushed)
}

/// A bundle's step gets a refusal of its own.
fn give_up(workstation: &Workstation, upload: &Upload, cause: &anyhow::Error) -> Result<()> {
    workstation.store.write(|db| {
        uploads::give_up(db, upload)?;
        let row = outbox::find(db, upload.entry)?;
        let Some(row) = row.filter(|row| upload.run.is_none() && row.failure.is_none()) else {
            return Ok(());
        };
        let failed = OutboxRow {
            failure: Some(format!("its text is stored, but a file is not. {cause}")),
            ..row
        };
        outbox::update(db, &failed)?;
        notice::of_failure(db, &failed)
    })
}
