use std::{fs, path::Path};

use hive_tests::{McpClient, Relay, Run, Workstation};
use serde_json::{Value, json};

fn plugin_file(name: &str) -> Value {
    let file = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../plugin")
        .join(name);
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

#[test]
fn it_has_the_hooks_that_setup_writes_and_the_programs_version() {
    let laptop = Workstation::new("laptop");
    for (host, settings, manifest) in [
        (
            "claude-code",
            ".claude/settings.json",
            ".claude-plugin/plugin.json",
        ),
        ("codex", ".codex/hooks.json", ".codex-plugin/plugin.json"),
    ] {
        laptop.hive(&["setup", host]).ok();
        let written = fs::read_to_string(laptop.home.join(settings))
            .unwrap()
            .replace(&*laptop.binary.to_string_lossy(), "hive")
            .replace(&format!("--home {}", laptop.state.display()), "--plugin")
            .replace("mcp__hive__", "mcp__plugin_hive_hive__");
        let written: Value = serde_json::from_str(&written).unwrap();
        let manifest = plugin_file(manifest);
        assert_eq!(
            plugin_file(manifest["hooks"].as_str().unwrap())["hooks"],
            written["hooks"]
        );
        assert_eq!(manifest["version"], env!("CARGO_PKG_VERSION"));
    }
}

#[test]
fn its_hook_and_server_do_nothing_where_setup_has_added_the_same() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    // A start then always has something to show.
    laptop.hive(&["note", "set", "plan", "Refunds first"]).ok();
    laptop.settle();
    let are_active = || {
        let start = json!({
            "hook_event_name": "SessionStart", "session_id": uuid::Uuid::new_v4(), "cwd": laptop.checkout,
        });
        let hook = laptop
            .command()
            .args(["hook", "claude-code", "--plugin"])
            .run_with_input(start.to_string());
        let mut server = McpClient::start_as(
            laptop.command().args(["mcp", "--plugin"]),
            "claude-code",
            None,
        );
        let tools = server.request("tools/list", json!({})).to_string();
        [hook.ok().contains("Hive vault"), tools.contains("inbox")]
    };
    laptop.hive(&["setup", "codex"]).ok();
    assert_eq!(are_active(), [true; 2]);
    for scope in [&[][..], &["--project"]] {
        laptop
            .hive(&[&["setup", "claude-code"], scope].concat())
            .ok();
        assert_eq!(are_active(), [false; 2]);
        laptop
            .hive(&[&["setup", "claude-code", "--undo"], scope].concat())
            .ok();
        assert_eq!(are_active(), [true; 2]);
    }

    laptop.hive(&["setup", "claude-code", "--project"]).ok();
    for file in [".mcp.json", ".claude/settings.json"].map(|it| laptop.checkout.join(it)) {
        let text = fs::read_to_string(&file).unwrap();
        fs::write(
            file,
            text.replace(&*laptop.binary.to_string_lossy(), "/Users/ann/hive"),
        )
        .unwrap();
    }
    assert_eq!(are_active(), [true; 2], "a teammate's program is not here");
}

#[test]
fn the_relays_wheel_asks_for_the_connector_of_its_own_version() {
    let wanted = format!("\"hive-connector=={}\"", env!("CARGO_PKG_VERSION"));
    assert!(include_str!("../../../relay/pyproject.toml").contains(&wanted));
}
