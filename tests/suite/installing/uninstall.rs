use std::fs;

use hive_tests::{Project, Relay, Run, VAULT, Workstation, git, texts, until, write_file};

use super::contents;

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
    fs::create_dir(laptop.home.join("bin")).unwrap();
    std::os::unix::fs::symlink("/usr/bin/true", laptop.home.join("bin/systemctl")).unwrap();
    laptop.env.push((
        "PATH".into(),
        format!("{}/bin:/usr/bin:/bin", laptop.home.display()),
    ));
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
    if cfg!(target_os = "linux") {
        laptop.hive(&["service", "install"]).ok();
    }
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
    assert_eq!(uninstall()["files"], serde_json::json!([]));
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
fn purging_sends_what_waits_leaves_and_removes_only_hives_files_and_posts() {
    let relay = Relay::start();
    let desk = relay.machine("desk");
    let mut laptop = Project::with_files(["a.txt"]).workstation(&relay, "laptop");
    let agent = laptop.bus.register("ann", "coder", &laptop.checkout);
    agent.post(Some("bob"), "a local post");
    desk.say("from the desk");
    until("it is on the bus", || !laptop.bus.inbound().is_empty());
    laptop.overlap(&[]);
    laptop.stop();
    laptop.hive(&["send", "last words"]).ok();
    write_file(&laptop.state, "notes.txt", "mine");

    let said = laptop.hive(&["uninstall", "--purge"]).ok();
    assert!(
        said.contains("holds others too") && said.contains("the way that you installed it"),
        "{said}"
    );
    assert!(texts(&desk.log(), "body").contains(&"last words".into()));
    assert!(!relay.cli(&["machines"]).ok().contains("laptop"));
    assert_eq!(
        Vec::from_iter(contents(&laptop.state).into_keys()),
        [laptop.state.join("notes.txt")]
    );
    assert_eq!(
        texts(&laptop.bus.registry()["scratchpad"], "message"),
        ["a local post"]
    );
}

#[test]
fn purging_loses_no_work_unless_it_is_forced() {
    let mut relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let worktree = laptop.state.join("runs/worktrees/one");
    git(
        &laptop.checkout,
        &["worktree", "add", "--quiet", &worktree.to_string_lossy()],
    );
    write_file(&worktree, "draft.txt", "unsaved");
    laptop
        .hive(&["uninstall", "--purge"])
        .fails_with("not committed");
    assert!(relay.cli(&["machines"]).ok().contains(VAULT));
    hive_tests::commit_all(&worktree);

    relay.stop();
    laptop.hive(&["send", "unsent"]).ok();
    laptop
        .hive(&["uninstall", "--purge", "--timeout", "1s"])
        .fails_with("--force");
    assert_eq!(laptop.json(&["status"])["queued"], 1);
    let said = laptop
        .hive(&["uninstall", "--purge", "--force", "--timeout", "1s"])
        .ok();
    assert!(
        said.contains("hive-relay revoke laptop") && !laptop.state.exists(),
        "{said}"
    );
    assert_eq!(
        git(&laptop.checkout, &["worktree", "list"]).lines().count(),
        1
    );
    assert_eq!(git(&laptop.checkout, &["show", "one:draft.txt"]), "unsaved");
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
