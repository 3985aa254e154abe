//! Screens the files that an entry is to carry, and copies them to where they are sent from.

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use hive_protocol::{
    blob::{Attachment, Files},
    limits,
};

use super::screening;
use crate::home::{Home, blobs};

pub fn keep_all(home: &Home, paths: &[PathBuf]) -> Result<Files> {
    ensure!(
        paths.len() <= limits::ATTACHMENTS_PER_ENTRY,
        "not sent: an entry carries at most {} files; put them in an archive",
        limits::ATTACHMENTS_PER_ENTRY
    );
    let kept = paths.iter().map(|path| {
        keep(home, path).with_context(|| format!("not sent: cannot attach {}", path.display()))
    });
    Ok(Files {
        attachments: kept.collect::<Result<_>>()?,
        changes: None,
    })
}

/// The copy is what is screened, since a log may be growing.
fn keep(home: &Home, path: &Path) -> Result<Attachment> {
    ensure!(
        !path.is_dir(),
        "it is a folder; make an archive of it, for example with tar"
    );
    let file = File::open(path)?;
    let mut draft = blobs::draft(home)?;
    let is_too_large = file.metadata()?.len() > limits::BLOB_BYTES
        || io::copy(&mut file.take(limits::BLOB_BYTES + 1), &mut draft)? > limits::BLOB_BYTES;
    ensure!(
        !is_too_large,
        "it is over the limit of {}; compress or split it",
        ByteSize(limits::BLOB_BYTES)
    );
    draft.rewind()?;
    if let Some(credential) = screening::credential_in_file(&mut draft)? {
        bail!("it holds what looks like {credential}; take that out and send it again");
    }
    Ok(Attachment {
        name: path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
        blob: blobs::keep(home, draft)?,
    })
}
