use std::fs;

use hive_tests::{Relay, Run, Workstation, git, write_file};
use serde_json::json;

use super::{accept_services, contents};

const HOSTS: [&str; 6] = [
    "claude-code",
    "codex",
    "copilot",
    "cursor",
    "gemini",
    "opencode",
];

#[test]
fn every_setup_is_undone_from_any_folder_and_the_users_own_settings_stay() {
    let relay = Relay::start();
    let mut laptop = Workstation::new("laptop");
    laptop.state = hive_tests::scratch().keep();
    let unlinked = laptop.home.join("src/other");
    git(&laptop.home, &["init", "--quiet", "src/other"]);
    write_file(
        &laptop.home,
        ".claude/settings.json",
        "{\n  \"model\": \"opus\"\n}\n",
    );
    write_file(
        &laptop.home,
        ".codex/config.toml",
        "# mine\nmodel = \"o3\"\n",
    );
    write_file(&laptop.home, ".cursor/mcp.json", "{}\n");
    write_file(&unlinked, ".git/hooks/pre-commit", "#!/bin/sh\nmake lint\n");
    accept_services(&mut laptop);
    let before = contents(&laptop.home);

    let laptop = laptop.join(&relay, &relay.url);
    for host in HOSTS {
        laptop.hive(&["setup", host, "--role", "coder"]).ok();
        laptop.hive(&["setup", host, "--project"]).ok();
    }
    laptop.hive(&["setup", "git"]).ok();
    for arguments in [&["setup", "git"][..], &["setup", "codex", "--project"]] {
        laptop
            .command()
            .current_dir(&unlinked)
            .args(arguments)
            .run()
            .ok();
    }
    for (variable, host) in [
        ("CODEX_HOME", "codex"),
        ("CLAUDE_CONFIG_DIR", "claude-code"),
    ] {
        let moved = laptop.home.join("moved").join(host);
        laptop
            .command()
            .env(variable, moved)
            .args(["setup", host])
            .run()
            .ok();
    }
    laptop.hive(&["service", "install"]).ok();
    assert!(laptop.connector_pid().is_some());

    let uninstall = || {
        laptop
            .command()
            .current_dir("/")
            .args(["uninstall", "--json"])
            .run()
            .json()
    };
    assert!(uninstall()["files"].as_array().unwrap().len() > 20);
    let after = contents(&laptop.home);
    let differing: Vec<_> = before
        .keys()
        .chain(after.keys())
        .filter(|path| before.get(*path) != after.get(*path))
        .map(|path| (path, fs::read_to_string(path).ok()))
        .collect();
    assert_eq!(differing, []);
    assert_eq!(
        laptop.json(&["status", "--no-autostart"])["connector"]["running"],
        false
    );
    assert_eq!(uninstall()["files"], json!([]));
    laptop.hive(&["uninstall", "--purge"]).ok();
    assert!(!laptop.state.exists());
}

#[test]
fn setups_that_were_not_recorded_are_found_and_those_of_another_home_stay() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let in_second_home = |arguments: &[&str]| {
        laptop
            .command()
            .env("HIVE_HOME", laptop.home.join("second"))
            .env("HIVE_NO_AUTOSTART", "1")
            .args(arguments)
            .run()
            .ok()
    };
    in_second_home(&[
        "join",
        &relay.url,
        &relay.invite("other", &[]),
        "--name",
        "second",
    ]);
    in_second_home(&["setup", "codex"]);
    in_second_home(&["setup", "git"]);
    let files = [
        laptop.home.join(".codex/hooks.json"),
        laptop.checkout.join(".git/hooks/pre-commit"),
    ];
    let read = || files.clone().map(|file| fs::read_to_string(file).unwrap());
    let theirs = read();

    laptop.hive(&["setup", "codex"]).ok();
    laptop.hive(&["setup", "gemini", "--project"]).ok();
    fs::remove_file(laptop.state.join("setups.json")).unwrap();
    laptop
        .command()
        .current_dir("/")
        .arg("uninstall")
        .run()
        .ok();
    assert_eq!(read(), theirs);
    let project = fs::read_to_string(laptop.checkout.join(".gemini/settings.json"));
    assert!(!project.unwrap_or_default().contains("hive"));
}

#[test]
fn project_settings_that_came_with_the_checkout_stay() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let teammates = json!({"mcpServers": {"hive": {
        "command": "/Users/ann/bin/hive", "args": ["mcp"], "env": {"HIVE_HOME": "/Users/ann/hive"},
    }}});
    let by_hand = json!({"mcpServers": {"hive": {"command": "hive", "args": ["mcp"]}}});
    write_file(&laptop.checkout, ".mcp.json", teammates.to_string());
    write_file(&laptop.checkout, ".cursor/mcp.json", by_hand.to_string());
    let before = contents(&laptop.checkout);
    assert_eq!(laptop.json(&["uninstall"])["files"], json!([]));
    assert!(contents(&laptop.checkout) == before);
}

#[test]
fn a_home_is_the_same_however_its_path_is_spelt() {
    let relay = Relay::start();
    let mut laptop = Workstation::new("laptop");
    laptop.state = hive_tests::scratch().keep();
    accept_services(&mut laptop);
    let laptop = laptop.join(&relay, &relay.url);
    laptop.hive(&["setup", "git"]).ok();
    let service = laptop.json(&["service", "install"]);

    let link = laptop.home.join("link");
    std::os::unix::fs::symlink(&laptop.state, &link).unwrap();
    let removal = laptop
        .command()
        .env("HIVE_HOME", link)
        .args(["uninstall", "--json"])
        .run()
        .json();
    assert!(
        service
            .to_string()
            .contains(removal["service"].as_str().unwrap())
    );
    assert!(!laptop.checkout.join(".git/hooks/pre-commit").exists());
    laptop.hive(&["uninstall", "--purge"]).ok();
}

#[test]
fn on_a_machine_that_never_had_hive_it_changes_nothing() {
    let laptop = Workstation::new("laptop");
    write_file(&laptop.state, "config.toml", "another program's");
    write_file(&laptop.home, ".claude.json", "{ broken");
    let before = contents(&laptop.home);
    laptop.hive(&["uninstall", "--purge"]).ok();
    assert!(contents(&laptop.home) == before);
}
