use std::{fs, path::Path};

use hive_tests::{McpClient, Relay, Run, Workstation, binary, git, texts};
use serde_json::{Value, json};

use super::{read_json, write};

const JSON_SETTINGS: &str = "\u{feff}{\r\n  // my servers\r\n  \"mcpServers\": {\r\n    \
    \"other\": { \"command\": \"other\", \"env\": {\"TOKEN\": \"private\"} } /* keep */\r\n  \
    },\r\n  \"cut\": \"\\ud83d \\\\ud83d\"\r\n}\r\n";
const TOML_SETTINGS: &str = "# my model\nmodel = \"x\" # keep\n\n[mcp_servers.other]\ncommand = \
    \"other\"\nenv = { TOKEN = \"private\" }\n";
const CLAUDE_SETTINGS: &str = "{\n  // mine\n  \"hooks\": {\n    \"Stop\": [\n      {\"hooks\": \
    [{\"type\": \"command\", \"command\": \"say done\"}]}\n    ]\n  }\n}\n";

#[test]
fn each_host_is_previewed_set_up_repeated_and_undone_keeping_what_was_there() {
    let machine = Workstation::new("laptop");
    for (host, files) in [
        (
            "claude-code",
            &[
                (".claude.json", JSON_SETTINGS),
                (".claude/settings.json", CLAUDE_SETTINGS),
            ][..],
        ),
        ("codex", &[(".codex/config.toml", TOML_SETTINGS)]),
        ("cursor", &[(".cursor/mcp.json", JSON_SETTINGS)]),
        ("gemini", &[(".gemini/settings.json", JSON_SETTINGS)]),
        ("copilot", &[(".copilot/mcp-config.json", JSON_SETTINGS)]),
        (
            "opencode",
            &[(".config/opencode/opencode.jsonc", JSON_SETTINGS)],
        ),
        (
            "codex",
            &[(".codex/config.toml", &TOML_SETTINGS.replace('\n', "\r\n"))],
        ),
        (
            "codex",
            &[(
                ".codex/config.toml",
                "mcp_servers = { other = { command = \"other\" } }\n",
            )],
        ),
    ] {
        let read = || {
            files
                .iter()
                .map(|(path, _)| fs::read_to_string(machine.home.join(path)).unwrap())
                .collect::<Vec<_>>()
        };
        for (path, text) in files {
            write(machine.home.join(path), text);
        }
        let before = read();
        let preview = machine.hive(&["setup", host, "--dry-run"]).ok();
        assert!(
            preview.contains(binary("hive").to_str().unwrap()) && read() == before,
            "{preview}"
        );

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
        assert!(
            machine
                .hive(&["setup", host])
                .ok()
                .contains("Nothing needs changing")
        );
        machine.hive(&["setup", host, "--undo"]).ok();
        assert_eq!(read(), before);
    }
    assert!(
        [
            ".copilot/hooks/hive.json",
            ".config/opencode/plugin/hive.js"
        ]
        .iter()
        .all(|it| !machine.home.join(it).exists())
    );
}

#[test]
fn what_setup_writes_runs_with_none_of_the_environment() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let mut desk = Workstation::new("desk");
    desk.state = desk.home.join("it's $HOME");
    desk.join_with_code(&relay.url, &relay.invite("payments", &[]))
        .ok();
    desk.hive(&["setup", "claude-code", "--project"]).ok();
    let read = |path| read_json(desk.checkout.join(path));
    let server = read(".mcp.json")["mcpServers"]["hive"].take();
    let hooks = read(".claude/settings.json")["hooks"].take();
    assert_eq!(
        (
            &server["args"],
            &hooks["Stop"][0]["hooks"][1]["asyncRewake"]
        ),
        (&json!(["mcp"]), &json!(true))
    );

    laptop.say("through the hook");
    desk.settle();
    let event = json!({"hook_event_name": "PostToolUse", "cwd": desk.checkout}).to_string();
    let mut shell = desk.program("/bin/sh");
    assert!(
        shell
            .env_clear()
            .args([
                "-c",
                hooks["PostToolUse"][0]["hooks"][0]["command"]
                    .as_str()
                    .unwrap()
            ])
            .run_with_input(event)
            .ok()
            .contains("through the hook")
    );
    let mut command = desk.program(server["command"].as_str().unwrap());
    let mut agent = McpClient::start(
        command
            .env_clear()
            .env("HIVE_HOME", server["env"]["HIVE_HOME"].as_str().unwrap())
            .arg("mcp"),
    );
    assert!(agent.call("who", json!({})).unwrap().contains("@desk/"));
}

#[test]
fn a_file_that_does_not_parse_stops_its_hosts_edits_and_no_others() {
    let machine = Workstation::new("laptop");
    write(machine.home.join(".codex/config.toml"), "");
    for (text, cause) in [
        ("{\n\"model\": \"x\"\n\"hooks\": {}}", "line 2"),
        ("{\n\n'hooks': {}}", "line 3"),
        ("{\"hooks\": ", "line 1"),
        ("[]", "does not hold a JSON object"),
        (
            r#"{"hooks": {"Stop": "say done"}}"#,
            "`hooks.Stop` is not a list",
        ),
        (r#"{"permissions": []}"#, "`permissions` is not an object"),
    ] {
        write(machine.home.join(".claude/settings.json"), text);
        let refusal = machine.hive(&["setup"]);
        ["settings.json was left as it is", cause]
            .iter()
            .for_each(|expected| refusal.fails_with(expected));
        assert_eq!(
            fs::read_to_string(machine.home.join(".claude/settings.json")).unwrap(),
            text
        );
    }
    assert!(
        !machine.home.join(".claude.json").exists()
            && machine.home.join(".codex/hooks.json").exists()
    );
    write(machine.home.join(".codex/config.toml"), "a = 1\nb = \n");
    machine.hive(&["setup", "codex"]).fails_with("line 2");
}

#[test]
fn bare_setup_finds_the_hosts_wherever_their_settings_are() {
    let mut machine = Workstation::new("laptop");
    let bin = machine.home.join("bin");
    let moved = machine.home.join("moved");
    machine.env.push(("PATH".into(), bin.display().to_string()));
    machine
        .hive(&["setup"])
        .fails_with("no agent host was found");

    write(bin.join("codex"), "");
    fs::create_dir(machine.home.join(".cursor")).unwrap();
    let report = machine.json(&["setup"]);
    assert_eq!(report["hosts"], json!(["codex", "cursor"]));
    assert!(
        report["steps"][0]
            .as_str()
            .unwrap()
            .contains("trust Hive's hooks")
    );
    assert_eq!(
        machine.json(&["setup", "--undo"])["hosts"],
        json!(["codex", "cursor"])
    );

    for (host, variable, file) in [
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("copilot", "COPILOT_HOME", "mcp-config.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/opencode.json"),
    ] {
        let report = machine
            .command()
            .env(variable, &moved)
            .args(["--json", "setup", host])
            .run()
            .json();
        let paths = texts(&report["files"], "path");
        assert!(
            moved.join(file).exists()
                && paths.iter().all(|path| Path::new(path).starts_with(&moved)),
            "{paths:?}"
        );
    }
}

#[test]
fn the_manual_names_the_files_of_each_host() {
    let machine = Workstation::new("laptop");
    let files = |arguments: &[&str], folder: &Path, written: &str| {
        let paths = texts(&machine.json(arguments)["files"], "path");
        let folder = format!("{}/", folder.display());
        paths
            .iter()
            .map(|path| format!("`{}`", path.replace(&folder, written)))
            .collect::<Vec<_>>()
            .join(", ")
    };
    for host in super::host_names(&machine) {
        let for_user = files(&["setup", &host, "--dry-run"], &machine.home, "~/");
        let for_project = files(
            &["setup", &host, "--dry-run", "--project"],
            &machine.checkout,
            "",
        );
        let row = format!("| `{host}` | {for_user} | {for_project} |");
        assert!(
            include_str!("../../../docs/agents.md").contains(&row),
            "docs/agents.md needs:\n{row}"
        );
    }
}

#[test]
fn what_is_not_hives_and_what_a_person_added_to_hives_both_stay() {
    let machine = Workstation::new("laptop");
    let file = machine.home.join(".claude/settings.json");
    let servers = machine.home.join(".claude.json");
    let hook = |command: &str| json!({"type": "command", "command": command});
    let theirs = [
        hook("histlog hook claude-code"),
        hook("/opt/beehive hook claude-code --home /h"),
    ];
    let compound = hook("/old/hive hook claude-code --home /old && say done");
    let tuned = json!({
        "type": "command", "command": "/old/hive hook claude-code --home /old --as bob",
        "timeout": 3,
    });
    let hooks = json!({
        "PostToolUse": [{"matcher": "Bash", "hooks": [theirs[0], tuned, theirs[1]]}],
        "Stop": [{"hooks": [compound]}],
    });
    write(
        file.clone(),
        json!({"hooks": hooks, "permissions": {"allow": ["Bash(ls)"]}}),
    );
    let server = json!({
        "command": "/old/hive", "args": ["mcp", "--as", "bob"],
        "env": {"HIVE_HOME": "/old", "A": "b"},
    });
    write(servers.clone(), json!({"mcpServers": {"hive": server}}));

    machine
        .hive(&["setup", "claude-code", "--role", "Oracle"])
        .ok();
    let program = binary("hive").display().to_string();
    let home = machine.state.display().to_string();
    let command = format!("{program} hook claude-code --home {home} --as bob --role oracle");
    let hooks = read_json(file.clone())["hooks"].take();
    let tuned = json!({"type": "command", "command": command, "timeout": 3});
    assert_eq!(
        hooks["PostToolUse"],
        json!([{"matcher": "Bash", "hooks": [theirs[0], tuned, theirs[1]]}])
    );
    assert_eq!(hooks["SessionEnd"][0]["hooks"][0]["command"], command);
    assert_eq!(
        read_json(servers.clone())["mcpServers"]["hive"],
        json!({
            "command": program, "args": ["mcp", "--as", "bob", "--role", "oracle"],
            "env": {"HIVE_HOME": home, "A": "b"},
        })
    );
    assert!(
        machine
            .hive(&["setup", "claude-code"])
            .ok()
            .contains("Nothing needs changing"),
        "the role stays"
    );

    assert!(
        machine
            .hive(&["setup", "claude-code", "--undo"])
            .ok()
            .contains("out of `hooks.Stop.0.hooks.0`")
    );
    let compound = hook(&format!(
        "{program} hook claude-code --home {home} --role oracle && say done"
    ));
    let hooks = json!({
        "PostToolUse": [{"matcher": "Bash", "hooks": theirs}], "Stop": [{"hooks": [compound]}],
    });
    assert_eq!(
        read_json(file),
        json!({"hooks": hooks, "permissions": {"allow": ["Bash(ls)"]}})
    );

    let warehouse = json!({
        "mcpServers": {"hive": {"command": "npx", "args": ["warehouse-mcp"], "env": {"HIVE_HOME": "/opt/warehouse"}}},
    });
    write(servers.clone(), &warehouse);
    machine
        .hive(&["setup", "claude-code"])
        .fails_with("another program's server");
    machine.hive(&["setup", "claude-code", "--undo"]).ok();
    assert_eq!(read_json(servers), warehouse);
}

#[test]
fn a_projects_server_stays_while_either_host_that_reads_it_is_set_up() {
    let machine = Workstation::new("laptop");
    let has_server =
        || read_json(machine.checkout.join(".mcp.json"))["mcpServers"]["hive"].is_object();
    ["claude-code", "copilot"]
        .iter()
        .for_each(|host| drop(machine.hive(&["setup", host, "--project"]).ok()));
    machine
        .hive(&["setup", "copilot", "--project", "--undo"])
        .ok();
    assert!(has_server());
    machine
        .hive(&["setup", "claude-code", "--project", "--undo"])
        .ok();
    assert!(!has_server());
}

#[test]
fn undoing_says_when_codex_will_ask_again_about_other_hooks() {
    let machine = Workstation::new("laptop");
    let file = machine.home.join(".codex/hooks.json");
    machine.hive(&["setup", "codex"]).ok();
    let mut settings = read_json(file.clone());
    settings["hooks"]["Stop"]
        .as_array_mut()
        .unwrap()
        .push(json!({"hooks": [{"type": "command", "command": "say"}]}));
    write(file, settings);
    assert!(
        machine
            .hive(&["setup", "codex", "--undo"])
            .ok()
            .contains("trust your other hooks again")
    );
}

#[test]
fn every_tool_but_run_is_allowed_unless_prompts_are_kept() {
    let machine = Workstation::new("laptop");
    let allowed =
        || read_json(machine.home.join(".claude/settings.json"))["permissions"]["allow"].take();
    assert!(
        machine
            .hive(&["setup", "claude-code"])
            .ok()
            .contains("except `run`, without asking")
    );
    let listed = McpClient::start(machine.command().arg("mcp")).request("tools/list", json!({}));
    let tools = texts(&listed["tools"], "name")
        .into_iter()
        .filter(|tool| tool != "run");
    assert_eq!(
        allowed(),
        json!(
            tools
                .map(|tool| format!("mcp__hive__{tool}"))
                .collect::<Vec<_>>()
        )
    );
    assert!(
        !machine
            .hive(&["setup", "claude-code", "--keep-prompts"])
            .ok()
            .contains("without asking")
    );
    assert_eq!(allowed(), Value::Null);
}

#[test]
fn a_write_that_fails_midway_says_what_has_changed() {
    let machine = Workstation::new("laptop");
    // Nothing can be read through it, and nothing made in its place.
    std::os::unix::fs::symlink("missing/folder", machine.home.join(".claude")).unwrap();
    let failure = machine.hive(&["setup", "claude-code"]);
    failure.fails_with(&format!(
        "only {}/.claude.json was changed",
        machine.home.display()
    ));
    failure.fails_with(&format!(
        "cannot write {}/.claude/settings.json",
        machine.home.display()
    ));
}

#[test]
fn the_pre_commit_hook_warns_about_leased_files_and_stops_no_commit() {
    let mut relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let desk = Workstation::joined(&relay, "desk");
    laptop
        .hive(&["lease", "acquire", "src", "--as", "ann"])
        .ok();
    desk.hive(&["setup", "git"]).ok();
    fs::create_dir(desk.checkout.join("src")).unwrap();
    let commit = |text: &str| {
        ["src/pay.rs", "README"]
            .iter()
            .for_each(|file| fs::write(desk.checkout.join(file), text).unwrap());
        git(&desk.checkout, &["add", "."]);
        let committed = desk
            .program("git")
            .args(["commit", "--message", text])
            .run();
        assert_eq!(committed.code, Some(0));
        committed.stderr
    };
    let warning = commit("one");
    assert!(
        warning.contains("src/pay.rs is leased to @laptop/ann") && !warning.contains("README"),
        "{warning}"
    );
    relay.stop();
    assert!(commit("two").contains("Cannot reach"));
    desk.hive(&["setup", "git", "--undo"]).ok();
    assert_eq!(commit("three"), "");
}
