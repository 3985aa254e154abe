//! The table of agent hosts. Setup, the hooks, the MCP server, `hive doctor` and the docs' table
//! all read it.
//!
//! To add a host, describe it in a file of its own and name that file in `hosts!` below.

pub mod event;
pub mod settings;
#[cfg(test)]
mod tests;

use std::{
    path::{Path, PathBuf},
    pin::Pin,
};

use anyhow::Result;
use serde_json::Value;

use self::{
    event::{Hook, HookInput, Payload},
    settings::{SettingsFile, Target},
};
use crate::platform::process::{Ancestor, Process};

macro_rules! hosts {
    ($($module:ident),+) => {
        $(mod $module;)+
        pub const ALL: &[&Host] = &[$(&$module::HOST),+];
    };
}
hosts!(claude_code, codex, copilot, cursor, gemini, opencode);

pub struct Host {
    /// As in `hive setup NAME` and `hive hook NAME`.
    pub name: &'static str,
    pub title: &'static str,
    /// Its command. Workers are named after the part before any hyphen.
    pub program: &'static str,
    /// The folder of its settings for a user, given the user's home.
    pub user_folder: fn(&Path) -> PathBuf,
    pub settings: fn(&Target) -> Vec<SettingsFile>,
    /// What setup cannot do for the person, if it is still to be done once these files have
    /// changed.
    pub remaining_step: fn(&Target, changed: &[&Path]) -> Option<&'static str>,
    pub hooks: &'static [Hook],
    pub read_input: fn(&Payload) -> HookInput,
    /// The output of a hook that gives the model this text. At a stop it continues the turn.
    pub add_context: fn(&Hook, &str) -> Value,
    /// What follows a hook's context in the transcript once that context is part of the
    /// conversation for good.
    pub context_kept_mark: Option<&'static str>,
    pub tools: ToolNames,
    pub editing: Editing,
    pub conversations: Conversations,
    pub waking: Option<Waking>,
}

/// What its hooks call the tools through which an agent can reach Hive.
pub struct ToolNames {
    /// What can precede the name of one of Hive's MCP tools.
    pub hive_prefixes: &'static [&'static str],
    pub shell: &'static str,
    /// The tool that runs a subagent, where hooks do not otherwise tell a subagent from its parent.
    pub delegation: Option<&'static str>,
}

/// How the guard meets its edits.
pub struct Editing {
    /// The tools that change files.
    pub tools: &'static [&'static str],
    /// The output of a hook that stops a tool, and gives the model this reason.
    pub deny: fn(&Hook, &str) -> Value,
    /// Whether a hook that lets a tool run can add context.
    pub takes_context: bool,
}

/// How Hive's processes learn which conversation they serve. Hooks always get its session id.
pub struct Conversations {
    /// A process holds one conversation at a time, so a new session id in it continues that
    /// conversation.
    pub one_per_process: bool,
    /// Holds the session id in shell commands and, with `one_per_process`, in the MCP server.
    pub session_variable: Option<&'static str>,
    /// Differs from the session id in a subagent's shell commands.
    pub thread_variable: Option<&'static str>,
    /// Set where commands run in its sandbox.
    pub sandbox_variable: Option<&'static str>,
    /// Set for its hooks, including those that it takes from another host's settings.
    pub hook_variable: Option<&'static str>,
    /// How its MCP client's name starts.
    pub mcp_client: &'static str,
    /// The keys in a tool call's `_meta` that hold the session id, the thread id and the call's id.
    pub session_key: Option<&'static str>,
    pub thread_key: Option<&'static str>,
    pub call_key: Option<&'static str>,
    /// For a host whose hooks are silent until the first prompt: the session that a new MCP server
    /// was started for.
    pub opened_session: Option<FindSession>,
    /// For a host that runs hooks in a shared daemon: the terminal programs that may have just
    /// opened a session.
    pub terminals: Option<FindTerminals>,
}

pub type FindSession = fn(has_server: &dyn Fn(&str) -> bool) -> Option<String>;
pub type FindTerminals = fn(parent: Process, session: &str, folder: &Path) -> Vec<Process>;

impl Conversations {
    const UNKNOWN: Self = Self {
        one_per_process: false,
        session_variable: None,
        thread_variable: None,
        sandbox_variable: None,
        hook_variable: None,
        mcp_client: "",
        session_key: None,
        thread_key: None,
        call_key: None,
        opened_session: None,
        terminals: None,
    };
}

pub struct Waking {
    /// Whether this process of the host ends with its turn. It must not be kept waiting.
    pub is_headless: fn(Process) -> bool,
    pub method: WakeMethod,
}

pub enum WakeMethod {
    /// The host runs `hive hook HOST --wake` in the background, and starts a turn when that exits
    /// 2.
    ExitCode,
    /// Hive runs that process itself, and it asks the host for a turn.
    Request {
        is_busy: fn(&IdleAgent) -> bool,
        start_turn: StartTurn,
    },
}

pub type StartTurn =
    for<'a> fn(&'a IdleAgent, hint: &'a str) -> Pin<Box<dyn Future<Output = Result<()>> + 'a>>;

/// A conversation that is to be woken.
pub struct IdleAgent {
    pub session: String,
    pub transcript: Option<PathBuf>,
    pub process: Option<Process>,
}

impl Host {
    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().copied().find(|host| host.name == name)
    }

    /// The host that a process runs, also under an interpreter.
    pub fn running_as(process: &Ancestor) -> Option<&'static Self> {
        let names = process.program_names();
        ALL.iter()
            .copied()
            .find(|host| names.iter().any(|name| name == host.program))
    }

    pub fn of_mcp_client(client_name: &str) -> Option<&'static Self> {
        let client_name = client_name.to_lowercase();
        ALL.iter()
            .copied()
            .find(|host| client_name.starts_with(host.conversations.mcp_client))
    }

    /// The host whose sandbox this process is in.
    pub fn sandboxing() -> Option<&'static Self> {
        ALL.iter()
            .copied()
            .find(|host| variable(host.conversations.sandbox_variable).is_some())
    }

    /// The session id in this process's environment.
    pub fn session_in_environment(&self) -> Option<String> {
        variable(self.conversations.session_variable)
    }

    pub fn worker_prefix(&self) -> &'static str {
        self.program.split('-').next().unwrap_or(self.program)
    }
}

impl PartialEq for Host {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl std::fmt::Debug for Host {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.name)
    }
}

/// The value of a variable that a host may not have.
pub fn variable(name: Option<&str>) -> Option<String> {
    crate::platform::environment::variable(name?)
}

/// The folder that a variable names, or else the usual one.
fn folder_in(name: &str, usual: PathBuf) -> PathBuf {
    variable(Some(name)).map_or(usual, PathBuf::from)
}
