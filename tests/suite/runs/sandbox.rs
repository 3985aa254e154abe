//! What a check can reach, and when it refuses to run.

use std::fs;

use hive_tests::{Relay, Workstation, git};
use serde_json::json;

use super::project::{FIXED, allow, check, open, show, submit, team};

/// A verifier, and a run and commit for it to check.
fn submitted(relay: &Relay) -> (Workstation, String, String) {
    let [laptop, desk] = team(relay, ["laptop", "desk"]);
    let run = open(&desk, &["--implementer=@laptop", "--reviewer=@desk"]);
    let commit = submit(&laptop, &run, &[("share.sh", FIXED.as_bytes())]);
    allow(&laptop, &[], "true");
    laptop
        .hive(&["run", "check", &run, &commit])
        .fails_with("other than the author's");
    (desk, run, commit)
}

#[test]
#[ignore = "needs bubblewrap: .ci/containers runs this"]
fn a_check_has_no_network_home_or_credential() {
    let relay = Relay::start();
    let (mut desk, run, commit) = submitted(&relay);
    desk.env.push(("PRIVATE_SETTING".into(), "set".into()));
    let shown = hive_tests::scratch();
    let home = desk.home.display();
    let state = desk.state.display();
    let shown = shown.path().display();
    let script = format!(
        "git ls-remote {}/x 2>&1 | grep -q 'not found' && echo relay
         [ -e {home} ] && echo home; [ -e {state} ] && echo state; [ -n \"$PRIVATE_SETTING\" ] && \
         echo setting
         touch {shown}/file 2>/dev/null && echo write; touch own && echo $GIVEN",
        relay.url
    );
    let unconfined = desk.program("sh").args(["-c", &script]).output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&unconfined.stdout),
        "relay\nhome\nstate\nsetting\nwrite\n\n"
    );

    allow(
        &desk,
        &["--env=GIVEN=confined", &format!("--read={shown}")],
        &script,
    );
    assert_eq!(check(&desk, &run, &commit)["output"], "confined\n");
    for revealing in [&desk.home, &desk.state] {
        desk.hive(&[
            "run",
            "allow",
            "tests",
            "--read",
            revealing.to_str().unwrap(),
            "--",
            "true",
        ])
        .fails_with("narrower");
    }
}

#[test]
fn time_and_output_are_limited_and_secrets_are_withheld() {
    let relay = Relay::start();
    let (desk, run, commit) = submitted(&relay);
    for (timeout, script, outcome, output) in [
        ("1s", "echo started; sleep 600", "timed_out", "started"),
        ("10m", "yes", "too_much_output", "y\ny\n"),
        (
            "10m",
            "sleep 600 & echo left behind >&2",
            "passed",
            "left behind",
        ),
        ("10m", "printf 'ghp_%036d' 1; false", "failed", "withheld"),
    ] {
        allow(&desk, &["--timeout", timeout], script);
        let result = check(&desk, &run, &commit);
        assert!(
            result["outcome"] == outcome && result["output"].as_str().unwrap().contains(output),
            "{script}: {result}"
        );
    }
}

#[test]
fn without_consent_or_a_sandbox_nothing_runs_and_nothing_is_recorded() {
    let relay = Relay::start();
    let (mut desk, run, commit) = submitted(&relay);
    let refused = |desk: &Workstation, complaint: &str| {
        desk.hive(&["run", "check", &run]).fails_with(complaint)
    };
    refused(&desk, "hive run allow tests");
    desk.hive(&["run", "allow", "tests", "--wrapper=false", "--", "true"])
        .fails_with("without a sandbox");
    desk.hive(&[
        "run",
        "allow",
        "tests",
        "--wrapper=env",
        "--",
        "no-such-program",
    ])
    .fails_with("not in the sandbox");

    fs::write(desk.state.join("checks.toml"), "format = 2\nfuture = true").unwrap();
    refused(&desk, "newer hive");
    fs::write(
        desk.state.join("checks.toml"),
        "[vault.payments.tests]\ncommand = ['true']\ntimeout_seconds = 5",
    )
    .unwrap();
    let only_git = hive_tests::scratch();
    std::os::unix::fs::symlink(
        format!("{}/git", git(&desk.checkout, &["--exec-path"])),
        only_git.path().join("git"),
    )
    .unwrap();
    desk.env
        .push(("PATH".into(), only_git.path().display().to_string()));
    refused(
        &desk,
        if cfg!(target_os = "linux") {
            "install bubblewrap"
        } else {
            "name a --wrapper"
        },
    );
    assert!(
        desk.hive(&["doctor"])
            .stdout
            .contains("The check tests of payments cannot run")
    );
    desk.env.pop();
    desk.hive(&["run", "disallow", "tests"]).ok();
    refused(&desk, "hive run allow tests");
    assert_eq!(
        show(&desk, &run)["candidates"][0]["submissions"][0]["checks"],
        json!([])
    );

    desk.hive(&[
        "run",
        "allow",
        "tests",
        "--wrapper=env",
        "--wrapper=FOLDER={dir}",
        "--",
        "sh",
        "-c",
        "ls $FOLDER; echo $FOLDER",
    ])
    .ok();
    assert_eq!(
        check(&desk, &run, &commit)["output"],
        "share.sh\ntests\n/work\n"
    );
}

#[test]
fn a_protected_path_is_protected_in_any_letter_case() {
    let relay = Relay::start();
    let [laptop, desk] = team(&relay, ["laptop", "desk"]);
    let run = open(&desk, &["--implementer=@laptop", "--reviewer=@desk"]);
    let commit = submit(&laptop, &run, &[("TESTS/run.sh", b"exit 0\n")]);
    desk.hive(&[
        "run",
        "allow",
        "tests",
        "--wrapper=env",
        "--",
        "sh",
        "-c",
        "! grep -r 'exit 0' .",
    ])
    .ok();
    let result = check(&desk, &run, &commit);
    assert_eq!(result["outcome"], "passed");
    assert_eq!(result["protected_edits"].as_array().unwrap().len(), 1);
}
