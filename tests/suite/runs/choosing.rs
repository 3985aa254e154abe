//! Reviewers who prefer a candidate, and a person who applies another than the winner.

use hive_tests::{McpClient, Relay, Workstation, eventually, git, texts};
use serde_json::json;

use super::project::{FIXED, allow, await_turn, open, show, submit, team};

/// Both candidates have passed the check on `lead`, which is also the reviewer.
struct Contest {
    lead: Workstation,
    laptop: Workstation,
    run: String,
    /// By `laptop`.
    small: String,
    /// By `desk`. It adds a test.
    tested: String,
}

fn contest(relay: &Relay) -> Contest {
    let [lead, laptop, desk] = team(relay, ["lead", "laptop", "desk"]);
    allow(&lead, &[], "sh tests/run.sh");
    let run = open(
        &lead,
        &[
            "--implementer=@laptop,@desk",
            "--reviewer=@lead",
            "--revisions=0",
        ],
    );
    let fix = ("share.sh", FIXED.as_bytes());
    let small = submit(&laptop, &run, &[fix]);
    let tested = submit(&desk, &run, &[fix, ("tests/more.sh", b"true\n")]);
    lead.hive(&["run", "check", &run]).ok();
    Contest {
        lead,
        laptop,
        run,
        small,
        tested,
    }
}

#[test]
fn the_preferred_candidate_beats_a_smaller_one() {
    let relay = Relay::start();
    let Contest {
        lead,
        laptop,
        run,
        small,
        tested,
    } = contest(&relay);
    await_turn(&lead, "--prefer");
    laptop
        .hive(&["run", "review", &run, &tested, "--prefer"])
        .fails_with("not one of the run's reviewers");
    // Until a preference is given, an earlier release can take part.
    assert_eq!(show(&lead, &run)["terms"]["rules"], 1);

    lead.hive(&["run", "review", &run, &small, "--approve", "--prefer"])
        .ok();
    let review = json!({
        "action": "review", "id": run, "commit": tested, "prefer": true, "text": "It has a test.",
    });
    McpClient::start(lead.command().arg("mcp"))
        .call("run", review)
        .unwrap();

    await_turn(&laptop, "@desk won");
    assert_eq!(
        texts(&show(&laptop, &run)["verdict"]["placings"], "reason")[1],
        "approved and passing, but more reviewers preferred @desk (1 against 0)"
    );
    let shown = laptop.hive(&["run", "show", &run]).ok();
    assert!(
        shown.matches("approved and preferred it").count() == 1
            && shown.contains("]\nIt has a test.\n["),
        "{shown}"
    );
    lead.hive(&["run", "apply", &run, "--branch=fix"]).ok();
    assert_eq!(git(&lead.checkout, &["rev-parse", "fix^2"]), tested);
}

#[test]
fn a_person_applies_any_candidate_that_passed_and_the_record_says_which() {
    let relay = Relay::start();
    let Contest {
        lead,
        laptop,
        run,
        small,
        tested,
    } = contest(&relay);
    for commit in [&small, &tested] {
        lead.hive(&["run", "review", &run, commit, "--approve"])
            .ok();
    }
    lead.hive(&["run", "apply", &run, "@nobody"])
        .fails_with("is not a candidate");
    lead.hive(&["run", "apply", &run, "@laptop", "--branch=small"])
        .ok();
    assert_eq!(show(&lead, &run)["terms"]["rules"], 1);
    let said = lead
        .hive(&["run", "apply", &run, &tested[..7], "--branch=tested"])
        .ok();
    assert!(
        said.starts_with("@desk, which did not win, is merged"),
        "{said}"
    );

    let here = &lead.checkout;
    assert_eq!(
        git(here, &["rev-parse", "small^2", "tested^2"]),
        format!("{small}\n{tested}")
    );
    let message = |name: &str| git(here, &["log", "-1", "--format=%B", name]);
    assert!(message("tested").contains("This applies @desk, which did not win"));
    assert!(message(&format!("refs/hive/runs/{run}")).contains(&tested));
    let state = show(&laptop, &run);
    assert_eq!(state["verdict"]["winner"]["candidate"], "@laptop");
    assert_eq!(
        texts(&state["applications"], "candidate"),
        ["@laptop", "@desk"]
    );
    let shown = laptop.hive(&["run", "show", &run]).ok();
    for line in [
        "The winner, @laptop, was applied",
        "@desk, which did not win, was applied",
    ] {
        assert!(shown.contains(line), "{shown}");
    }
}

#[test]
fn with_no_winner_a_person_may_overrule_a_reviewer_but_not_a_check() {
    let relay = Relay::start();
    let Contest {
        lead,
        run,
        small,
        tested,
        ..
    } = contest(&relay);
    allow(&lead, &[], "false");
    lead.hive(&["run", "check", &run, &small]).ok();
    allow(&lead, &[], "sh tests/run.sh");
    lead.hive(&["run", "review", &run, &tested, "--changes=Too long"])
        .ok();

    lead.hive(&["run", "apply", &run]).fails_with("no winner");
    lead.hive(&["run", "apply", &run, &small])
        .fails_with("that passed its check");
    let said = lead.hive(&["run", "apply", &run, "@desk"]).ok();
    assert!(said.contains("@lead/dev asked for changes"), "{said}");
    assert_eq!(
        texts(&show(&lead, &run)["applications"], "candidate"),
        ["@desk"]
    );
}

#[test]
fn a_restore_brings_back_the_preferences_in_their_order() {
    let mut relay = Relay::builder().private().start();
    let Contest {
        lead,
        laptop: _laptop,
        run,
        small,
        tested,
    } = contest(&relay);
    let backup = relay.backup();
    for commit in [&small, &tested] {
        lead.hive(&["run", "review", &run, commit, "--prefer"]).ok();
    }
    relay.replace_database(Some(&backup));
    let reader = relay.read_only(hive_tests::VAULT);
    let path = format!("/v1/vaults/payments/runs/{run}");
    let verdict = eventually("the verdict is back", || {
        Some(reader.get(&path).json()["verdict"].take()).filter(|it| it.is_object())
    });
    assert_eq!(verdict["winner"]["commit"], tested);
}
