//! OpenCode 1. It has no hooks, so the plugin in `opencode.js` runs Hive's for it.

use serde_json::json;

use super::{
    Conversations, Editing, Host, ToolNames, WakeMethod, Waking,
    event::{Event, Hook, HookInput},
    folder_in,
    settings::{Content, Server, Setting, SettingsFile, Target, Values},
};

pub const HOST: Host = Host {
    name: "opencode",
    title: "OpenCode",
    program: "opencode",
    user_folder: |home| folder_in("XDG_CONFIG_HOME", home.join(".config")).join("opencode"),
    settings,
    remaining_step: |_, _| None,
    hooks: &[
        Hook::silent("session.created", Event::Start),
        Hook::showing("chat.message", Event::Prompt),
        Hook::silent("tool.execute.before", Event::BeforeTool),
        Hook::showing("tool.execute.after", Event::AfterTool),
        Hook::silent("session.idle", Event::Stop),
        Hook::silent("session.deleted", Event::End),
    ],
    read_input: HookInput::common,
    add_context: |_, text| json!({"context": text}),
    context_kept_mark: None,
    tools: ToolNames {
        hive_prefixes: &["hive_"],
        shell: "bash",
        delegation: None,
    },
    editing: Editing {
        tools: &["edit", "write", "apply_patch"],
        deny: |_, reason| json!({"denial": reason}),
        takes_context: false,
    },
    conversations: Conversations {
        session_variable: Some("HIVE_OPENCODE_SESSION"),
        thread_variable: Some("HIVE_OPENCODE_THREAD"),
        mcp_client: "opencode",
        ..Conversations::UNKNOWN
    },
    waking: Some(Waking {
        is_headless: |process| process.has_subcommand(&["run"], &["--agent", "--prompt"]),
        method: WakeMethod::ExitCode,
    }),
};

fn settings(target: &Target) -> Vec<SettingsFile> {
    let server = Server {
        section: "mcp",
        arguments_key: None,
        environment_key: "environment",
        fields: vec![("type", json!("local"))],
        ..Server::usual()
    };
    // It allows every tool unless it is told otherwise.
    let all_but_run = Setting::Ask(Values::Keys(vec![(
        vec!["permission", "hive_run"],
        json!("ask"),
    )]));
    let commented = target.file("opencode.jsonc", "opencode.jsonc");
    vec![
        SettingsFile::json(
            if commented.exists() {
                commented
            } else {
                commented.with_extension("json")
            },
            vec![Setting::Server(server), all_but_run],
        ),
        SettingsFile {
            path: target.file("plugin/hive.js", ".opencode/plugin/hive.js"),
            content: Content::Plugin(include_str!("opencode.js")),
        },
    ]
}
