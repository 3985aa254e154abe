//! A workstation in several vaults of one relay.

use std::collections::HashSet;

use hive_tests::{Fault, Machine, Proxy, Relay, VAULT, Workstation, texts, until};

use crate::relay::reading::wait_for_open_reads;

const VAULTS: [&str; 3] = [VAULT, "search", "garden"];

/// With a colleague in each vault.
fn in_three_vaults(relay: &Relay, url: &str) -> (Workstation, [Machine; 3]) {
    let laptop = Workstation::joined_via(relay, url, "laptop");
    for vault in &VAULTS[1..] {
        laptop.join_with_code(url, &relay.invite(vault, &[])).ok();
    }
    (
        laptop,
        VAULTS.map(|it| relay.machine_in(it, &format!("in-{it}"))),
    )
}

#[track_caller]
fn hears_from(laptop: &Workstation, colleague: &Machine, text: &str) {
    colleague.say(text);
    let inbox = laptop.json(&["inbox", "--vault", &colleague.vault, "--wait", "15s"]);
    assert_eq!(texts(&inbox["entries"], "body"), [text]);
}

#[test]
fn all_vaults_wait_in_one_request_also_after_an_outage_and_a_new_token() {
    let relay = Relay::start();
    let link = Proxy::to(&[relay.address()]);
    let (laptop, colleagues) = in_three_vaults(&relay, &link.url);
    let hears_all = |text| {
        colleagues
            .iter()
            .for_each(|it| hears_from(&laptop, it, text));
        wait_for_open_reads(&relay, 1);
    };
    hears_all("first");
    link.set(Fault::Cut);
    laptop.wait_for_problem("Cannot reach the relay");
    link.set(Fault::None);
    hears_all("after the outage");

    relay.cli(&["rotate-key", "--grace", "0s"]).ok();
    until("the old key has ended", || {
        colleagues[0].read("").status == 401
    });
    for old in colleagues {
        let colleague = Machine::sign_in(relay.anonymous(), &old.vault, old.enrolment);
        hears_from(&laptop, &colleague, "with a new token");
    }
}

#[test]
fn a_restore_is_healed_in_every_vault() {
    let mut relay = Relay::start();
    let (laptop, colleagues) = in_three_vaults(&relay, &relay.url);
    let backup = relay.backup();
    for colleague in &colleagues {
        laptop
            .hive(&["send", "--vault", &colleague.vault, "lost"])
            .ok();
    }
    laptop.hive(&["flush"]).ok();
    relay.replace_database(Some(&backup));
    for colleague in &colleagues {
        until("the entry is back", || {
            texts(&colleague.log(), "body") == ["lost"]
        });
        hears_from(&laptop, colleague, "after the restore");
    }
}

#[test]
fn a_lost_vault_is_named_holds_up_no_other_and_can_be_given_up() {
    let relay = Relay::start();
    let (laptop, [payments, search, _]) = in_three_vaults(&relay, &relay.url);
    hears_from(&laptop, &search, "before");
    relay.cli(&["vault", "rm", "garden", "--yes"]).ok();
    laptop.wait_for_problem("hive leave --only garden");
    hears_from(&laptop, &payments, "meanwhile");
    assert_eq!(laptop.json(&["status"])["connected"], true);

    let stuck = laptop.id(&["send", "--vault", "garden", "into the void"]);
    let said = laptop.hive(&["leave", "--only", "garden"]).ok();
    assert!(said.contains(&format!("hive show {stuck}")), "{said}");
    assert!(
        laptop
            .hive(&["show", &stuck])
            .ok()
            .contains("into the void")
    );
    hears_from(&laptop, &search, "after");
    let status = laptop.json(&["status"]);
    assert_eq!(texts(&status["vaults"], "name"), [VAULT, "search"]);
    assert_eq!((laptop.problems(), &status["queued"]), (vec![], &0.into()));
}

#[test]
fn leaving_one_vault_sends_its_entries_first_and_it_can_be_joined_again() {
    let relay = Relay::start();
    let (mut laptop, [payments, search, _]) = in_three_vaults(&relay, &relay.url);
    laptop.stop();
    laptop.hive(&["send", "--vault", "search", "goodbye"]).ok();
    laptop.hive(&["leave", "--only", "search"]).ok();
    assert_eq!(texts(&search.log(), "body"), ["goodbye"]);
    let members = search.get("/v1/vaults").ok()["vaults"][0]["machines"].take();
    assert_eq!(members, serde_json::json!(["in-search"]));
    laptop.resume();
    hears_from(&laptop, &payments, "still here");

    laptop
        .join_with_code(&relay.url, &relay.invite("search", &[]))
        .ok();
    hears_from(&laptop, &search, "welcome back");
}

#[test]
fn an_entry_for_a_lost_vault_does_not_keep_the_machine_from_leaving() {
    let relay = Relay::start();
    let (laptop, _) = in_three_vaults(&relay, &relay.url);
    relay.cli(&["vault", "rm", "garden", "--yes"]).ok();
    laptop.wait_for_problem("not in garden");
    laptop.hive(&["send", "--vault", "garden", "stuck"]).ok();
    assert_eq!(laptop.json(&["leave"])["unsent"], 1);
}

#[test]
fn leave_with_a_vault_named_does_not_throw_away_the_keys_of_another() {
    let relay = Relay::builder().encrypted(true).start();
    let laptop = Workstation::joined(&relay, "laptop");
    laptop
        .join_with_code(&relay.url, &relay.invite("search", &[]))
        .ok();
    laptop
        .hive(&["leave", "--vault", "search"])
        .fails_with("hive leave --only search");
    laptop.hive(&["leave", "--only", VAULT]).ok();
    assert_eq!(
        std::fs::read_dir(laptop.state.join("keys"))
            .unwrap()
            .count(),
        0
    );
}

#[test]
fn a_link_that_moves_a_checkout_says_from_where() {
    let relay = Relay::start();
    let (laptop, _) = in_three_vaults(&relay, &relay.url);
    let said = laptop.hive(&["link", "garden"]).ok();
    assert!(said.contains("It was linked to payments"), "{said}");
    assert!(!laptop.hive(&["link", "garden"]).ok().contains("It was"));
}

#[test]
fn a_quiet_vault_keeps_in_touch_while_another_is_busy() {
    let relay = Relay::start();
    let (laptop, [payments, ..]) = in_three_vaults(&relay, &relay.url);
    let config = laptop.state.join("config.toml");
    let settings = std::fs::read_to_string(&config).unwrap();
    std::fs::write(config, format!("poll_seconds = 2\n{settings}")).unwrap();
    let state = rusqlite::Connection::open(laptop.state.join("state.db")).unwrap();
    let last_contact = "select contact_at from vaults where name = 'garden'";
    let mut numbers = 0..;
    let mut contacts = HashSet::new();
    until("the quiet vault has been answered several times", || {
        payments.say(&numbers.next().unwrap().to_string());
        contacts.extend(state.query_row(last_contact, [], |row| row.get::<_, i64>(0)));
        contacts.len() > 4
    });
}
