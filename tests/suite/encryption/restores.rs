//! An encrypted vault across a restore of the relay, and a loss of a machine's state.

use std::fs;

use hive_tests::{VAULT, Workstation, texts, until};

use super::{encrypted_relay, members};

#[test]
fn the_key_log_heals_first_and_nothing_is_sealed_for_a_machine_that_a_restore_brings_back() {
    let mut relay = encrypted_relay();
    let [laptop, mut removed] = ["laptop", "removed"].map(|name| Workstation::joined(&relay, name));
    removed.stop();
    let backup = relay.backup();
    laptop.hive(&["vault", "remove", "removed"]).ok();
    let desk = Workstation::new("desk").join_invited(&laptop, &relay, &relay.url);
    fs::write(laptop.checkout.join("log.txt"), "attached").unwrap();
    let lost = laptop.id(&["send", "lost", "--attach", "log.txt"]);
    assert_eq!(desk.receive("dev", 1), ["lost"]);
    laptop.settle();

    relay.replace_database(Some(&backup));
    laptop.hive(&["send", "after"]).ok();
    desk.hive(&["join", &relay.url, &relay.invite(VAULT, &[])])
        .ok();
    assert_eq!(desk.receive("dev", 1), ["after"]);
    desk.hive(&["show", &lost, "--save", "saved"]).ok();
    assert_eq!(
        fs::read(desk.checkout.join("saved/log.txt")).unwrap(),
        b"attached"
    );
    assert_eq!(
        relay.messages_opened_by(&[laptop.keyring()], "0"),
        ["lost", "after"]
    );
    assert_eq!(
        relay.messages_opened_by(&[removed.keyring_with(relay.key_log())], "0"),
        [""; 0]
    );
    assert_eq!(members(&desk), ["desk", "laptop"]);
}

#[test]
fn two_key_logs_that_a_restore_has_parted_become_one() {
    let mut relay = encrypted_relay();
    let [mut laptop, mut stale, mut removed] =
        ["laptop", "stale", "removed"].map(|name| Workstation::joined(&relay, name));
    stale.stop();
    removed.stop();
    let backup = relay.backup();
    laptop.hive(&["vault", "remove", "removed"]).ok();
    laptop.hive(&["send", "sealed in the lost epoch"]).ok();
    laptop.settle();
    laptop.stop();

    relay.replace_database(Some(&backup));
    let desk = Workstation::new("desk").join_invited(&stale, &relay, &relay.url);
    desk.hive(&["link", VAULT, "--since", "1h"]).ok();
    laptop.resume();
    assert_eq!(desk.receive("dev", 1), ["sealed in the lost epoch"]);
    for machine in [&laptop, &stale, &desk] {
        until("they agree", || {
            members(machine) == ["desk", "laptop", "stale"]
        });
    }
    assert_eq!(
        relay.messages_opened_by(&[removed.keyring_with(relay.key_log())], "0"),
        [""; 0]
    );
}

#[test]
fn a_key_that_is_used_again_after_the_state_was_lost_is_a_duplicate_or_a_conflict() {
    let relay = encrypted_relay();
    let mut laptop = Workstation::joined(&relay, "laptop");
    let send =
        |laptop: &Workstation, key, text| laptop.id(&["send", "--as", "ann", "--key", key, text]);
    let ids = [send(&laptop, "same", "one"), send(&laptop, "other", "two")];
    laptop.settle();
    laptop.stop();
    for file in ["state.db", "state.db-wal", "state.db-shm"] {
        fs::remove_file(laptop.state.join(file)).ok();
    }
    assert_eq!(
        [
            send(&laptop, "same", "one"),
            send(&laptop, "other", "changed")
        ],
        ids
    );
    laptop.hive(&["flush"]);
    assert_eq!(
        texts(&laptop.json(&["status"])["undelivered"], "id"),
        [ids[1].clone()]
    );
    assert_eq!(
        relay.messages_opened_by(&[laptop.keyring()], "0"),
        ["one", "two"]
    );
}
