//! Joining an encrypted vault, leaving it, and getting it back.

use std::{fs, os::unix::fs::PermissionsExt};

use hive_tests::{Relay, Run, VAULT, Workstation, texts, until};
use serde_json::json;

use super::{encrypted_relay, members};

#[test]
fn a_machine_joins_with_one_line_while_its_inviter_is_away_and_reads_the_history() {
    let relay = encrypted_relay();
    let mut laptop = Workstation::joined(&relay, "laptop");
    laptop.hive(&["note", "set", "plan", "from before"]).ok();
    let for_member = relay.cli(&["invite", "--vault", VAULT]).ok();
    let words: Vec<_> = for_member.split_whitespace().collect();
    let line = laptop.hive(&words[1..]).ok();
    laptop.stop();

    let desk = Workstation::new("desk");
    let words: Vec<_> = line.split_whitespace().collect();
    let joined = desk.hive(&[&words[1..], &["--name", "desk"]].concat()).ok();
    assert!(joined.contains("The vault is encrypted"), "{joined}");
    until("the note has come", || {
        desk.hive(&["note", "get", "plan"])
            .stdout
            .contains("from before")
    });
    desk.hive(&["send", "hello"]).ok();
    laptop.resume();
    assert_eq!(laptop.receive("dev", 1), ["hello"]);
    assert_eq!(members(&laptop), ["desk", "laptop"]);
    assert_eq!(
        texts(&laptop.json(&["vault", "members"])["other_holders"], "kind"),
        ["recovery"]
    );

    let invite_key = line.trim().rsplit_once("hive_key_").unwrap().1;
    let logs = [
        relay.process.log(),
        laptop.connector_log(),
        desk.connector_log(),
    ]
    .concat();
    for machine in [&laptop, &desk] {
        let file = machine.state.join("keys/payments.json");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);
        assert!(!logs.contains(machine.key_file()["seed"].as_str().unwrap()));
    }
    assert!(!logs.contains(&invite_key[..64]));
    desk.hive(&["send", &format!("hive_key_{invite_key}")])
        .fails_with("withheld");
}

#[test]
fn a_join_that_cannot_work_says_why_and_keeps_its_invite() {
    let relay = encrypted_relay();
    let laptop = Workstation::joined(&relay, "laptop");
    let desk = Workstation::new("desk");
    let code = relay.invite(VAULT, &[]);
    let join = |code: &str, options: &[&str]| {
        desk.hive(&[&["join", &relay.url, code, "--name", "desk"], options].concat())
    };
    join(&code, &[]).fails_with("hive invite CODE");
    join(&code, &["--encrypt"]).fails_with("encrypted already");
    let as_released = relay
        .anonymous()
        .post("/v1/machines", json!({"invite": code, "name": "old"}));
    as_released.problem(400, "invalid_request");
    let with_key = laptop.json(&["invite", &code])["code"]
        .as_str()
        .unwrap()
        .to_owned();
    join(&with_key[..with_key.len() - 1], &[]).fails_with("not a whole key");
    let (invite, key) = with_key.split_once('.').unwrap();
    join(
        &format!("\u{feff} {invite}.{}\r\n", key.to_uppercase()),
        &[],
    )
    .ok();

    relay.machine_in("plain", "first").say("in use");
    join(&relay.invite("plain", &[]), &["--encrypt"]).fails_with("only an unused vault");
    join(&relay.invite("plain", &[]), &[]).ok();
    desk.hive(&["vault", "members", "--vault", "plain"])
        .fails_with("not encrypted");
    desk.hive(&["send", "--vault", "plain", "readable"]).ok();
    desk.hive(&["flush"]).ok();
    let plain = relay
        .read_only("plain")
        .get("/v1/vaults/plain/entries")
        .ok();
    assert_eq!(texts(&plain["entries"], "body"), ["in use", "readable"]);
}

#[test]
fn nothing_unsealed_gets_in() {
    let relay = encrypted_relay();
    let laptop = Workstation::joined(&relay, "laptop");
    relay
        .cli(&["token", "--vault", VAULT, "--post-as", "ci"])
        .fails_with("is encrypted");
    let with_curl = relay
        .anonymous()
        .with_token(laptop.hive(&["token"]).ok().trim());
    let entries = json!({"entries": [{"key": "k", "worker": "w", "body": "plain"}]});
    let by_machine = with_curl.post("/v1/vaults/payments/entries", entries).ok();
    let by_admin = relay
        .admin()
        .post(
            "/v1/admin/vaults/payments/messages",
            json!({"key": "k", "body": "plain"}),
        )
        .ok();
    for answer in [by_machine, by_admin] {
        assert!(
            answer["results"][0]["error"]["detail"]
                .as_str()
                .unwrap()
                .contains("is encrypted")
        );
    }

    fs::remove_file(laptop.state.join("keys/payments.json")).unwrap();
    laptop.hive(&["send", "waits for the keys"]).ok();
    laptop.wait_for_problem("missing or damaged");
    assert_eq!(relay.sql("select count(*)::text from entries"), ["0"]);
    let recovery_key = relay.recovery_key.as_ref().unwrap().get().unwrap();
    laptop
        .hive(&[
            "vault",
            "recover",
            &relay.url,
            &relay.invite(VAULT, &[]),
            recovery_key,
        ])
        .ok();
    laptop.settle();
    assert_eq!(
        relay.messages_opened_by(&[laptop.keyring()], "0"),
        ["waits for the keys"]
    );
}

#[test]
fn a_removed_machine_cannot_open_what_follows_even_with_the_relays_database() {
    let removals: [fn(&Relay, &Workstation, &Workstation); 3] = [
        |relay, _, _| _ = relay.cli(&["revoke", "desk"]).ok(),
        |_, laptop, _| _ = laptop.hive(&["vault", "remove", "@Desk"]).ok(),
        |_, _, desk| {
            let file = desk.state.join("keys/payments.json");
            let kept = fs::read(&file).unwrap();
            desk.hive(&["leave"]).ok();
            fs::create_dir(file.parent().unwrap()).unwrap();
            fs::write(file, kept).unwrap();
        },
    ];
    for remove in removals {
        let relay = encrypted_relay();
        let laptop = Workstation::joined(&relay, "laptop");
        let mut cloud = Workstation::new("cloud").join_invited(&laptop, &relay, &relay.url);
        let desk = Workstation::new("desk").join_invited(&laptop, &relay, &relay.url);
        laptop.hive(&["send", "before"]).ok();
        laptop.settle();
        cloud.stop();
        remove(&relay, &laptop, &desk);
        // It has heard nothing of the removal.
        cloud.hive(&["send", "after"]).ok();
        cloud.hive(&["flush"]).ok();

        let opened_by = |machine: &Workstation| {
            relay.messages_opened_by(&[machine.keyring_with(relay.key_log())], "0")
        };
        assert_eq!(opened_by(&desk), ["before"]);
        assert_eq!(opened_by(&laptop), ["before", "after"]);
        assert_eq!(members(&laptop), ["cloud", "laptop"]);
        assert_eq!(
            texts(&laptop.json(&["who"])["machines"], "machine"),
            ["cloud", "laptop"]
        );
        assert_eq!(relay.sql("select count(*)::text from memberships"), ["2"]);
    }
}

#[test]
fn a_private_entry_is_closed_to_other_members() {
    let relay = encrypted_relay();
    let [laptop, desk, cloud] =
        ["laptop", "desk", "cloud"].map(|name| Workstation::joined(&relay, name));
    laptop
        .hive(&["send", "--private", "--to", "@desk", "for desk"])
        .ok();
    assert_eq!(desk.receive("dev", 1), ["for desk"]);
    let opened = [&laptop, &desk, &cloud].map(|it| {
        relay
            .messages_opened_by(&[it.keyring_with(relay.key_log())], "0")
            .len()
    });
    assert_eq!(opened, [1, 1, 0]);
    laptop
        .hive(&["send", "--as", "ann", "--private", "--to", "@dsek", "lost"])
        .ok();
    assert!(laptop.receive("ann", 1)[0].contains("Its machines are: cloud, desk, laptop"));
}

#[test]
fn an_invite_ends_with_its_uses_its_revocation_or_a_machine_that_has_seen_it() {
    let relay = encrypted_relay();
    let laptop = Workstation::joined(&relay, "laptop");
    let join = |name: &str, code: &str| {
        let machine = Workstation::new(name);
        (
            machine.hive(&["join", &relay.url, code, "--name", name]),
            machine,
        )
    };
    let open_invites = || {
        laptop.json(&["vault", "members"])["other_holders"]
            .as_array()
            .unwrap()
            .len()
            - 1
    };

    let shared = laptop.invite(&relay, &["--uses", "3"]);
    let (joined, desk) = join("desk", &shared);
    joined.ok();
    let by_desk = desk.invite(&relay, &[]);
    assert_eq!(open_invites(), 2);
    relay.cli(&["revoke", "desk"]).ok();
    assert_eq!(open_invites(), 0);
    join("second", &shared).0.fails_with("was withdrawn");
    join("third", &by_desk).0.fails_with("was withdrawn");

    let for_jobs = laptop.invite(&relay, &["--uses", "3", "--ephemeral", "1h"]);
    let (joined, job) = join("job-1", &for_jobs);
    joined.ok();
    job.hive(&["leave"]).ok();
    assert_eq!(open_invites(), 1);
    join("job-2", &for_jobs).0.ok();
    let id = relay
        .sql("select id::text from invites where ephemeral_seconds is not null")
        .remove(0);
    relay
        .admin()
        .delete(&format!("/v1/admin/invites/{id}"))
        .ok();
    assert_eq!(open_invites(), 0);

    join(
        "job-3",
        &laptop.invite(&relay, &["--uses", "3", "--ephemeral", "1h"]),
    )
    .0
    .ok();
    relay.cli(&["revoke", "job-3"]).ok();
    assert_eq!(open_invites(), 1);
    laptop.hive(&["vault", "remove", "job-3"]).ok();
    assert_eq!(open_invites(), 0);
}

#[test]
fn entries_that_were_left_unsent_never_go_to_a_plain_vault_of_the_same_name() {
    let relay = encrypted_relay();
    let laptop = Workstation::joined(&relay, "laptop");
    relay.cli(&["revoke", "laptop"]).ok();
    laptop.hive(&["send", "--as", "ann", "confidential"]).ok();
    assert_eq!(laptop.json(&["leave"])["unsent"], 1);
    relay.cli(&["vault", "rm", VAULT, "--yes"]).ok();
    laptop
        .join_with_code(&relay.url, &relay.invite(VAULT, &[]))
        .ok();
    laptop.hive(&["send", "public"]).ok();
    laptop.settle();
    assert_eq!(texts(&relay.machine("observer").log(), "body"), ["public"]);
}

#[test]
fn a_reinstalled_machine_takes_its_own_place() {
    let relay = encrypted_relay();
    let [laptop, old] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    let code = old.invite(&relay, &["--replace", "desk"]);
    let new = Workstation::new("reinstalled");
    new.hive(&["join", &relay.url, &code]).ok();
    laptop
        .hive(&["send", "--private", "--to", "@desk", "again"])
        .ok();
    assert_eq!(new.receive("dev", 1), ["again"]);
    assert_eq!(
        relay.messages_opened_by(&[old.keyring_with(relay.key_log())], "0"),
        [""; 0]
    );
}

#[test]
fn the_recovery_key_brings_back_a_vault_whose_machines_are_lost() {
    let relay = encrypted_relay();
    let [laptop, desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    laptop.hive(&["note", "set", "plan", "survives"]).ok();
    desk.hive(&["task", "add", "still to do"]).ok();
    let removed = desk.hive(&["vault", "remove", "laptop"]).ok();
    assert!(removed.contains("hive vault new-recovery-key"), "{removed}");
    let key = desk.json(&["vault", "new-recovery-key"])["recovery_key"]
        .as_str()
        .unwrap()
        .to_owned();
    drop((laptop, desk));
    relay.cli(&["revoke", "desk"]).ok();

    let spare = Workstation::new("spare");
    let code = relay.invite(VAULT, &[]);
    let recover = |key: &str| {
        spare
            .command()
            .args(["vault", "recover", &relay.url, &code, "--name", "spare"])
            .run_with_input(key)
    };
    recover(relay.recovery_key.as_ref().unwrap().get().unwrap()).fails_with("was withdrawn");
    recover(&format!(
        "{}\r\n  {}\r\n",
        &key[..70],
        key[70..].to_uppercase()
    ))
    .ok();
    until("the note is back", || {
        spare
            .hive(&["note", "get", "plan"])
            .stdout
            .contains("survives")
    });
    assert_eq!(spare.json(&["task", "next"])["text"], "still to do");
    until("the lost machines hold no key", || {
        members(&spare) == ["spare"]
    });
}
