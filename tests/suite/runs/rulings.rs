//! Runs over HTTP. The relay never opens a bundle, so any bytes serve as one here.

use hive_protocol::run::{BUNDLE_BYTES, BundleHash};
use hive_tests::{Answer, Api, Machine, Relay, VAULT, eventually, texts, until};
use reqwest::Method;
use serde_json::{Value, json};

fn entry(data: &Value) -> Value {
    json!({
        "key": BundleHash::of(data.to_string().as_bytes()), "worker": "w", "kind": "run",
        "body": "text \0", "data": data,
    })
}

fn attempt(machine: &Machine, data: Value) -> Value {
    machine.append(json!([entry(&data)]))[0].take()
}

#[track_caller]
fn step(machine: &Machine, data: Value) -> String {
    let result = attempt(machine, data);
    assert_eq!(result["status"], "stored", "{result}");
    result["id"].as_str().unwrap().into()
}

#[track_caller]
fn refused(machine: &Machine, data: Value, code: &str) {
    let result = attempt(machine, data);
    assert_eq!(result["error"]["code"], code, "{result}");
}

fn terms(submit_seconds: u32) -> Value {
    json!({
        "step": "open", "base": "0".repeat(40), "implementers": ["@laptop", "@desk"],
        "reviewers": ["@laptop", "@desk"],
        "verifiers": ["laptop", "desk"], "check": "tests", "revisions": 1,
        "submit_seconds": submit_seconds, "review_seconds": 3600,
    })
}

fn bundle_path(run: &str, content: &[u8]) -> String {
    format!(
        "/v1/vaults/{VAULT}/runs/{run}/bundles/{}",
        BundleHash::of(content)
    )
}

fn upload(api: &Api, path: &str, content: &[u8]) -> Answer {
    Answer::of(api.request(Method::PUT, path).body(content.to_vec()))
}

fn commit(content: &str) -> BundleHash {
    BundleHash::of(content.as_bytes())
}

fn submission(run: &str, candidate: &str, content: &str) -> Value {
    json!({
        "step": "submit", "run": run, "candidate": candidate, "commit": commit(content),
        "bundle": commit(content),
    })
}

fn submit(machine: &Machine, run: &str, candidate: &str, content: &str) -> String {
    upload(
        machine,
        &bundle_path(run, content.as_bytes()),
        content.as_bytes(),
    )
    .ok();
    step(machine, submission(run, candidate, content))
}

fn show(machine: &Machine, run: &str) -> Value {
    machine.get(&machine.path(&format!("runs/{run}"))).ok()
}

fn start(relay: &Relay) -> (Machine, Machine) {
    (relay.machine("laptop"), relay.machine("desk"))
}

#[test]
fn a_bundle_is_sealed_until_all_have_submitted() {
    let relay = Relay::start();
    let (laptop, desk) = start(&relay);
    let run = step(&laptop, terms(3600));
    submit(&laptop, &run, "@laptop", "first");
    let path = bundle_path(&run, b"first");

    assert_eq!(laptop.get(&path).text, "first");
    for outsider in [&desk.api, &relay.read_only(VAULT), &relay.admin()] {
        outsider.get(&path).problem(403, "forbidden");
    }
    // The hash is in the log for all to see, and knowing it is not enough.
    refused(&desk, submission(&run, "@desk", "first"), "out_of_turn");
    upload(&desk, &path, b"a guess").problem(400, "invalid_request");
    let other_run = step(&desk, terms(3600));
    desk.get(&bundle_path(&other_run, b"first"))
        .problem(404, "not_found");

    submit(&desk, &run, "@desk", "second");
    assert_eq!(desk.get(&path).text, "first");
}

#[test]
fn uploads_are_bounded() {
    let relay = Relay::start();
    let (laptop, _desk) = start(&relay);
    let run = step(&laptop, terms(3600));
    upload(&relay.machine("bystander"), &bundle_path(&run, b"x"), b"x")
        .problem(409, "illegal_step");
    let largest = vec![7; BUNDLE_BYTES];
    upload(&laptop, &bundle_path(&run, &largest), &largest).ok();

    submit(&laptop, &run, "@laptop", "kept");
    (0..12).for_each(|byte| drop(upload(&laptop, &bundle_path(&run, &[byte]), &[byte]).ok()));
    assert_eq!(relay.sql("select count(*)::text from blob_owners"), ["9"]);
    assert_eq!(laptop.get(&bundle_path(&run, b"kept")).text, "kept");
}

#[test]
fn an_illegal_step_is_refused_and_leaves_no_trace() {
    let relay = Relay::start();
    let (laptop, desk) = start(&relay);
    let run = step(&laptop, terms(3600));
    let before = laptop.log();
    let mut with_stranger = terms(3600);
    with_stranger["verifiers"][1] = json!("nowhere");
    with_stranger["implementers"] = json!(["@desk"]);
    let unknown = uuid::Uuid::nil();

    refused(&laptop, with_stranger, "unknown_machine");
    refused(&laptop, json!({"step": "cancel"}), "invalid_entry");
    refused(&laptop, json!({"step": "win", "run": run}), "invalid_entry");
    refused(
        &laptop,
        json!({"step": "cancel", "run": unknown}),
        "out_of_turn",
    );
    refused(
        &laptop,
        json!({"step": "cancel", "run": run, "after": unknown}),
        "out_of_turn",
    );
    refused(
        &laptop,
        json!({"step": "deadline", "run": run, "phase": "implementing"}),
        "illegal_step",
    );
    refused(&desk, json!({"step": "cancel", "run": run}), "illegal_step");
    assert_eq!(laptop.log(), before);
    relay
        .machine_in("other", "outsider")
        .get(&format!("/v1/vaults/other/runs/{run}"))
        .problem(404, "not_found");
}

#[test]
fn turns_arrive_once_and_rework_counts_as_friction() {
    let relay = Relay::start();
    let (laptop, desk) = start(&relay);
    let run = step(&laptop, terms(3600));
    submit(&laptop, &run, "@laptop", "first");
    submit(&desk, &run, "@desk", "second");
    for added in [1, 2] {
        let report = json!({"outcome": "failed", "diff": {"added": added}});
        step(
            &desk,
            json!({
                "step": "check", "run": run, "candidate": "@laptop", "commit": commit("first"),
                "report": report,
            }),
        );
    }
    submit(&laptop, &run, "@laptop", "revised");

    let log = laptop.log();
    let turns = log
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["machine"] == "hive" && entry["to"] == "@laptop");
    let bodies = texts(&turns.cloned().collect(), "body");
    let duties = ["to implement", "to review", "to run the check", "to revise"];
    assert!(
        bodies.len() == 4
            && bodies
                .iter()
                .zip(duties)
                .all(|(body, duty)| body.contains(duty)),
        "{bodies:#?}"
    );
    assert_eq!(
        laptop.get(&laptop.path("friction")).ok()["totals"],
        json!({"run_revision": 1, "check_repeated": 1})
    );
}

#[test]
fn a_deadline_passes_once_however_many_relays_watch_it() {
    let relay = Relay::start();
    let _second = relay.sibling();
    let (laptop, _desk) = start(&relay);
    let run = step(&laptop, terms(1));

    let verdict = eventually("there is a verdict", || {
        Some(show(&laptop, &run)["verdict"].take()).filter(Value::is_object)
    });
    assert_eq!(verdict["winner"], Value::Null);
    let journal = laptop
        .get(&laptop.path(&format!("runs/{run}/journal")))
        .ok();
    assert_eq!(texts(&journal["steps"], "by"), ["@laptop/w", "@hive/runs"]);
    assert_eq!(
        texts(&laptop.log(), "body")
            .iter()
            .filter(|body| body.contains("no winner"))
            .count(),
        2
    );
}

#[test]
fn an_open_run_outlives_retention_and_a_closed_one_does_not() {
    let relay = Relay::builder().args(&["--retention", "1s"]).start();
    let (laptop, desk) = start(&relay);
    let open = step(&laptop, terms(3600));
    let closed = step(&desk, terms(3600));
    submit(&laptop, &open, "@laptop", "first");
    step(&desk, json!({"step": "cancel", "run": closed}));
    relay.sql("update runs set changed_at = now() - interval '2 days'");
    until("retention has passed over both", || {
        relay.sql("select ((select count(*) from entries) + count(*))::text from runs") == ["1"]
    });

    assert_eq!(
        texts(&laptop.get(&laptop.path("runs")).ok()["runs"], "id"),
        [open.as_str()]
    );
    refused(&laptop, terms(3600), "key_conflict");
    submit(&desk, &open, "@desk", "second");
    assert_eq!(show(&desk, &open)["phase"], "reviewing");
    assert_eq!(desk.get(&bundle_path(&open, b"first")).text, "first");
}
