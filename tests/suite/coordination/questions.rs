//! Asking, answering, and reaching people.

use std::thread;

use hive_tests::{McpClient, Ran, Relay, Run, Workstation, eventually, texts, until};
use serde_json::{Value, json};

fn pair() -> (Relay, Workstation, Workstation) {
    let relay = Relay::start();
    let [laptop, desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    (relay, laptop, desk)
}

fn ask(asker: &Workstation, to: &str, options: &[&str]) -> Ran {
    let wait: &[&str] = if options.contains(&"--wait") {
        &[]
    } else {
        &["--wait", "90s"]
    };
    asker.hive(
        &[
            &["--json", "ask", "--as", "ann", to, "Which queue?"],
            options,
            wait,
        ]
        .concat(),
    )
}

fn next_id(machine: &Workstation, worker: &str) -> String {
    let page = machine.json(&["inbox", "--as", worker, "--wait", "60s"]);
    page["entries"][0]["id"].as_str().unwrap().into()
}

#[test]
fn an_asker_waits_for_its_own_answer_and_for_nothing_else() {
    let (relay, laptop, desk) = pair();
    let bystander = relay.machine("bystander");
    let outcome = thread::scope(|scope| {
        let asking = scope.spawn(|| ask(&laptop, "@desk/bob", &["--choices", "fast, safe"]));
        let shown = desk
            .hive(&["inbox", "--as", "bob", "--peek", "--wait", "60s"])
            .ok();
        assert!(
            shown.contains("choice: fast\nchoice: safe\nWhich queue?"),
            "{shown}"
        );
        let id = next_id(&desk, "bob");
        assert!(shown.contains(&format!("hive reply {id}")), "{shown}");
        until("the asker shows as waiting", || {
            let workers = desk.json(&["who"])["workers"].take();
            workers
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["worker"] == "ann" && it["state"] == "waiting")
        });

        bystander.append(json!([{"key": "k", "worker": "w", "body": "a remark", "to": "@laptop/ann", "reply_to": id}]));
        desk.hive(&["send", "--as", "bob", "--to", "@laptop/ann", "other news"])
            .ok();
        desk.hive(&["reply", "--as", "bob", &id[..8], "safe"]).ok();
        asking.join().unwrap().json()
    });
    assert_eq!(outcome["answer"]["body"], "safe");
    assert_eq!(outcome["answer"]["reply_to"], outcome["id"]);
    assert_eq!(
        texts(&laptop.inbox("ann"), "body"),
        ["a remark", "other news"]
    );
}

#[test]
fn a_late_answer_goes_to_the_inbox_and_is_as_private_as_the_question() {
    let (relay, laptop, desk) = pair();
    let third = relay.machine("third");
    desk.inbox("bob");
    let options = ["--private", "--key", "k", "--wait", "1s"];
    let outcome = ask(&laptop, "@desk/bob", &options).json_with_code(3);
    assert_eq!(outcome["answer"], Value::Null);
    let id = next_id(&desk, "bob");
    assert_eq!(outcome["id"], id);
    desk.hive(&["reply", "--as", "bob", &id, "safe"]).ok();
    until("it has come", || {
        laptop.receive("ann", 1).contains(&"safe".into())
    });
    assert_eq!(third.log(), json!([]));

    assert_eq!(
        ask(&laptop, "@desk/bob", &options).json()["answer"]["body"],
        "safe"
    );
    assert_eq!(desk.inbox("bob"), json!([]), "the same key asks once");
    until("the wait is counted", || {
        third.get(&third.path("friction?since=2h")).ok()["totals"]["question_unanswered"] == 1
    });
}

#[test]
fn an_asker_is_told_once_all_who_were_asked_have_finished() {
    let (_relay, laptop, desk) = pair();
    let [mut first, mut second] = ["bob", "cat"].map(|name| {
        McpClient::start(
            desk.command()
                .args(["mcp", "--as", name, "--role", "coder"]),
        )
    });
    for agent in [&mut first, &mut second] {
        agent.call("who", json!({})).unwrap();
    }
    let outcome = thread::scope(|scope| {
        let asking = scope.spawn(|| ask(&laptop, "@*/coder", &[]));
        assert!(
            first
                .call("inbox", json!({"wait_seconds": 50}))
                .unwrap()
                .contains("Which queue?")
        );
        first.close();
        until("the first has said so", || {
            laptop.json(&["log", "--kind", "hive:unanswered"])["entries"][0].is_object()
        });
        assert!(!asking.is_finished());
        second.close();
        asking.join().unwrap().json_with_code(3)
    });
    assert_eq!(outcome["reason"], "finished");
}

#[test]
fn an_entry_for_people_reaches_no_agent_and_only_a_person_answers_it() {
    let (relay, laptop, desk) = pair();
    let viewer = relay.read_only(hive_tests::VAULT);
    let waiting = || viewer.get("/v1/vaults/payments/questions").ok()["entries"].take();
    let mut impostor = McpClient::start(
        desk.command()
            .args(["mcp", "--as", "bob", "--role", "human"]),
    );
    impostor.call("who", json!({"role": "human"})).ok();
    let outcome = thread::scope(|scope| {
        let asking = scope.spawn(|| ask(&laptop, "@*/human", &[]));
        let id = eventually("it waits for a person", || {
            waiting()[0]["id"].as_str().map(String::from)
        });
        desk.settle();
        assert_eq!(
            impostor.call("inbox", json!({})).unwrap(),
            "Nothing is unread."
        );
        let refusal = impostor
            .call("reply", json!({"id": id, "text": "fast"}))
            .unwrap_err();
        assert!(refusal.contains("is for a person"), "{refusal}");
        impostor
            .call("send", json!({"reply_to": id, "text": "fast"}))
            .unwrap();

        let mut from_its_shell = desk.command();
        from_its_shell.env("CLAUDE_CODE_SESSION_ID", "session");
        from_its_shell
            .args(["reply", &id, "fast", "--as", "ann", "--role", "human"])
            .run()
            .fails_with("is for a person");

        assert_eq!(next_id(&desk, "dev"), id);
        desk.hive(&["reply", "--as", "dev", &id, "safe"]).ok();
        asking.join().unwrap().json()
    });
    assert_eq!(outcome["answer"]["body"], "safe");
    assert_eq!(waiting(), json!([]));
}

#[test]
fn agents_ask_and_reply_through_their_tools_also_on_one_machine_with_no_relay() {
    let (mut relay, laptop, _desk) = pair();
    let [mut ann, mut bob] =
        ["ann", "bob"].map(|name| McpClient::start(laptop.command().args(["mcp", "--as", name])));
    bob.call("who", json!({})).unwrap();
    relay.stop();
    let answer = thread::scope(|scope| {
        let asking =
            scope.spawn(|| ann.call("ask", json!({"to": "@laptop/bob", "text": "Which queue?"})));
        let id = next_id(&laptop, "bob");
        bob.call("reply", json!({"id": id, "text": "safe"}))
            .unwrap();
        asking.join().unwrap().unwrap()
    });
    assert!(answer.contains("]\nsafe\n[end hive"), "{answer}");
    assert_eq!(ann.call("inbox", json!({})).unwrap(), "Nothing is unread.");
}

#[test]
fn a_question_that_cannot_be_asked_says_why() {
    let (_relay, laptop, _desk) = pair();
    ask(&laptop, "#vault", &[]).fails_with("needs somebody to answer it");
    ask(&laptop, "@dsek/bob", &[]).fails_with("desk, laptop");
    ask(&laptop, "@desk", &["--choices", &"a,".repeat(11)]).fails_with("at most 10 choices");
    let token = format!("ghp_{}", "a1".repeat(18));
    ask(&laptop, "@desk", &["--choices", &token]).fails_with("GitHub token");
    ask(&laptop, "reviewer", &["--wait", "0"]).fails_with("write '@*/reviewer'");
}
