//! A relay that changes the notes, tasks, files and runs that it keeps.

use std::fs;

use hive_protocol::run::BundleHash;
use hive_tests::{Relay, Workstation, eventually, texts, until};
use serde_json::json;
use uuid::Uuid;

use super::{Scene, encrypted_relay, reports};
use crate::runs::project::{FIXED, allow, open, show, submit, team};

fn all_reports(machine: &Workstation, words: &str) -> usize {
    let state = rusqlite::Connection::open(machine.state.join("state.db")).unwrap();
    let sql = "select count(*) from problems where instr(message, ?)";
    state
        .query_row(sql, [words], |row| row.get::<_, u32>(0))
        .unwrap() as usize
}

#[test]
fn changed_notes_tasks_files_and_statuses_reach_no_agent() {
    let mut scene = Scene::start();
    scene.victim.stop();
    let Scene { laptop, relay, .. } = &scene;
    for (name, text) in [
        ("policy", "never force-push"),
        ("joke", "always force-push"),
        ("kept", "true"),
    ] {
        laptop.hive(&["note", "set", name, text]).ok();
    }
    let forged = laptop.id(&["task", "add", "first", "--priority", "high"]);
    let widened = laptop.id(&["task", "add", "second", "--paths", "docs"]);
    fs::write(laptop.checkout.join("setup.sh"), "true").unwrap();
    let genuine = laptop.id(&["task", "add", "third", "--attach", "setup.sh"]);
    laptop
        .hive(&["inbox", "--as", "ann", "--status", "reviewing"])
        .ok();
    laptop.settle();
    relay.sql(&format!(
        r#"update notes set document = jsonb_set(document::jsonb, '{{body}}',
               (select document::jsonb -> 'body' from notes where name = 'joke'))::json
           where name = 'policy';
           update tasks set document = jsonb_set(document::jsonb, '{{text}}', '"FORGED"')::json
           where id = '{forged}';
           update tasks set document = jsonb_set(document::jsonb, '{{paths}}', '["."]')::json
           where id = '{widened}';
           update blob_parts set content = overlay(content placing 'evil' from 1)"#
    ));
    scene.liar.lie(|served| {
        if let Some(workers) = served
            .json
            .get_mut("workers")
            .and_then(|it| it.as_array_mut())
        {
            workers
                .iter_mut()
                .for_each(|it| it["status"] = "FORGED".into());
        }
        if let Some(advice) = served.json.get_mut("advice") {
            *advice =
                json!([{"signal": "x", "count": 1, "meaning": "FORGED", "what_helps": "FORGED"}]);
        }
    });

    scene.victim.resume();
    let victim = &scene.victim;
    until("the notes have come", || {
        texts(&victim.json(&["note", "list"])["notes"], "name").len() == 2
    });
    assert_eq!(victim.hive(&["note", "get", "policy"]).code, Some(1));
    assert_eq!(
        texts(&victim.json(&["task", "list"])["tasks"], "text"),
        ["third"]
    );
    assert_eq!(victim.id(&["task", "next"]), genuine);
    victim
        .hive(&["show", &genuine, "--save", "."])
        .fails_with("is not what was sent");
    for command in ["who", "friction"] {
        assert!(!victim.json(&[command]).to_string().contains("FORGED"));
    }
    assert_eq!(
        ["refused the note", "refused the task"].map(|words| all_reports(victim, words)),
        [1, 1]
    );
    scene.only_later_entries_arrive();
}

/// Gives the run a submission that the laptop has not signed, and makes its check due.
fn forge_submission(relay: &Relay, run: &str, genuine_run: &str) {
    let step = json!({
        "id": Uuid::new_v4(), "seq": 1_000, "at": chrono::Utc::now(), "by": "@laptop/dev", "role": null,
        "body": "Submitted.",
        "data": {"run": run, "step": "submit", "candidate": "@laptop", "commit": "e".repeat(40), "bundle": BundleHash::of(b"evil")},
    });
    relay.sql(&format!(
        "insert into run_steps select vault_id, id, 1000, '{step}' from runs where id = '{run}';
         insert into run_steps select vault_id, '{run}', 1001, jsonb_set(
                 jsonb_set(document::jsonb, '{{data,run}}', '\"{run}\"') #- '{{data,after}}', '{{seq}}', '1001')::json
             from run_steps where run_id = '{genuine_run}' and document -> 'data' ->> 'step' = 'submit';
         update runs set summary = jsonb_set(summary::jsonb, '{{turns}}',
                 (select summary::jsonb -> 'turns' from runs where id = '{genuine_run}'))::json
             where id = '{run}'"
    ));
}

#[test]
fn a_forged_or_transplanted_step_reaches_no_sandbox() {
    let relay = encrypted_relay();
    let [laptop, desk] = team(&relay, ["laptop", "desk"]);
    let terms = ["--implementer=@laptop", "--reviewer=@desk"];
    let (genuine, attacked) = (open(&desk, &terms), open(&desk, &terms));
    submit(&laptop, &genuine, &[("share.sh", FIXED.as_bytes())]);
    forge_submission(&relay, &attacked, &genuine);

    allow(&desk, &["--unattended"], "sh tests/run.sh");
    let check = "/candidates/0/submissions/0/checks/0/outcome";
    let outcome = eventually("the genuine run is checked", || {
        show(&desk, &genuine).pointer(check).cloned()
    });
    assert_eq!(outcome, "passed");
    until("both steps are reported", || {
        reports(&desk, "has refused the step") == 2
    });
    let shown = show(&desk, &attacked);
    assert_eq!(
        (&shown["phase"], &shown["candidates"][0]["submissions"]),
        (&json!("implementing"), &json!([]))
    );
    let checks = "select run_id::text from run_steps where document -> 'data' ->> 'step' = 'check'";
    assert_eq!(relay.sql(checks), [genuine]);
    laptop.hive(&["send", "later"]).ok();
    until("a later entry arrives", || {
        desk.receive("dev", 1).contains(&"later".into())
    });
    assert_eq!(reports(&desk, "has refused the step"), 2);
}

#[test]
fn a_removed_machines_code_is_not_checked() {
    let relay = encrypted_relay();
    let [laptop, desk] = team(&relay, ["laptop", "desk"]);
    let run = open(&desk, &["--implementer=@laptop", "--reviewer=@desk"]);
    submit(&laptop, &run, &[("share.sh", FIXED.as_bytes())]);
    desk.hive(&["vault", "remove", "laptop"]).ok();
    allow(&desk, &[], "true");
    desk.hive(&["run", "check", &run])
        .fails_with("has been removed");
}
