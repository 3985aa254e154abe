//! What agents are told without asking.

use std::fs;

use hive_tests::{Run, git, replace_line, texts, until, write_file};

use super::Team;

#[test]
fn both_sides_are_told_once_of_the_file_the_lines_and_whom_to_write_to() {
    let team = Team::start();
    let Team { laptop, desk, .. } = &team;
    laptop.inbox("ann");
    let bob = desk.bus.register("bob", "coder", &desk.checkout);
    until("the desk knows its agent", || {
        desk.hive(&["who"]).ok().contains("@desk/bob")
    });
    replace_line(&laptop.checkout, "a.txt", 10, "mine");
    replace_line(&desk.checkout, "a.txt", 11, "theirs");
    assert_eq!(
        laptop.receive("ann", 1),
        [
            "Your changes will conflict when they are merged:\n- a.txt, line 10, with @desk/bob\n\
          Agree who changes what: hive send --to @desk/bob '...'"
        ]
    );
    assert!(bob.receive(1)[0].contains("a.txt, line 11, with @laptop/ann"));

    // Neither more edits of that file, nor a restart, nor a changelog or a lock file says more.
    laptop.kill_connector();
    for machine in [laptop, desk] {
        replace_line(&machine.checkout, "a.txt", 30, &machine.name);
        for path in ["CHANGELOG.md", "Cargo.lock", "z/new/deep.txt"] {
            write_file(&machine.checkout, path, &machine.name);
        }
    }
    let next = laptop.receive("ann", 1).concat();
    assert_eq!(
        next.lines()
            .filter(|it| it.starts_with('-'))
            .collect::<Vec<_>>(),
        ["- z/new/deep.txt, line 1, with @desk/bob"]
    );
    assert_eq!(laptop.hive(&["overlap", "Cargo.lock"]).code, Some(3));
}

#[test]
fn many_conflicts_make_a_few_lines_for_an_agent_that_comes_later() {
    let team = Team::start();
    for machine in [&team.laptop, &team.desk] {
        (0..30).for_each(|n| write_file(&machine.checkout, &format!("{n}.txt"), &machine.name));
    }
    assert_eq!(team.overlaps().len(), 30);
    let warning = team.laptop.receive("newcomer", 1).concat();
    assert!(
        warning.lines().count() <= 8 && warning.contains("and 25 more"),
        "{warning}"
    );
}

#[test]
fn two_worktrees_on_one_machine_are_warned_without_the_relay_but_a_runs_are_not() {
    let mut team = Team::start();
    team.relay.stop();
    let laptop = &team.laptop;
    let [second, of_run] = ["second", "of-run"].map(|name| {
        git(
            &laptop.checkout,
            &["worktree", "add", "--quiet", &format!("../{name}")],
        );
        laptop.checkout.with_file_name(name)
    });
    fs::write(
        laptop.checkout.join(".git/worktrees/of-run/hive-branch"),
        "of-run",
    )
    .unwrap();
    let read_as_cy = || {
        laptop
            .command()
            .current_dir(&second)
            .args(["--json", "inbox", "--as", "cy", "--wait", "30s"])
            .run()
    };
    for (checkout, text) in [
        (&of_run, "run"),
        (&laptop.checkout, "first"),
        (&second, "second"),
    ] {
        replace_line(checkout, "a.txt", 10, text);
    }
    laptop.inbox("ann");
    let warning = texts(&read_as_cy().json()["entries"], "body").concat();
    assert_eq!(warning.matches("\n- ").count(), 1, "{warning}");
    assert!(
        warning.contains("a.txt, line 10, with @laptop/ann"),
        "{warning}"
    );
    assert_eq!(laptop.hive(&["overlap"]).code, Some(3));

    git(
        &laptop.checkout,
        &["worktree", "remove", "--force", "../second"],
    );
    until("the removed worktree is forgotten", || {
        laptop.hive(&["overlap"]).code == Some(4)
    });
}

#[test]
fn an_edit_is_noticed_in_a_folder_that_was_removed_and_made_again() {
    let team = Team::start();
    let checkout = &team.laptop.checkout;
    write_file(checkout, "first.txt", "");
    team.wait_until_shared("first.txt");
    fs::remove_dir_all(checkout.join("src")).unwrap();
    git(checkout, &["restore", "src"]);
    write_file(checkout, "second.txt", "");
    team.wait_until_shared("second.txt");
    replace_line(checkout, "src/c.txt", 1, "mine");
    team.wait_until_shared("src/c.txt");
}
