//! Limits the files that a tool touches. The server runs outside the agent's sandbox, and its tools
//! are used without a prompt.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{
    platform::files::{self, RealPath},
    worker::session::Session,
};

/// The real paths, each of which must be in one of the link's worktrees or in the temporary folder.
pub fn within_reach(session: &Session, folder: &Path, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let checkouts = session.scope.link.iter().flat_map(|link| link.checkouts());
    let worktrees: Vec<_> = checkouts.map(|checkout| checkout.root).collect();
    let temporary = std::env::temp_dir().real_path()?;
    let home = session.workstation.home.folder().real_path()?;
    let is_allowed = |real: &PathBuf| {
        let is_temporary = real.starts_with(&temporary) && !real.starts_with(&home);
        let is_plain = real
            .components()
            .all(|part| part.as_os_str() != ".git" && part.as_os_str() != "..");
        is_plain && (is_temporary || worktrees.iter().any(|root| real.starts_with(root)))
    };
    let resolve = |path: &PathBuf| {
        files::resolve(&folder.join(path)).filter(is_allowed).with_context(|| {
            format!(
                "{} is outside the project's files and the temporary folder; copy it there, or use \
                 the `hive` command",
                path.display()
            )
        })
    };
    paths.iter().map(resolve).collect()
}
