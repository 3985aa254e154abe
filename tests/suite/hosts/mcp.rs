use hive_tests::{McpClient, Relay, Run, VAULT, Workstation, binary, texts, until};
use serde_json::json;

fn agent(workstation: &Workstation, worker: &str) -> McpClient {
    McpClient::start(workstation.command().args(["mcp", "--as", worker]))
}

fn id_in(text: &str) -> String {
    text.split([' ', ',', '.', ']'])
        .find(|word| word.parse::<uuid::Uuid>().is_ok())
        .unwrap()
        .into()
}

#[test]
fn two_agents_coordinate_through_every_tool() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let desk = Workstation::joined(&relay, "desk");
    let mut ann = agent(&laptop, "ann");
    let mut bob = agent(&desk, "bob");
    assert!(
        ann.info["instructions"]
            .as_str()
            .unwrap()
            .contains("@laptop/ann")
    );
    let roster = bob
        .call("who", json!({"role": "Tester", "status": "free"}))
        .unwrap();
    assert!(
        roster
            .lines()
            .any(|line| line.split_whitespace().take(4).eq([
                "@desk/bob",
                "tester",
                "free",
                "main"
            ])),
        "{roster}"
    );

    let sent = id_in(
        &ann.call("send", json!({"text": "can you test?", "to": "@*/tester"}))
            .unwrap(),
    );
    assert!(
        bob.call("inbox", json!({"wait_seconds": 50}))
            .unwrap()
            .contains("]\ncan you test?\n[end hive")
    );
    bob.call(
        "send",
        json!({"text": "yes", "to": "@laptop/ann", "reply_to": sent}),
    )
    .unwrap();
    until("ann sees it read", || {
        ann.call("log", json!({"id": sent}))
            .unwrap()
            .contains("read by @desk/bob")
    });
    assert_eq!(
        bob.call("log", json!({"thread": sent}))
            .unwrap()
            .matches("[end hive")
            .count(),
        2
    );

    ann.call("lease", json!({"action": "acquire", "resource": "src"}))
        .unwrap();
    assert!(
        bob.call(
            "lease",
            json!({"action": "acquire", "resource": "src/pay.rs"})
        )
        .unwrap_err()
        .contains("@laptop/ann")
    );
    let offer = id_in(
        &ann.call(
            "handoff",
            json!({"action": "offer", "to": "@*/tester", "text": "over to you", "leases": ["src"]}),
        )
        .unwrap(),
    );
    assert!(
        bob.call("inbox", json!({"wait_seconds": 50}))
            .unwrap()
            .contains(&format!("handoff accept {offer}"))
    );
    assert!(
        bob.call("handoff", json!({"action": "accept", "id": offer}))
            .unwrap()
            .contains("accepted")
    );
    assert!(
        ann.call("lease", json!({"action": "list"}))
            .unwrap()
            .contains("@desk/bob")
    );

    ann.call(
        "note",
        json!({"action": "set", "name": "money", "text": "integer cents", "type": "decision"}),
    )
    .unwrap();
    until("bob has the note", || {
        bob.call("note", json!({"action": "get", "name": "money"}))
            .is_ok_and(|note| note.contains("integer cents"))
    });
    assert!(
        ann.call("friction", json!({}))
            .unwrap()
            .contains("claim_refused")
    );
    bob.close();
    until("bob has gone", || {
        texts(&laptop.json(&["who"])["workers"], "worker") == ["ann"]
    });
}

#[test]
fn answers_are_paged_and_mistakes_are_explained() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let desk = Workstation::new("desk");
    let mut bob = agent(&desk, "bob");
    assert!(
        bob.call("inbox", json!({}))
            .unwrap_err()
            .contains("hive join")
    );
    desk.join_with_code(&relay.url, &relay.invite(VAULT, &[]))
        .ok();
    for (tool, arguments, cause) in [
        (
            "send",
            json!({"text": "x", "recipient": "@laptop"}),
            "unknown field `recipient`",
        ),
        ("send", json!({}), "`text`"),
        ("lease", json!({"action": "steal"}), "acquire"),
        (
            "note",
            json!({"action": "get", "name": "missing"}),
            "no note named",
        ),
    ] {
        assert!(
            bob.call(tool, arguments).unwrap_err().contains(cause),
            "{cause}"
        );
    }

    laptop.append(
        (0..25)
            .map(|n| json!({"key": n.to_string(), "worker": "w", "body": format!("<{n}>")}))
            .collect(),
    );
    desk.settle();
    assert!(
        bob.call("inbox", json!({}))
            .unwrap()
            .contains("5 more entries wait")
    );
    let older = bob.call("log", json!({"page": 2})).unwrap();
    assert!(
        older.contains("<5>")
            && older.contains("<14>")
            && !older.contains("<15>")
            && older.contains("page 3"),
        "{older}"
    );
}

#[test]
fn an_empty_wait_is_counted_and_a_cancelled_one_reads_nothing() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let desk = Workstation::joined(&relay, "desk");
    let mut bob = agent(&desk, "bob");
    assert_eq!(
        bob.call("inbox", json!({"wait_seconds": 1})).unwrap(),
        "Nothing is unread."
    );
    until("it is counted", || {
        laptop.get(&laptop.path("friction?worker=bob")).ok()["totals"] == json!({"wait_timeout": 1})
    });

    let waiting = bob.begin(
        "tools/call",
        json!({"name": "inbox", "arguments": {"wait_seconds": 50}}),
    );
    bob.notify("notifications/cancelled", json!({"requestId": waiting}));
    bob.request("ping", json!({}));
    laptop.say("not swallowed");
    desk.settle();
    assert!(
        bob.call("inbox", json!({}))
            .unwrap()
            .contains("not swallowed")
    );
}

#[test]
fn an_agents_server_and_hooks_are_one_worker() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let desk = Workstation::joined(&relay, "desk");
    // This test's process is the host of both.
    let mut server = McpClient::start(desk.command().arg("mcp"));
    let hook = |session: &str| {
        let input =
            json!({"hook_event_name": "PostToolUse", "session_id": session, "cwd": desk.checkout});
        desk.command()
            .args(["hook", "claude-code"])
            .run_with_input(input.to_string())
            .ok()
    };
    hook("before /clear");
    laptop.say("once");
    desk.settle();
    assert!(hook("after /clear").contains("once"));
    assert_eq!(
        server.call("inbox", json!({})).unwrap(),
        "Nothing is unread."
    );
}

#[test]
fn every_request_with_an_id_is_answered() {
    let desk = Workstation::new("desk");
    let mut server = agent(&desk, "bob");
    let call = |text: &str| {
        format!(r#""method":"tools/call","params":{{"name":"send","arguments":{{"text":{text}}}}}"#)
    };
    let requests = [
        call(r#""half of a pair: \ud83d""#),
        call("1e999"),
        call(&format!("{}{}", "[".repeat(500), "]".repeat(500))),
        call(&format!("\"{}\"", "x".repeat(5_000_000))),
        r#""method":"tools/call","params":[1]"#.into(),
        r#""method":"tools/call","params":{"name":7}"#.into(),
        r#""method":"unheard/of""#.into(),
        r#""method":7"#.into(),
    ];
    for (id, members) in (100..).step_by(2).zip(requests) {
        server.write(format!(r#"{{"jsonrpc":"2.0","id":{id},{members}}}"#));
        assert!(server.answer_to(id)["error"]["message"].is_string());
        server.write(format!(r#"{{{members},"jsonrpc":"2.0","id":{}}}"#, id + 1));
        assert!(server.answer_to(id + 1)["error"]["message"].is_string());
    }
    server.request("ping", json!({}));
}

#[test]
fn a_server_that_starts_in_the_home_folder_finds_the_project() {
    let relay = Relay::start();
    let desk = Workstation::joined(&relay, "desk");
    let in_home = || {
        let mut command = desk.command();
        command.current_dir(&desk.home).arg("mcp");
        command
    };
    let lease = json!({"action": "acquire", "resource": desk.checkout.join("src")});
    let mut by_root = McpClient::start_as(&mut in_home(), "Cursor", Some(&desk.checkout));
    assert!(
        by_root
            .call("lease", lease.clone())
            .unwrap()
            .starts_with("src is yours")
    );
    let mut by_option = McpClient::start(in_home().arg("--folder").arg(&desk.checkout));
    assert!(
        by_option
            .call("lease", lease)
            .unwrap()
            .starts_with("src is yours")
    );
}

#[test]
fn a_server_that_is_given_only_its_path_still_uses_the_proxy() {
    let relay = Relay::builder().args(&["--tls-self-signed"]).start();
    let mut desk = Workstation::joined(&relay, "desk");
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    desk.env.push((
        "HTTPS_PROXY".into(),
        format!("http://{}", proxy.local_addr().unwrap()),
    ));
    desk.hive(&["setup", "copilot"]).ok();
    desk.env.clear();
    desk.hive(&["setup", "gemini"]).ok();
    desk.hive(&["stop"]).ok();

    let mut command = desk.command();
    let _server = McpClient::start(command.env_clear().env("HIVE_HOME", &desk.state).arg("mcp"));
    proxy.set_nonblocking(true).unwrap();
    until("the connector that it starts calls the proxy", || {
        proxy.accept().is_ok()
    });
}

#[test]
#[ignore = "needs the Python MCP SDK: .ci/mcp installs it and runs this"]
fn the_official_python_client_can_use_the_server() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let desk = Workstation::joined(&relay, "desk");
    laptop.say("hello from the laptop");
    let python = std::env::var_os("HIVE_TEST_PYTHON")
        .expect("HIVE_TEST_PYTHON names a Python that has the SDK");
    print!(
        "{}",
        desk.program(python)
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/mcp/client.py"))
            .arg(binary("hive"))
            .run()
            .ok()
    );
    desk.settle();
    assert_eq!(
        texts(&laptop.log(), "body"),
        ["hello from the laptop", "hello from Python"]
    );
}
