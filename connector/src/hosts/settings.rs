//! How a host says what Hive needs in its settings. `setup` makes the edits.

use std::path::PathBuf;

use serde_json::Value;

/// The name of Hive's MCP server in every host.
pub const SERVER: &str = "hive";
/// The MCP tools that setup lets agents use unasked. `run` is left out because it starts checks,
/// which run code.
pub const ALLOWED_TOOLS: [&str; 12] = [
    "send", "inbox", "ask", "reply", "task", "log", "who", "lease", "handoff", "note", "friction",
    "overlap",
];

/// Whose settings are meant.
pub struct Target {
    /// The user's home.
    pub home: PathBuf,
    /// The host's folder for the user.
    pub user_folder: PathBuf,
    /// The top of a checkout, to configure that instead of the user.
    pub project: Option<PathBuf>,
}

impl Target {
    /// `in_project` in the project, or else `for_user` in the user's folder.
    pub(super) fn file(&self, for_user: &str, in_project: &str) -> PathBuf {
        self.project.as_ref().map_or_else(
            || self.user_folder.join(for_user),
            |project| project.join(in_project),
        )
    }
}

pub struct SettingsFile {
    pub path: PathBuf,
    pub content: Content,
}

impl SettingsFile {
    pub(super) fn json(path: PathBuf, settings: Vec<Setting>) -> Self {
        Self {
            path,
            content: Content::Settings(Format::Json, settings),
        }
    }

    pub(super) fn toml(path: PathBuf, settings: Vec<Setting>) -> Self {
        Self {
            path,
            content: Content::Settings(Format::Toml, settings),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Toml,
}

pub enum Content {
    Settings(Format, Vec<Setting>),
    /// A script that is all Hive's. `HOOK_COMMAND` in it becomes the hook's command line, as a JSON
    /// list.
    Plugin(&'static str),
}

pub enum Setting {
    Server(Server),
    /// The host's hooks, under `hooks`.
    Hooks(HookLayout),
    /// A value that the file needs if it has none. It stays when Hive is taken out.
    Required {
        key: &'static str,
        value: Value,
    },
    /// Spares Hive's tools the host's permission prompts.
    Allow(Values),
    /// Makes a host that allows every tool ask before `run`.
    Ask(Values),
}

pub enum Values {
    Items {
        list: &'static [&'static str],
        items: Vec<Value>,
    },
    /// Each is set only where the user has chosen none.
    Keys(Vec<(Vec<&'static str>, Value)>),
}

/// The entry of Hive's MCP server.
pub struct Server {
    /// The object that holds the servers.
    pub section: &'static str,
    /// The key of the arguments. With `None` they follow the program, in a list under `command`.
    pub arguments_key: Option<&'static str>,
    pub environment_key: &'static str,
    /// Options of `hive mcp`, with their values.
    pub options: &'static [(&'static str, &'static str)],
    /// Variables of the shell that runs setup, which the host would not pass on.
    pub variables: &'static [&'static str],
    /// More keys that a new entry needs.
    pub fields: Vec<(&'static str, Value)>,
}

impl Server {
    pub(super) fn usual() -> Self {
        Self {
            section: "mcpServers",
            arguments_key: Some("args"),
            environment_key: "env",
            options: &[],
            variables: &[],
            fields: Vec::new(),
        }
    }
}

pub struct HookLayout {
    /// Whether an event lists groups, each with its `hooks`, rather than the hooks themselves.
    pub is_grouped: bool,
    pub command_key: &'static str,
    /// The other keys of a new hook.
    pub fields: Value,
    /// The same for a hook that wakes the agent, if the host runs one.
    pub waker_fields: Option<Value>,
    /// Whether the command must say the event, because the payload does not.
    pub names_event: bool,
    /// Whether the host denies a tool whose hook fails, as it would if Hive were removed.
    pub failure_denies: bool,
    /// What a person must do once other hooks have moved up in their lists.
    pub step_after_moving: Option<&'static str>,
}

impl HookLayout {
    pub(super) fn grouped(fields: Value) -> Self {
        Self {
            is_grouped: true,
            command_key: "command",
            fields,
            waker_fields: None,
            names_event: false,
            failure_denies: false,
            step_after_moving: None,
        }
    }
}

/// Each allowed tool's name after `prefix`.
pub(super) fn allowed_tools(prefix: &str) -> Vec<Value> {
    ALLOWED_TOOLS
        .iter()
        .map(|tool| format!("{prefix}{tool}").into())
        .collect()
}
