//! Chooses the winner, and says why.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Candidate, CommitId, RunTerms, Standing, Submission};
use crate::{address::Address, terminal::pluralize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Verdict {
    /// Null if no candidate is both approved and passing.
    pub winner: Option<Winner>,
    /// Every candidate: the qualified ones from best to worst, then the rest.
    pub placings: Vec<Placing>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Winner {
    pub candidate: Address,
    pub commit: CommitId,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Placing {
    pub candidate: Address,
    pub reason: String,
}

/// Among the qualified: the most preferences, then the smallest diff, then the earliest final
/// submission.
///
/// Revisions do not count. That would punish taking a review's advice, and reward a rival for
/// asking for trifles.
pub(super) fn select(candidates: &[Candidate], terms: &RunTerms) -> Verdict {
    let (mut qualified, others): (Vec<_>, Vec<_>) = candidates
        .iter()
        .partition(|candidate| candidate.standing == Standing::Qualified);
    qualified.sort_by_key(|candidate| {
        candidate.latest().map(|latest| {
            (
                Reverse(latest.preferences(terms)),
                lines(latest),
                latest.seq,
            )
        })
    });
    let best = qualified
        .first()
        .and_then(|candidate| Some((&candidate.implementer, candidate.latest()?)));
    let placing = |candidate: &Candidate| Placing {
        candidate: candidate.implementer.clone(),
        reason: explain(candidate, best, terms),
    };
    Verdict {
        winner: best.map(|(candidate, latest)| Winner {
            candidate: candidate.clone(),
            commit: latest.commit.clone(),
        }),
        placings: qualified.into_iter().chain(others).map(placing).collect(),
    }
}

/// Honest verifiers agree. If they do not, understating a diff gains nothing.
fn lines(submission: &Submission) -> u64 {
    submission
        .counted_checks()
        .map(|check| check.report.diff.lines())
        .max()
        .unwrap_or(u64::MAX)
}

fn explain(
    candidate: &Candidate,
    best: Option<(&Address, &Submission)>,
    terms: &RunTerms,
) -> String {
    let latest = match (candidate.standing, candidate.latest()) {
        (Standing::Withdrawn, _) => return "withdrew".into(),
        (_, None) => return "submitted nothing in time".into(),
        (_, Some(latest)) => latest,
    };
    let reason = latest.shortfall().unwrap_or_else(|| {
        let size = pluralize(lines(latest), "line", "lines");
        let preferences = latest.preferences(terms);
        let reviewers = pluralize(preferences, "reviewer", "reviewers");
        match best.filter(|(winner, _)| **winner != candidate.implementer) {
            None if preferences > 0 => {
                format!("approved and passing, and preferred by {reviewers} ({size})")
            }
            Some((winner, best)) if best.preferences(terms) > preferences => format!(
                "approved and passing, but more reviewers preferred {winner} ({} against \
                 {preferences})",
                best.preferences(terms)
            ),
            None => format!("approved and passing, with the smallest diff ({size})"),
            Some((winner, best)) if lines(best) == lines(latest) => {
                format!(
                    "approved and passing, but {winner} submitted a diff of the same size \
                     ({size}) earlier"
                )
            }
            Some((_, best)) => format!(
                "approved and passing, but with a larger diff ({size} against {})",
                lines(best)
            ),
        }
    });
    let edited = latest
        .counted_checks()
        .any(|check| !check.report.protected_edits.is_empty());
    if edited {
        format!("{reason}; it edits protected paths, which the check took from the base")
    } else {
        reason
    }
}
