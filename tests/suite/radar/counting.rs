//! Predicted conflicts as friction.

use hive_tests::{commit_all, git, replace_line, until};
use serde_json::{Value, json};

use super::Team;

#[test]
fn a_conflict_counts_once_with_its_file_its_pair_and_how_it_ended() {
    let team = Team::start();
    let Team { laptop, desk, .. } = &team;
    let summary = || laptop.json(&["friction"]);
    team.overlaps();
    for machine in [laptop, desk] {
        for path in ["a.txt", "b.txt"] {
            replace_line(&machine.checkout, path, 10, &machine.name);
        }
    }
    let lists_both = |worktree: &&Value| worktree["summary"]["conflicts"][1].is_object();
    until("both sides list both", || {
        team.shared().iter().filter(lists_both).count() == 2
    });

    git(&laptop.checkout, &["restore", "b.txt"]);
    until("one has cleared", || summary()["conflicts"]["cleared"] == 1);
    commit_all(&desk.checkout);
    git(&desk.checkout, &["push", "--quiet"]);
    until("one has been merged", || {
        summary()["conflicts"]["merged"] == 1
    });
    git(&laptop.checkout, &["fetch", "--quiet"]);
    // A summary's totals are read before its conflicts, and so can be one behind.
    until("it is with the trunk", || {
        summary()["conflicts"]["with_trunk"] == 1
    });
    let summary = summary();

    assert_eq!(summary["totals"]["conflict_predicted"], 3);
    assert_eq!(
        summary["conflicts"],
        json!({
            "predicted": 3, "cleared": 1, "merged": 1, "with_trunk": 1,
            "hottest_files": [{"path": "a.txt", "conflicts": 2}, {"path": "b.txt", "conflicts": 1}],
            "colliding_pairs": [{"workers": ["@desk/bob", "@laptop/ann"], "conflicts": 2}],
        })
    );
    for format in ["text", "markdown"] {
        let report = laptop.hive(&["friction", "--format", format]).ok();
        for expected in [
            "1 cleared before a merge",
            "\"a.txt\" had 2 of",
            "b.txt",
            "@desk/bob and @laptop/ann",
        ] {
            assert!(report.contains(expected), "{expected} in {report}");
        }
        assert!(!report.contains("??"), "{report}");
    }
}

#[test]
fn a_lease_that_turns_somebody_away_does_not_raise_the_score() {
    let team = Team::start();
    team.laptop
        .hive(&["lease", "acquire", "src", "--as", "ann"])
        .ok();
    for _ in 0..3 {
        assert_eq!(
            team.desk
                .hive(&["lease", "acquire", "src", "--as", "bob"])
                .code,
            Some(3)
        );
    }
    let summary = team.desk.json(&["friction"]);
    assert_eq!([&summary["total"], &summary["score"]["signals"]], [3, 0]);
    let report = team.desk.hive(&["friction"]).ok();
    assert!(
        report.contains("Not counted: 3 signals from leases")
            && report.contains("\"src\" caused 3"),
        "{report}"
    );
}
