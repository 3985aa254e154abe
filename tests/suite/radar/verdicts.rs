//! What `hive overlap` says of two worktrees that have one base.

use std::{fs, path::Path};

use hive_tests::{McpClient, Run, commit_all, git, numbered_lines, replace_line, write_file};
use serde_json::json;

use super::{Team, lines};

#[test]
fn lines_that_overlap_or_touch_conflict_unless_both_made_the_same_change() {
    let team = Team::start();
    let Team { laptop, desk, .. } = &team;
    assert_eq!(
        laptop.hive(&["overlap"]).ok().trim(),
        "No overlap was found."
    );
    for (path, mine, theirs) in [("a.txt", 10, 11), ("b.txt", 10, 12)] {
        replace_line(&laptop.checkout, path, mine, "mine");
        replace_line(&desk.checkout, path, theirs, "theirs");
    }
    for machine in [laptop, desk] {
        replace_line(&machine.checkout, "src/c.txt", 5, "the same");
    }
    replace_line(&laptop.checkout, "a.txt", 2, "two\nlines");
    commit_all(&desk.checkout);
    assert_eq!(
        team.overlaps(),
        [
            "conflict a.txt @desk/bob [[11,11]]",
            "same_file b.txt @desk/bob [[12,12]]",
            "same_file src/c.txt @desk/bob [[5,5]]"
        ]
    );
    assert_eq!(laptop.hive(&["overlap"]).code, Some(3));
    assert_eq!(laptop.hive(&["overlap", "b.txt", "src"]).code, Some(0));
}

type Change = fn(&Path);

fn rename(checkout: &Path, to: &str) {
    fs::rename(checkout.join("a.txt"), checkout.join(to)).unwrap();
}

const CHANGES: [(&str, Change); 12] = [
    ("edit", |it| replace_line(it, "a.txt", 40, "edited")),
    ("drop the last line ending", |it| {
        write_file(it, "a.txt", numbered_lines(40).trim_end())
    }),
    ("append", |it| write_file(it, "a.txt", numbered_lines(41))),
    ("edit elsewhere", |it| {
        replace_line(it, "a.txt", 1, "edited")
    }),
    ("delete", |it| fs::remove_file(it.join("a.txt")).unwrap()),
    ("rename", |it| rename(it, "new.txt")),
    ("rename otherwise, and edit", |it| {
        rename(it, "other name \"é\".txt");
        replace_line(it, "other name \"é\".txt", 40, "renamed");
    }),
    ("add", |it| write_file(it, "new.txt", "one\n")),
    ("add otherwise", |it| write_file(it, "new.txt", "another\n")),
    ("add a folder of that name", |it| {
        write_file(it, "new.txt/inside", "one\n")
    }),
    ("make binary", |it| write_file(it, "a.txt", b"\0one")),
    ("make a symlink", |it| {
        fs::remove_file(it.join("a.txt")).unwrap();
        std::os::unix::fs::symlink("b.txt", it.join("a.txt")).unwrap();
    }),
];

#[test]
fn two_kinds_of_change_conflict_when_git_cannot_merge_them() {
    let mut team = Team::start();
    team.laptop.stop();
    team.desk.stop();
    let judge = team.project.workstation(&team.relay, "judge");
    judge.hive(&["leave"]).ok();
    let make = |checkout: &Path, change: Change| {
        git(checkout, &["reset", "--quiet", "--hard", "origin/main"]);
        git(checkout, &["clean", "--quiet", "-fd"]);
        change(checkout);
    };
    let commits = CHANGES.map(|(_, change)| {
        make(&judge.checkout, change);
        commit_all(&judge.checkout)
    });
    let mut wrong = Vec::new();
    for ((theirs, their_change), their_commit) in CHANGES.iter().zip(&commits) {
        make(&team.desk.checkout, *their_change);
        team.desk.overlap(&[]);
        for ((mine, my_change), my_commit) in CHANGES.iter().zip(&commits) {
            make(&team.laptop.checkout, *my_change);
            let merge = judge
                .program("git")
                .args(["merge-tree", "--write-tree", my_commit, their_commit])
                .run();
            let ran = team.laptop.hive(&["overlap"]);
            if ran.code != merge.code.map(|code| code * 3) {
                wrong.push([*mine, *theirs]);
            }
        }
    }
    // A summary shows a change of type as a binary change, which can follow a rename.
    assert_eq!(
        wrong,
        [["make a symlink", "rename"], ["rename", "make a symlink"]]
    );
}

#[test]
fn line_endings_that_git_converts_make_no_difference() {
    let team = Team::start();
    git(&team.laptop.checkout, &["config", "core.autocrlf", "true"]);
    for (machine, ending) in [(&team.laptop, "\r\n"), (&team.desk, "\n")] {
        write_file(
            &machine.checkout,
            "a.txt",
            numbered_lines(41).replace('\n', ending),
        );
        write_file(&machine.checkout, "new.txt", format!("one{ending}"));
    }
    assert_eq!(
        team.overlaps(),
        [
            "same_file a.txt @desk/bob [[41,41]]",
            "same_file new.txt @desk/bob [[1,1]]"
        ]
    );
}

#[test]
fn a_path_that_an_agent_has_not_touched_shows_who_changes_and_who_leases_it() {
    let team = Team::start();
    replace_line(&team.desk.checkout, "src/c.txt", 7, "theirs");
    team.desk
        .hive(&["lease", "acquire", "src", "--as", "bob"])
        .ok();
    assert!(team.overlaps().is_empty());
    hive_tests::until("the lease is known", || {
        team.laptop.overlap(&["src"])["leases"][0]["worker"] == "bob"
    });
    assert_eq!(
        lines(&team.laptop.overlap(&["src"])),
        ["same_file src/c.txt @desk/bob [[7,7]]"]
    );

    let mut agent = McpClient::start(team.laptop.command().arg("mcp"));
    let answer = agent.call("overlap", json!({"path": "src/c.txt"})).unwrap();
    for expected in ["[hive ", "same file", "line 7", "leased", "@desk/bob"] {
        assert!(answer.contains(expected), "{answer}");
    }
    assert_eq!(
        agent.call("overlap", json!({})).unwrap(),
        "No overlap was found."
    );
}

#[test]
fn another_repository_in_the_vault_is_not_compared() {
    let team = Team::start();
    let other = hive_tests::Project::with_files(["a.txt"]).workstation(&team.relay, "other");
    for machine in [&team.laptop, &other] {
        replace_line(&machine.checkout, "a.txt", 1, &machine.name);
    }
    other.overlap(&[]);
    assert_eq!((team.overlaps().len(), team.shared().len()), (0, 2));
}
