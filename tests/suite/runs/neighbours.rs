//! Several workers on one machine who answer to the same implementer.

use std::{path::Path, thread};

use hive_tests::{McpClient, Relay, Run, Workstation, git};
use serde_json::json;

use super::project::{FIXED, commit, open, show, team};

/// Has the workers take the run at once. Returns the one that got it, and its worktree.
fn race<'a>(desk: &Workstation, run: &str, workers: [&'a str; 3]) -> (&'a str, String) {
    let attempts = thread::scope(|scope| {
        let take = |worker| {
            let arguments = ["--json", "run", "take", run, "--as", worker, "--role=coder"];
            scope.spawn(move || (worker, desk.hive(&arguments)))
        };
        workers.map(take).map(|it| it.join().unwrap())
    });
    let (mut won, lost): (Vec<_>, Vec<_>) = attempts
        .into_iter()
        .partition(|(_, ran)| ran.code == Some(0));
    assert_eq!(won.len(), 1, "{won:#?} {lost:#?}");
    let (holder, taken) = won.remove(0);
    for (_, ran) in lost {
        ran.fails_with(&format!("@desk/{holder} has taken the work"));
    }
    (holder, taken.json()["worktree"].as_str().unwrap().into())
}

#[test]
fn one_worker_gets_the_turn_and_the_others_are_told_which() {
    let relay = Relay::start();
    let [laptop, desk] = team(&relay, ["laptop", "desk"]);
    for implementer in ["--implementer=@desk", "--implementer=@desk/coder"] {
        let run = open(&laptop, &[implementer, "--reviewer=@laptop"]);
        let (holder, worktree) = race(&desk, &run, ["ann", "bob", "cy"]);
        assert_eq!(
            show(&laptop, &run)["candidates"][0]["taken_by"],
            format!("@desk/{holder}")
        );
        commit(Path::new(&worktree), &[("share.sh", FIXED.as_bytes())]);
        for step in ["take", "submit", "withdraw"] {
            desk.hive(&["run", step, &run, "--as=late", "--role=coder"])
                .fails_with(&format!("--as {holder}"));
        }
        desk.hive(&["run", "submit", &run, "--as", holder]).ok();
    }
}

#[test]
fn one_successor_goes_on_with_the_work_of_a_finished_worker_from_any_clone() {
    let relay = Relay::start();
    let [laptop, desk] = team(&relay, ["laptop", "desk"]);
    let mut old = McpClient::start(desk.command().args(["mcp", "--as=old", "--role=coder"]));
    let runs = ["--implementer=@desk", "--implementer=@desk/old"].map(|implementer| {
        let run = open(&laptop, &[implementer, "--reviewer=@laptop"]);
        old.call("run", json!({"action": "take", "id": run}))
            .unwrap();
        let taken = desk.json(&["run", "take", &run, "--as=old"]);
        let worktree = Path::new(taken["worktree"].as_str().unwrap());
        (run, commit(worktree, &[("share.sh", FIXED.as_bytes())]))
    });
    desk.hive(&["run", "take", &runs[0].0, "--as=ann", "--role=coder"])
        .fails_with("@desk/old has taken the work");
    old.close();
    let second_clone = desk.home.join("second");
    git(
        &desk.checkout,
        &["clone", "--quiet", ".", second_clone.to_str().unwrap()],
    );
    let in_second_clone = |arguments: &[&str]| {
        desk.command()
            .current_dir(&second_clone)
            .args(arguments)
            .run()
            .ok()
    };
    in_second_clone(&["link", "payments"]);

    for (run, work) in runs {
        let (holder, worktree) = race(&desk, &run, ["ann", "bob", "cy"]);
        assert!(in_second_clone(&["run", "take", &run, "--as", holder]).contains(&worktree));
        in_second_clone(&["run", "submit", &run, "--as", holder]);
        assert_eq!(
            show(&laptop, &run)["candidates"][0]["submissions"][0]["commit"],
            work
        );
    }
}
