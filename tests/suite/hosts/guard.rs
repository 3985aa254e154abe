//! The guard before an edit, and the radar's note of who made one.

use hive_tests::{Project, Relay, VAULT, Workstation, git, replace_line, until};
use serde_json::{Value, json};

use super::Host;

fn lease(holder: &Workstation, resource: &str, known_to: &Workstation) {
    holder
        .hive(&["lease", "acquire", resource, "--as", "ann"])
        .ok();
    until("the lease is known", || {
        known_to.overlap(&["."])["leases"]
            .to_string()
            .contains(resource)
    });
}

fn edit(path: impl AsRef<std::path::Path>) -> Value {
    json!({"tool_name": "Edit", "tool_input": {"file_path": path.as_ref()}})
}

/// What the hook prints, or null.
fn answer(host: &mut Host, event: &str, fields: Value) -> Value {
    let (output, code) = host.shell(&host.hook_line(event, fields));
    assert_eq!(code, 0);
    serde_json::from_str(&output).unwrap_or_default()
}

fn is_stopped(host: &mut Host, path: &str) -> bool {
    answer(host, "PreToolUse", edit(path))["hookSpecificOutput"]["permissionDecision"] == "deny"
}

#[test]
fn an_agent_is_warned_once_the_holder_is_told_and_it_is_counted() {
    let relay = Relay::start();
    let [laptop, desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    lease(&laptop, "src", &desk);
    let mut host = Host::start(&desk);
    assert_eq!(host.hook("PreToolUse", edit("README.md")), None);
    let output = answer(
        &mut host,
        "PreToolUse",
        edit(desk.checkout.join("src/new/a.rs")),
    );
    let output = &output["hookSpecificOutput"];
    assert!(
        output["additionalContext"]
            .as_str()
            .unwrap()
            .contains("src/new/a.rs is leased to @laptop/ann")
    );
    assert!(
        output["permissionDecision"].is_null(),
        "the host's own question stays"
    );
    assert_eq!(host.hook("PreToolUse", edit("src/new/a.rs")), None);

    assert_eq!(
        laptop.receive("ann", 1),
        ["Hive's guard: this worker is editing src/new/a.rs, under your lease on src."]
    );
    until("it is counted", || {
        laptop.json(&["friction"])["totals"]["edit_under_lease"] == 1
    });

    // A link from before the guard never chose to share the names of files.
    let config = desk.state.join("config.toml");
    let older = std::fs::read_to_string(&config)
        .unwrap()
        .replace("guard = \"warn\"", "");
    std::fs::write(config, older).unwrap();
    assert!(host.hook("PreToolUse", edit("src/private.rs")).is_some());
    assert!(laptop.receive("ann", 1)[0].contains("is editing a file, under"));

    desk.hive(&["link", VAULT, "--guard", "off"]).ok();
    assert_eq!(host.hook("PreToolUse", edit("src/b.rs")), None);
}

#[test]
fn deny_stops_every_spelling_of_a_leased_path_and_nothing_else() {
    let relay = Relay::start();
    let [laptop, desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    desk.hive(&["link", VAULT, "--guard", "deny"]).ok();
    let mut host = Host::start(&desk);
    desk.hive(&["lease", "acquire", "mine", "--as", &host.worker()])
        .ok();
    for resource in ["src", "docs/**/*.md", "app/[id]/*.tsx"] {
        lease(&laptop, resource, &desk);
    }
    std::fs::create_dir(desk.checkout.join("src")).unwrap();
    std::os::unix::fs::symlink("src", desk.checkout.join("alias")).unwrap();
    git(&desk.checkout, &["worktree", "add", "--quiet", "../second"]);
    for path in [
        "src/a.rs",
        "src/a.rs",
        "SRC/a.rs",
        "alias/a.rs",
        "x/../src/a.rs",
        "../second/src/a.rs",
        "docs/a/b.md",
        "app/[id]/page.tsx",
    ] {
        assert!(is_stopped(&mut host, path), "{path}");
    }
    for path in [
        "src2/a.rs",
        "docs/a/b.png",
        "mine/a.rs",
        "/tmp/src/a.rs",
        "../src/a.rs",
        "",
    ] {
        assert_eq!(host.hook("PreToolUse", edit(path)), None, "{path}");
    }
    let read = json!({"tool_name": "Read", "tool_input": {"file_path": "src/a.rs"}});
    assert_eq!(host.hook("PreToolUse", read), None);

    laptop
        .hive(&["lease", "release", "src", "--as", "ann"])
        .ok();
    until("the release is known", || {
        !is_stopped(&mut host, "src/a.rs")
    });
}

#[test]
fn without_the_relay_it_rules_from_a_recent_copy_and_in_doubt_lets_the_edit_through() {
    let mut relay = Relay::start();
    let [laptop, mut desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    desk.hive(&["link", VAULT, "--guard", "deny"]).ok();
    lease(&laptop, "src", &desk);
    relay.stop();
    desk.stop();
    let mut host = Host::start(&desk);
    assert!(is_stopped(&mut host, "src/a.rs"));

    let state = rusqlite::Connection::open(desk.state.join("state.db")).unwrap();
    let run = |sql| state.execute(sql, []).unwrap();
    run("update settings set value = value - 100000 where name like 'leases_copied_at%'");
    assert!(
        host.hook("PreToolUse", edit("src/b.rs"))
            .unwrap()
            .contains("let this edit through")
    );
    run("update leases set lease = json_set(lease, '$.expires_at', '2020-01-01T00:00:00Z')");
    assert_eq!(host.hook("PreToolUse", edit("src/c.rs")), None);
    run("update leases set lease = 'damaged'");
    assert_eq!(host.hook("PreToolUse", edit("src/d.rs")), None);
}

#[test]
fn each_host_is_stopped_in_its_own_words_and_otherwise_warned() {
    let relay = Relay::start();
    let [laptop, desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    lease(&laptop, "src", &desk);
    let patch =
        "*** Begin Patch\r\n*** Update File: free.rs\r\n*** Move to: src/a.rs\r\n*** End Patch";
    let tool =
        |name, input| json!({"tool_name": name, "tool_input": input, "conversation_id": "c"});
    let file = json!({"file_path": "src/a.rs"});
    let copilot =
        json!({"sessionId": "s", "toolName": "create", "toolArgs": r#"{"path": "src/a.rs"}"#});
    let hosts = [
        (
            "codex",
            ["PreToolUse", "PostToolUse"],
            tool("apply_patch", json!({"command": patch})),
            "/hookSpecificOutput/permissionDecision",
        ),
        (
            "copilot",
            ["preToolUse", "postToolUse"],
            copilot,
            "/permissionDecision",
        ),
        (
            "cursor",
            ["preToolUse", "postToolUse"],
            tool("Write", file.clone()),
            "/permission",
        ),
        (
            "gemini",
            ["BeforeTool", "AfterTool"],
            tool("replace", file),
            "/decision",
        ),
    ];
    for (name, events, fields, decision) in hosts {
        let mut host = Host::start(&desk);
        host.name = name;
        desk.hive(&["link", VAULT, "--guard", "warn"]).ok();
        let said = json!(events.map(|event| answer(&mut host, event, fields.clone())));
        assert_eq!(
            said.to_string().matches("src/a.rs is leased").count(),
            1,
            "{name}: {said}"
        );
        assert_eq!(said[0].pointer(decision), None);

        desk.hive(&["link", VAULT, "--guard", "deny"]).ok();
        let said = answer(&mut host, events[0], fields);
        assert_eq!(said.pointer(decision), Some(&json!("deny")), "{name}");
        assert!(said.to_string().contains("leased to @laptop/ann"), "{name}");
    }
}

#[test]
fn of_two_agents_in_a_worktree_the_one_that_edited_is_warned_and_named() {
    let relay = Relay::start();
    let project = Project::with_files(["a.txt", "b.txt"]);
    let [laptop, desk] = ["laptop", "desk"].map(|name| project.workstation(&relay, name));
    let mut hosts = [Host::start(&desk), Host::start(&desk)];
    for (host, path) in hosts.iter_mut().zip(["a.txt", "b.txt"]) {
        replace_line(&desk.checkout, path, 10, "theirs");
        host.hook("PostToolUse", edit(path));
    }
    desk.overlap(&[]);
    replace_line(&laptop.checkout, "a.txt", 10, "mine");
    let [editor, bystander] = &mut hosts;
    assert!(
        laptop.receive("ann", 1)[0].contains(&format!("a.txt, line 10, with {}", editor.address()))
    );
    let context = hive_tests::eventually("the editor is warned", || {
        editor.hook("PostToolUse", json!({}))
    });
    assert!(
        context.contains("a.txt, line 10, with @laptop"),
        "{context}"
    );
    assert_eq!(bystander.hook("PostToolUse", json!({})), None);
}
