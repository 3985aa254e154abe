//! Works out the edits that add Hive to an agent host's configuration, or take it out.

mod codex;
mod git_hook;
mod json;
pub mod service;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use hive_protocol::terminal::shell_word;

use crate::{
    home::{Home, control, read_text, replace_file},
    system::checkout::Checkout,
};

const SERVER: &str = "hive";
const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Host {
    /// The MCP server, and hooks that show entries and wake the agent
    ClaudeCode,
    Codex,
    Cursor,
    Gemini,
    /// A pre-commit hook that warns about files leased to another worker
    Git,
}

/// How a host starts Hive. Both paths are absolute, since hosts pass on little of the environment.
pub struct Launch {
    program: String,
    home: String,
}

impl Launch {
    fn shell_command(&self, arguments: &str) -> String {
        format!("{} {arguments} --home {}", shell_word(&self.program), shell_word(&self.home))
    }
}

pub struct Edit {
    pub path: PathBuf,
    before: String,
    after: String,
    is_script: bool,
}

/// Turns a file's text into the text with Hive in it, or with `None` out of it.
type Editor = fn(&str, Option<&Launch>) -> Result<String>;

/// Only the files that would change. Nothing is written unless all of them can be read.
pub fn plan(home: &Home, host: Host, folder: &Path, for_project: bool, undo: bool) -> Result<Vec<Edit>> {
    let text = |path: &Path| {
        path.to_str().map(str::to_owned).with_context(|| format!("{} is not valid UTF-8", path.display()))
    };
    let launch = Launch { program: text(&control::own_program()?)?, home: text(home.folder())? };
    let base =
        if for_project { Checkout::containing(folder).map(|checkout| checkout.root) } else { std::env::home_dir() };
    let base = base.context("there is no folder to configure; check HOME")?;
    let moved = |variable| std::env::var_os(variable).map(PathBuf::from).filter(|_| !for_project);
    let files: Vec<(PathBuf, Editor)> = match host {
        Host::ClaudeCode => {
            let servers = moved("CLAUDE_CONFIG_DIR").unwrap_or(base.clone()).join(if for_project {
                ".mcp.json"
            } else {
                ".claude.json"
            });
            vec![
                (servers, json::server),
                (moved("CLAUDE_CONFIG_DIR").unwrap_or(base.join(".claude")).join("settings.json"), json::hooks),
            ]
        }
        Host::Codex => vec![(moved("CODEX_HOME").unwrap_or(base.join(".codex")).join("config.toml"), codex::server)],
        Host::Cursor => vec![(base.join(".cursor/mcp.json"), json::server)],
        Host::Gemini => vec![(base.join(".gemini/settings.json"), json::server)],
        Host::Git => vec![(git_hook::path(folder)?, git_hook::edit)],
    };
    let mut edits = Vec::new();
    for (path, editor) in files {
        let before = read_text(&path)?.unwrap_or_default();
        let after = editor(&before, (!undo).then_some(&launch))
            .with_context(|| format!("{} was left as it is", path.display()))?;
        if after != before {
            edits.push(Edit { path, before, after, is_script: host == Host::Git });
        }
    }
    Ok(edits)
}

impl Edit {
    /// Without the lines around the change, which in these files can hold secrets.
    pub fn difference(&self) -> String {
        let name = self.path.to_string_lossy();
        similar::TextDiff::from_lines(&self.before, &self.after)
            .unified_diff()
            .context_radius(0)
            .header(&name, &name)
            .to_string()
            .replace('\r', "")
    }

    pub fn apply(&self) -> Result<()> {
        if self.after.is_empty() && !self.path.is_symlink() {
            return Ok(fs::remove_file(&self.path)?);
        }
        self.path.parent().map(fs::create_dir_all).transpose()?;
        let had_mark = fs::read(&self.path).is_ok_and(|bytes| bytes.starts_with(BYTE_ORDER_MARK.as_bytes()));
        replace_file(&self.path, [if had_mark { BYTE_ORDER_MARK } else { "" }, &self.after].concat().as_bytes())?;
        if self.is_script {
            fs::set_permissions(
                &self.path,
                fs::Permissions::from_mode(fs::metadata(&self.path)?.permissions().mode() | 0o100),
            )?;
        }
        Ok(())
    }
}
