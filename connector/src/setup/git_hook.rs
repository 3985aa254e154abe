//! Adds the lease warning to git's pre-commit hook. It warns, and never stops a commit.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{Edit, Launch, Plan, launch::option};
use crate::platform::{files::read_text, git::Git};

const SHEBANG: &str = "#!/bin/sh\n";
const MARK: &str = "# added by hive setup git";

/// The pre-commit hook of the checkout at `folder`.
pub async fn file(folder: &Path) -> Result<PathBuf> {
    let hooks = Git::checkout(folder).path_of("hooks").await?;
    Ok(hooks.join("pre-commit"))
}

/// With `None`, it takes the warning out.
pub fn plan(file: &Path, launch: Option<&Launch>) -> Result<Plan> {
    let edit = Edit::of(file, |text| edit(text, launch))?.map(Edit::executable);
    Ok(Plan {
        edits: edit.into_iter().collect(),
        ..Plan::default()
    })
}

/// Whether it has the warning, and for this home.
pub fn serves(file: &Path, launch: &Launch) -> bool {
    let text = read_text(file).ok().flatten().unwrap_or_default();
    let mut commands = text
        .lines()
        .filter(|line| line.contains(MARK))
        .flat_map(shlex::split);
    commands.any(|words| option(&words, "--home").is_some_and(|home| launch.is_named(home, &words)))
}

/// The line goes first, since an existing script may end in `exit` or `exec`.
fn edit(text: &str, launch: Option<&Launch>) -> Result<String> {
    let kept: String = text
        .split_inclusive('\n')
        .filter(|line| !line.contains(MARK))
        .collect();
    let Some(launch) = launch else {
        return Ok(if kept == SHEBANG && kept != text {
            String::new()
        } else {
            kept
        });
    };
    let command = launch.shell_command("lease check");
    let (first, rest) = if kept.is_empty() {
        (SHEBANG.trim_end(), "")
    } else {
        kept.split_once('\n').unwrap_or((&kept, ""))
    };
    ensure!(
        first.starts_with("#!")
            && first
                .split(['/', ' '])
                .any(|word| ["sh", "bash", "dash", "zsh"].contains(&word)),
        "it is not a shell script; make it run `{command}` yourself"
    );
    Ok(format!("{first}\n{command} || true {MARK}\n{rest}"))
}
