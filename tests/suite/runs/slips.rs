//! What people get wrong when they open a run or work on one.

use std::fs;

use hive_tests::{Relay, git};
use serde_json::json;

use super::project::{FIXED, allow, await_turn, commit, open, show, submit, take, team};

#[test]
fn a_worktree_that_has_left_its_branch_submits_what_it_stands_at() {
    let relay = Relay::start();
    let [laptop, desk] = team(&relay, ["laptop", "desk"]);
    let run = open(&desk, &["--implementer=@laptop", "--reviewer=@desk"]);
    let worktree = take(&laptop, &run);
    commit(&worktree, &[("share.sh", b"unfinished")]);
    git(&worktree, &["switch", "--quiet", "--detach"]);
    fs::write(worktree.join("share.sh"), FIXED).unwrap();
    laptop
        .hive(&["run", "submit", &run])
        .fails_with("uncommitted changes");

    let fix = commit(&take(&laptop, &run), &[]);
    assert!(
        laptop
            .hive(&["run", "submit", &run])
            .ok()
            .starts_with("Submitted")
    );
    assert_eq!(
        show(&desk, &run)["candidates"][0]["submissions"][0]["commit"],
        fix
    );
    assert!(
        laptop
            .hive(&["run", "submit", &run])
            .ok()
            .contains("nothing was sent")
    );
}

#[test]
fn opening_warns_of_doubtful_terms_and_queues_nothing_for_a_relay_that_is_away() {
    let mut relay = Relay::start();
    let [laptop, desk] = team(&relay, ["laptop", "desk"]);
    let opening = |protected| {
        laptop.hive(&[
            "run",
            "open",
            "Task",
            "--implementer=@laptop,@desk",
            "--check=tests",
            "--protect",
            protected,
        ])
    };
    assert_eq!(
        (opening("tests").stderr, opening("**/*.sh").stderr),
        Default::default()
    );
    assert!(opening("test").stderr.contains("test matches no file"));
    git(
        &laptop.checkout,
        &["remote", "add", "origin", desk.checkout.to_str().unwrap()],
    );
    assert!(opening("tests").stderr.contains("on no remote branch"));
    git(&laptop.checkout, &["fetch", "--quiet"]);
    assert_eq!(opening("tests").stderr, "");

    relay.stop();
    opening("tests").fails_with("Cannot reach the relay");
    assert_eq!(laptop.json(&["status"])["queued"], json!(0));
}

#[test]
fn an_unattended_verifier_shows_a_check_that_it_does_not_know() {
    let relay = Relay::start();
    let [laptop, ci] = team(&relay, ["laptop", "ci"]);
    allow(&ci, &["--unattended"], "true");
    let terms = [
        "run",
        "open",
        "Task",
        "--implementer=@laptop",
        "--reviewer=@ci",
        "--verifier=@ci",
        "--check=tets",
    ];
    submit(
        &laptop,
        laptop.json(&terms)["id"].as_str().unwrap(),
        &[("share.sh", FIXED.as_bytes())],
    );
    ci.wait_for_problem("no check named tets");
    let told = await_turn(&laptop, "@ci cannot take its turn");
    assert!(told.contains("no check named tets"), "{told}");
}
