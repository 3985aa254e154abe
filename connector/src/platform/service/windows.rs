//! Has Windows start the connector at sign-in. A true service would need an administrator, and
//! would not run as the user.

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use windows_registry::CURRENT_USER;

use super::Service;

const RUN_KEY: &str = r"Software\Microsoft\Windows\CurrentVersion\Run";
/// Windows passes over a longer one.
const MAX_COMMAND_LENGTH: usize = 260;
const START: [&str; 3] = ["service", "start", "--home"];

/// It is kept in the registry.
pub fn file(_: &str) -> Option<PathBuf> {
    None
}

pub fn is_installed(name: &str) -> bool {
    let command = CURRENT_USER
        .open(RUN_KEY)
        .and_then(|key| key.get_string(name));
    command.is_ok()
}

pub fn install(service: &Service) -> Result<()> {
    let command = format!(
        r#""{}" {} "{}""#,
        service.program.display(),
        START.join(" "),
        // A backslash at its end would escape the quote.
        service.home.components().as_path().display()
    );
    ensure!(
        command.encode_utf16().count() <= MAX_COMMAND_LENGTH,
        "Windows runs no command of over {MAX_COMMAND_LENGTH} characters at sign-in; move hive or \
         HIVE_HOME to a shorter path"
    );
    let key = CURRENT_USER.create(RUN_KEY);
    key.and_then(|key| key.set_string(&service.name, command))
        .context("cannot add to the programs that start at sign-in; a policy may forbid it")
}

pub fn start(service: &Service) -> Result<()> {
    let status = Command::new(&service.program)
        .args(START)
        .arg(&service.home)
        .status()?;
    ensure!(
        status.success(),
        "the connector did not start; `hive doctor` says why"
    );
    Ok(())
}

pub fn uninstall(name: &str) -> Result<()> {
    let key = CURRENT_USER.create(RUN_KEY);
    key.and_then(|key| key.remove_value(name))
        .with_context(|| format!("cannot remove the service {name}; it may not be installed"))
}
