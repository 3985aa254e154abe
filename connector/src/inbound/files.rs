//! Fetches an entry's files when they are asked for, and saves them under safe names.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use hive_protocol::{
    blob::{Attachment, Blob, BlobHash, Files},
    capability,
    encryption::files::{decrypt, sealed_size},
    limits,
    problem::Code,
};
use uuid::Uuid;

use crate::{
    home::{blobs, vault_id::VaultId},
    platform::files,
    relay::{BlobOwner, Failure},
    store::journal,
    workstation::Workstation,
};

/// In the home. It holds a folder for each entry whose files an agent has saved through MCP.
pub const RECEIVED_FOLDER: &str = "received";
/// How long a file's upload may stand still before the wait for it ends.
const STALL_TIMEOUT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Leaves room for a number, within the 255 bytes that file systems allow.
const NAME_BYTES: usize = 200;

/// The path of this machine's copy. It waits for an upload that is under way.
pub async fn fetch(
    workstation: &Workstation,
    vault: &VaultId,
    entry: Uuid,
    blob: &Blob,
) -> Result<PathBuf> {
    let mut last_change = (String::new(), Instant::now());
    loop {
        let error = match download(workstation, vault, BlobOwner::Entry(entry), &blob.sha256).await
        {
            Err(error) => error,
            path => return path,
        };
        if error.downcast_ref().and_then(Failure::code) != Some(Code::OutOfTurn) {
            return Err(error);
        }
        if error.to_string() != last_change.0 {
            last_change = (error.to_string(), Instant::now());
        } else if last_change.1.elapsed() > STALL_TIMEOUT {
            return Err(error);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Goes on from wherever an earlier download broke off.
pub async fn download(
    workstation: &Workstation,
    vault: &VaultId,
    owner: BlobOwner,
    hash: &BlobHash,
) -> Result<PathBuf> {
    let home = &workstation.home;
    let whole = blobs::path(home, hash);
    let is_here = || blobs::measure(&whole).is_ok_and(|found| found.sha256 == *hash);
    if is_here() {
        return Ok(whole);
    }
    home.subfolder(blobs::FOLDER)?;
    let lock = home.open(&format!("{}/{hash}.lock", blobs::FOLDER))?;
    while lock.try_lock().is_err() {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    if is_here() {
        return Ok(whole);
    }
    let routes = workstation.routes(vault)?;
    let can_resume = routes.has(capability::BLOBS).await?;
    let sealed = match routes.encrypted() {
        Some(vault) => Some(vault.sealed_file(owner, hash).await?),
        None => None,
    };
    let served_hash = sealed.as_ref().map_or(hash, |it| &it.sealed.sha256);
    let partial = blobs::path(home, served_hash).with_extension("partial");
    let mut file = files::private()
        .write(true)
        .truncate(!can_resume)
        .open(&partial)?;
    let mut length = io::Seek::seek(&mut file, io::SeekFrom::End(0))?;
    loop {
        let offset = length;
        let keep = |piece: &[u8]| {
            length += piece.len() as u64;
            if length > sealed_size(limits::BLOB_BYTES) {
                return Err(Failure::Local(
                    "The relay sent more than a file may hold.".into(),
                ));
            }
            file.write_all(piece).map_err(|error| {
                Failure::Local(format!("Cannot write {}: {error}.", partial.display()))
            })
        };
        match routes.download_blob(owner, served_hash, offset, keep).await {
            Err(failure) if failure.is_outage() && can_resume && length > offset => {}
            outcome => break outcome?,
        }
    }
    drop(file);
    if blobs::measure(&partial)?.sha256 != *served_hash {
        fs::remove_file(partial)?;
        bail!(
            "what came from the relay is not what was sent; try again, and then tell its operator"
        );
    }
    let Some(sealed) = sealed else {
        files::rename_over(&partial, &whole)?;
        return Ok(whole);
    };
    let mut draft = blobs::draft(home)?;
    let decrypted = decrypt(&sealed.key, File::open(&partial)?, &mut draft);
    fs::remove_file(partial)?;
    decrypted?;
    ensure!(
        blobs::keep(home, draft)?.sha256 == *hash,
        "the file is not the one that its entry names; ask its sender"
    );
    Ok(whole)
}

/// Returns where each file now is.
pub async fn save_all(
    workstation: &Workstation,
    vault: &VaultId,
    entry: Uuid,
    folder: &Path,
) -> Result<Vec<PathBuf>> {
    let attachments = named_in(workstation, vault, entry).await?.attachments;
    ensure!(
        !attachments.is_empty(),
        "entry {entry} has no files to save"
    );
    ensure!(
        attachments.len() <= limits::ATTACHMENTS_PER_ENTRY,
        "entry {entry} names more files than the {} that one may carry; ask its sender for an archive",
        limits::ATTACHMENTS_PER_ENTRY
    );
    let mut saved = Vec::new();
    for attachment in &attachments {
        let copy = fetch(workstation, vault, entry, &attachment.blob).await?;
        let path = save(&copy, attachment, folder);
        saved.push(path.with_context(|| format!("cannot save a file in {}", folder.display()))?);
    }
    Ok(saved)
}

async fn named_in(workstation: &Workstation, vault: &VaultId, id: Uuid) -> Result<Files> {
    if let Some(known) = workstation.store.read(|db| journal::find(db, id))? {
        return Ok(Files::of(&known.entry.sent));
    }
    let routes = workstation.routes(vault)?;
    match routes.entry(id).await {
        // A task outlasts its entry.
        Err(missing) if missing.code() == Some(Code::NotFound) => {
            Ok(routes.task(id).await.or(Err(missing))?.files)
        }
        entry => Ok(Files::of(&entry?.sent)),
    }
}

pub fn saved_lines(saved: &[PathBuf]) -> String {
    let lines: Vec<_> = saved
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    lines.join("\n")
}

/// A name that is taken gets a number, unless what has it is the same file.
fn save(copy: &Path, attachment: &Attachment, folder: &Path) -> Result<PathBuf> {
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut File::open(copy)?, &mut draft)?;
    let name = safe_name(&attachment.name);
    let (stem, extension) = name.split_at(name.find('.').unwrap_or(name.len()));
    let mut path = folder.join(&name);
    for number in 2_u32.. {
        match draft.persist_noclobber(&path) {
            Ok(_) => break,
            Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => draft = taken.file,
            Err(failure) => return Err(failure.error.into()),
        }
        let has_same_size = path
            .symlink_metadata()
            .is_ok_and(|it| it.is_file() && it.len() == attachment.blob.size);
        if has_same_size && blobs::measure(&path).is_ok_and(|found| found == attachment.blob) {
            break;
        }
        path = folder.join(format!("{stem}-{number}{extension}"));
    }
    Ok(path)
}

/// One plain part of a path on any system. It is not hidden, as the files that tools obey mostly
/// are, and does not look like an option.
pub fn safe_name(sent: &str) -> String {
    let last_part = sent.rsplit(['/', '\\']).next().unwrap_or_default();
    let visible = last_part.trim_start_matches(['.', '-', ' ']);
    let options = sanitize_filename::Options {
        windows: true,
        truncate: false,
        replacement: "_",
    };
    match sanitize_filename::sanitize_with_options(
        &visible[..visible.floor_char_boundary(NAME_BYTES)],
        options,
    ) {
        name if name.is_empty() => "attachment".into(),
        name => name,
    }
}

#[cfg(test)]
mod tests {
    use super::safe_name;

    #[test]
    fn a_name_becomes_one_visible_part_of_a_path() {
        for (sent, saved) in [
            ("build größe.log", "build größe.log"),
            ("../../.ssh/authorized_keys", "authorized_keys"),
            ("C:\\Windows\\win.ini", "win.ini"),
            ("C:win.ini", "C_win.ini"),
            ("..", "attachment"),
            ("logs/", "attachment"),
            (".envrc", "envrc"),
            ("--force", "force"),
            ("NUL", "_"),
            ("a\n\u{1b}b", "a__b"),
        ] {
            assert_eq!(safe_name(sent), saved);
        }
        assert_eq!(safe_name(&"é".repeat(500)).len(), 200);
    }
}
