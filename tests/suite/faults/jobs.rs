//! One failure in the background stops nothing else.

use hive_tests::{Relay, Workstation, texts, until};
use serde_json::json;

#[test]
fn a_run_or_handoff_that_cannot_be_read_holds_up_no_other_deadline() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    relay.machine("desk");
    relay.sql(
        "insert into tasks select id, gen_random_uuid(), now(), now(), '{}' from vaults;
         insert into runs select id, gen_random_uuid(), now(), now(), now(), '{}' from vaults;
         insert into run_steps select vault_id, id, 1, '{}' from runs",
    );
    let terms = json!({
        "step": "open", "rules": 1, "base": "a".repeat(40), "implementers": ["@desk"], "reviewers": ["@laptop"],
        "verifiers": ["laptop"], "check": "tests", "protect": [], "revisions": 1, "submit_seconds": 1,
        "review_seconds": 1,
    });
    let results = laptop.append(json!([
        {"key": "run", "worker": "w", "body": "Task", "kind": "run", "data": terms},
        {"key": "offer", "worker": "w", "body": "Work", "kind": "handoff", "to": "@desk",
         "data": {"step": "offer", "deadline_seconds": 1}},
    ]));
    assert_eq!(texts(&results, "status"), ["stored"; 2], "{results}");
    until("both deadlines have passed", || {
        let log = texts(&laptop.log(), "body").concat();
        log.contains("is up") && log.contains("The work is still yours")
    });
}

#[test]
fn reports_that_the_relay_fails_on_hold_up_no_notice() {
    let relay = Relay::start();
    relay.machine("desk");
    relay.sql(
        "alter table friction_reports rename to gone; alter table presence rename to gone_too",
    );
    let laptop = Workstation::joined(&relay, "laptop");
    laptop
        .hive(&[
            "send",
            "--as",
            "ann",
            "--to",
            "@desk/nobody",
            "--ttl",
            "1s",
            "hello",
        ])
        .ok();
    assert!(laptop.receive("ann", 1)[0].contains("expired"));
}
