use hive_tests::{Relay, Run, Workstation, texts, until};
use serde_json::{Value, json};

fn wait_for_note(machine: &Workstation, version: u64, conflicts: usize) -> Value {
    let is_current = |note: &Value| {
        note["version"] == version
            && note["conflicts"]
                .as_array()
                .is_some_and(|list| list.len() == conflicts)
    };
    hive_tests::eventually("the note has arrived", || {
        Some(machine.json(&["note", "list"])["notes"][0].clone()).filter(is_current)
    })
}

#[test]
fn notes_reach_every_machine_outlive_retention_and_read_offline() {
    let mut relay = Relay::builder().args(&["--retention", "1s"]).start();
    let laptop = Workstation::joined(&relay, "laptop");
    let set = || {
        laptop
            .command()
            .args([
                "note",
                "set",
                "money/units",
                "--type",
                "decision",
                "--key",
                "k",
                "--json",
                "-",
            ])
            .run_with_input("cents \0 always")
            .json()
    };
    assert_eq!(
        (&set()["version"], &set()["version"]),
        (&json!(1), &json!(1))
    );
    laptop.hive(&["note", "set", "scratch", "gone soon"]).ok();
    laptop.hive(&["note", "rm", "scratch"]).ok();
    laptop.hive(&["flush"]).ok();
    until("the log is empty", || {
        relay.sql("select count(*) from entries") == ["0"]
    });

    let desk = Workstation::joined(&relay, "desk");
    wait_for_note(&desk, 1, 0);
    relay.stop();
    let note = desk.json(&["note", "get", "money/units"]);
    assert_eq!(
        [&note["body"], &note["type"], &note["author"]],
        ["cents \0 always", "decision", "@laptop/dev"]
    );
    assert_eq!(
        (
            texts(&desk.json(&["note", "list"])["notes"], "name"),
            desk.inbox("dev")
        ),
        (vec!["money/units".into()], json!([]))
    );
    desk.hive(&["note", "get", "scratch"])
        .fails_with("no note named scratch");
}

#[test]
fn the_later_of_two_offline_edits_is_kept_as_a_conflict_until_someone_settles_it() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let desk = Workstation::new("desk");
    let proxy = hive_tests::Proxy::to(&[relay.address()]);
    desk.join_with_code(&proxy.url, &relay.invite("payments", &[]))
        .ok();
    laptop.hive(&["note", "set", "plan", "first"]).ok();
    wait_for_note(&desk, 1, 0);
    proxy.set(hive_tests::Fault::Cut);
    for text in ["desk's", "desk's, improved"] {
        let edit = desk.json(&["note", "set", "plan", text]);
        assert_eq!(
            (&edit["queued"], &edit["body"]),
            (&json!(true), &json!(text))
        );
    }
    laptop.hive(&["note", "set", "plan", "laptop's"]).ok();
    laptop.hive(&["flush"]).ok();
    proxy.set(hive_tests::Fault::None);
    desk.settle();

    for machine in [&laptop, &desk] {
        until("both texts are there", || {
            let note = wait_for_note(machine, 2, 1);
            note["body"] == "laptop's" && note["conflicts"][0]["body"] == "desk's, improved"
        });
    }
    assert!(
        desk.receive("dev", 1)[0].contains("plan"),
        "its author is told"
    );
    assert!(
        desk.hive(&["note", "get", "plan"])
            .ok()
            .contains("a conflicting edit")
    );
    desk.hive(&["note", "set", "plan", "merged"]).ok();
    assert_eq!(wait_for_note(&laptop, 3, 0)["body"], "merged");
}

#[test]
fn an_edit_counts_as_made_from_what_its_worker_last_read() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    laptop.hive(&["note", "set", "plan", "first"]).ok();
    laptop.hive(&["note", "get", "plan", "--as", "slow"]).ok();
    laptop.hive(&["note", "set", "plan", "second"]).ok();
    for stale in [["--as", "slow"], ["--base", "1"]] {
        let refusal = laptop
            .command()
            .args(["note", "set", "plan", "stale"])
            .args(stale)
            .run();
        assert!(
            refusal.code == Some(3) && refusal.stdout.contains("Conflict"),
            "{refusal:?}"
        );
    }
    assert_eq!(wait_for_note(&laptop, 2, 2)["body"], "second");
}
