//! Asks git about a checkout.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// Git's standard output. It takes no locks that an agent's own git could run into.
pub fn output(folder: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.current_dir(folder).args(["--no-optional-locks", "-c", "core.fsmonitor=false"]).args(arguments);
    let output = git.stdin(Stdio::null()).output().context("cannot run git; install it")?;
    ensure!(
        output.status.success(),
        "git {} failed: {}",
        arguments.join(" "),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}

pub fn line(folder: &Path, arguments: &[&str]) -> Result<String> {
    Ok(String::from_utf8_lossy(&output(folder, arguments)?).trim_end().to_owned())
}
