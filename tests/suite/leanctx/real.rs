//! The round trip between two real LeanCTX 3.12.0 agents.

use std::{fs, path::Path};

use hive_tests::{McpClient, Relay, Run, VAULT, Workstation, eventually, git, until};
use serde_json::{Value, json};

/// Keeps it from reporting usage, editing editors' settings, or starting a daemon.
const QUIET: [(&str, &str); 5] = [
    ("DO_NOT_TRACK", "1"),
    ("LEAN_CTX_TELEMETRY", "off"),
    ("LEAN_CTX_NO_UPDATE_CHECK", "1"),
    ("LEAN_CTX_HEADLESS", "1"),
    ("__LEAN_CTX_NO_DAEMON", "1"),
];

fn workstation(relay: &Relay, name: &str) -> Workstation {
    let mut workstation = Workstation::new(name);
    workstation.bus.data_dir = workstation.home.join("leanctx-data");
    workstation.env.push((
        "LEAN_CTX_DATA_DIR".into(),
        workstation.bus.data_dir.display().to_string(),
    ));
    workstation
        .hive(&[
            "join",
            &relay.url,
            &relay.invite(VAULT, &[]),
            "--name",
            name,
        ])
        .ok();
    workstation
}

fn agent(workstation: &Workstation, folder: &Path, role: &str) -> McpClient {
    let program = std::env::var_os("HIVE_TEST_LEANCTX")
        .expect("HIVE_TEST_LEANCTX names the lean-ctx program");
    let mut agent = McpClient::start(workstation.program(program).current_dir(folder).envs(QUIET));
    act(
        &mut agent,
        json!({"action": "register", "agent_type": "claude", "role": role}),
    );
    agent
}

fn act(agent: &mut McpClient, arguments: Value) -> String {
    agent.call("ctx_agent", arguments).unwrap()
}

fn read_until(agent: &mut McpClient, expected: &str) -> String {
    let mut read = String::new();
    until(&format!("the agent has read {expected:?}"), || {
        read += &act(agent, json!({"action": "wait", "timeout_secs": 20}));
        read.contains(expected)
    });
    read
}

#[test]
#[ignore = "needs LeanCTX 3.12.0: .ci/leanctx installs it and runs this"]
fn real_agents_on_two_machines_talk_and_their_friction_reaches_curl() {
    let relay = Relay::start();
    let laptop = workstation(&relay, "laptop");
    let desk = workstation(&relay, "desk");
    let subfolder = laptop.checkout.join("src");
    let worktree = desk.home.join("elsewhere/review");
    fs::create_dir(&subfolder).unwrap();
    git(
        &desk.checkout,
        &["worktree", "add", "--quiet", worktree.to_str().unwrap()],
    );
    let mut coder = agent(&laptop, &subfolder, "coder");
    let mut reviewer = agent(&desk, &worktree, "reviewer");

    act(
        &mut coder,
        json!({"action": "post", "message": "refunds are ready: größe 日本語"}),
    );
    let read = read_until(&mut reviewer, "refunds are ready: größe 日本語");
    assert!(
        read.matches("refunds are ready").count() == 1 && read.contains("[end hive "),
        "{read}"
    );
    let sender = read
        .split_whitespace()
        .find(|word| word.starts_with("@laptop/"))
        .unwrap();
    act(
        &mut reviewer,
        json!({"action": "post", "to_agent": sender, "message": "one nit in the rounding"}),
    );
    assert_eq!(
        read_until(&mut coder, "one nit").matches("one nit").count(),
        1
    );

    act(
        &mut coder,
        json!({"action": "post", "to_agent": "@dsek/reviewer", "message": "mistyped"}),
    );
    read_until(&mut coder, "desk, laptop");
    let observer = relay.machine("observer");
    observer.append((0..230).map(|n| json!({
        "key": n.to_string(), "worker": "w", "body": format!("<{n}>"), "to": "@*/reviewer",
        "priority": "high",
    })).collect());
    let backlog = read_until(&mut reviewer, "<229>");
    assert!(
        backlog
            .lines()
            .filter(|line| line.starts_with('<'))
            .eq((0..230).map(|n| format!("<{n}>"))),
        "{backlog}"
    );

    desk.kill_connector();
    desk.settle();
    assert!(!act(&mut reviewer, json!({"action": "wait", "timeout_secs": 1})).contains("[hive "));
    let token = laptop.hive(&["token"]).ok();
    let url = format!(
        "{}/v1/vaults/{VAULT}/friction?since=1h&group_by=signal,role,machine",
        relay.url
    );
    let row = eventually("the empty wait is on the relay", || {
        let table = laptop
            .program("curl")
            .args([
                "--silent",
                "--fail",
                "--header",
                &format!("Authorization: Bearer {}", token.trim()),
                &url,
            ])
            .run()
            .json();
        table["rows"]
            .as_array()?
            .iter()
            .find(|row| row["machine"] == "desk")
            .cloned()
    });
    assert_eq!([&row["signal"], &row["role"]], ["wait_timeout", "reviewer"]);
    assert_eq!(
        observer.log().as_array().unwrap().len(),
        232,
        "nothing was forwarded twice"
    );
}

#[test]
#[ignore = "needs LeanCTX 3.12.0: .ci/leanctx installs it and runs this"]
fn real_agents_on_two_machines_share_knowledge_and_diaries() {
    let relay = Relay::start();
    let laptop = workstation(&relay, "laptop");
    let desk = workstation(&relay, "desk");
    let mut coder = agent(&laptop, &laptop.checkout, "coder");
    let mut reviewer = agent(&desk, &desk.checkout, "reviewer");
    let share = |agent: &mut McpClient, facts: &str| {
        let arguments = json!({"action": "share_knowledge", "category": "db", "message": facts});
        let answer = act(agent, arguments);
        assert!(answer.contains("Shared"), "{answer}");
    };
    let receive_until = |agent: &mut McpClient, expected: &str| {
        let mut received = String::new();
        until(&format!("the agent has received {expected:?}"), || {
            received += &act(agent, json!({"action": "receive_knowledge"}));
            received.contains(expected)
        });
        received
    };
    share(&mut coder, "early=stays");
    for machine in [&laptop, &desk] {
        machine.hive(&["link", VAULT, "--knowledge", "on"]).ok();
    }

    // The desk has no knowledge file yet, so its LeanCTX has to adopt Hive's.
    share(&mut coder, "engine=postgres;port=5433");
    let received = receive_until(&mut reviewer, "port=5433");
    assert!(
        received.contains("[db] [hive ")
            && received.matches("\nengine=postgres\n[end hive ").count() == 1
            && received.contains("(from @laptop/")
            && !received.contains("early"),
        "{received}"
    );
    share(&mut reviewer, "rounding=half even");
    let received = receive_until(&mut coder, "rounding=half even");
    assert!(!received.contains("postgres"), "{received}");
    share(&mut coder, "pool=20");
    let received = receive_until(&mut reviewer, "pool=20");
    assert!(!received.contains("postgres"), "{received}");

    act(
        &mut coder,
        json!({"action": "diary", "category": "decision", "message": "refunds round down"}),
    );
    let listed = eventually("the desk lists the laptop's diary", || {
        Some(act(&mut reviewer, json!({"action": "diaries"}))).filter(|it| it.contains("@laptop/"))
    });
    assert!(listed.contains(": 1 entries"), "{listed}");
    // LeanCTX recalls only the caller's own diary, also among the agents of one machine.
    let recall = json!({"action": "recall_diary"});
    assert!(act(&mut reviewer, recall.clone()).contains("No diary found"));
    let recalled = act(&mut coder, recall);
    assert!(
        recalled.contains("(1 entries)") && recalled.contains("[DECIDED] refunds round down"),
        "{recalled}"
    );
    let in_log = desk.hive(&["log", "--kind", "memory"]).ok();
    assert!(in_log.contains("refunds round down"), "{in_log}");

    desk.settle();
    laptop.settle();
    let log = relay.machine("observer").log();
    assert_eq!(
        log.as_array().unwrap().len(),
        5,
        "nothing was echoed: {log}"
    );
    for machine in [&laptop, &desk] {
        assert!(!log.to_string().contains(machine.home.to_str().unwrap()));
        assert_eq!(machine.problems(), [""; 0]);
    }
}

#[test]
#[ignore = "needs LeanCTX 3.12.0: .ci/leanctx installs it and runs this"]
fn leanctxs_actions_with_hives_names_are_not_hives() {
    let relay = Relay::start();
    let laptop = workstation(&relay, "laptop");
    let mut coder = agent(&laptop, &laptop.checkout, "coder");
    for arguments in [
        json!({"action": "send", "type": "finding", "message": "hello"}),
        json!({"action": "inbox"}),
    ] {
        let answer = format!("{:?}", coder.call("ctx_agent", arguments));
        let refusals = ["not linked to a vault", "not connected"];
        assert!(refusals.iter().any(|it| answer.contains(it)), "{answer}");
    }
    for (action, expected) in [("lease_acquire", "Lease granted"), ("claim", "Claimed")] {
        let answer = act(&mut coder, json!({"action": action, "message": "src"}));
        assert!(answer.contains(expected), "{answer}");
    }
    laptop.settle();
    let desk = relay.machine("desk");
    assert_eq!(desk.log(), json!([]));
    laptop
        .hive(&["lease", "acquire", "src", "--as", "ann"])
        .ok();

    act(
        &mut coder,
        json!({"action": "handoff", "to_agent": "@desk", "message": "yours"}),
    );
    laptop.settle();
    assert_eq!(hive_tests::texts(&desk.log(), "kind"), ["message"]);
}
