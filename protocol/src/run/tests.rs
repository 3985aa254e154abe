use chrono::DateTime;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use uuid::Uuid;

use super::*;
use crate::problem::{Code, Rejection};

fn commit(number: u32) -> String {
    format!("{number:02x}").repeat(20)
}

fn terms() -> Value {
    json!({
        "step": "open", "base": commit(0), "implementers": ["@a", "@b"], "reviewers": ["@a", "@b"],
        "verifiers": ["a", "ci", "ci2"], "check": "tests", "revisions": 1, "submit_seconds": 60,
        "review_seconds": 60,
    })
}

fn submit(candidate: &str, number: u32) -> Value {
    json!({
        "step": "submit", "candidate": candidate, "commit": commit(number),
        "bundle": BundleHash::of(&[]),
    })
}

fn review(candidate: &str, number: u32, approve: bool) -> Value {
    let decision = if approve {
        "approve"
    } else {
        "request_changes"
    };
    json!({
        "step": "review", "candidate": candidate, "commit": commit(number), "decision": decision,
    })
}

fn check(candidate: &str, number: u32, passed: bool, added: u32) -> Value {
    let report =
        json!({"outcome": if passed { "passed" } else { "failed" }, "diff": {"added": added}});
    json!({"step": "check", "candidate": candidate, "commit": commit(number), "report": report})
}

fn deadline(phase: RunPhase) -> Value {
    json!({"step": "deadline", "phase": phase})
}

#[derive(Default)]
struct Play(Vec<RunRecord>);

impl Play {
    fn open(changes: Value) -> Result<Self, Rejection> {
        let mut play = Self::default();
        let mut terms = terms();
        terms
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        play.attempt("lead", terms).map(|_| play)
    }

    /// Both candidates are in: commit 1 from a, then commit 2 from b.
    fn unsealed(changes: Value) -> Self {
        let mut play = Self::open(changes).unwrap();
        play.step("a", submit("@a", 1));
        play.step("b", submit("@b", 2));
        play
    }

    /// `who` is `machine` or `machine/worker`. Every worker has the role `critic`.
    fn attempt(&mut self, who: &str, data: Value) -> Result<Run, Rejection> {
        self.attempt_saying(who, data, "participant's words")
    }

    fn attempt_saying(&mut self, who: &str, data: Value, body: &str) -> Result<Run, Rejection> {
        let (machine, worker) = who.split_once('/').unwrap_or((who, "w"));
        let seq = self.0.len() as u64 + 1;
        self.0.push(RunRecord {
            id: Uuid::from_u128(seq.into()),
            seq,
            at: DateTime::UNIX_EPOCH,
            by: format!("@{machine}/{worker}").parse().unwrap(),
            role: "critic".parse().ok(),
            body: body.into(),
            data: serde_json::from_value(data).unwrap(),
        });
        Run::replay(&self.0).inspect_err(|_| drop(self.0.pop()))
    }

    #[track_caller]
    fn step(&mut self, who: &str, data: Value) -> Run {
        self.attempt(who, data).unwrap()
    }

    /// The step that moves the run to the second edition.
    fn second_edition(&self) -> Value {
        let mut data = json!(self.0[0].data);
        data["rules"] = json!(2);
        data
    }

    #[track_caller]
    fn prefer(&mut self, who: &str, candidate: &str, number: u32) -> Run {
        let body = Review::preferring("It adds a test.");
        self.attempt_saying(who, review(candidate, number, true), &body)
            .unwrap()
    }

    fn apply(&mut self, candidate: &str) -> Result<Run, Rejection> {
        let step = json!({"step": "apply", "merge": commit(9)});
        self.attempt_saying("lead", step, &Run::applying(&candidate.parse().unwrap()))
    }

    #[track_caller]
    fn refuses(&mut self, who: &str, data: Value, why: &str) {
        let refusal = self.attempt(who, data).unwrap_err();
        assert!(
            refusal.code == Code::IllegalStep && refusal.detail.contains(why),
            "{refusal:?}"
        );
    }
}

fn turns(run: &Run) -> Vec<String> {
    run.turns
        .iter()
        .map(|turn| format!("{} {} {}", turn.to, turn.duty.as_str(), turn.candidate))
        .collect()
}

fn reasons(run: &Run) -> Vec<String> {
    run.verdict
        .iter()
        .flat_map(|it| &it.placings)
        .map(|it| format!("{}: {}", it.candidate, it.reason))
        .collect()
}

#[test]
fn terms_that_could_not_work_are_refused() {
    for (changes, why) in [
        (json!({"implementers": []}), "1 to 8 implementers"),
        (json!({"implementers": ["@a", "@a/coder"]}), "twice"),
        (json!({"implementers": ["@*/coder"]}), "cannot implement"),
        (json!({"implementers": ["a", "b"]}), "write @machine"),
        (json!({"reviewers": ["#payments"]}), "cannot review"),
        (
            json!({"reviewers": ["@a/other"]}),
            "nobody could review the work of @a",
        ),
        (
            json!({"verifiers": ["b"]}),
            "nobody could check the work of @b",
        ),
        (json!({"rules": 3}), "upgrade Hive"),
        (json!({"protect": ["../tests"]}), "repository's root"),
        (json!({"revisions": 6}), "at most 5"),
        (json!({"review_seconds": 0}), "one second"),
    ] {
        let refusal = Play::open(changes).err().unwrap();
        assert!(refusal.detail.contains(why), "{refusal}");
    }
    assert!("cargo test".parse::<CheckName>().is_err());
    assert!("--upload-pack=x".parse::<CommitId>().is_err());
}

#[test]
fn nobody_acts_in_anothers_place() {
    let mut play = Play::unsealed(json!({}));
    play.refuses("b", submit("@a", 3), "cannot act for @a");
    play.refuses("a/alias", review("@a", 1, true), "its own work");
    play.refuses(
        "ci",
        review("@a", 1, true),
        "not one of the run's reviewers",
    );
    play.refuses("a", check("@a", 1, true, 1), "other than the author's");
    play.refuses(
        "b",
        check("@a", 1, true, 1),
        "not one of the run's verifiers",
    );
    play.refuses("lead", deadline(RunPhase::Reviewing), "Only the relay");
    play.refuses("a", json!({"step": "cancel"}), "Only lead");
    play.refuses(
        "lead",
        json!({"step": "apply", "merge": commit(9)}),
        "no winner",
    );
}

#[test]
fn a_neighbour_reviews_only_if_the_terms_name_it() {
    let mut play =
        Play::open(json!({"implementers": ["@a/coder"], "reviewers": ["@*/critic", "@a/second"]}))
            .unwrap();
    play.step("a/coder", submit("@a/coder", 1));
    play.refuses("a/alias", review("@a/coder", 1, true), "its own work");
    play.step("a/second", review("@a/coder", 1, true));
}

#[test]
fn a_revision_voids_what_came_before_and_the_limit_holds() {
    let mut play = Play::unsealed(json!({}));
    play.step("ci", check("@a", 1, true, 1));
    assert!(turns(&play.step("b", review("@a", 1, false))).contains(&"@a revise @a".into()));

    let revised = play.step("a", submit("@a", 3));
    assert_eq!(
        turns(&revised)[..3],
        ["@b review @a", "@ci check @a", "@ci2 check @a"]
    );
    play.refuses("b", review("@a", 1, true), "since revised");
    play.refuses("a", submit("@a", 4), "limit of 1");
    assert_eq!(
        play.attempt("b", review("@a", 4, true)).unwrap_err().code,
        Code::OutOfTurn
    );
    play.step("b", review("@a", 3, true));
    assert_eq!(
        reasons(&play.step("hive", deadline(RunPhase::Reviewing))),
        [
            "@a: nobody checked it in time",
            "@b: nobody approved it in time"
        ]
    );
}

#[test]
fn the_smallest_diff_wins_and_then_the_earliest() {
    for (size_of_b, expected) in [
        (
            4,
            "@a: approved and passing, but with a larger diff (5 lines against 4)",
        ),
        (
            5,
            "@b: approved and passing, but @a submitted a diff of the same size (5 lines) earlier",
        ),
    ] {
        let mut play = Play::unsealed(json!({}));
        play.step("a", review("@b", 2, true));
        play.step("ci", check("@b", 2, true, size_of_b));
        play.step("ci", check("@a", 1, true, 5));
        play.step("ci2", check("@a", 1, true, 1));
        assert_eq!(reasons(&play.step("b", review("@a", 1, true)))[1], expected);
    }
}

/// Both candidates pass and have an approval, and that of a is the smaller. The reviewer z never
/// answers, so the run stays open.
fn awaiting_preferences() -> Play {
    let mut play = Play::unsealed(json!({"reviewers": ["@x", "@y", "@z"]}));
    for (candidate, number) in [("@a", 1), ("@b", 2)] {
        play.step("ci", check(candidate, number, true, number));
        play.step("x", review(candidate, number, true));
    }
    play
}

#[test]
fn each_seats_last_preference_outranks_the_size_of_a_diff() {
    for (preferences, winner) in [
        (&[][..], "@a"),
        (&[("x", "@b")], "@b"),
        (&[("x", "@b"), ("y", "@a")], "@a"),
        (&[("x", "@a"), ("x", "@b")], "@b"),
        (&[("x/one", "@b"), ("x/two", "@b"), ("y", "@a")], "@a"),
    ] {
        let mut play = awaiting_preferences();
        play.step("x", play.second_edition());
        for (who, candidate) in preferences {
            play.prefer(who, candidate, if *candidate == "@a" { 1 } else { 2 });
        }
        let run = play.step("hive", deadline(RunPhase::Reviewing));
        assert_eq!(
            run.winner().unwrap().0.to_string(),
            winner,
            "{preferences:?}"
        );
    }
}

#[test]
fn a_preference_counts_only_while_its_review_does_and_only_from_the_second_edition() {
    let setbacks: [fn(&mut Play); 4] = [
        |play| drop(play.prefer("x", "@b", 2)),
        |play| {
            play.prefer("x", "@b", 2);
            play.step("x", play.second_edition());
        },
        |play| {
            play.step("x", play.second_edition());
            play.prefer("x", "@b", 2);
            play.step("x", review("@b", 2, true));
        },
        |play| {
            play.step("x", play.second_edition());
            play.prefer("x", "@b", 2);
            play.step("b", submit("@b", 3));
            play.step("ci", check("@b", 3, true, 2));
            play.step("y", review("@b", 3, true));
        },
    ];
    for setback in setbacks {
        let mut play = awaiting_preferences();
        setback(&mut play);
        assert_eq!(
            reasons(&play.step("hive", deadline(RunPhase::Reviewing)))[1],
            "@b: approved and passing, but with a larger diff (2 lines against 1)"
        );
    }
}

#[test]
fn a_reviewer_raises_the_edition_once_and_changes_no_other_term() {
    let mut play = awaiting_preferences();
    let mut other_terms = play.second_edition();
    other_terms["check"] = json!("nothing");
    play.refuses("x", other_terms, "already open");
    play.refuses("a", play.second_edition(), "only a reviewer");
    play.step("x", play.second_edition());
    play.refuses("x", play.second_edition(), "already open");
}

#[test]
fn a_named_candidate_is_applied_only_after_a_verdict_and_a_passing_check() {
    let mut play = Play::unsealed(json!({"rules": 2}));
    play.step("ci", check("@a", 1, true, 1));
    play.step("ci", check("@b", 2, false, 1));
    assert!(play.apply("@a").is_err());
    let decided = play.step("hive", deadline(RunPhase::Reviewing));
    assert!(decided.winner().is_none());
    assert!(play.apply("@b").is_err() && play.apply("@nobody").is_err());
    assert_eq!(play.apply("@a").unwrap().verdict, decided.verdict);
}

#[test]
fn the_journal_says_which_candidate_each_application_took() {
    let mut play = awaiting_preferences();
    play.step("hive", deadline(RunPhase::Reviewing));
    // The first edition knows no trailer, so this applies the winner.
    play.apply("@b").unwrap();
    play.step("lead", play.second_edition());
    play.apply("@b").unwrap();
    let applied = Journal { steps: play.0 }.applied_candidates();
    let names: Vec<_> = applied
        .iter()
        .map(|it| it.implementer.to_string())
        .collect();
    assert_eq!(names, ["@a", "@b"]);
}

#[test]
fn a_failed_check_stands_until_the_same_machine_repeats_it() {
    let mut play = Play::unsealed(json!({}));
    play.step("b", review("@a", 1, true));
    play.step("ci", check("@a", 1, false, 1));
    assert_eq!(
        play.step("ci2", check("@a", 1, true, 1)).candidates[0].standing,
        Standing::Revising
    );
    for _ in 1..REPEATS {
        assert_eq!(
            play.step("ci", check("@a", 1, true, 1)).candidates[0].standing,
            Standing::Qualified
        );
    }
    play.refuses("ci", check("@a", 1, true, 1), "5 times");
}

#[test]
fn the_deadline_unseals_without_those_who_are_late() {
    let mut play = Play::open(json!({})).unwrap();
    assert_eq!(turns(&play.step("a", submit("@a", 1))), ["@b implement @b"]);
    play.refuses("b", review("@a", 1, true), "sealed");
    assert!(!play.step("hive", deadline(RunPhase::Implementing)).sealed);
    play.refuses("b", submit("@b", 2), "before the deadline");

    let ended = play.step("a", json!({"step": "withdraw", "candidate": "@a"}));
    assert_eq!(
        reasons(&ended),
        ["@a: withdrew", "@b: submitted nothing in time"]
    );
    assert_eq!(
        ended
            .messages()
            .iter()
            .filter(|message| message.body.contains("no winner"))
            .count(),
        3
    );
}

#[test]
fn everyone_who_was_given_a_turn_hears_of_a_cancellation_once() {
    let told = |mut play: Play| {
        let messages = play.step("lead", json!({"step": "cancel"})).messages();
        messages
            .into_iter()
            .flat_map(|message| message.to)
            .map(|to| to.to_string())
            .collect::<Vec<_>>()
    };
    let terms = json!({"implementers": ["@lead", "@b"], "reviewers": ["@b", "@*/critic"]});
    assert_eq!(told(Play::open(terms).unwrap()), ["@lead", "@b"]);
    assert_eq!(
        told(Play::unsealed(json!({"reviewers": ["@b", "@c"]}))),
        ["@a", "@b", "@c", "@lead"]
    );
}

/// Mostly legal steps, on the candidate's latest commit.
fn arbitrary_step(
    run: &Run,
    (kind, of_b, good, size): (u8, bool, bool, u32),
) -> (&'static str, Value) {
    let (candidate, author, rival) = if of_b {
        ("@b", "b", "a")
    } else {
        ("@a", "a", "b")
    };
    let latest = run.candidates[usize::from(of_b)].submissions.len() as u32;
    match kind {
        0..8 => (author, submit(candidate, latest + 1)),
        8..18 => (rival, review(candidate, latest, good)),
        18..28 => (
            ["a", "ci", "ci2"][usize::from(kind % 3)],
            check(candidate, latest, good, size),
        ),
        28 => (author, review(candidate, latest, true)),
        29 => (author, json!({"step": "withdraw", "candidate": candidate})),
        _ => ("hive", deadline(run.phase)),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn whatever_is_attempted_the_run_ends_with_a_deserving_winner_or_none(
        attempts in prop::collection::vec((0..31u8, any::<bool>(), prop::bool::weighted(0.8), 1..4u32), 0..40)
    ) {
        let mut play = Play::open(json!({})).unwrap();
        let mut run = Run::replay(&play.0).unwrap();
        for attempt in attempts {
            let (who, data) = arbitrary_step(&run, attempt);
            run = play.attempt(who, data).unwrap_or(run);
            prop_assert!(!run.phase.is_open() || !run.turns.is_empty(), "an open run waits for somebody");
            prop_assert!(run.messages().iter().all(|message| !message.body.contains("participant's words")));
        }
        for phase in [RunPhase::Implementing, RunPhase::Reviewing] {
            run = play.attempt("hive", deadline(phase)).unwrap_or(run);
        }
        prop_assert_eq!(run.phase, RunPhase::Decided);

        // Worked out again from the journal alone.
        let merit = |name: &str| {
            let mut seq = 0;
            let mut approved = false;
            let mut checks = std::collections::BTreeMap::new();
            for RunRecord { by, data, seq: at, .. } in &play.0 {
                let own = by.machine.as_str() == name;
                match &data.step {
                    RunStep::Withdraw { .. } if own => return None,
                    RunStep::Submit { .. } if own => (seq, approved, checks) = (*at, false, Default::default()),
                    RunStep::Review { decision, .. } if !own => approved = *decision == Decision::Approve,
                    RunStep::Check { candidate, report, .. } if !own && candidate.to_string()[1..] == *name => {
                        checks.insert(&by.machine, report);
                    }
                    _ => {}
                }
            }
            let size = checks.values().map(|report| report.diff.added).max()?;
            (approved && checks.values().all(|it| it.outcome == CheckOutcome::Passed)).then(|| (size, seq, format!("@{name}")))
        };
        let expected = ["a", "b"].into_iter().filter_map(merit).min().map(|(_, _, name)| name);
        prop_assert_eq!(run.winner().map(|(winner, _)| winner.to_string()), expected);
        let stored: Vec<RunRecord> = serde_json::from_value(json!(play.0)).unwrap();
        prop_assert_eq!(Run::replay(&stored).unwrap(), run);
    }
}
