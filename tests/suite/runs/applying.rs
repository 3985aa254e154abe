//! What `hive run apply` does when the target has moved.

use hive_tests::{Relay, Workstation, git};
use serde_json::json;

use super::project::{FIXED, allow, check, commit, open, snapshot, submit, team};

/// A run that `desk` can apply, won with these files.
fn won(relay: &Relay, files: &[(&str, &[u8])]) -> (Workstation, String) {
    let [laptop, desk] = team(relay, ["laptop", "desk"]);
    allow(
        &desk,
        &[],
        "for test in tests/*.sh; do sh $test || exit; done",
    );
    let run = open(&desk, &["--implementer=@laptop", "--reviewer=@desk"]);
    let commit = submit(
        &laptop,
        &run,
        &[files, &[("share.sh", FIXED.as_bytes())]].concat(),
    );
    desk.hive(&["run", "apply", &run])
        .fails_with("not decided yet");
    desk.hive(&["run", "review", &run, &commit, "--approve"])
        .ok();
    assert_eq!(check(&desk, &run, &commit)["outcome"], "passed");
    (desk, run)
}

#[test]
fn a_conflict_or_a_failed_check_changes_nothing() {
    let relay = Relay::start();
    let (desk, run) = won(&relay, &[]);
    let base = git(&desk.checkout, &["rev-parse", "HEAD"]);
    for (file, content, complaint) in [
        (
            "share.sh",
            "share() {\n    expr $1 / $2\n}\n",
            "conflicts with the target in share.sh",
        ),
        (
            "tests/new.sh",
            "echo a newer test objects; exit 1",
            "a newer test objects",
        ),
    ] {
        git(&desk.checkout, &["reset", "--quiet", "--hard", &base]);
        commit(&desk.checkout, &[(file, content.as_bytes())]);
        let before = snapshot(&desk.checkout);
        desk.hive(&["run", "apply", &run]).fails_with(complaint);
        assert_eq!(snapshot(&desk.checkout), before);
    }
    desk.hive(&["run", "apply", &run, "--onto", &format!("{base}^")])
        .fails_with("does not contain the run's base");
    desk.hive(&["run", "apply", &run, "--onto", &base, "--branch=main"])
        .fails_with("already exists");
    desk.hive(&["run", "apply", &run, "--onto", &base, "--branch=a:b"])
        .fails_with("cannot name a branch");
    desk.hive(&["run", "apply", &run, "--onto", &base, "--branch=fix"])
        .ok();
    assert_eq!(git(&desk.checkout, &["show", "fix:share.sh"]), FIXED.trim());
}

#[test]
fn a_winners_own_tests_are_merged_and_reported() {
    let relay = Relay::start();
    let (desk, run) = won(&relay, &[("tests/more.sh", b"true")]);
    let applied = desk.json(&["run", "apply", &run]);
    assert_eq!(applied["protected_edits"], json!(["tests/more.sh"]));
    assert_eq!(
        git(
            &desk.checkout,
            &[
                "show",
                &format!("{}:tests/more.sh", applied["branch"].as_str().unwrap())
            ]
        ),
        "true"
    );
}

#[test]
fn a_winners_own_tests_must_pass_too() {
    let relay = Relay::start();
    let (desk, run) = won(&relay, &[("tests/more.sh", b"false")]);
    desk.hive(&["run", "apply", &run])
        .fails_with("with the candidate's edits to protected paths");
}

#[test]
fn a_shallow_clone_checks_and_applies_work_that_reuses_older_history() {
    let relay = Relay::start();
    let [laptop, desk] = team(&relay, ["laptop", "desk"]);
    allow(&desk, &[], "sh tests/run.sh");
    commit(&laptop.checkout, &[("share.sh", FIXED.as_bytes())]);
    commit(&laptop.checkout, &[("share.sh", b"broken\n")]);
    // With bitmaps, git would leave out of a bundle whatever any ancestor of the base holds.
    git(
        &laptop.checkout,
        &["repack", "-a", "-d", "-q", "--write-bitmap-index"],
    );
    git(
        &desk.checkout,
        &[
            "fetch",
            "--quiet",
            "--depth=1",
            laptop.checkout.to_str().unwrap(),
            "main",
        ],
    );
    git(
        &desk.checkout,
        &["reset", "--quiet", "--hard", "FETCH_HEAD"],
    );

    let run = open(&desk, &["--implementer=@laptop", "--reviewer=@desk"]);
    let revert = submit(&laptop, &run, &[("share.sh", FIXED.as_bytes())]);
    desk.hive(&["run", "review", &run, &revert, "--approve"])
        .ok();
    assert_eq!(check(&desk, &run, &revert)["outcome"], "passed");
    desk.hive(&["run", "apply", &run, "--branch=fix"]).ok();
    assert_eq!(git(&desk.checkout, &["show", "fix:share.sh"]), FIXED.trim());
    git(&desk.checkout, &["fsck", "--strict"]);
}
