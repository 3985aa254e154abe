//! Checkouts in odd states give a weaker answer or a note, and none is ever changed.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use hive_tests::{Run, Workstation, commit_all, git, numbered_lines, replace_line, write_file};

use super::{Team, assert_note, lines};

fn modification_times(folder: &Path, times: &mut BTreeMap<PathBuf, SystemTime>) {
    times.insert(
        folder.into(),
        folder.metadata().unwrap().modified().unwrap(),
    );
    for entry in fs::read_dir(folder).into_iter().flatten() {
        modification_times(&entry.unwrap().path(), times);
    }
}

#[test]
fn nothing_in_the_checkout_is_written_and_a_locked_index_is_no_obstacle() {
    let team = Team::start();
    let checkout = &team.laptop.checkout;
    git(checkout, &["config", "core.splitIndex", "true"]);
    git(checkout, &["update-index", "--split-index"]);
    // The same content with a new time, which `git diff` would note in the index.
    write_file(checkout, "b.txt", numbered_lines(40));
    write_file(checkout, ".git/index.lock", "");
    for machine in [&team.laptop, &team.desk] {
        write_file(&machine.checkout, "untracked.txt", &machine.name);
    }
    let snapshot = || {
        let mut times = BTreeMap::new();
        modification_times(checkout, &mut times);
        // Git marks the shared part of an index as in use whenever it reads it.
        times.retain(|path, _| !path.to_string_lossy().contains("sharedindex"));
        times
    };
    let before = snapshot();
    assert_eq!(
        team.overlaps(),
        ["conflict untracked.txt @desk/bob [[1,1]]"]
    );
    assert_eq!(snapshot(), before);
}

#[test]
fn a_huge_change_is_shared_in_part_and_hides_no_conflict_elsewhere() {
    let team = Team::start();
    for machine in [&team.laptop, &team.desk] {
        replace_line(&machine.checkout, "a.txt", 10, &machine.name);
        write_file(
            &machine.checkout,
            "huge.log",
            machine.name.repeat(3_000_000),
        );
    }
    for number in 0..2_100 {
        write_file(
            &team.desk.checkout,
            &format!("generated/{}/{number}", "x".repeat(100)),
            "text\n",
        );
    }
    assert_eq!(
        team.overlaps(),
        [
            "conflict a.txt @desk/bob [[10,10]]",
            "same_file huge.log @desk/bob []"
        ]
    );
    let report = team.desk.overlap(&[]);
    assert_note(&report, "left out");
    assert_note(&report, "too many to share whole");
    assert_note(
        &team.laptop.overlap(&[]),
        "1 overlap is known by path alone",
    );
}

#[test]
fn a_rebase_in_progress_keeps_the_last_answer() {
    let team = Team::start();
    let Team { laptop, desk, .. } = &team;
    for machine in [laptop, desk] {
        replace_line(&machine.checkout, "a.txt", 10, &machine.name);
        commit_all(&machine.checkout);
    }
    git(&desk.checkout, &["push", "--quiet"]);
    git(&laptop.checkout, &["fetch", "--quiet"]);
    let before = team.overlaps();
    assert_eq!(laptop.program("git").arg("rebase").run().code, Some(1));
    let report = laptop.overlap(&[]);
    assert_note(&report, "a rebase is in progress");
    assert_eq!((lines(&report), before.len()), (before, 1));
}

#[test]
fn a_shallow_clone_is_compared_with_a_note() {
    let team = Team::start();
    replace_line(&team.desk.checkout, "b.txt", 1, "second commit");
    commit_all(&team.desk.checkout);
    git(&team.desk.checkout, &["push", "--quiet"]);
    let shallow = Workstation::cloning(
        "shallow",
        &team.project.origin,
        &["--no-local", "--depth=1"],
    );
    let shallow = shallow.join(&team.relay, &team.relay.url);
    for machine in [&team.laptop, &shallow] {
        replace_line(&machine.checkout, "a.txt", 10, &machine.name);
    }
    team.overlaps();
    let report = shallow.overlap(&[]);
    assert_eq!(lines(&report), ["conflict a.txt @laptop/ann [[10,10]]"]);
    assert_note(&report, "shallow");
}

#[test]
fn no_remote_no_commit_and_no_repository_each_have_their_note() {
    let team = Team::start();
    let Team { laptop, desk, .. } = &team;
    git(&laptop.checkout, &["remote", "remove", "origin"]);
    for machine in [laptop, desk] {
        replace_line(&machine.checkout, "a.txt", 10, &machine.name);
    }
    assert_eq!(team.overlaps(), ["conflict a.txt @desk/bob [[10,10]]"]);
    assert_note(&laptop.overlap(&[]), "No remote has a main branch");

    let fresh = Workstation::new("fresh");
    git(&fresh.checkout, &["update-ref", "-d", "HEAD"]);
    let fresh = fresh.join(&team.relay, &team.relay.url);
    assert!(
        fresh
            .hive(&["overlap"])
            .ok()
            .contains("this branch has no commit yet")
    );
    fs::remove_dir_all(fresh.checkout.join(".git")).unwrap();
    assert!(
        fresh
            .hive(&["overlap"])
            .ok()
            .contains("not a git repository")
    );
    assert_eq!(laptop.problems(), [""; 0]);
}

#[test]
fn a_partial_clone_fetches_nothing_and_says_what_it_lacks() {
    let team = Team::start();
    git(
        &team.project.origin,
        &["config", "uploadpack.allowFilter", "true"],
    );
    let partial = Workstation::cloning(
        "partial",
        &team.project.origin,
        &["--no-local", "--filter=blob:none"],
    );
    let partial = partial.join(&team.relay, &team.relay.url);
    for machine in [&team.desk, &partial] {
        replace_line(&machine.checkout, "a.txt", 10, &machine.name);
    }
    commit_all(&team.desk.checkout);
    git(&team.desk.checkout, &["push", "--quiet"]);
    team.desk.overlap(&[]);
    git(&partial.checkout, &["fetch", "--quiet"]);
    let report = partial.overlap(&[]);
    assert_eq!(lines(&report), ["same_file a.txt trunk []"]);
    assert_note(&report, "partial clone");
    git(&partial.checkout, &["show", "origin/main:a.txt"]);
    assert_eq!(
        lines(&partial.overlap(&[])),
        ["conflict a.txt trunk [[10,10]]"]
    );
}
