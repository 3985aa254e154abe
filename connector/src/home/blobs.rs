//! This machine's blobs, each in a file that is named by its hash. They are those that it sends, kept
//! for as long as a restore may need them, and those that it has fetched, kept for a day.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use hive_protocol::blob::{Blob, BlobHash};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::Home;
use crate::platform::files;

pub const FOLDER: &str = "blobs";
/// Where the first release kept runs' bundles, under the same names.
pub const EARLIER_FOLDER: &str = "runs/bundles";
const UNNEEDED_KEPT: Duration = Duration::from_secs(86_400);

pub fn path(home: &Home, hash: &BlobHash) -> PathBuf {
    home.path(FOLDER).join(hash.as_str())
}

/// A file to write a blob into. It is removed unless it is passed to [`keep`].
pub fn draft(home: &Home) -> Result<NamedTempFile> {
    Ok(NamedTempFile::new_in(home.subfolder(FOLDER)?)?)
}

/// Returns once the blob is on disk.
pub fn keep(home: &Home, draft: NamedTempFile) -> Result<Blob> {
    let blob = measure(draft.path())?;
    files::put_in_place(draft, &path(home, &blob.sha256))?;
    Ok(blob)
}

pub fn keep_copy(home: &Home, mut content: impl Read) -> Result<Blob> {
    let mut draft = draft(home)?;
    io::copy(&mut content, &mut draft)?;
    keep(home, draft)
}

pub fn measure(file: &Path) -> Result<Blob> {
    struct Hashing(Sha256);
    impl Write for Hashing {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.update(bytes);
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut hashing = Hashing(Sha256::new());
    let size = File::open(file).and_then(|mut file| io::copy(&mut file, &mut hashing));
    Ok(Blob {
        size: size.with_context(|| format!("cannot read {}", file.display()))?,
        sha256: hex::encode(hashing.0.finalize()).parse()?,
    })
}

pub fn move_earlier_bundles(home: &Home) -> Result<()> {
    let earlier = home.path(EARLIER_FOLDER);
    for file in fs::read_dir(&earlier).into_iter().flatten().flatten() {
        fs::rename(file.path(), home.subfolder(FOLDER)?.join(file.file_name()))?;
    }
    fs::remove_dir(earlier).ok();
    Ok(())
}

pub fn remove_all_but(home: &Home, needed: &HashSet<String>) {
    for file in fs::read_dir(home.path(FOLDER))
        .into_iter()
        .flatten()
        .flatten()
    {
        let modified = file.metadata().and_then(|it| it.modified());
        let is_old = modified.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > UNNEEDED_KEPT));
        if is_old && !needed.contains(&*file.file_name().to_string_lossy()) {
            fs::remove_file(file.path()).ok();
        }
    }
}
