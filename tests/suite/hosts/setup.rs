use std::fs;

use hive_tests::{McpClient, Relay, Run, Workstation, binary, git};
use serde_json::{Value, json};

const JSON_SETTINGS: &str = "\u{feff}{\r\n  // my servers\r\n  \"mcpServers\": {\r\n    \"other\": { \"command\": \"other\", \"env\": {\"TOKEN\": \"private\"} } /* keep */\r\n  },\r\n  \"theme\": \"dark\"\r\n}\r\n";
const TOML_SETTINGS: &str =
    "# my model\nmodel = \"x\" # keep\n\n[mcp_servers.other]\ncommand = \"other\"\nenv = { TOKEN = \"private\" }\n";
const CLAUDE_SETTINGS: &str = "{\n  // mine\n  \"hooks\": {\n    \"Stop\": [\n      {\"hooks\": [{\"type\": \"command\", \"command\": \"say done\"}]}\n    ]\n  }\n}\n";

#[test]
fn each_host_is_previewed_set_up_repeated_and_undone_keeping_what_was_there() {
    let machine = Workstation::new("laptop");
    for (host, files) in [
        ("claude-code", &[(".claude.json", JSON_SETTINGS), (".claude/settings.json", CLAUDE_SETTINGS)][..]),
        ("codex", &[(".codex/config.toml", TOML_SETTINGS)]),
        ("cursor", &[(".cursor/mcp.json", JSON_SETTINGS)]),
        ("gemini", &[(".gemini/settings.json", JSON_SETTINGS)]),
    ] {
        let read =
            || files.iter().map(|(path, _)| fs::read_to_string(machine.home.join(path)).unwrap()).collect::<Vec<_>>();
        for (path, text) in files {
            fs::create_dir_all(machine.home.join(path).parent().unwrap()).unwrap();
            fs::write(machine.home.join(path), text).unwrap();
        }
        let before = read();
        let preview = machine.hive(&["setup", host, "--dry-run"]).ok();
        assert!(preview.contains(binary("hive").to_str().unwrap()) && read() == before, "{preview}");

        machine.hive(&["setup", host]).ok();
        for (old, new) in before.iter().zip(read()) {
            assert!(new.contains(machine.state.to_str().unwrap()), "{new}");
            assert!(
                ["// m", "# m", "keep", "private", "say done", "\u{feff}"]
                    .iter()
                    .all(|kept| new.contains(kept) == old.contains(kept)),
                "{new}"
            );
        }
        assert!(machine.hive(&["setup", host]).ok().contains("Nothing needs changing"));
        machine.hive(&["setup", host, "--undo"]).ok();
        assert_eq!(read(), before);
    }
}

#[test]
fn what_setup_writes_runs_with_none_of_the_environment() {
    let relay = Relay::start();
    let (laptop, mut desk) = (relay.machine("laptop"), Workstation::new("desk"));
    desk.state = desk.home.join("it's $HOME");
    desk.hive(&["join", &relay.url, &relay.invite("payments", &[]), "--name", "desk"]).ok();
    desk.hive(&["setup", "claude-code", "--project"]).ok();
    let read = |path| serde_json::from_str::<Value>(&fs::read_to_string(desk.checkout.join(path)).unwrap()).unwrap();
    let (server, hooks) =
        (read(".mcp.json")["mcpServers"]["hive"].take(), read(".claude/settings.json")["hooks"].take());
    assert_eq!((&server["args"], &hooks["Stop"][0]["hooks"][1]["asyncRewake"]), (&json!(["mcp"]), &json!(true)));

    laptop.say("through the hook");
    desk.settle();
    let event = json!({"hook_event_name": "PostToolUse", "cwd": desk.checkout}).to_string();
    let mut shell = desk.program("/bin/sh");
    assert!(
        shell
            .env_clear()
            .args(["-c", hooks["PostToolUse"][0]["hooks"][0]["command"].as_str().unwrap()])
            .run_with_input(event)
            .ok()
            .contains("through the hook")
    );
    let mut command = desk.program(server["command"].as_str().unwrap());
    let mut agent =
        McpClient::start(command.env_clear().env("HIVE_HOME", server["env"]["HIVE_HOME"].as_str().unwrap()).arg("mcp"));
    assert!(agent.call("who", json!({})).unwrap().contains("@desk/"));
}

#[test]
fn a_file_that_does_not_parse_stops_every_edit() {
    let machine = Workstation::new("laptop");
    fs::create_dir(machine.home.join(".claude")).unwrap();
    fs::write(machine.home.join(".claude/settings.json"), "{\"hooks\": ").unwrap();
    machine.hive(&["setup", "claude-code"]).fails_with("settings.json was left as it is");
    assert!(!machine.home.join(".claude.json").exists());
}

#[test]
fn the_pre_commit_hook_warns_about_leased_files_and_stops_no_commit() {
    let mut relay = Relay::start();
    let (laptop, desk) = (Workstation::joined(&relay, "laptop"), Workstation::joined(&relay, "desk"));
    laptop.hive(&["lease", "acquire", "src", "--as", "ann"]).ok();
    desk.hive(&["setup", "git"]).ok();
    fs::create_dir(desk.checkout.join("src")).unwrap();
    let commit = |text: &str| {
        ["src/pay.rs", "README"].iter().for_each(|file| fs::write(desk.checkout.join(file), text).unwrap());
        git(&desk.checkout, &["add", "."]);
        let committed = desk.program("git").args(["commit", "--message", text]).run();
        assert_eq!(committed.code, Some(0));
        committed.stderr
    };
    let warning = commit("one");
    assert!(warning.contains("src/pay.rs is leased to @laptop/ann") && !warning.contains("README"), "{warning}");
    relay.stop();
    assert!(commit("two").contains("Cannot reach"));
    desk.hive(&["setup", "git", "--undo"]).ok();
    assert_eq!(commit("three"), "");
}
