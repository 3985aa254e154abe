//! Runs as text. What participants wrote is fenced, since an agent may be the reader.

use hive_protocol::{
    address::Address,
    names::MachineName,
    run::{
        Candidate, CheckOutcome, CheckReport, CommitId, Journal, Run, RunPhase, RunTerms, Runs,
        Submission, Turn,
    },
    terminal::{pluralize, shell_word, table},
    time::stamp,
};
use serde_json::{Value, json};

use super::{apply::Applied, implement::Taken, judge::Checked, short_id};
use crate::inbound::fence;

/// One line on where the run stands, its verdict if it has one, and the turns that are due.
pub fn progress(run: &Run) -> String {
    let deadline = run
        .deadline
        .map(|deadline| format!(", until {} at the latest", stamp(deadline)));
    let mut lines = vec![format!(
        "Run {} is {}{}.",
        run.id,
        run.phase.as_str(),
        deadline.unwrap_or_default()
    )];
    if let Some(verdict) = &run.verdict {
        lines.push(verdict.winner.as_ref().map_or("No winner.".into(), |it| {
            format!("{} won with {}.", it.candidate, it.commit.short())
        }));
        lines.extend(
            verdict
                .placings
                .iter()
                .map(|it| format!("  {}: {}", it.candidate, it.reason)),
        );
    }
    let due = |turn: &Turn| {
        format!(
            "Waiting for {} to {} {}.",
            turn.to,
            turn.duty.as_str(),
            subject(run, turn)
        )
    };
    lines.extend(run.turns.iter().map(due));
    lines.join("\n")
}

fn subject(run: &Run, turn: &Turn) -> String {
    if turn.commit == run.terms.base {
        "the task".into()
    } else {
        turn.commit.short().into()
    }
}

/// Each text that a participant wrote is cut to `max_bytes`.
pub fn whole(run: &Run, journal: &Journal, max_bytes: usize) -> String {
    let quote = |text: &str, origin: &str| {
        fence::preview(
            text.trim_end(),
            origin,
            "",
            max_bytes,
            &format!("hive run show {}", run.id),
        )
    };
    let terms = &run.terms;
    let mut task = run.task.trim_end().to_owned();
    task.extend(
        (!terms.protect.is_empty()).then(|| format!("\n\nProtected: {}", terms.protect.join(", "))),
    );
    let revisions = pluralize(terms.revisions.into(), "revision", "revisions");
    let mut state = progress(run);
    for (application, candidate) in run.applications.iter().zip(journal.applied_candidates()) {
        state += &format!(
            "\n{} was applied by {} as {}.",
            placed(run, &candidate.implementer),
            application.by,
            application.merge.short()
        );
    }
    let mut parts = vec![
        state,
        format!(
            "Base {}, check {}, {revisions} each.\n{}",
            terms.base.short(),
            terms.check,
            quote(&task, &format!("the task from {}", run.opened_by))
        ),
    ];
    parts.extend(run.candidates.iter().map(|it| candidate(it, terms, &quote)));
    parts.join("\n\n")
}

/// A candidate as the subject of a sentence.
fn placed(run: &Run, candidate: &Address) -> String {
    if run.winner().is_some_and(|(winner, _)| winner == candidate) {
        format!("The winner, {candidate},")
    } else {
        format!("{candidate}, which did not win,")
    }
}

/// The run as JSON, with the candidate that each application took.
pub fn json(run: &Run, journal: &Journal) -> Value {
    let mut value = json!(run);
    for (index, candidate) in journal.applied_candidates().iter().enumerate() {
        value["applications"][index]["candidate"] = json!(candidate.implementer);
    }
    value
}

fn candidate(
    candidate: &Candidate,
    terms: &RunTerms,
    quote: &impl Fn(&str, &str) -> String,
) -> String {
    let mut lines = vec![format!(
        "{}: {}",
        candidate.implementer,
        candidate.standing.as_str()
    )];
    if let Some((latest, earlier)) = candidate.submissions.split_last() {
        lines.extend(
            earlier
                .iter()
                .map(|it| format!("{} was revised.", it.commit.short())),
        );
        lines.push(format!("{} was submitted by {}.", latest.commit, latest.by));
        for review in latest.counted_reviews() {
            lines.push(format!("{} {}.", review.by, review.judgement(terms)));
            lines.extend(
                (!review.words().is_empty())
                    .then(|| quote(review.words(), &format!("a review from {}", review.by))),
            );
        }
        lines.extend(latest.counted_checks().map(|it| {
            check(
                &latest.commit,
                &it.by.machine,
                &it.report,
                &it.output,
                quote,
            )
        }));
    }
    lines.join("\n")
}

fn check(
    commit: &CommitId,
    machine: &MachineName,
    report: &CheckReport,
    output: &str,
    quote: &impl Fn(&str, &str) -> String,
) -> String {
    let mut lines = vec![format!(
        "The check of {} on {} {} ({}).",
        commit.short(),
        machine,
        report.outcome,
        report.diff
    )];
    if !report.protected_edits.is_empty() {
        lines.push(quote(
            &report.protected_edits.join("\n"),
            "protected files that it edits",
        ));
    }
    if report.outcome != CheckOutcome::Passed && !output.is_empty() {
        lines.push(quote(
            output,
            &format!("the end of the output on {machine}"),
        ));
    }
    lines.join("\n")
}

pub fn checks(run: &Run, checks: &[Checked]) -> String {
    let quote = |text: &str, origin: &str| fence::around(text.trim_end(), origin, "");
    checks
        .iter()
        .map(|it| check(&it.commit, &it.by.machine, &it.report, &it.output, &quote) + "\n")
        .collect::<String>()
        + &progress(run)
}

pub fn taken(
    run: &Run,
    Taken {
        task,
        worktree,
        branch,
    }: &Taken,
) -> String {
    let task = fence::around(
        task.trim_end(),
        &format!("the task from {}", run.opened_by),
        "",
    );
    format!(
        "{task}\nWork in {} (branch {branch}) and commit there. Then: hive run submit {}",
        shell_word(&worktree.to_string_lossy()),
        short_id(run.id)
    )
}

pub fn diff(run: &Run, submission: &Submission, patch: &str, max_bytes: usize) -> String {
    let command = format!("hive run diff {} {}", run.id, submission.commit.short());
    fence::preview(
        patch,
        &format!("{} from {}", submission.commit, submission.by),
        "",
        max_bytes,
        &command,
    )
}

pub fn applied(
    run: &Run,
    Applied {
        candidate,
        branch,
        commit,
        journal,
        protected_edits,
    }: &Applied,
) -> String {
    let mut text = format!(
        "{} is merged and checked on the branch {branch} ({}). The run's journal is in \
         {journal}.",
        placed(run, candidate),
        commit.short()
    );
    let placings = run.verdict.iter().flat_map(|verdict| &verdict.placings);
    // The first is the winner's, if there is one.
    for placing in placings.skip(run.winner().iter().len()) {
        if placing.candidate == *candidate {
            text += &format!("\nThe verdict on it: {}.", placing.reason);
        }
    }
    if !protected_edits.is_empty() {
        let paths = fence::around(
            &protected_edits.join("\n"),
            "protected files that it edits",
            "",
        );
        text += &format!("\nRead its edits to protected files before you merge it:\n{paths}");
    }
    text
}

/// Unlike the others, it leaves fencing to its caller.
pub fn list(Runs { runs }: &Runs) -> String {
    if runs.is_empty() {
        return "There are no runs. `hive run open` starts one.".into();
    }
    let rows = runs.iter().map(|run| {
        let mut awaited: Vec<_> = run
            .turns
            .iter()
            .map(|turn| format!("{} ({})", turn.to, turn.duty.as_str()))
            .collect();
        awaited.sort();
        awaited.dedup();
        let phase = if run.phase == RunPhase::Decided && run.winner.is_none() {
            "no winner"
        } else {
            run.phase.as_str()
        };
        [
            short_id(run.id),
            phase.into(),
            awaited.join(", "),
            run.title.clone(),
        ]
    });
    table(["RUN", "PHASE", "WAITING FOR", "TASK"], rows)
}
