//! Checkouts that lack something: the base, files, history, or a recent git.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use hive_tests::{Relay, Workstation, eventually, git, texts};

use super::project::{FIXED, allow, await_turn, check, commit, open, show, snapshot, submit, team};

/// A checkout that stands in for the team's server.
fn url(origin: &Workstation) -> String {
    for setting in ["uploadpack.allowFilter", "uploadpack.allowAnySHA1InWant"] {
        git(&origin.checkout, &["config", setting, "true"]);
    }
    format!("file://{}", origin.checkout.display())
}

/// Checks out no file, so that a partial clone holds none.
fn clone(relay: &Relay, name: &str, origin: &Workstation, option: &str) -> Workstation {
    let machine = Workstation::new(name);
    fs::remove_dir_all(&machine.checkout).unwrap();
    let path = machine.checkout.to_str().unwrap();
    git(
        &machine.home,
        &[
            "clone",
            "--quiet",
            "--no-checkout",
            option,
            &url(origin),
            path,
        ],
    );
    machine.join(relay, &relay.url)
}

/// Each commit gives the file a content that no other has.
fn advance(checkout: &Path, contents: &[&str]) -> String {
    for content in contents {
        commit(checkout, &[("docs/news", content.as_bytes())]);
    }
    git(checkout, &["rev-parse", "HEAD"])
}

#[test]
fn every_step_fetches_a_pushed_base_and_moves_no_ref() {
    let relay = Relay::start();
    let [lead, laptop, desk, ci, cloud] = team(&relay, ["lead", "laptop", "desk", "ci", "cloud"]);
    for machine in [&laptop, &desk, &ci, &cloud] {
        git(
            &machine.checkout,
            &["remote", "add", "origin", "/nonexistent"],
        );
        let path = lead.checkout.to_str().unwrap();
        git(&machine.checkout, &["remote", "add", "team", path]);
    }
    // Over this protocol, a server gives out only what a ref names.
    git(&desk.checkout, &["config", "protocol.version", "0"]);
    allow(&ci, &["--unattended"], "sh tests/run.sh");
    allow(&cloud, &[], "sh tests/run.sh");
    let base = advance(&lead.checkout, &["base"]);
    let terms = ["--implementer=@laptop", "--reviewer=@desk", "--verifier=ci"];
    let run = open(&lead, &terms);
    advance(&lead.checkout, &["later"]);
    let refs = || [&desk, &ci].map(|it| snapshot(&it.checkout)[0].clone());
    let before = refs();

    let fix = submit(&laptop, &run, &[("share.sh", FIXED.as_bytes())]);
    assert!(
        desk.hive(&["run", "diff", &run, &fix])
            .ok()
            .contains("$2 - 1")
    );
    desk.hive(&["run", "review", &run, &fix, "--approve"]).ok();
    await_turn(&lead, "@laptop won");
    cloud.hive(&["run", "apply", &run, "--onto", &base]).ok();
    assert_eq!(refs(), before);
}

#[test]
fn the_opener_hears_once_of_a_base_that_cannot_be_fetched_and_the_check_follows_the_push() {
    let relay = Relay::start();
    let [laptop, desk, server] = team(&relay, ["laptop", "desk", "server"]);
    git(&desk.checkout, &["remote", "add", "origin", &url(&server)]);
    allow(&desk, &["--unattended"], "sh tests/run.sh");
    advance(&laptop.checkout, &["not pushed yet"]);
    let run = open(&laptop, &["--implementer=@laptop", "--reviewer=@desk"]);
    let fix = submit(&laptop, &run, &[("share.sh", FIXED.as_bytes())]);

    let told = await_turn(&laptop, "@desk cannot take its turn");
    assert!(told.contains("lacks the run's base"), "{told}");
    desk.wait_for_problem("lacks the run's base");
    for step in ["diff", "check"] {
        desk.hive(&["run", step, &run, &fix])
            .fails_with("have the opener push it");
    }
    git(
        &laptop.checkout,
        &["push", "--quiet", &url(&server), "main:pushed"],
    );
    let outcome = eventually("the candidate is checked", || {
        let run = show(&laptop, &run);
        run.pointer("/candidates/0/submissions/0/checks/0/outcome")
            .cloned()
    });
    assert_eq!(outcome, "passed");
    desk.settle();
    let log = texts(&desk.json(&["log", "--limit=100"])["entries"], "body");
    let reports = log
        .iter()
        .filter(|body| body.contains("cannot take its turn"));
    assert_eq!(reports.count(), 1);
}

/// The base lies before the clones' only branch, and the submitted commits come from the server.
fn a_run_works_in_clones_made_with(option: &str) {
    let relay = Relay::start();
    let [lead] = team(&relay, ["lead"]);
    let base = advance(&lead.checkout, &["older", "base"]);
    git(&lead.checkout, &["switch", "--quiet", "--create", "fix"]);
    commit(&lead.checkout, &[("share.sh", b"a first try\n")]);
    let fix = commit(&lead.checkout, &[("share.sh", FIXED.as_bytes())]);
    git(&lead.checkout, &["switch", "--quiet", "main"]);
    advance(&lead.checkout, &["newer", "target"]);
    let [laptop, desk] = ["laptop", "desk"].map(|name| clone(&relay, name, &lead, option));
    allow(&desk, &[], "sh tests/run.sh");
    let run = open(
        &lead,
        &["--implementer=@laptop", "--reviewer=@desk", "--base", &base],
    );

    git(&laptop.checkout, &["fetch", "--quiet", "origin", "fix"]);
    laptop.hive(&["run", "submit", &run, "--commit", &fix]).ok();
    let revised = submit(&laptop, &run, &[("share.sh", FIXED.as_bytes())]);
    assert_eq!(check(&desk, &run, &revised)["outcome"], "passed");
    desk.hive(&["run", "review", &run, &revised, "--approve"])
        .ok();
    desk.hive(&["run", "apply", &run, "--branch=merged"]).ok();
    assert_eq!(
        git(
            &desk.checkout,
            &["show", "merged:share.sh", "merged:docs/news"]
        ),
        format!("{FIXED}target")
    );
    git(&desk.checkout, &["fsck", "--strict"]);
}

#[test]
fn a_run_works_in_blobless_clones() {
    a_run_works_in_clones_made_with("--filter=blob:none");
}

#[test]
fn a_run_works_in_treeless_clones() {
    a_run_works_in_clones_made_with("--filter=tree:0");
}

#[test]
fn a_run_works_in_shallow_clones_that_end_after_the_base() {
    a_run_works_in_clones_made_with("--depth=1");
}

/// Puts a git on the machine's path that gives another version, and is otherwise the real one.
fn report_git_version(machine: &mut Workstation, version: &str) {
    let folder = machine.home.join("bin");
    let path = std::env::var("PATH").unwrap();
    let script = format!(
        "#!/bin/sh\nfor last; do :; done\n\
         [ \"$last\" = version ] && exec echo 'git version {version}'\n\
         PATH='{path}' exec git \"$@\"\n"
    );
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("git"), script).unwrap();
    fs::set_permissions(folder.join("git"), fs::Permissions::from_mode(0o755)).unwrap();
    machine
        .env
        .push(("PATH".into(), format!("{}:{path}", folder.display())));
}

#[test]
fn too_old_a_git_is_named_with_the_version_that_the_step_needs() {
    let relay = Relay::start();
    let [laptop, mut desk] = team(&relay, ["laptop", "desk"]);
    allow(&desk, &[], "sh tests/run.sh");
    let run = open(&desk, &["--implementer=@laptop", "--reviewer=@desk"]);
    let fix = submit(&laptop, &run, &[("share.sh", FIXED.as_bytes())]);
    report_git_version(&mut desk, "2.9.5 (Apple Git-75)");
    desk.hive(&["run", "check", &run])
        .fails_with("git 2.9.5 is too old: this needs git 2.31 or later");

    report_git_version(&mut desk, "2.34.1");
    assert_eq!(check(&desk, &run, &fix)["outcome"], "passed");
    desk.hive(&["run", "review", &run, &fix, "--approve"]).ok();
    let own = open(&desk, &["--implementer=@desk", "--reviewer=@laptop"]);
    for [step, run] in [["apply", &run], ["take", &own], ["submit", &own]] {
        desk.hive(&["run", step, run])
            .fails_with("git 2.34.1 is too old: this needs git 2.38 or later");
    }
}
