use std::{fs, os::unix::fs::PermissionsExt};

use hive_tests::{Relay, Run, VAULT, Workstation, texts, until};
use serde_json::json;

#[test]
fn a_pasted_invite_with_spaces_and_a_url_with_a_trailing_slash_work() {
    let relay = Relay::start();
    let laptop = Workstation::new("laptop");
    let code = relay.invite(VAULT, &[]);
    laptop.hive(&["send", "x"]).fails_with("hive join");
    laptop
        .hive(&["join", &relay.url, &code[..20]])
        .fails_with("whole invite code");
    laptop
        .hive(&["join", "relay.example", &code])
        .fails_with("https://HOST:PORT");
    laptop
        .hive(&["join", "http://relay.invalid:7878", &code])
        .fails_with("--allow-http");
    laptop
        .hive(&[
            "join",
            &format!(" {}/ ", relay.url),
            &format!("  {code}\r\n"),
            "--name",
            "laptop",
        ])
        .ok();

    until("it is connected", || {
        laptop.json(&["status"])["connected"] == true
    });
    for file in [
        "",
        "credentials.json",
        "state.db",
        "state.db-wal",
        "token.json",
    ] {
        assert_eq!(
            fs::metadata(laptop.state.join(file))
                .unwrap()
                .permissions()
                .mode()
                & 0o077,
            0,
            "{file}"
        );
    }
    assert_eq!(
        texts(
            &relay
                .anonymous()
                .with_token(laptop.hive(&["token"]).ok().trim())
                .get("/v1/vaults")
                .ok()["vaults"],
            "name"
        ),
        [VAULT]
    );
    Workstation::new("late")
        .hive(&["join", &relay.url, &code, "--name", "late"])
        .fails_with("used up");
    Workstation::new("twin")
        .hive(&[
            "join",
            &relay.url,
            &relay.invite(VAULT, &[]),
            "--name",
            "laptop",
        ])
        .fails_with("--replace");
}

#[test]
fn a_new_link_starts_at_the_head_unless_since_reaches_back() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    laptop.say("before boot");
    let fresh = Workstation::joined(&relay, "fresh");
    let eager = Workstation::new("eager");
    let unlinked = Workstation::new("unlinked");
    eager
        .hive(&[
            "join",
            &relay.url,
            &relay.invite(VAULT, &[]),
            "--name",
            "eager",
            "--since",
            "1h",
        ])
        .ok();
    unlinked
        .command()
        .current_dir(&unlinked.home)
        .args([
            "join",
            &relay.url,
            &relay.invite(VAULT, &[]),
            "--name",
            "unlinked",
        ])
        .run()
        .ok();
    laptop.say("before the link");
    laptop.append(json!([{"key": "k", "worker": "w", "body": "directed", "to": "@unlinked"}]));
    until("it has fetched them", || {
        unlinked.json(&["status"])["vaults"][0]["unread"] == 2
    });
    let connector = unlinked.connector_pid();
    unlinked.hive(&["link", VAULT]).ok();
    laptop.say("after");

    assert_eq!(fresh.receive("w", 2), ["before the link", "after"]);
    assert_eq!(
        eager.receive("w", 3),
        ["before boot", "before the link", "after"]
    );
    unlinked.settle();
    unlinked.hive(&["link", VAULT, "--since", "0s"]).ok();
    assert_eq!(unlinked.receive("w", 2), ["directed", "after"]);
    unlinked.hive(&["link", VAULT, "--since", "1h"]).ok();
    assert_eq!(unlinked.receive("w", 2), ["before boot", "before the link"]);
    assert_eq!(
        unlinked.connector_pid(),
        connector,
        "linking leaves a supervised connector running"
    );
    fresh.hive(&["link", VAULT, "--since", "1h"]).ok();
    assert_eq!(fresh.receive("w", 1), ["before boot"]);
    fresh.settle();
    assert_eq!(fresh.inbox("w"), json!([]));
}

#[test]
fn a_reinstalled_machine_reclaims_its_identity_and_what_was_sent_meanwhile() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let mut old = Workstation::joined(&relay, "desk");
    let old_token = relay
        .anonymous()
        .with_token(old.hive(&["token"]).ok().trim());
    laptop.say("already read");
    old.receive("w", 1);
    until("the relay knows how far it got", || {
        relay.sql("select max(fetched_seq) from memberships") == ["1"]
    });
    old.hive(&["join", &relay.url, &relay.invite("search", &[])])
        .ok();
    old.stop();
    relay
        .machine_in("search", "cloud")
        .say("in its other vault");
    laptop.append(json!([{
        "key": "k", "worker": "w", "body": "for the desk only", "to": "@desk",
        "privacy": "private",
    }]));

    let new = Workstation::new("desk");
    let joined = new.json(&[
        "join",
        &relay.url,
        &relay.invite(VAULT, &["--replace", "desk"]),
    ]);
    assert_eq!(
        (&joined["machine"], &joined["machine_id"]),
        (&json!("desk"), &old.json(&["status"])["machine_id"])
    );
    assert_eq!(new.receive("w", 1), ["for the desk only"]);
    assert_eq!(
        new.json(&["inbox", "--vault", "search", "--wait", "60s"])["entries"][0]["body"],
        "in its other vault"
    );
    old_token.get("/v1/vaults").problem(401, "machine_revoked");
}

#[test]
fn leaving_flushes_first_and_frees_the_name() {
    let mut relay = Relay::start();
    let observer = relay.machine("observer");
    let vm = Workstation::joined(&relay, "vm");
    relay.stop();
    vm.bus
        .register("agent", "coder", &vm.checkout)
        .post(None, "last words");
    vm.hive(&["leave", "--timeout", "1s"])
        .fails_with("not left");
    relay.resume();
    vm.hive(&["send", "--to", "@nope", "mistyped"]).ok();
    let left = vm.hive(&["leave", "--timeout", "60s"]);
    assert!(
        left.code == Some(0) && left.stderr.contains("no machine named nope"),
        "{left:?}"
    );

    assert_eq!(texts(&observer.log(), "body"), ["last words"]);
    vm.hive(&["status"]).fails_with("has not joined");
    vm.join_with_code(&relay.url, &relay.invite(VAULT, &[]))
        .ok();
    vm.settle();
    assert_eq!(texts(&observer.log(), "body"), ["last words"]);
}

#[test]
fn an_ephemeral_machine_retires_once_it_is_silent_and_not_before() {
    let relay = Relay::start();
    let mut vm = Workstation::new("vm");
    let code = relay.invite(VAULT, &["--ephemeral", "4s", "--uses", "2"]);
    let machines = || {
        texts(
            &relay.cli(&["machines", "--json"]).json()["machines"],
            "name",
        )
    };
    vm.join_with_code(&relay.url, &code).ok();
    relay
        .anonymous()
        .post("/v1/machines", json!({"invite": code, "name": "gone"}))
        .ok();
    until("the silent one has retired", || {
        !machines().contains(&"gone".into())
    });
    assert_eq!(machines(), ["vm"]);
    vm.stop();
    until("the other has retired too", || machines().is_empty());
}

#[test]
fn a_revoked_machine_is_told_and_sends_its_queue_after_joining_again() {
    let relay = Relay::start();
    let observer = relay.machine("observer");
    let laptop = Workstation::joined(&relay, "laptop");
    relay.cli(&["revoke", "laptop"]).ok();
    assert!(laptop.wait_for_problem("revoked").contains("hive join"));
    laptop.hive(&["send", "kept"]).ok();
    laptop.hive(&["doctor"]).fails_with("revoked");

    laptop
        .hive(&["join", &relay.url, &relay.invite(VAULT, &[])])
        .ok();
    laptop.settle();
    assert_eq!(
        (texts(&observer.log(), "body"), laptop.problems()),
        (vec!["kept".into()], vec![])
    );
}

#[test]
fn a_revoked_machine_with_nothing_queued_leaves_without_advice() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    laptop
        .bus
        .register("agent", "coder", &laptop.checkout)
        .log_friction("claim_expired", chrono::Utc::now());
    relay.cli(&["revoke", "laptop"]).ok();
    let successor = Workstation::joined(&relay, "laptop");

    let left = laptop.hive(&["leave"]);
    assert_eq!(left.stderr, "");
    let said = left.ok();
    assert!(said.contains("revoked") && !said.contains("free"), "{said}");
    laptop.hive(&["status"]).fails_with("has not joined");
    successor.hive(&["send", "still here"]).ok();
    successor.settle();
}

#[test]
fn a_revoked_machine_leaves_and_keeps_its_queue_for_that_relay_alone() {
    let relay = Relay::start();
    let observer = relay.machine("observer");
    let mut laptop = Workstation::joined(&relay, "laptop");
    laptop.stop();
    relay.cli(&["revoke", "laptop"]).ok();
    laptop.hive(&["send", "queued"]).ok();
    laptop
        .bus
        .register("agent", "coder", &laptop.checkout)
        .post(None, "on the bus");

    let said = laptop.hive(&["leave"]).ok();
    assert!(
        said.contains("2 entries were not sent") && said.contains("`hive join`"),
        "{said}"
    );
    laptop.hive(&["status"]).fails_with("has not joined");

    let other = Relay::start();
    let mut laptop = laptop.join(&other, &other.url);
    laptop.hive(&["send", "for the other relay"]).ok();
    assert_eq!(laptop.json(&["leave"])["unsent"], 0);
    assert_eq!(
        texts(&other.machine("observer").log(), "body"),
        ["for the other relay"]
    );

    laptop = laptop.join(&relay, &relay.url);
    laptop.resume();
    laptop.settle();
    assert_eq!(texts(&observer.log(), "body"), ["queued", "on the bus"]);
}

#[test]
fn purging_a_revoked_machine_needs_force_only_to_drop_its_queue() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    relay.cli(&["revoke", "laptop"]).ok();
    laptop.hive(&["send", "queued"]).ok();

    laptop.hive(&["uninstall", "--purge"]).fails_with("--force");
    let said = laptop.hive(&["uninstall", "--purge", "--force"]).ok();
    assert!(!said.contains("hive-relay revoke"), "{said}");
    assert!(!laptop.state.exists());
}

#[test]
fn one_connector_runs_per_home_and_starts_on_demand() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let first = laptop.connector_pid().unwrap();
    laptop.hive(&["connect"]).fails_with(&format!(
        "already running for {} (process {first})",
        laptop.state.display()
    ));
    assert_eq!(laptop.json(&["stop"])["stopped"], true);
    assert_eq!(
        laptop.json(&["status", "--no-autostart"])["connector"]["running"],
        false
    );

    std::thread::scope(|scope| {
        (0..6).for_each(|n| {
            _ = scope.spawn({
                let laptop = &laptop;
                move || laptop.hive(&["send", &n.to_string()]).ok()
            })
        })
    });
    assert_ne!(laptop.connector_pid().unwrap(), first);
    laptop.settle();
    assert_eq!(relay.machine("observer").log().as_array().unwrap().len(), 6);
}
