//! Files, their permissions and their identity.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind, Read, Seek, SeekFrom, Write},
    path::{MAIN_SEPARATOR, Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, bail};
use etcetera::BaseStrategy;

use super::os;
pub use super::os::{LocalSocket, make_executable, path_from_bytes, rename_over};

/// Whether a file's lock, or merely having it open, keeps others from reading or replacing it.
pub const ARE_LOCKS_MANDATORY: bool = cfg!(windows);

pub trait RealPath {
    /// Free of symlinks, and on Windows without the prefix `\\?\`, which git and shells refuse.
    fn real_path(&self) -> io::Result<PathBuf>;
}

impl RealPath for Path {
    fn real_path(&self) -> io::Result<PathBuf> {
        dunce::canonicalize(self)
    }
}

/// With `/` between its parts, as git, shells and other machines take it. `None` if it is not text.
pub fn with_slashes(path: &Path) -> Option<String> {
    Some(path.to_str()?.replace(MAIN_SEPARATOR, "/"))
}

/// Where programs keep a user's data for this machine alone.
pub fn local_data_folder() -> Option<PathBuf> {
    let folders = etcetera::choose_base_strategy().ok()?;
    // Windows copies its usual data folder to each machine that the user signs in to.
    Some(if cfg!(windows) {
        folders.cache_dir()
    } else {
        folders.data_dir()
    })
}

/// Options that create a file which only its owner can read.
pub fn private() -> OpenOptions {
    let mut options = os::private_file();
    options.create(true);
    options
}

pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    os::private_folder().recursive(true).create(folder)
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

/// Tells a file from one that later takes its name.
pub fn identity(file: &File) -> io::Result<u64> {
    let metadata = file.metadata()?;
    // Inode numbers are used again at once, so the time of creation is mixed in where there is one.
    let born = metadata
        .created()
        .ok()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Ok(os::inode_of(file, &metadata)? ^ born.unwrap_or_default().as_nanos() as u64)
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
        let file = fs::metadata(path).ok()?;
        Some(Self {
            inode: os::inode_at(path, &file).ok()?,
            bytes: file.len(),
            modified: file.modified().ok(),
        })
    }
}

/// Replaces a file whole or not at all. It keeps its mode; a new one is private.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let replace = || -> std::io::Result<()> {
        // People keep their settings behind symlinks.
        let path = path.real_path().unwrap_or_else(|_| path.to_owned());
        let folder = path.parent().unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        if let Ok(old) = fs::metadata(&path) {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(bytes)?;
        put_in_place(file, &path)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

/// Renames a draft that is in the same folder, and returns once that is on disk.
pub fn put_in_place(draft: tempfile::NamedTempFile, path: &Path) -> io::Result<()> {
    draft.as_file().sync_all()?;
    let draft = draft.keep()?.1;
    rename_over(&draft, path).inspect_err(|_| _ = fs::remove_file(&draft))?;
    os::sync_folder(path.parent().unwrap_or(Path::new(".")))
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
        Some(part.real_path().ok()?.components().chain(rest).collect())
    })
}
