//! What each signal means, and what the window's data suggests doing about it.
//!
//! Agents read advice outside any fence, so paths in it are reduced.

use crate::{
    friction,
    insight::{Advice, ContendedLease, PredictedConflicts},
    lease::Resource,
};

/// One file, lease or pair is singled out if it has at least this many, and half of all.
const FEWEST_TO_STAND_OUT: u64 = 2;

pub struct Evidence<'a> {
    pub contended_leases: &'a [ContendedLease],
    pub conflicts: &'a PredictedConflicts,
}

fn stands_out(count: u64, all: u64) -> bool {
    count >= FEWEST_TO_STAND_OUT && count * 2 >= all
}

impl Evidence<'_> {
    pub fn advice_on(&self, signal: &str, count: u64) -> Advice {
        let (meaning, what_helps) = match signal {
            friction::CLAIM_REFUSED => (
                "An agent asked for a file or task that another held, and was turned away. That \
                 is coordination working, so it is not in the score.",
                self.on_refusals(count),
            ),
            friction::CONFLICT_PREDICTED => (
                "Two worktrees, or one and the trunk, changed the same lines.",
                self.on_predictions(),
            ),
            friction::MERGE_CONFLICT => (
                "Two changes touched the same lines, and git could not merge them.",
                self.on_merges(),
            ),
            _ => {
                let (meaning, what_helps) = general(signal);
                (meaning, what_helps.into())
            }
        };
        Advice {
            signal: signal.into(),
            count,
            meaning: meaning.into(),
            what_helps,
        }
    }

    fn on_refusals(&self, count: u64) -> String {
        let worst = self.contended_leases.first();
        // A filter can leave fewer refusals than one lease has had.
        let worst = worst.filter(|it| it.refusals <= count && stands_out(it.refusals, count));
        match worst.and_then(|it| Some((it.resource.parse::<Resource>().ok()?, it.refusals))) {
            Some((resource, refusals)) => format!(
                "The lease on {:?} caused {refusals} of the {count}. If agents wait for it, lease \
                 only the part that is being changed, and release it once that is committed.",
                resource.reduced()
            ),
            None if self.contended_leases.is_empty() => {
                "None of them was for a Hive lease, so no path is known. If agents sit \
                 waiting, split the work along file boundaries."
                    .into()
            }
            None => {
                "No one lease stands out, so nothing needs doing unless agents sit waiting.".into()
            }
        }
    }

    fn on_predictions(&self) -> String {
        let conflicts = self.conflicts;
        let all = conflicts.predicted;
        let mut sentences = Vec::new();
        if let Some(file) = conflicts.hottest_files.first()
            && stands_out(file.conflicts, all)
        {
            sentences.push(format!(
                "{:?} had {} of the vault's {all}: lease it before editing, or split it.",
                file.path.reduced(),
                file.conflicts
            ));
        }
        if let Some(pair) = conflicts.colliding_pairs.first()
            && stands_out(pair.conflicts, all)
        {
            let [one, other] = &pair.workers;
            sentences.push(format!(
                "{one} and {other} had {} of the vault's {all}: give their work to one of them.",
                pair.conflicts
            ));
        }
        if stands_out(conflicts.with_trunk, all) {
            sentences.push(format!(
                "{} of the vault's {all} were with the trunk: bring branches up to date sooner.",
                conflicts.with_trunk
            ));
        }
        if sentences.is_empty() {
            sentences.push(if all > 0 && conflicts.cleared == all {
                "Each cleared before it was merged, so nothing needs doing.".into()
            } else {
                "No file or pair stands out. Have agents run `hive overlap PATH` before they \
                 start on a file."
                    .into()
            });
        }
        sentences.join(" ")
    }

    fn on_merges(&self) -> String {
        match self.conflicts {
            PredictedConflicts { merged: 0, .. } => {
                "No conflict that the radar predicted reached a merge in this window. \
     Check that each checkout has it on, with `hive status`, and lease shared \
     files before editing."
                    .into()
            }
            PredictedConflicts {
                predicted, merged, ..
            } => format!(
                "Of the {predicted} that the radar predicted, {merged} still stood at a merge. \
                 Tell agents to settle with the other side when they are warned."
            ),
        }
    }
}

/// For the signals on which Hive has nothing but their count.
fn general(signal: &str) -> (&'static str, &'static str) {
    match signal {
        friction::CLAIM_EXPIRED => (
            "A lease ran out without being released: its holder stalled, crashed or forgot it.",
            "Have agents renew during long edits and release at the end. If they often die \
             midway, shorten the lifetime so that others wait less.",
        ),
        friction::EDIT_UNDER_LEASE => (
            "An agent set out to edit a file that another worker had leased.",
            "Have agents lease files before they edit. Where a warning is not enough, choose \
             `--guard deny` for the link.",
        ),
        friction::REGISTRATION_RENEWED => (
            "An agent came back after its presence had run out, so for a while the others took it \
             for gone.",
            "Look for laptops that sleep and links that drop; `hive doctor` on that machine shows \
             which.",
        ),
        friction::REPLY_LOOP => (
            "Agents kept waking each other with replies until Hive stopped waking them.",
            "Tell agents not to answer acknowledgements, and to address one worker instead of a \
             role.",
        ),
        friction::QUESTION_UNANSWERED => (
            "An agent waited for an answer that did not come.",
            "Ask a role that is staffed, and tell agents to use `reply`. For questions to people, \
             add a webhook with `hive notify add`.",
        ),
        friction::TASK_STRANDED => (
            "A task went back to the queue because its worker ended or its machine fell silent.",
            "Have agents finish, release or hand off their task before they end, and keep tasks \
             small enough for one conversation.",
        ),
        friction::RUN_REVISION => (
            "A candidate in a run had to be revised.",
            "Put the acceptance criteria in the task, and have authors run the check before they \
             submit.",
        ),
        friction::CHECK_REPEATED => (
            "A run's check was run again on the same candidate.",
            "Look for a flaky test, or a time limit that is too tight on one verifier.",
        ),
        _ => (
            "A signal that another tool reports under its own name.",
            "Group by worker to see where it comes from, and look it up in that tool's \
             documentation.",
        ),
    }
}
