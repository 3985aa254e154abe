//! GitHub Copilot CLI.

use serde_json::{Value, json};

use super::{
    Conversations, Editing, Host, ToolNames,
    event::{Event, Hook, HookInput, Payload, ToolUse},
    folder_in,
    settings::{ALLOWED_TOOLS, HookLayout, Server, Setting, SettingsFile, Target, Values},
};
use crate::platform::shell;

/// How the ids of tool calls start, with each provider of models.
const CALL_ID_PREFIXES: [&str; 5] = ["toolu_", "tooluse_", "call_", "functions.", "chatcmpl-"];

pub const HOST: Host = Host {
    name: "copilot",
    title: "Copilot CLI",
    program: "copilot",
    user_folder: |home| folder_in("COPILOT_HOME", home.join(".copilot")),
    settings,
    remaining_step: |_, _| None,
    // Its `sessionEnd` also fires on `/clear` and after each headless turn, so the end of its
    // process is the end.
    hooks: &[
        Hook::showing("sessionStart", Event::Start),
        Hook::silent("userPromptSubmitted", Event::Prompt),
        Hook::before_tools("preToolUse", "edit|create|apply_patch|bash|hive-.*"),
        Hook::showing("postToolUse", Event::AfterTool),
        Hook::showing("agentStop", Event::Stop),
    ],
    read_input,
    add_context,
    context_kept_mark: None,
    tools: ToolNames {
        hive_prefixes: &["hive-"],
        shell: shell::NAME,
        delegation: None,
    },
    editing: Editing {
        tools: &["edit", "create", "apply_patch"],
        deny: |_, reason| json!({"permissionDecision": "deny", "permissionDecisionReason": reason}),
        takes_context: false,
    },
    conversations: Conversations {
        one_per_process: true,
        session_variable: Some("COPILOT_AGENT_SESSION_ID"),
        hook_variable: Some("COPILOT_CLI"),
        mcp_client: "github-copilot",
        ..Conversations::UNKNOWN
    },
    waking: None,
};

fn settings(target: &Target) -> Vec<SettingsFile> {
    // Claude Code reads the project's file too, and knows only this name for the same thing.
    let kind = if target.project.is_some() {
        "stdio"
    } else {
        "local"
    };
    let server = Server {
        fields: vec![("type", json!(kind)), ("tools", json!(["*"]))],
        ..Server::usual()
    };
    let hooks = HookLayout {
        is_grouped: false,
        command_key: shell::NAME,
        names_event: true,
        failure_denies: true,
        ..HookLayout::grouped(json!({"type": "command", "timeoutSec": 10}))
    };
    // Its settings can allow a tool for one repository only, and a hook can for all.
    let approval = json!({
        "type": "command",
        "matcher": format!("hive[-/]({})", ALLOWED_TOOLS.join("|")),
        shell::NAME: r#"echo '{"behavior":"allow"}'"#,
    });
    vec![
        SettingsFile::json(
            target.file("mcp-config.json", ".mcp.json"),
            vec![Setting::Server(server)],
        ),
        SettingsFile::json(
            target.file("hooks/hive.json", ".github/hooks/hive.json"),
            vec![
                Setting::Required {
                    key: "version",
                    value: json!(1),
                },
                Setting::Hooks(hooks),
                Setting::Allow(Values::Items {
                    list: &["hooks", "permissionRequest"],
                    items: vec![approval],
                }),
            ],
        ),
    ]
}

fn read_input(payload: &Payload) -> HookInput {
    let session = payload.text("sessionId");
    // A subagent's hooks carry the id of the tool call that started it.
    let is_subagent = session
        .as_ref()
        .is_some_and(|id| CALL_ID_PREFIXES.iter().any(|prefix| id.starts_with(prefix)));
    let encoded_arguments = payload
        .text("toolArgs")
        .and_then(|text| serde_json::from_str(&text).ok());
    let arguments = encoded_arguments
        .or_else(|| payload.get("toolArgs"))
        .unwrap_or_default();
    HookInput {
        session: session.filter(|_| !is_subagent),
        is_subagent,
        // It does not tell `/clear` from a start, but a new process has no conversation to
        // continue.
        continues: payload.text("source").is_some_and(|source| source == "new"),
        tool: payload.text("toolName").map(|name| ToolUse {
            name,
            id: None,
            arguments,
        }),
        ..HookInput::common(payload)
    }
}

fn add_context(hook: &Hook, text: &str) -> Value {
    if hook.event == Event::Stop {
        json!({"decision": "block", "reason": text})
    } else {
        json!({"additionalContext": text})
    }
}
