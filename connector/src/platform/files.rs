//! Files, their permissions and their identity.

pub use std::os::unix::net::UnixStream as LocalSocket;
use std::{
    ffi::OsStr,
    fs::{self, File, Metadata, OpenOptions},
    io::{self, ErrorKind, Read, Seek, SeekFrom, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, bail};

/// Options that create a file which only its owner can read.
pub fn private() -> OpenOptions {
    let mut options = File::options();
    options.create(true).mode(0o600);
    options
}

pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
}

pub fn make_executable(file: &Path) -> io::Result<()> {
    let mode = fs::metadata(file)?.permissions().mode();
    fs::set_permissions(file, fs::Permissions::from_mode(mode | 0o100))
}

/// Read-only folders cannot be emptied.
pub async fn make_removable(folder: &Path) {
    tokio::process::Command::new("chmod")
        .args(["-R", "u+rwX"])
        .arg(folder)
        .output()
        .await
        .ok();
}

/// A path as git prints it.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Tells a file from one that later takes its name.
pub fn identity(file: &Metadata) -> u64 {
    // Inode numbers are used again at once, so the time of creation is mixed in where there is one.
    let born = file
        .created()
        .ok()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    file.ino() ^ born.unwrap_or_default().as_nanos() as u64
}

/// Tells whether a file has been changed or replaced, without reading it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileVersion {
    pub inode: u64,
    bytes: u64,
    modified: Option<SystemTime>,
}

impl FileVersion {
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|file| Self {
            inode: file.ino(),
            bytes: file.len(),
            modified: file.modified().ok(),
        })
    }
}

/// Replaces a file whole or not at all. It keeps its mode; a new one is private.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let replace = || -> std::io::Result<()> {
        // People keep their settings behind symlinks.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = path.parent().unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        if let Ok(old) = fs::metadata(&path) {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        File::open(folder)?.sync_all()
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

/// A text file as an editor may have saved it, without its byte order mark. `None` if it is
/// missing.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    match fs::read(path).map(String::from_utf8) {
        Ok(Ok(text)) if !text.contains('\0') => {
            Ok(Some(text.trim_start_matches('\u{feff}').to_owned()))
        }
        Ok(_) => bail!(
            "{} is not UTF-8 text; save it again with that encoding",
            path.display()
        ),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// The last `max_bytes` of a file as text; empty if it cannot be read.
pub fn tail(path: &Path, max_bytes: u64) -> String {
    let read = || -> std::io::Result<Vec<u8>> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(
            file.metadata()?.len().saturating_sub(max_bytes),
        ))?;
        let mut bytes = Vec::new();
        file.take(max_bytes).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    String::from_utf8_lossy(&read().unwrap_or_default()).into_owned()
}

/// Resolves the symlinks in as much of a path as exists.
pub fn resolve(path: &Path) -> Option<PathBuf> {
    path.ancestors().find_map(|part| {
        let rest = path.strip_prefix(part).ok()?.components();
        Some(part.canonicalize().ok()?.components().chain(rest).collect())
    })
}
