//! Worktrees that left the trunk at different commits, or that hold each other's.

use hive_tests::{Workstation, commit_all, git, numbered_lines, replace_line, write_file};

use super::{Team, assert_note, lines};

fn push(machine: &Workstation) {
    commit_all(&machine.checkout);
    git(&machine.checkout, &["push", "--quiet"]);
}

#[test]
fn the_machine_with_the_newer_base_moves_the_lines_for_both() {
    let team = Team::start();
    let Team { laptop, desk, .. } = &team;
    for path in ["a.txt", "b.txt"] {
        replace_line(&desk.checkout, path, 1, &"new\n".repeat(10));
    }
    git(&desk.checkout, &["mv", "a.txt", "moved.txt"]);
    push(desk);
    // By their numbers alone, the first two edits would be apart and the other two would collide.
    replace_line(&desk.checkout, "moved.txt", 20, "theirs");
    replace_line(&laptop.checkout, "a.txt", 20, "mine");
    replace_line(&desk.checkout, "b.txt", 10, "theirs");
    replace_line(&laptop.checkout, "b.txt", 20, "mine");

    let warning = laptop.receive("ann", 1).concat();
    assert!(
        warning.contains("a.txt, line 20, with @desk") && !warning.contains("b.txt"),
        "{warning}"
    );
    assert_eq!(
        team.overlaps(),
        [
            "conflict a.txt @desk/bob [[20,20]]",
            "same_file b.txt @desk/bob [[10,10]]"
        ]
    );
    assert_eq!(
        lines(&desk.overlap(&["--as", "bob"])),
        [
            "conflict moved.txt @laptop/ann [[30,30]]",
            "same_file b.txt @laptop/ann [[30,30]]"
        ]
    );
}

#[test]
fn with_the_other_machine_away_the_answer_is_a_guess_and_says_so() {
    let mut team = Team::start();
    team.desk.stop();
    replace_line(&team.desk.checkout, "a.txt", 1, "pushed");
    push(&team.desk);
    replace_line(&team.desk.checkout, "a.txt", 20, "theirs");
    team.desk.overlap(&["--as", "bob"]);
    replace_line(&team.laptop.checkout, "a.txt", 20, "mine");
    let report = team.laptop.overlap(&[]);
    assert_eq!(lines(&report), ["conflict a.txt @desk/bob [[20,20]]"]);
    assert_note(&report, "guesses");
    git(&team.laptop.checkout, &["fetch", "--quiet"]);
    assert_eq!(team.laptop.overlap(&[])["notes"], serde_json::json!([]));
}

#[test]
fn a_conflict_outlasts_the_other_sides_merge_as_one_with_the_trunk() {
    let team = Team::start();
    replace_line(&team.desk.checkout, "a.txt", 10, "theirs");
    push(&team.desk);
    replace_line(&team.laptop.checkout, "a.txt", 10, "mine");
    assert!(team.overlaps().is_empty(), "the laptop has not fetched");
    git(&team.laptop.checkout, &["fetch", "--quiet"]);
    let warning = team.laptop.receive("ann", 1).concat();
    assert!(warning.contains("a.txt, line 10, with trunk"), "{warning}");
    assert_eq!(team.overlaps(), ["conflict a.txt trunk [[10,10]]"]);
}

#[test]
fn a_pushed_branch_still_conflicts_and_a_squashed_one_no_longer_does() {
    let mut team = Team::start();
    team.laptop.stop();
    let Team { laptop, desk, .. } = &team;
    git(&desk.checkout, &["switch", "--quiet", "--create", "topic"]);
    replace_line(&desk.checkout, "a.txt", 10, "line 100");
    commit_all(&desk.checkout);
    git(
        &desk.checkout,
        &["push", "--quiet", "--set-upstream", "origin", "topic"],
    );
    replace_line(&laptop.checkout, "a.txt", 10, "mine");
    assert_eq!(team.overlaps(), ["conflict a.txt @desk/bob [[10,10]]"]);

    write_file(
        &laptop.checkout,
        "a.txt",
        numbered_lines(40).replace("line 10\n", "line 100\n"),
    );
    git(
        &laptop.checkout,
        &["commit", "--quiet", "--all", "--message=Squash"],
    );
    git(&laptop.checkout, &["push", "--quiet"]);
    replace_line(&laptop.checkout, "a.txt", 100, "built on it");
    assert_eq!(team.overlaps(), ["same_file a.txt @desk/bob [[10,10]]"]);
    assert_eq!(
        desk.hive(&["overlap", "--as", "bob"]).code,
        Some(0),
        "it has not fetched, but is told"
    );

    // A branch that goes on will be merged again, from its old base.
    replace_line(&desk.checkout, "b.txt", 1, "more");
    assert_eq!(desk.hive(&["overlap", "--as", "bob"]).code, Some(3));
    assert_eq!(team.overlaps(), ["conflict a.txt @desk/bob [[10,10]]"]);
    std::fs::remove_file(desk.checkout.join("a.txt")).unwrap();
    assert_eq!(team.overlaps(), ["conflict a.txt @desk/bob []"]);
}

#[test]
fn of_several_remotes_neither_a_stale_fork_nor_one_for_deploying_is_the_trunk() {
    let team = Team::start();
    let Team {
        laptop,
        desk,
        project,
        ..
    } = &team;
    for machine in [laptop, desk] {
        replace_line(&machine.checkout, "a.txt", 10, &machine.name);
    }
    push(desk);
    commit_all(&laptop.checkout);
    git(
        &laptop.checkout,
        &["update-ref", "refs/remotes/deploy/main", "HEAD"],
    );
    git(
        &laptop.checkout,
        &[
            "remote",
            "add",
            "--fetch",
            "upstream",
            project.origin.to_str().unwrap(),
        ],
    );
    assert_eq!(team.overlaps(), ["conflict a.txt trunk [[10,10]]"]);
}

#[test]
fn two_on_one_branch_conflict_only_in_what_each_has_done_since_their_last_common_commit() {
    let team = Team::start();
    let Team { laptop, desk, .. } = &team;
    write_file(&desk.checkout, "new.txt", numbered_lines(40));
    commit_all(&desk.checkout);
    git(
        &laptop.checkout,
        &["pull", "--quiet", desk.checkout.to_str().unwrap()],
    );
    replace_line(&laptop.checkout, "new.txt", 10, "mine");
    assert!(team.overlaps()[0].starts_with("same_file new.txt"));
    replace_line(&desk.checkout, "new.txt", 30, "theirs");
    assert_eq!(team.overlaps(), ["same_file new.txt @desk/bob [[30,30]]"]);
    replace_line(&desk.checkout, "new.txt", 11, "theirs");
    assert_eq!(team.overlaps(), ["conflict new.txt @desk/bob [[10,10]]"]);
    assert!(desk.receive("bob", 1)[0].contains("new.txt, line 11, with @laptop/ann"));
}
