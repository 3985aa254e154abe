use hive_tests::{texts, until};
use serde_json::json;

use super::{Build, losses, team::Team};

/// These are the program's own prose, or follow the clock or the process.
const MAY_DIFFER: [&str; 8] = [
    "meaning",
    "what_helps",
    "signals_per_agent_hour",
    "pid",
    "agent_seconds",
    "reported_through",
    "last_contact_at",
    "last_seen_at",
];

#[test]
#[ignore = "needs a release: .ci/compat builds it and runs this"]
fn all_that_the_release_stored_opens_whole_and_goes_on() {
    let mut team = Team::start(Build::Released, Build::Released, Build::Released);
    team.work();
    let before = team.views();

    team.relay.stop();
    team.relay.binary = Build::Today.binary("hive-relay");
    team.relay.resume();
    for workstation in [&mut team.laptop, &mut team.desk] {
        workstation.stop();
        workstation.binary = Build::Today.binary("hive");
        workstation.resume();
        workstation.settle();
    }
    assert_eq!(
        losses(&before, &team.views(), &MAY_DIFFER, ""),
        Vec::<String>::new()
    );
    team.finish();
}

#[test]
#[ignore = "needs a release: .ci/compat builds it and runs this"]
fn its_queued_entries_are_sent_in_order_to_a_relay_restored_from_its_backup() {
    let mut team = Team::start(Build::Released, Build::Released, Build::Released);
    team.work();
    let backup = team.relay.backup();
    team.laptop
        .hive(&["send", "--to", "@desk/dee", "after the backup"])
        .ok();
    team.laptop.settle();
    team.laptop.stop();
    team.laptop
        .hive(&["send", "--to", "@desk/dee", "queued"])
        .ok();
    team.laptop
        .hive(&[
            "send",
            "--to",
            "@desk/dee",
            "--private",
            "queued and private",
        ])
        .ok();

    team.relay.binary = Build::Today.binary("hive-relay");
    team.relay.replace_database(Some(&backup));
    team.laptop.binary = Build::Today.binary("hive");
    team.laptop.resume();
    team.laptop.settle();
    team.desk.settle();
    let expected = ["after the backup", "queued", "queued and private"];
    assert!(
        texts(&team.desk.json(&["log"])["entries"], "body").ends_with(&expected.map(String::from))
    );
    assert!(texts(&team.desk.inbox("dee"), "body").ends_with(&expected.map(String::from)));
}

#[test]
#[ignore = "needs a release: .ci/compat builds it and runs this"]
fn its_unread_urgent_broadcast_is_shown_once_and_its_revocations_outlast_a_restore() {
    let mut team = Team::start(Build::Released, Build::Released, Build::Released);
    team.desk.inbox("dee");
    let stolen = team.relay.machine("stolen");
    let backup = team.relay.backup();
    stolen.append(json!([{"key": "k", "worker": "w", "body": "urgent", "priority": "high"}]));
    team.relay.cli(&["revoke", "stolen"]).ok();
    team.desk.settle();
    team.desk.stop();
    team.relay.stop();
    team.relay.binary = Build::Today.binary("hive-relay");
    team.relay.resume();
    team.desk.binary = Build::Today.binary("hive");
    team.desk.resume();
    assert_eq!(texts(&team.desk.inbox("dee"), "body"), ["urgent"]);

    crate::faults::revocations::wait_until_it_knows(&team.desk, 1);
    team.relay.replace_database(Some(&backup));
    let revoked = "select name from machines where revoked_at is not null";
    until("it is revoked again", || {
        team.relay.sql(revoked) == ["stolen"]
    });
}

#[test]
#[ignore = "needs a release: .ci/compat builds it and runs this"]
fn its_links_keep_the_radar_off_and_its_relay_is_said_to_be_too_old_for_that() {
    let mut team = Team::start(Build::Released, Build::Released, Build::Released);
    let desk = &mut team.desk;
    desk.stop();
    desk.binary = Build::Today.binary("hive");
    desk.resume();
    assert_eq!(
        desk.json(&["status"])["vaults"][0]["links"][0]["radar"],
        "off"
    );
    desk.hive(&["link", hive_tests::VAULT, "--radar", "on"])
        .ok();
    for command in ["overlap", "doctor"] {
        let said = desk.hive(&[command]).stdout;
        assert!(said.contains("too old"), "{said}");
    }
}
