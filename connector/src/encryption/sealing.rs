//! Seals the outbox's entries and their files, just before they first leave.
//!
//! The relay has been asked about the members since each was posted. So a machine that was removed
//! before an entry was posted does not hold its key.

use std::{fs::File, io::ErrorKind};

use anyhow::Result;
use hive_protocol::{
    Invalid,
    blob::BlobHash,
    encryption::{
        Keyring,
        files::{self, SealedFile},
    },
    raw::RawEntry,
};
use uuid::Uuid;

use super::{Current, EncryptedVault};
use crate::{
    home::{Home, blobs},
    store::{self, outbox::OutboxRow},
};

/// Puts a sealed copy among this machine's blobs. `None` if the blob itself is gone.
pub fn seal_file(
    home: &Home,
    keyring: &Keyring,
    owner: Uuid,
    plain: BlobHash,
) -> Result<Option<SealedFile>> {
    let file = match File::open(blobs::path(home, &plain)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let key = keyring.file_key(owner, &plain);
    let mut draft = blobs::draft(home)?;
    files::encrypt(&key, file, &mut draft)?;
    Ok(Some(SealedFile {
        sealed: blobs::keep(home, draft)?,
        plain,
        key,
    }))
}

type Sealed = Result<(RawEntry, Vec<SealedFile>), Invalid>;

fn seal(home: &Home, Current { keyring, now }: &Current, row: &OutboxRow) -> Result<Sealed> {
    let mut files = Vec::new();
    for (owner, hash) in row.entry.blobs(row.id) {
        let Some(file) = seal_file(home, keyring, owner, hash)? else {
            return Ok(Err(Invalid::new(
                "this machine's copy of one of its files is gone; send it again",
            )));
        };
        files.push(file);
    }
    Ok(keyring
        .seal_entry(&row.entry, files.clone(), *now)
        .map(|entry| (entry, files)))
}

impl EncryptedVault<'_> {
    /// What the relay gets for each entry, or why that entry cannot be sent. It stops early at one
    /// that another process has changed meanwhile.
    pub async fn seal_batch(
        self,
        home: &Home,
        batch: &[OutboxRow],
    ) -> Result<Vec<Result<RawEntry, Invalid>>> {
        let current = self.current().await?;
        let keyring = current.keyring.clone();
        keyring.require_membership()?;
        let kept: Vec<_> = self.store.read(|db| {
            batch
                .iter()
                .map(|row| store::encryption::sealed(db, row.id))
                .collect()
        })?;
        // Others hold an entry that is being healed as it was first sealed, by whichever seed.
        let is_usable = |row: &OutboxRow, kept: &Option<RawEntry>| {
            kept.as_ref().is_some_and(|it| match row.requeued_at {
                Some(_) => keyring.has_keys_for(&it.body),
                None => keyring.could_have_sealed(&it.body),
            })
        };
        let due = batch
            .iter()
            .zip(&kept)
            .filter(|(row, kept)| !is_usable(row, kept));
        let (due, home) = (
            Vec::from_iter(due.map(|(row, _)| row.clone())),
            home.clone(),
        );
        let sealing = move || {
            due.iter()
                .map(|row| seal(&home, &current, row))
                .collect::<Result<Vec<_>>>()
        };
        let mut sealed = tokio::task::spawn_blocking(sealing).await??.into_iter();
        self.store.write_lazily(|db| {
            let mut entries = Vec::new();
            for (row, kept) in batch.iter().zip(kept) {
                entries.extend(
                    match (!is_usable(row, &kept)).then(|| sealed.next()).flatten() {
                        None => kept.map(Ok),
                        Some(Err(fault)) => Some(Err(fault)),
                        Some(Ok((entry, files))) => {
                            if !store::encryption::save_sealed(
                                db,
                                row,
                                kept.as_ref(),
                                &entry,
                                &files,
                            )? {
                                break;
                            }
                            Some(Ok(entry))
                        }
                    },
                );
            }
            Ok(entries)
        })
    }
}
