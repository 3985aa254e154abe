//! Claude Code.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{
    Conversations, Editing, Host, ToolNames, WakeMethod, Waking,
    event::{Event, Hook, HookInput, Payload, SentMessage, ToolUse},
    folder_in,
    settings::{HookLayout, Server, Setting, SettingsFile, Target, Values, allowed_tools},
};
use crate::platform::{environment::variable, process, process::Process};

const CONFIG_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
const TOOL_PREFIX: &str = "mcp__hive__";
const PLUGIN_TOOL_PREFIX: &str = "mcp__plugin_hive_hive__";
const WAKER_SECONDS: u32 = 7 * 86_400;

pub const HOST: Host = Host {
    name: "claude-code",
    title: "Claude Code",
    program: "claude",
    user_folder: |home| folder_in(CONFIG_VARIABLE, home.join(".claude")),
    settings,
    remaining_step,
    hooks: &[
        Hook::showing("SessionStart", Event::Start),
        Hook::showing("UserPromptSubmit", Event::Prompt),
        Hook::before_tools(
            "PreToolUse",
            "^(Edit|MultiEdit|Write|NotebookEdit|Bash|mcp__hive__.*)$",
        ),
        Hook::showing("PostToolUse", Event::AfterTool),
        Hook::showing("PostToolUseFailure", Event::AfterTool),
        Hook::showing("Stop", Event::Stop),
        Hook::silent("SessionEnd", Event::End),
    ],
    read_input,
    add_context: Hook::nested_context,
    // Interrupting before the model answers takes the prompt back, and its context with it.
    context_kept_mark: Some(r#""type":"assistant""#),
    tools: ToolNames {
        hive_prefixes: &[TOOL_PREFIX, PLUGIN_TOOL_PREFIX],
        shell: "Bash",
        delegation: None,
    },
    editing: Editing {
        tools: &["Edit", "MultiEdit", "Write", "NotebookEdit"],
        deny: Hook::nested_denial,
        takes_context: true,
    },
    conversations: Conversations {
        one_per_process: true,
        session_variable: Some("CLAUDE_CODE_SESSION_ID"),
        sandbox_variable: Some("SANDBOX_RUNTIME"),
        mcp_client: "claude-code",
        call_key: Some("claudecode/toolUseId"),
        ..Conversations::UNKNOWN
    },
    waking: Some(Waking {
        is_headless,
        method: WakeMethod::ExitCode,
    }),
};

fn settings(target: &Target) -> Vec<SettingsFile> {
    let servers = match &target.project {
        Some(project) => project.join(".mcp.json"),
        None => folder_in(CONFIG_VARIABLE, target.home.clone()).join(".claude.json"),
    };
    let hooks = HookLayout {
        waker_fields: Some(
            json!({"type": "command", "asyncRewake": true, "timeout": WAKER_SECONDS}),
        ),
        ..HookLayout::grouped(json!({"type": "command", "timeout": 10}))
    };
    let allowed = Setting::Allow(Values::Items {
        list: &["permissions", "allow"],
        items: allowed_tools(TOOL_PREFIX),
    });
    vec![
        SettingsFile::json(servers, vec![Setting::Server(Server::usual())]),
        SettingsFile::json(
            target.file("settings.json", ".claude/settings.json"),
            vec![Setting::Hooks(hooks), allowed],
        ),
    ]
}

/// It notes the answer in the project's local settings.
fn remaining_step(target: &Target, _changed: &[&Path]) -> Option<&'static str> {
    let answers =
        std::fs::read_to_string(target.project.as_ref()?.join(".claude/settings.local.json"));
    let is_answered = answers
        .is_ok_and(|text| text.contains("\"hive\"") || text.contains("enableAllProjectMcpServers"));
    (!is_answered).then_some(
        "Start `claude` here once, and let it use the project's `hive` server when it asks.",
    )
}

fn read_input(payload: &Payload) -> HookInput {
    let input = HookInput::common(payload);
    let event = payload.text("hook_event_name").unwrap_or_default();
    // A teammate's name is what the host's own messages are addressed to.
    let teammate_name = || {
        process::host_of(process::own_pid())?
            .process
            .option("--agent-name")
    };
    HookInput {
        // `cwd` follows the agent's shell.
        folder: variable("CLAUDE_PROJECT_DIR")
            .map(PathBuf::from)
            .or(input.folder),
        drops_context: payload.get("is_interrupt") == Some(true),
        role: (event == "SessionStart").then(teammate_name).flatten(),
        sent_message: input
            .tool
            .as_ref()
            .filter(|_| event == "PostToolUse")
            .and_then(|it| sent_message(it, payload)),
        ..input
    }
}

/// `SendMessage` has no published schema, so both recorded shapes are read and anything else is
/// skipped.
fn sent_message(tool: &ToolUse, payload: &Payload) -> Option<SentMessage> {
    if tool.name != "SendMessage"
        || payload.get::<Value>("tool_response").unwrap_or_default()["success"] == false
    {
        return None;
    }
    let either = |new: &str, old: &str| {
        tool.arguments
            .get(new)
            .or(tool.arguments.get(old))
            .filter(|it| !it.is_null())
    };
    let message = either("message", "content")?;
    Some(SentMessage {
        key: format!("claude-code:{}", tool.id.as_ref()?),
        recipient: either("to", "recipient")
            .and_then(Value::as_str)
            .filter(|name| *name != "*")
            .map(str::to_owned),
        text: message
            .as_str()
            .map_or_else(|| message.to_string(), str::to_owned),
    })
}

/// `claude -p` and the SDK wait for a background hook before they start or end.
fn is_headless(process: Process) -> bool {
    variable("CLAUDE_CODE_SESSION_ATTENDED").is_some_and(|attended| attended == "0")
        || variable("CLAUDE_CODE_ENTRYPOINT")
            .is_some_and(|entry_point| entry_point.starts_with("sdk"))
        || process.has_argument(&["-p", "--print"])
}
