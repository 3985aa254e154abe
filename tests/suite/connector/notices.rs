use hive_tests::{Relay, Run, Workstation, eventually, texts, until};
use serde_json::json;

fn token() -> String {
    format!("ghp_{}", "a1B2".repeat(9))
}

#[test]
fn a_mistyped_machine_gets_one_notice_with_the_names_that_exist() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let desk = relay.machine("desk");
    laptop
        .hive(&["send", "--as", "alice", "--to", "@dsek/reviewer", "lost?"])
        .ok();
    laptop.hive(&["send", "--as", "alice", "behind it"]).ok();

    let notices = laptop.receive("alice", 1);
    assert!(
        notices[0].contains("no machine named dsek") && notices[0].contains("desk, laptop"),
        "{notices:?}"
    );
    assert!(laptop.hive(&["status"]).ok().contains("@dsek/reviewer"));
    laptop.kill_connector();
    laptop.settle();
    assert_eq!((notices.len(), laptop.inbox("alice")), (1, json!([])));
    assert_eq!(texts(&desk.log(), "body"), ["behind it"]);
}

#[test]
fn a_credential_is_withheld_on_every_path_and_never_repeated() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let agent = laptop.bus.register("agent", "coder", &laptop.checkout);
    let secret = token();
    let attempts: [&[&str]; 5] = [
        &["send", &secret],
        &["send", "--category", &secret, "x"],
        &["note", "set", "keys", &secret],
        &["handoff", "offer", "--to", "@*/tester", &secret],
        &["lease", "acquire", &secret],
    ];
    for attempt in attempts {
        let refusal = laptop.hive(attempt);
        refusal.fails_with("GitHub token");
        assert!(!refusal.stderr.contains(&secret));
    }
    laptop.hive(&["inbox", "--status", &secret]).ok();
    agent.post(None, &format!("use {secret}"));
    agent.post(None, "clean");

    let notice = agent.receive(1).concat();
    laptop.settle();
    let status = laptop.hive(&["status"]).ok();
    let observer = relay.machine("observer");
    assert!(notice.contains("GitHub token") && status.contains("GitHub token"));
    assert_eq!(texts(&observer.log(), "body"), ["clean"]);
    let roster = eventually("both workers are listed", || {
        Some(observer.get(&observer.path("workers")))
            .filter(|roster| roster.ok()["workers"][1].is_object())
    });
    assert!(!(notice + &status + &laptop.connector_log() + &roster.text).contains(&secret));
}

#[test]
fn a_directed_entry_that_expires_unread_gets_a_notice_and_one_that_was_read_does_not() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let desk = Workstation::joined(&relay, "desk");
    laptop
        .hive(&[
            "send",
            "--as",
            "alice",
            "--to",
            "@desk/bob",
            "--ttl",
            "6s",
            "read in time",
        ])
        .ok();
    assert_eq!(desk.receive("bob", 1), ["read in time"]);
    laptop
        .hive(&["send", "--as", "alice", "--ttl", "1s", "for everyone"])
        .ok();
    laptop
        .hive(&[
            "send",
            "--as",
            "alice",
            "--to",
            "nobody-here",
            "--ttl",
            "6s",
            "local and unread",
        ])
        .ok();
    laptop
        .hive(&[
            "send",
            "--as",
            "alice",
            "--to",
            "@desk/nobody",
            "--ttl",
            "7s",
            "never read",
        ])
        .ok();

    let notices = laptop.receive("alice", 2);
    assert!(
        notices.len() == 2
            && notices[0].contains("local and unread")
            && notices[1].contains("never read"),
        "{notices:?}"
    );
    assert_eq!(
        texts(&laptop.json(&["status"])["undelivered"], "to"),
        ["@desk/nobody", "nobody-here"]
    );
}

#[test]
fn the_sender_sees_an_entry_queued_stored_delivered_and_read() {
    let relay = Relay::start();
    let mut laptop = Workstation::joined(&relay, "laptop");
    let mut desk = Workstation::joined(&relay, "desk");
    laptop.stop();
    desk.stop();
    let id = laptop.json(&["send", "--to", "@desk/bob", "track me"])["id"].take();
    let shown = |laptop: &Workstation| laptop.json(&["show", id.as_str().unwrap()]);
    assert_eq!(shown(&laptop)["state"], "queued");

    laptop.hive(&["flush"]).ok();
    assert_eq!(
        (&shown(&laptop)["state"], &shown(&laptop)["receipts"]),
        (
            &json!("stored"),
            &json!({"delivered": [], "awaited": ["desk"], "read": []})
        )
    );
    desk.resume();
    until("it is delivered", || {
        shown(&laptop)["receipts"] == json!({"delivered": ["desk"], "awaited": [], "read": []})
    });
    desk.receive("bob", 1);
    until("it is read", || {
        laptop
            .hive(&["show", id.as_str().unwrap()])
            .ok()
            .contains("read by @desk/bob")
    });
}

#[test]
fn a_full_outbox_refuses_new_entries_and_evicts_nothing() {
    let mut relay = Relay::start();
    let mut laptop = Workstation::joined(&relay, "laptop");
    laptop
        .command()
        .env("HIVE_OUTBOX_LIMIT", "two")
        .arg("status")
        .run()
        .fails_with("not a number");
    laptop.env.push(("HIVE_OUTBOX_LIMIT".into(), "2".into()));
    relay.stop();
    ["1", "2"]
        .iter()
        .for_each(|body| drop(laptop.hive(&["send", body]).ok()));
    laptop
        .hive(&["send", "--key", "third", "3"])
        .fails_with("outbox is full");
    laptop
        .hive(&["flush", "--timeout", "1s"])
        .fails_with("2 entries are still to be sent");

    relay.resume();
    laptop.settle();
    laptop.hive(&["send", "--key", "third", "3"]).ok();
    laptop.settle();
    assert_eq!(
        texts(&relay.machine("observer").log(), "body"),
        ["1", "2", "3"]
    );
}

#[test]
fn bad_input_to_send_names_its_fault() {
    let relay = Relay::start();
    relay.machine("desk");
    let laptop = Workstation::joined(&relay, "laptop");
    laptop
        .command()
        .args(["send", "-"])
        .run_with_input("x".repeat(65_537))
        .fails_with("65536 bytes");
    laptop
        .command()
        .args(["send", "-"])
        .run_with_input(b"caf\xe9")
        .fails_with("not UTF-8");
    laptop
        .hive(&["send", "--to", "@Desk!", "x"])
        .fails_with("@machine/worker");
    laptop
        .hive(&["send", "--private", "x"])
        .fails_with("names one machine");
    laptop
        .hive(&["send", "--ttl", "soon", "x"])
        .fails_with("30s, 10m");
    laptop
        .hive(&["send", "--reply-to", "beef", "x"])
        .fails_with("no entry");
    let advice = |name| laptop.hive(&["send", "--to", name, "x"]).stderr;
    hive_tests::until("the machine is known", || {
        advice("desk").contains("write @desk")
    });
    assert!(advice("reviewer").contains("write '@*/reviewer'"));
}

#[test]
fn a_send_that_nobody_can_read_says_so_and_who_is_there() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let desk = Workstation::joined(&relay, "desk");
    desk.hive(&["inbox", "--as", "bob", "--role", "reviewer"])
        .ok();
    assert!(
        desk.hive(&["send", "--to", "@desk/reveiwer", "hello"])
            .stderr
            .contains("@desk/bob (reviewer)")
    );

    desk.settle();
    for to in ["@desk/reviewer", "@desk/tester"] {
        laptop
            .hive(&["send", "--as", "ann", "--to", to, "hello"])
            .ok();
    }
    let notices = laptop.receive("ann", 1);
    assert!(
        notices.len() == 1 && notices[0].contains("Nobody is at @desk/tester"),
        "{notices:?}"
    );
    assert!(notices[0].contains("@desk/bob (reviewer)"));
    assert_eq!(
        desk.json(&["inbox", "--as", "cy", "--role", "tester"])["entries"][0]["body"],
        "hello",
        "it still waits"
    );

    relay.cli(&["revoke", "laptop"]).ok();
    laptop.wait_for_problem("revoked");
    assert!(
        laptop
            .hive(&["send", "anybody?"])
            .stderr
            .contains("Nobody can read it yet")
    );
}

#[test]
fn retention_gives_one_notice_for_a_directed_entry_that_it_removes_unread_and_none_for_a_read_one()
{
    let relay = Relay::start();
    let desk = Workstation::joined(&relay, "desk");
    let mut laptop = Workstation::joined(&relay, "laptop");
    desk.inbox("bob");
    desk.inbox("eve");
    for (to, text) in [("@desk/bob", "read"), ("@desk/eve", "unread")] {
        laptop.hive(&["send", "--as", "ann", "--to", to, text]).ok();
    }
    desk.receive("bob", 1);
    hive_tests::until("the receipt has come", || {
        relay.sql("select count(*) from receipts") == ["1"]
    });
    laptop.settle();
    laptop.stop();
    relay.sql("update entries set stored_at = now() - interval '100 days'");
    let mut pruner = relay.command();
    pruner.args(["--listen", "127.0.0.1:0", "--retention", "10s"]);
    let _pruner = hive_tests::Daemon::spawn(&mut pruner, laptop.home.join("pruner.log"));
    hive_tests::until("both are removed", || {
        relay.sql("select count(*) from entries") == ["0"]
    });

    laptop.resume();
    let notices = laptop.receive("ann", 1);
    assert!(
        notices.len() == 1 && notices[0].contains("\"unread\"") && notices[0].contains("retention"),
        "{notices:?}"
    );
}
