//! Codex. Its terminals share one daemon, which `daemon.rs` deals with.

mod daemon;
mod trust;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{
    Conversations, Editing, Host, ToolNames, WakeMethod, Waking,
    event::{Event, Hook, HookInput},
    folder_in,
    settings::{ALLOWED_TOOLS, HookLayout, SERVER, Server, Setting, SettingsFile, Target, Values},
};
use crate::platform::process::Process;

const HOME_VARIABLE: &str = "CODEX_HOME";

pub const HOST: Host = Host {
    name: "codex",
    title: "Codex",
    program: "codex",
    user_folder,
    settings,
    remaining_step,
    hooks: &[
        Hook::showing("SessionStart", Event::Start),
        Hook::showing("UserPromptSubmit", Event::Prompt),
        Hook::before_tools("PreToolUse", "^apply_patch$"),
        Hook::showing("PostToolUse", Event::AfterTool),
        Hook::showing("Stop", Event::Stop),
        Hook::silent("SessionEnd", Event::End),
    ],
    read_input: HookInput::common,
    add_context,
    // Whatever its transcript holds stays in the conversation.
    context_kept_mark: Some(""),
    tools: ToolNames {
        hive_prefixes: &["mcp__hive__"],
        shell: "Bash",
        delegation: None,
    },
    editing: Editing {
        tools: &["apply_patch"],
        deny: Hook::nested_denial,
        takes_context: true,
    },
    conversations: Conversations {
        session_variable: Some("CODEX_SESSION_ID"),
        thread_variable: Some("CODEX_THREAD_ID"),
        sandbox_variable: Some("CODEX_SANDBOX_NETWORK_DISABLED"),
        mcp_client: "codex",
        session_key: Some("sessionId"),
        thread_key: Some("threadId"),
        opened_session: Some(daemon::opened_session),
        terminals: Some(daemon::terminals),
        ..Conversations::UNKNOWN
    },
    waking: Some(Waking {
        is_headless,
        method: WakeMethod::Request {
            is_busy: daemon::is_busy,
            start_turn: |idle_agent, hint| Box::pin(daemon::start_turn(idle_agent, hint)),
        },
    }),
};

fn user_folder(home: &Path) -> PathBuf {
    folder_in(HOME_VARIABLE, home.join(".codex"))
}

fn is_headless(process: Process) -> bool {
    process.has_subcommand(
        &["exec", "e", "review"],
        &["-p", "--profile", "-C", "--cd", "--add-dir", "resume"],
    )
}

fn hooks_file(target: &Target) -> PathBuf {
    target.file("hooks.json", ".codex/hooks.json")
}

fn settings(target: &Target) -> Vec<SettingsFile> {
    let server = Server {
        section: "mcp_servers",
        variables: &[HOME_VARIABLE],
        ..Server::usual()
    };
    let approval = |tool| {
        (
            vec![server.section, SERVER, "tools", tool, "approval_mode"],
            json!("approve"),
        )
    };
    let allowed = Setting::Allow(Values::Keys(ALLOWED_TOOLS.map(approval).into()));
    let hooks = HookLayout {
        step_after_moving: Some(
            "Start `codex` once and trust your other hooks again, since it knows them by position.",
        ),
        ..HookLayout::grouped(json!({"type": "command"}))
    };
    vec![
        SettingsFile::toml(
            target.file("config.toml", ".codex/config.toml"),
            vec![Setting::Server(server), allowed],
        ),
        SettingsFile::json(hooks_file(target), vec![Setting::Hooks(hooks)]),
    ]
}

/// Trusting a hook is a person's choice, so Hive only looks whether it was made. A changed hook
/// needs it again.
fn remaining_step(target: &Target, changed: &[&Path]) -> Option<&'static str> {
    let step = "Start `codex` once and trust Hive's hooks when it asks. Until then it skips them, \
        in `codex exec` too.";
    (changed.contains(&hooks_file(target).as_path()) || !trust::covers_hive(target)).then_some(step)
}

/// It drops context at a stop as invalid.
fn add_context(hook: &Hook, text: &str) -> Value {
    if hook.event == Event::Stop {
        json!({"decision": "block", "reason": text})
    } else {
        hook.nested_context(text)
    }
}
