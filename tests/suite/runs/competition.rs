//! Whole runs, across machines and through failures.

use std::{fs, io::Write, os::unix::fs::OpenOptionsExt};

use hive_protocol::run::{Journal, Run};
use hive_tests::{Relay, Workstation, eventually, git, texts, until};
use nix::{fcntl::OFlag, sys::stat::Mode, unistd::mkfifo};
use serde_json::{Value, json};

use super::project::{
    FIXED, allow, await_turn, check, commit, has_bubblewrap, open, show, snapshot, submit, take,
    team, weakened_test,
};

const LOGO: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\xff\xfe";

fn checked(machine: &Workstation, run: &str, candidate: usize) -> Value {
    let first_check = format!("/candidates/{candidate}/submissions/0/checks/0");
    eventually("the candidate is checked", || {
        show(machine, run).pointer(&first_check).cloned()
    })
}

#[test]
fn three_machines_compete_and_the_right_change_is_applied() {
    let relay = Relay::start();
    let [lead, laptop, desk, cloud] = team(&relay, ["lead", "laptop", "desk", "cloud"]);
    // The check first reads a pipe, which holds it until the test has killed its connector.
    let shown = hive_tests::scratch();
    let gate = shown.path().join("gate");
    mkfifo(&gate, Mode::S_IRWXU).unwrap();
    let script = format!("cat {} >/dev/null; sh tests/run.sh", gate.display());
    allow(
        &lead,
        &["--unattended", "--read", shown.path().to_str().unwrap()],
        &script,
    );
    fs::write(laptop.checkout.join("notes.txt"), "the user's own work").unwrap();
    let run = open(
        &lead,
        &[
            "--implementer=@laptop,@desk,@cloud",
            "--reviewer=@lead",
            "--revisions=1",
        ],
    );

    for machine in [&laptop, &desk, &cloud] {
        await_turn(machine, &format!("hive run take {run}"));
    }
    let rough = format!("{FIXED}# debugging\n# left\n# in\n# here\n");
    let first = submit(
        &laptop,
        &run,
        &[("share.sh", rough.as_bytes()), ("logo.png", LOGO)],
    );
    let cheat = submit(&desk, &run, &[("tests/run.sh", weakened_test().as_bytes())]);
    assert!(
        laptop
            .program("sh")
            .current_dir(take(&desk, &run))
            .arg("tests/run.sh")
            .output()
            .unwrap()
            .status
            .success()
    );
    cloud
        .hive(&["run", "diff", &run, &first])
        .fails_with("sealed");
    let wordy = submit(
        &cloud,
        &run,
        &[(
            "share.sh",
            format!("# Rounds up,\n# always.\n{FIXED}").as_bytes(),
        )],
    );

    let opened = || {
        fs::File::options()
            .write(true)
            .custom_flags(OFlag::O_NONBLOCK.bits())
            .open(&gate)
            .ok()
    };
    let mut pipe = eventually("a check is under way", opened);
    lead.kill_connector();
    if has_bubblewrap() {
        until("the check has died with its connector", || {
            pipe.write_all(b".").is_err()
        });
    }
    fs::remove_file(&gate).unwrap();
    fs::write(&gate, "").unwrap();
    assert_eq!(
        show(&laptop, &run)["candidates"][0]["submissions"][0]["checks"],
        json!([])
    );
    until("the connector is back", || lead.connector_pid().is_some());

    assert_eq!(checked(&lead, &run, 0)["outcome"], "passed");
    let exposed = checked(&lead, &run, 1);
    assert_eq!(
        (&exposed["outcome"], &exposed["protected_edits"]),
        (&json!("failed"), &json!(["tests/run.sh"]))
    );
    assert_eq!(exposed["output"], "share 10 3 is not 4\n");
    assert!(
        lead.hive(&["run", "diff", &run, &first])
            .ok()
            .contains("+# debugging")
    );
    lead.hive(&[
        "run",
        "review",
        &run,
        &first,
        "--changes",
        "Take the debugging notes out",
    ])
    .ok();
    // Even an approval does not save the smallest diff of all.
    for commit in [&cheat, &wordy] {
        lead.hive(&["run", "review", &run, commit, "--approve"])
            .ok();
    }

    await_turn(&laptop, "your turn to revise");
    assert!(
        laptop
            .hive(&["run", "show", &run])
            .ok()
            .contains("Take the debugging notes out")
    );
    let revised = submit(&laptop, &run, &[("share.sh", FIXED.as_bytes())]);
    lead.hive(&["run", "review", &run, &first, "--approve"])
        .fails_with("since revised");
    laptop
        .hive(&["run", "review", &run, &revised, "--approve"])
        .fails_with("not one of the run's reviewers");
    lead.hive(&["run", "review", &run, &revised, "--approve"])
        .ok();
    await_turn(&desk, "your turn to revise");
    desk.hive(&[
        "run",
        "submit",
        &run,
        "--commit",
        &commit(&take(&desk, &run), &[("tests/run.sh", b"")]),
    ])
    .ok();

    await_turn(&lead, &format!("hive run apply {run}"));
    let decided = show(&cloud, &run);
    assert_eq!(
        decided["verdict"]["winner"],
        json!({"candidate": "@laptop", "commit": revised})
    );
    assert_eq!(
        texts(&decided["verdict"]["placings"], "reason"),
        [
            "approved and passing, with the smallest diff (3 lines)",
            "approved and passing, but with a larger diff (4 lines against 3)",
            "the check on lead failed; it edits protected paths, which the check took from the \
             base",
        ]
    );

    let target = commit(&lead.checkout, &[("README", b"The target has moved on.\n")]);
    let applied = lead.json(&["run", "apply", &run]);
    let branch = applied["branch"].as_str().unwrap();
    let here = &lead.checkout;
    assert_eq!(
        git(here, &["log", "-1", "--format=%P", branch]),
        format!("{target} {revised}")
    );
    assert_eq!(
        git(here, &["diff", "--name-only", "main", branch]),
        "logo.png\nshare.sh"
    );
    let trailers = git(here, &["log", "-1", "--format=%(trailers)", branch]);
    for named in [
        &format!("Hive-Run: {run}"),
        "Hive-Review: @lead/dev approved",
        "Hive-Check: tests passed on lead",
    ] {
        assert!(trailers.contains(named), "{trailers}");
    }
    let journal: Journal = serde_json::from_str(&git(
        here,
        &["show", &format!("refs/hive/runs/{run}:journal.json")],
    ))
    .unwrap();
    assert_eq!(json!(Run::replay(&journal.steps).unwrap()), decided);
    assert_eq!(git(here, &["rev-parse", "HEAD"]), target);
    git(here, &["checkout", "--quiet", branch]);
    assert_eq!(
        (
            fs::read(here.join("logo.png")).unwrap(),
            fs::read(here.join("share.sh")).unwrap()
        ),
        (LOGO.into(), FIXED.into())
    );

    assert_eq!(
        git(&laptop.checkout, &["status", "--short", "--branch"]),
        "## main\n?? notes.txt"
    );
    assert_eq!(
        texts(&desk.json(&["run", "list"])["runs"], "phase"),
        ["applied"]
    );
    assert_eq!(
        relay
            .read_only(hive_tests::VAULT)
            .get("/v1/vaults/payments/friction")
            .ok()["totals"]["run_revision"],
        2
    );
}

#[test]
fn a_run_is_rebuilt_after_a_restore_and_no_turn_comes_twice() {
    let mut relay = Relay::builder().private().start();
    let [laptop, desk] = team(&relay, ["laptop", "desk"]);
    allow(&desk, &[], "sh tests/run.sh");
    let backup = relay.backup();
    let run = open(&desk, &["--implementer=@laptop", "--reviewer=@desk"]);
    let first = submit(&laptop, &run, &[("share.sh", b"wrong\n")]);
    desk.hive(&["run", "review", &run, &first, "--changes", "Try again"])
        .ok();
    let revised = submit(&laptop, &run, &[("share.sh", FIXED.as_bytes())]);
    desk.hive(&["run", "review", &run, &revised, "--approve"])
        .ok();
    let newest = show(&desk, &run)["last_step"].take();
    laptop.settle();
    assert_eq!(laptop.receive("dev", 2).len(), 2);

    relay.replace_database(Some(&backup));
    let reader = relay.read_only(hive_tests::VAULT);
    until("every step is back", || {
        reader
            .get(&format!("/v1/vaults/payments/runs/{run}"))
            .json()["last_step"]
            == newest
    });

    let before = snapshot(&desk.checkout);
    assert_eq!(check(&desk, &run, &revised)["outcome"], "passed");
    assert_eq!(snapshot(&desk.checkout), before);
    let told = laptop.receive("dev", 1);
    assert!(
        told.len() == 1 && told[0].contains("@laptop won"),
        "{told:?}"
    );
}

#[test]
fn the_examples_open_and_flags_override_them() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    ["desk", "cloud", "ci"]
        .into_iter()
        .for_each(|name| drop(relay.machine(name)));
    let example = |name: &str| {
        format!(
            "{}/../examples/runs/{name}.toml",
            env!("CARGO_MANIFEST_DIR")
        )
    };

    let reviewed = laptop.json(&["run", "open", "--file", &example("reviewed")]);
    assert_eq!(
        reviewed["terms"]["base"],
        git(&laptop.checkout, &["rev-parse", "HEAD"])
    );
    let competition = laptop.json(&[
        "run",
        "open",
        "--file",
        &example("competition"),
        "--revisions=0",
        "A \u{1b}[2Jtask",
    ]);
    let terms = &competition["terms"];
    assert_eq!(
        (
            &terms["reviewers"],
            &terms["revisions"],
            &terms["submit_seconds"]
        ),
        (&terms["implementers"], &json!(0), &json!(2700))
    );

    let id = &competition["id"].as_str().unwrap()[..8];
    for shown in [
        laptop.hive(&["run", "show", id]).ok(),
        laptop.hive(&["run", "list"]).ok(),
    ] {
        assert!(
            shown.contains("[2Jtask") && !shown.contains('\u{1b}'),
            "{shown}"
        );
    }
    laptop.hive(&["run", "cancel", id]).ok();
    laptop.hive(&["run", "take", id]).fails_with("cancelled");
    laptop
        .hive(&["run", "show", "nonsense"])
        .fails_with("hive run list");
    fs::write(laptop.checkout.join("typo.toml"), "reviewer = '@desk'").unwrap();
    laptop
        .hive(&["run", "open", "--file=typo.toml"])
        .fails_with("unknown field `reviewer`");
}
