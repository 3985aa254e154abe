//! Adds the lease warning to git's pre-commit hook. It warns, and never stops a commit.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Launch;
use crate::system::git;

const SHEBANG: &str = "#!/bin/sh\n";
const MARK: &str = "# added by hive setup git";

pub fn path(folder: &Path) -> Result<PathBuf> {
    Ok(folder.join(git::line(folder, &["rev-parse", "--git-path", "hooks/pre-commit"])?))
}

/// The line goes first, since an existing script may end in `exit` or `exec`.
pub fn edit(text: &str, launch: Option<&Launch>) -> Result<String> {
    let kept: String = text.split_inclusive('\n').filter(|line| !line.contains(MARK)).collect();
    let Some(launch) = launch else { return Ok(if kept == SHEBANG && kept != text { String::new() } else { kept }) };
    let command = launch.shell_command("lease check");
    let (first, rest) =
        if kept.is_empty() { (SHEBANG.trim_end(), "") } else { kept.split_once('\n').unwrap_or((&kept, "")) };
    ensure!(
        first.starts_with("#!") && first.split(['/', ' ']).any(|word| ["sh", "bash", "dash", "zsh"].contains(&word)),
        "it is not a shell script; make it run `{command}` yourself"
    );
    Ok(format!("{first}\n{command} || true {MARK}\n{rest}"))
}
