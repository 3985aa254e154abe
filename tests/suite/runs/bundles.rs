//! What may leave in a bundle, and what a verifier makes of one that is not sound.

use std::{fs, os::unix::fs::symlink};

use hive_protocol::run::{BUNDLE_BYTES, BundleHash};
use hive_tests::{Answer, Machine, Relay, Run, git};
use reqwest::Method;
use serde_json::json;

use super::project::{FIXED, allow, check, commit, open, show, snapshot, submit, take, team};

/// Submits without `hive`, and so without its own look at the bundle.
fn submit_raw(machine: &Machine, run: &str, commit: &str, bundle: &[u8]) {
    let hash = BundleHash::of(bundle);
    Answer::of(
        machine
            .request(
                Method::PUT,
                &machine.path(&format!("runs/{run}/bundles/{hash}")),
            )
            .body(bundle.to_vec()),
    )
    .ok();
    let data = json!({
        "step": "submit", "run": run, "candidate": "@other", "commit": commit, "bundle": hash,
    });
    let result = machine
        .append(json!([{"key": commit, "worker": "w", "kind": "run", "body": "", "data": data}]));
    assert_eq!(result[0]["status"], "stored", "{result}");
}

#[test]
fn an_unsound_bundle_fails_its_check_and_a_sound_one_brings_no_tags() {
    let relay = Relay::start();
    let ([desk, author], other) = (team(&relay, ["desk", "author"]), relay.machine("other"));
    allow(&desk, &[], "sh tests/run.sh");
    let run = open(
        &desk,
        &["--implementer=@other", "--reviewer=@desk", "--revisions=5"],
    );
    let there = &author.checkout;
    let base = git(&author.checkout, &["rev-parse", "HEAD"]);
    let bundle_of = |commit: &str| {
        git(
            there,
            &[
                "tag",
                "--force",
                "--annotate",
                "--message=Stowaway",
                "v9",
                commit,
            ],
        );
        git(
            there,
            &[
                "bundle",
                "create",
                "--quiet",
                "../bundle",
                &format!("{base}..v9"),
            ],
        );
        fs::read(there.join("../bundle")).unwrap()
    };
    let fix = commit(there, &[("share.sh", FIXED.as_bytes())]);
    let cut_short = commit(there, &[("more", b"text")]);
    let whole = bundle_of(&cut_short);
    let listing = format!(
        "040000 tree {}\t.git\n",
        git(there, &["rev-parse", "HEAD:tests"])
    );
    let tree = author
        .program("git")
        .arg("mktree")
        .run_with_input(listing)
        .ok();
    let dot_git = git(
        there,
        &["commit-tree", tree.trim(), "-p", &base, "-m", "Holds .git"],
    );
    let unrelated = git(there, &["commit-tree", "HEAD^{tree}", "-m", "No parent"]);
    let private = commit(
        &desk.checkout,
        &[("private", b"only the verifier has this")],
    );

    let before = snapshot(&desk.checkout);
    for (commit, bundle, complaint) in [
        (&cut_short, &whole[..whole.len() - 30], "index-pack"),
        (&dot_git, &bundle_of(&dot_git), "hasDotgit"),
        (&unrelated, &bundle_of(&unrelated), "does not build on"),
        (&private, &whole, "does not hold the commit"),
    ] {
        submit_raw(&other, &run, commit, bundle);
        let result = check(&desk, &run, commit);
        assert!(
            result["outcome"] == "bad_bundle"
                && result["output"].as_str().unwrap().contains(complaint),
            "{result}"
        );
    }
    assert_eq!(snapshot(&desk.checkout), before);

    submit_raw(&other, &run, &fix, &bundle_of(&fix));
    assert_eq!(check(&desk, &run, &fix)["outcome"], "passed");
    desk.hive(&["run", "review", &run, &fix, "--approve"]).ok();
    desk.hive(&["run", "apply", &run]).ok();
    assert_eq!(git(&desk.checkout, &["tag"]), "");
}

#[test]
fn neither_attributes_nor_links_get_around_protection_or_measurement() {
    let relay = Relay::start();
    let [laptop, desk] = team(&relay, ["laptop", "desk"]);
    allow(&desk, &["--protect=**/*.cfg"], "sh tests/run.sh");
    let run = open(&desk, &["--implementer=@laptop", "--reviewer=@desk"]);
    let worktree = take(&laptop, &run);
    let outside = hive_tests::scratch();
    fs::remove_dir_all(worktree.join("tests")).unwrap();
    symlink(outside.path(), worktree.join("tests")).unwrap();
    let attributes = b"* -diff\ntests/* working-tree-encoding=UTF-16\n";
    let commit = submit(
        &laptop,
        &run,
        &[
            (".gitattributes", attributes),
            ("deep/in/x.cfg", b"x\n"),
            ("blob", &[0; 100]),
        ],
    );

    let result = check(&desk, &run, &commit);
    assert_eq!(result["output"], "share 10 3 is not 4\n");
    assert_eq!(
        result["protected_edits"],
        json!(["deep/in/x.cfg", "tests", "tests/run.sh"])
    );
    assert_eq!(
        result["diff"],
        json!({"files": 5, "added": 4, "removed": 5, "binary_bytes": 100})
    );
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}

#[test]
fn unfinished_secret_or_oversized_work_stays_on_the_machine() {
    let relay = Relay::start();
    let [laptop, _desk] = team(&relay, ["laptop", "desk"]);
    let run = open(&laptop, &["--implementer=@laptop", "--reviewer=@desk"]);
    let refused = |complaint: &str| laptop.hive(&["run", "submit", &run]).fails_with(complaint);
    refused("hive run take");
    let worktree = take(&laptop, &run);
    refused("commit your change first");
    fs::write(worktree.join("forgotten"), "").unwrap();
    refused("?? forgotten");

    commit(
        &worktree,
        &[(
            ".env",
            format!("TOKEN=ghp_{}\n", "a1".repeat(18)).as_bytes(),
        )],
    );
    commit(&worktree, &[(".env", b"")]);
    refused(".env holds what looks like a GitHub token");
    git(&worktree, &["reset", "--quiet", "--hard", "main"]);
    let mut noise = vec![0u8; BUNDLE_BYTES];
    rand::fill(&mut noise[..]);
    let kept = commit(&worktree, &[("noise", &noise)]);
    refused("take large files out");
    assert_eq!(relay.sql("select count(*)::text from blobs"), ["0"]);
    assert_eq!(show(&laptop, &run)["candidates"][0]["standing"], "working");

    fs::remove_dir_all(&worktree).unwrap();
    assert_eq!(git(&take(&laptop, &run), &["rev-parse", "HEAD"]), kept);
}
