//! Cursor: the editor and `cursor-agent`.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{
    Conversations, Editing, Host, ToolNames,
    event::{Event, Hook, HookInput, Payload},
    settings::{HookLayout, Server, Setting, SettingsFile, Target},
};

pub const HOST: Host = Host {
    name: "cursor",
    title: "Cursor",
    program: "cursor-agent",
    user_folder: |home| home.join(".cursor"),
    settings,
    remaining_step: |_, changed| {
        (!changed.is_empty()).then_some("Allow Hive's tools when Cursor first asks about them.")
    },
    hooks: &[
        Hook::showing("sessionStart", Event::Start),
        // Only recent versions take context here.
        Hook::silent("beforeSubmitPrompt", Event::Prompt),
        Hook::before_tools("preToolUse", "Write|Delete|Shell|MCP:.*"),
        Hook::showing("postToolUse", Event::AfterTool),
        Hook::showing("stop", Event::Stop),
        Hook::silent("sessionEnd", Event::End),
    ],
    read_input,
    add_context,
    context_kept_mark: None,
    tools: ToolNames {
        hive_prefixes: &["MCP:"],
        shell: "Shell",
        delegation: None,
    },
    editing: Editing {
        tools: &["Write", "Delete"],
        deny: |_, why| json!({"permission": "deny", "agent_message": why, "user_message": why}),
        takes_context: false,
    },
    conversations: Conversations {
        session_variable: Some("CURSOR_CONVERSATION_ID"),
        hook_variable: Some("CURSOR_VERSION"),
        mcp_client: "cursor",
        ..Conversations::UNKNOWN
    },
    waking: None,
};

/// No tools are allowed here: a list in Cursor's files would replace the one that the user keeps in
/// the editor.
fn settings(target: &Target) -> Vec<SettingsFile> {
    // It starts servers in the home folder.
    let server = Server {
        options: &[("--folder", "${workspaceFolder}")],
        ..Server::usual()
    };
    let hooks = HookLayout {
        is_grouped: false,
        ..HookLayout::grouped(json!({"timeout": 10}))
    };
    vec![
        SettingsFile::json(
            target.file("mcp.json", ".cursor/mcp.json"),
            vec![Setting::Server(server)],
        ),
        SettingsFile::json(
            target.file("hooks.json", ".cursor/hooks.json"),
            vec![
                Setting::Required {
                    key: "version",
                    value: json!(1),
                },
                Setting::Hooks(hooks),
            ],
        ),
    ]
}

fn read_input(payload: &Payload) -> HookInput {
    let input = HookInput::common(payload);
    let roots: Vec<PathBuf> = payload.get("workspace_roots").unwrap_or_default();
    HookInput {
        session: payload.text("conversation_id"),
        folder: roots.into_iter().next().or(input.folder),
        is_subagent: payload.text("parent_tool_call_id").is_some(),
        // A turn that was aborted or has failed is not continued.
        drops_context: payload
            .text("status")
            .is_some_and(|status| status != "completed"),
        ..input
    }
}

fn add_context(hook: &Hook, text: &str) -> Value {
    if hook.event == Event::Stop {
        json!({"followup_message": text})
    } else {
        json!({"additional_context": text})
    }
}
