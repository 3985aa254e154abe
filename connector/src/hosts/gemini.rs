//! Gemini CLI.

use serde_json::{Value, json};

use super::{
    Conversations, Editing, Host, ToolNames,
    event::{Event, Hook, HookInput, Payload},
    folder_in,
    settings::{HookLayout, Server, Setting, SettingsFile, Target, Values, allowed_tools},
};

const TOOL_PREFIX: &str = "mcp_hive_";

pub const HOST: Host = Host {
    name: "gemini",
    title: "Gemini CLI",
    program: "gemini",
    user_folder: |home| folder_in("GEMINI_CLI_HOME", home.into()).join(".gemini"),
    settings,
    remaining_step: |_, _| None,
    hooks: &[
        Hook::showing("SessionStart", Event::Start),
        Hook::showing("BeforeAgent", Event::Prompt),
        Hook::before_tools("BeforeTool", "^(write_file|replace|invoke_agent)$"),
        Hook::showing("AfterTool", Event::AfterTool),
        Hook::showing("AfterAgent", Event::Stop),
        Hook::silent("SessionEnd", Event::End),
    ],
    read_input,
    add_context,
    context_kept_mark: None,
    tools: ToolNames {
        hive_prefixes: &[TOOL_PREFIX],
        shell: "run_shell_command",
        delegation: Some("invoke_agent"),
    },
    editing: Editing {
        tools: &["write_file", "replace"],
        deny: |_, reason| json!({"decision": "deny", "reason": reason}),
        takes_context: false,
    },
    conversations: Conversations {
        one_per_process: true,
        mcp_client: "gemini-cli",
        ..Conversations::UNKNOWN
    },
    waking: None,
};

fn settings(target: &Target) -> Vec<SettingsFile> {
    let settings = vec![
        Setting::Server(Server::usual()),
        Setting::Hooks(HookLayout::grouped(
            json!({"type": "command", "timeout": 10_000}),
        )),
        Setting::Allow(Values::Items {
            list: &["tools", "allowed"],
            items: allowed_tools(TOOL_PREFIX),
        }),
    ];
    vec![SettingsFile::json(
        target.file("settings.json", ".gemini/settings.json"),
        settings,
    )]
}

/// It ignores context after `/clear`, and after a tool that failed.
fn read_input(payload: &Payload) -> HookInput {
    let input = HookInput::common(payload);
    let has_failed = payload
        .get::<Value>("tool_response")
        .is_some_and(|response| !response["error"].is_null());
    HookInput {
        drops_context: input.continues || has_failed,
        ..input
    }
}

fn add_context(hook: &Hook, text: &str) -> Value {
    if hook.event == Event::Stop {
        json!({"decision": "deny", "reason": text})
    } else {
        hook.nested_context(text)
    }
}
