//! A workstation that belongs to several relays, or moves between them.

use std::{fs, path::PathBuf, process::Stdio};

use hive_tests::{Ran, Relay, Run, VAULT, Workstation, git, texts, until};
use serde_json::json;

/// Joins a further relay from a checkout of its own.
fn join_from_new_checkout(laptop: &Workstation, relay: &Relay) -> PathBuf {
    let checkout = laptop.home.join("hobby");
    fs::create_dir(&checkout).unwrap();
    git(&checkout, &["init", "--quiet"]);
    laptop
        .command()
        .current_dir(&checkout)
        .args(["join", &relay.url, &relay.invite(VAULT, &[])])
        .run()
        .ok();
    checkout
}

#[test]
fn two_relays_with_a_vault_of_one_name_share_a_connector_and_nothing_else() {
    let mut work = Relay::start();
    let hobby = Relay::start();
    let colleague = work.machine("colleague");
    let friend = hobby.machine("friend");
    let laptop = Workstation::joined(&work, "laptop");
    let connector = laptop.connector_pid();
    let hobby_checkout = join_from_new_checkout(&laptop, &hobby);
    let in_hobby = |arguments: &[&str]| -> Ran {
        laptop
            .command()
            .current_dir(&hobby_checkout)
            .args(arguments)
            .run()
    };

    laptop.hive(&["send", "--key", "same", "for work"]).ok();
    in_hobby(&["send", "--key", "same", "for fun"]).ok();
    laptop
        .hive(&["lease", "acquire", "src", "--as", "ann"])
        .ok();
    in_hobby(&["lease", "acquire", "src", "--as", "bob"]).ok();
    laptop.hive(&["note", "set", "plan", "ship it"]).ok();
    in_hobby(&["note", "get", "plan"]).fails_with("plan");
    laptop.hive(&["flush"]).ok();
    assert_eq!(texts(&colleague.log(), "body")[0], "for work");
    assert_eq!(texts(&friend.log(), "body"), ["for fun"]);

    colleague.say("from work");
    assert_eq!(laptop.receive("dev", 1), ["from work"]);
    work.stop();
    friend.say("from a friend");
    let inbox = in_hobby(&["inbox", "--json", "--wait", "1m"]).json();
    assert_eq!(
        texts(&inbox["entries"], "body"),
        ["from a friend"],
        "one relay's outage does not hold up the other"
    );
    assert_eq!(laptop.connector_pid(), connector);

    let elsewhere = |arguments: &[&str]| {
        laptop
            .command()
            .current_dir(&laptop.home)
            .args(arguments)
            .run()
    };
    elsewhere(&["send", "--vault", VAULT, "which?"]).fails_with("--relay");
    elsewhere(&[
        "send",
        "--vault",
        VAULT,
        "--relay",
        hobby.address(),
        "last words",
    ])
    .ok();
    elsewhere(&["leave"]).fails_with("--relay");
    work.resume();
    in_hobby(&["leave"]).ok();
    assert_eq!(texts(&friend.log(), "body").pop().unwrap(), "last words");
    in_hobby(&["send", "x"]).fails_with("not linked");
    colleague.say("still here");
    assert_eq!(laptop.receive("dev", 1), ["still here"]);
}

#[test]
fn a_relay_that_is_joined_after_another_was_left_is_offered_none_of_its_entries() {
    let old = Relay::start();
    let new = Relay::start();
    let laptop = Workstation::joined(&old, "laptop");
    laptop.hive(&["send", "for the old project"]).ok();
    laptop.hive(&["note", "set", "plan", "secret"]).ok();
    laptop.hive(&["leave"]).ok();
    laptop
        .join_with_code(&new.url, &new.invite(VAULT, &[]))
        .ok();
    laptop.hive(&["send", "for the new one"]).ok();
    laptop.settle();
    assert_eq!(
        texts(&new.machine("observer").log(), "body"),
        ["for the new one"]
    );
    assert_eq!(laptop.json(&["note", "list"])["notes"], json!([]));
}

#[test]
fn a_move_that_is_killed_has_happened_whole_or_not_at_all() {
    for is_committed in [false, true] {
        let old = Relay::start();
        let new = Relay::start();
        let mut laptop = Workstation::joined(&old, "laptop");
        laptop.hive(&["send", "sent"]).ok();
        laptop.settle();
        laptop.stop();
        laptop.hive(&["send", "queued"]).ok();

        // The move stops at whichever lock is held: the state's, or the one that it takes after its
        // commit.
        let state = rusqlite::Connection::open(laptop.state.join("state.db")).unwrap();
        let changes = || {
            state
                .pragma_query_value(None, "data_version", |row| row.get::<_, i64>(0))
                .unwrap()
        };
        let lock = fs::File::create(laptop.state.join("locks/identity")).unwrap();
        lock.lock().unwrap();
        let before = changes();
        state.execute_batch("begin immediate").unwrap();
        let mut command = laptop.command();
        command.current_dir(&laptop.home).args([
            "join",
            &new.url,
            &new.invite(VAULT, &[]),
            "--new-identity",
        ]);
        let mut join = command.stdout(Stdio::null()).spawn().unwrap();
        until("the move has begun", || {
            laptop.state.join("next-identity.json").exists()
        });
        if is_committed {
            state.execute_batch("rollback").unwrap();
            until("the move has committed", || changes() != before);
        }
        join.kill().unwrap();
        join.wait().unwrap();
        drop((state, lock));

        laptop.resume();
        laptop.hive(&["flush"]);
        let url = if is_committed { &new.url } else { &old.url };
        assert!(
            laptop.json(&["status"])["relay"]
                .as_str()
                .unwrap()
                .starts_with(url)
        );
        assert_eq!(new.machine("observer").log(), json!([]));
        let sent_to_old = texts(&old.machine("observer").log(), "body");
        assert_eq!(
            sent_to_old,
            ["sent", "queued"][..if is_committed { 1 } else { 2 }]
        );
    }
}
