//! Hive's few events, and what a hook learns from a host about one.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::{Value, json, value::RawValue};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Event {
    Start,
    Prompt,
    /// Before an edit, or a tool through which the agent may reach Hive.
    BeforeTool,
    AfterTool,
    Stop,
    End,
}

/// One of a host's events that Hive hooks.
pub struct Hook {
    /// The host's name for it.
    pub name: &'static str,
    pub event: Event,
    /// Whether the host passes this hook's output on to the model.
    pub takes_context: bool,
    /// The tools that it runs for, as a regular expression; all if `None`.
    pub matcher: Option<&'static str>,
}

impl Hook {
    pub(super) const fn showing(name: &'static str, event: Event) -> Self {
        Self {
            name,
            event,
            takes_context: true,
            matcher: None,
        }
    }

    pub(super) const fn silent(name: &'static str, event: Event) -> Self {
        Self {
            takes_context: false,
            ..Self::showing(name, event)
        }
    }

    pub(super) const fn before_tools(name: &'static str, matcher: &'static str) -> Self {
        Self {
            matcher: Some(matcher),
            ..Self::silent(name, Event::BeforeTool)
        }
    }

    /// Context in the form that Claude Code introduced and other hosts took up.
    pub(super) fn nested_context(&self, text: &str) -> Value {
        json!({"hookSpecificOutput": {"hookEventName": self.name, "additionalContext": text}})
    }

    pub(super) fn nested_denial(&self, reason: &str) -> Value {
        json!({"hookSpecificOutput": {
            "hookEventName": self.name,
            "permissionDecision": "deny",
            "permissionDecisionReason": reason,
        }})
    }
}

/// The JSON object that a host gives a hook. Fields are parsed only when asked for, so an odd one
/// costs no other.
pub struct Payload<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Payload<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let fields = serde_json::from_str(text.trim_start_matches('\u{feff}'));
        fields
            .map(Self)
            .context("the hook's input is not a JSON object")
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.0.get(name)?.get()).ok()
    }

    /// A field that holds some text.
    pub fn text(&self, name: &str) -> Option<String> {
        self.get::<String>(name).filter(|text| !text.is_empty())
    }
}

/// How a session came to start.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Opening {
    /// A conversation was begun, forked or resumed.
    Fresh,
    /// The conversation goes on under a new session id, as after `/clear`.
    Cleared,
    /// One of the two, and no hook has said which yet.
    Unconfirmed,
}

#[derive(Default)]
pub struct HookInput {
    pub session: Option<String>,
    /// The project's folder.
    pub folder: Option<PathBuf>,
    pub transcript: Option<PathBuf>,
    pub is_subagent: bool,
    /// At a start or an end: the conversation goes on, as after `/clear`.
    pub continues: bool,
    /// The host ignores context this time, though it takes it at this event otherwise.
    pub drops_context: bool,
    pub prompt: Option<String>,
    pub tool: Option<ToolUse>,
    /// A name that the host has given the agent, and that serves as its role.
    pub role: Option<String>,
    pub sent_message: Option<SentMessage>,
}

pub struct ToolUse {
    pub name: String,
    pub id: Option<String>,
    pub arguments: Value,
}

/// The arguments in which the hosts' tools name the file that they edit.
const PATH_ARGUMENTS: [&str; 4] = ["file_path", "filePath", "notebook_path", "path"];
/// The lines of a patch for the tool `apply_patch` that name a file.
const PATCH_HEADERS: [&str; 4] = [
    "*** Add File:",
    "*** Update File:",
    "*** Delete File:",
    "*** Move to:",
];

impl ToolUse {
    /// For a tool that edits. They may be relative.
    pub fn edited_paths(&self) -> Vec<PathBuf> {
        if self.name != "apply_patch" {
            let named = PATH_ARGUMENTS
                .iter()
                .filter_map(|name| self.arguments[name].as_str());
            return named.map(PathBuf::from).collect();
        }
        // Each host has its own name for the argument that holds the patch, or none.
        let values = self
            .arguments
            .as_object()
            .into_iter()
            .flat_map(|it| it.values());
        let lines = values
            .chain([&self.arguments])
            .filter_map(Value::as_str)
            .flat_map(str::lines);
        let named =
            lines.filter_map(|line| PATCH_HEADERS.iter().find_map(|it| line.strip_prefix(it)));
        named.map(|path| path.trim().into()).collect()
    }

    pub fn runs_in_background(&self) -> bool {
        self.arguments["run_in_background"] == true
    }
}

/// A message that the host has carried between its own agents.
pub struct SentMessage {
    pub key: String,
    /// `None` for all of them.
    pub recipient: Option<String>,
    pub text: String,
}

impl HookInput {
    /// Reads the fields that most hosts spell as Claude Code does.
    pub(super) fn common(payload: &Payload) -> Self {
        let cause = payload.text("source").or_else(|| payload.text("reason"));
        let tool = payload.text("tool_name").map(|name| ToolUse {
            name,
            id: payload.text("tool_use_id"),
            arguments: payload.get("tool_input").unwrap_or_default(),
        });
        Self {
            session: payload.text("session_id"),
            folder: payload.text("cwd").map(PathBuf::from),
            transcript: payload.text("transcript_path").map(PathBuf::from),
            is_subagent: payload.text("agent_id").is_some(),
            continues: matches!(cause.as_deref(), Some("clear" | "compact")),
            prompt: payload.text("prompt"),
            tool,
            ..Self::default()
        }
    }
}
