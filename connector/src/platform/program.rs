//! Finds and starts programs, this one included.

use std::{
    env::consts::EXE_EXTENSION,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::files::RealPath;
pub use super::os::{remove_running, replace_with, start_in_background, start_in_own_group};

/// The relay's install scripts put this file beside the program.
pub const INSTALL_MARK: &str = ".hive-from-relay";

/// The programs with this name in the folders of `PATH`, in order.
pub fn on_path(name: impl AsRef<Path>) -> Vec<PathBuf> {
    let name = match EXE_EXTENSION {
        "" => name.as_ref().to_owned(),
        extension => name.as_ref().with_extension(extension),
    };
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let absolute = std::env::split_paths(&folders).filter(|folder| folder.is_absolute());
    absolute
        .map(|folder| folder.join(&name))
        .filter(|file| file.is_file())
        .collect()
}

/// A path to this program that outlasts an upgrade. Package managers keep each version in a folder
/// of its own and move a symlink, so a symlink that leads here is preferred to the file itself.
pub fn own() -> Result<PathBuf> {
    let file = std::env::current_exe()?;
    let called = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let mut candidates = Vec::new();
    if called.components().count() > 1 {
        candidates.push(std::path::absolute(&called)?);
    }
    candidates.extend(on_path(called.file_name().unwrap_or_default()));
    let Ok(file) = file.real_path() else {
        // It was upgraded while this process ran.
        return Ok(candidates
            .into_iter()
            .find(|path| path.exists())
            .unwrap_or(file));
    };
    let is_link_to_it =
        |path: &PathBuf| *path != file && path.real_path().is_ok_and(|target| target == file);
    Ok(candidates.into_iter().find(is_link_to_it).unwrap_or(file))
}

/// This program's file, if a relay's script installed it and so no package manager owns it.
pub fn installed_from_relay() -> Option<PathBuf> {
    let file = own().ok()?.real_path().ok()?;
    file.with_file_name(INSTALL_MARK).exists().then_some(file)
}
