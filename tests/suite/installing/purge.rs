use std::fs;

use hive_tests::{Project, Relay, VAULT, Workstation, git, texts, until, write_file};

use super::contents;

#[test]
fn purging_sends_what_waits_leaves_and_removes_only_hives_files_and_posts() {
    let relay = Relay::start();
    let desk = relay.machine("desk");
    let mut laptop = Project::with_files(["a.txt"]).workstation(&relay, "laptop");
    let agent = laptop.bus.register("ann", "coder", &laptop.checkout);
    agent.post(Some("bob"), "a local post");
    desk.say("from the desk");
    until("it is on the bus", || !laptop.bus.inbound().is_empty());
    laptop.overlap(&[]);
    laptop.stop();
    laptop.hive(&["send", "last words"]).ok();
    let mine = ["notes.txt", "relays/list.txt", "runs/monday.log"];
    for file in mine {
        write_file(&laptop.state, file, "mine");
    }

    let said = laptop.hive(&["uninstall", "--purge"]).ok();
    assert!(
        said.contains("holds others too") && said.contains("the way that you installed it"),
        "{said}"
    );
    assert!(texts(&desk.log(), "body").contains(&"last words".into()));
    assert!(!relay.cli(&["machines"]).ok().contains("laptop"));
    let files = contents(&laptop.state)
        .into_keys()
        .filter(|it| it.is_file());
    assert_eq!(Vec::from_iter(files), mine.map(|it| laptop.state.join(it)));
    assert_eq!(
        texts(&laptop.bus.registry()["scratchpad"], "message"),
        ["a local post"]
    );
}

#[test]
fn purging_loses_no_work_unless_it_is_forced() {
    let mut relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let worktree = laptop.state.join("runs/worktrees/one");
    git(
        &laptop.checkout,
        &["worktree", "add", "--quiet", &worktree.to_string_lossy()],
    );
    git(&worktree, &["config", "status.showUntrackedFiles", "no"]);
    git(&worktree, &["switch", "--quiet", "--detach"]);
    write_file(&worktree, "draft.txt", "unsaved");
    laptop
        .hive(&["uninstall", "--purge"])
        .fails_with("not committed");
    assert!(relay.cli(&["machines"]).ok().contains(VAULT));
    hive_tests::commit_all(&worktree);
    laptop
        .hive(&["uninstall", "--purge"])
        .fails_with("on no branch");
    git(&worktree, &["branch", "--force", "one"]);

    relay.stop();
    laptop.hive(&["send", "unsent"]).ok();
    laptop
        .hive(&["uninstall", "--purge", "--timeout", "1s"])
        .fails_with("--force");
    assert_eq!(laptop.json(&["status"])["queued"], 1);
    let said = laptop
        .hive(&["uninstall", "--purge", "--force", "--timeout", "1s"])
        .ok();
    assert!(
        said.contains("hive-relay revoke laptop") && !laptop.state.exists(),
        "{said}"
    );
    assert_eq!(
        git(&laptop.checkout, &["worktree", "list"]).lines().count(),
        1
    );
    assert_eq!(git(&laptop.checkout, &["show", "one:draft.txt"]), "unsaved");
}

#[test]
fn entries_that_wait_are_kept_when_the_credentials_are_gone() {
    let mut relay = Relay::start();
    let mut laptop = Workstation::joined(&relay, "laptop");
    relay.stop();
    laptop.stop();
    laptop.hive(&["send", "unsent"]).ok();
    fs::remove_file(laptop.state.join("credentials.json")).unwrap();
    laptop
        .hive(&["uninstall", "--purge"])
        .fails_with("entries wait");
    assert!(laptop.state.join("state.db").exists());
}
