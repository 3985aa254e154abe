use chrono::Utc;
use hive_tests::{Relay, Run, VAULT, Workstation, texts, until};
use serde_json::json;

fn send(from: &Workstation, bodies: &[&str]) {
    bodies
        .iter()
        .for_each(|body| drop(from.hive(&["send", "--as", "sender", body]).ok()));
}

#[test]
fn a_restored_log_heals_even_after_growing_past_the_cursors() {
    let mut relay = Relay::start();
    let [mut laptop, mut desk, mut cloud] =
        ["laptop", "desk", "cloud"].map(|name| Workstation::joined(&relay, name));
    let script = relay.machine("script");
    send(&laptop, &["kept"]);
    [&laptop, &cloud]
        .iter()
        .for_each(|machine| machine.settle());
    cloud.stop();
    let backup = relay.backup();
    send(&laptop, &["lost 1", "lost 2"]);
    laptop
        .bus
        .register("agent", "coder", &laptop.checkout)
        .log_friction("claim_expired", Utc::now());
    laptop.settle();
    assert_eq!(desk.receive("bob", 3), ["kept", "lost 1", "lost 2"]);
    laptop.stop();
    desk.stop();

    relay.replace_database(Some(&backup));
    ["a", "b", "c"]
        .iter()
        .for_each(|body| drop(script.say(body)));
    send(&laptop, &["new"]);
    [&mut laptop, &mut desk, &mut cloud]
        .into_iter()
        .for_each(Workstation::resume);
    laptop.wait_for_problem("restored");
    laptop.settle();

    assert_eq!(
        texts(&script.log(), "body"),
        ["kept", "a", "b", "c", "lost 1", "lost 2", "new"]
    );
    assert_eq!(desk.receive("bob", 4), ["a", "b", "c", "new"]);
    assert_eq!(
        cloud.receive("cat", 7),
        ["kept", "a", "b", "c", "lost 1", "lost 2", "new"]
    );
    assert_eq!(
        script.get(&script.path("friction")).ok()["totals"],
        json!({"claim_expired": 1})
    );
    desk.settle();
    assert_eq!(
        (
            desk.inbox("bob"),
            &desk.json(&["log", "--search", "lost 1"])["entries"][0]["seq"]
        ),
        (json!([]), &json!(5))
    );
}

#[test]
fn a_sender_notices_a_lost_entry_that_it_never_read_back() {
    let mut relay = Relay::start();
    let mut laptop = Workstation::joined(&relay, "laptop");
    laptop.stop();
    let backup = relay.backup();
    send(&laptop, &["acknowledged"]);
    // It waited offline for longer than a restore looks back, which must count from when it was
    // stored.
    super::state(&laptop)
        .execute("update outbox set posted_at = posted_at - 9 * 86400000", [])
        .unwrap();
    laptop.hive(&["flush"]).ok();
    relay.replace_database(Some(&backup));

    laptop.resume();
    until("it has been offered again", || {
        relay.sql("select count(*) from entries") == ["1"]
    });
}

#[test]
fn counters_heal_when_they_are_all_that_a_restore_lost() {
    let mut relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let observer = relay.machine("observer");
    let backup = relay.backup();
    laptop
        .bus
        .register("agent", "coder", &laptop.checkout)
        .log_friction("claim_expired", Utc::now());
    laptop.hive(&["flush"]).ok();
    relay.replace_database(Some(&backup));
    until("the counter is back", || {
        observer.get(&observer.path("friction")).ok()["totals"] == json!({"claim_expired": 1})
    });
}

#[test]
fn a_machine_enrolled_after_the_backup_is_told_to_join_again_and_then_nothing_repeats() {
    let mut relay = Relay::start();
    let desk = Workstation::joined(&relay, "desk");
    let backup = relay.backup();
    let laptop = Workstation::joined(&relay, "laptop");
    send(&laptop, &["from the laptop"]);
    assert_eq!(desk.receive("bob", 1), ["from the laptop"]);
    desk.hive(&[
        "send",
        "--as",
        "bob",
        "--to",
        "@laptop/ann",
        "to the laptop",
    ])
    .ok();
    desk.settle();
    assert_eq!(
        laptop.receive("ann", 2),
        ["from the laptop", "to the laptop"]
    );

    relay.replace_database(Some(&backup));
    assert!(
        laptop
            .wait_for_problem("restored from a backup")
            .contains("hive join")
    );
    desk.wait_for_problem("restored");
    send(&desk, &["not held up"]);
    until("later entries get through", || {
        relay.sql("select count(*) from entries") == ["1"]
    });
    laptop
        .hive(&["join", &relay.url, &relay.invite(VAULT, &[])])
        .ok();
    until("both have supplied theirs", || {
        relay.sql("select count(*) from entries") == ["3"]
    });

    [&laptop, &desk].iter().for_each(|machine| machine.settle());
    assert_eq!(
        (
            texts(&desk.inbox("bob"), "body"),
            texts(&laptop.inbox("ann"), "body")
        ),
        (vec!["not held up".into()], vec!["not held up".into()])
    );
}

#[test]
fn notes_and_handoffs_heal_in_any_order_and_fencing_tokens_keep_rising() {
    let mut relay = Relay::start();
    let mut laptop = Workstation::joined(&relay, "laptop");
    let desk = Workstation::joined(&relay, "desk");
    let backup = relay.backup();
    laptop.hive(&["note", "set", "plan", "first"]).ok();
    let offer = laptop.json(&["handoff", "offer", "--to", "@desk", "take it"])["id"].take();
    desk.settle();
    desk.hive(&["note", "set", "plan", "second"]).ok();
    desk.hive(&["handoff", "accept", offer.as_str().unwrap()])
        .ok();
    let token = desk.json(&["lease", "acquire", "deploy"])["token"]
        .as_u64()
        .unwrap();
    laptop.stop();

    // The desk's steps come back first, before those that they build on.
    relay.replace_database(Some(&backup));
    desk.wait_for_problem("restored");
    send(&desk, &["behind them"]);
    until("the desk has offered its entries", || {
        relay.sql("select count(*) from entries") == ["1"]
    });
    laptop.resume();
    until("the handoff is accepted again", || {
        desk.json(&["handoff", "list"])["handoffs"][0]["state"] == "accepted"
    });
    until("the note is whole again", || {
        laptop.json(&["note", "list"])["notes"][0]["body"] == "second"
    });
    let note = laptop.json(&["note", "get", "plan"]);
    assert_eq!(
        (&note["version"], &note["conflicts"]),
        (&json!(2), &json!([]))
    );
    assert!(
        laptop.json(&["lease", "acquire", "deploy"])["token"]
            .as_u64()
            .unwrap()
            > token
    );
}

#[test]
fn a_different_relay_at_the_same_address_is_told_nothing() {
    let mut relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    send(&laptop, &["for the old relay"]);
    laptop.settle();
    relay.replace_database(None);
    assert!(
        laptop
            .wait_for_problem("different relay")
            .contains("--new-identity")
    );
    send(&laptop, &["waiting"]);
    let code = relay.invite(VAULT, &[]);
    laptop
        .hive(&["flush", "--timeout", "1s"])
        .fails_with("different relay");
    laptop
        .hive(&["join", &relay.url, &code])
        .fails_with("different relay");
    assert!(
        !relay.process.log().contains("POST"),
        "neither the secret nor the entry was sent"
    );

    laptop
        .hive(&["join", &relay.url, &code, "--new-identity"])
        .ok();
    laptop.settle();
    assert_eq!(texts(&relay.machine("observer").log(), "body"), ["waiting"]);
}

#[test]
fn a_machine_that_was_away_is_told_what_retention_removed() {
    let relay = Relay::builder().args(&["--retention", "5s"]).start();
    let laptop = relay.machine("laptop");
    let mut desk = Workstation::joined(&relay, "desk");
    laptop.say("same key");
    assert_eq!(desk.receive("bob", 1), ["same key"]);
    desk.stop();
    ["a", "b"].iter().for_each(|body| drop(laptop.say(body)));
    until("the log is empty", || {
        relay.sql("select count(*) from entries") == ["0"]
    });

    desk.resume();
    assert!(desk.receive("bob", 1)[0].contains("missed 2 entries of payments (seq 2 to 3)"));
    assert_eq!(laptop.say("same key")["seq"], 4);
    assert_eq!(
        desk.receive("bob", 1),
        ["same key"],
        "a lapsed key makes a new entry"
    );
}

#[test]
fn moving_to_another_relay_takes_along_only_the_project_that_it_was_done_from() {
    let old = Relay::start();
    let new = Relay::start();
    let mut laptop = Workstation::joined(&old, "laptop");
    laptop.stop();
    send(&laptop, &["for the old project"]);
    let arguments = ["join", &new.url, &new.invite(VAULT, &[]), "--new-identity"];
    laptop
        .command()
        .current_dir(&laptop.home)
        .args(arguments)
        .run()
        .ok();

    assert!(laptop.hive(&["flush"]).stderr.contains("has left payments"));
    laptop.hive(&["send", "x"]).fails_with("not linked");
    assert_eq!(new.machine("observer").log(), json!([]));
}

#[test]
fn a_handoff_that_was_accepted_stays_so_when_the_restore_comes_after_its_deadline() {
    let mut relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let desk = Workstation::joined(&relay, "desk");
    let offer = laptop.json(&["handoff", "offer", "--to", "@desk", "take it"])["id"].take();
    relay.stop();
    relay.sql("update tasks set open_until = now() - interval '1 hour'");
    let backup = relay.backup();
    relay.resume();
    desk.hive(&["handoff", "accept", offer.as_str().unwrap()])
        .ok();
    assert_eq!(laptop.receive("dev", 1), ["Handoff accepted."]);

    relay.replace_database(Some(&backup));
    until("it is accepted again", || {
        desk.json(&["handoff", "list"])["handoffs"][0]["state"] == "accepted"
    });
    laptop.settle();
    assert_eq!(laptop.inbox("dev"), json!([]));
}
