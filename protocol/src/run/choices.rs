//! What the second edition of the rules adds: a reviewer's preference, and a person's choice of the
//! candidate to apply.
//!
//! Each is a trailer, the last line of a step's body. A journal keeps a step's body whole, but of
//! its `data` only the fields that [`StepData`](super::StepData) had at the first release.

use super::{Candidate, Decision, Journal, Review, Run, RunRecord, RunStep, RunTerms, Submission};
use crate::address::Address;

const PREFERRED: &str = "Hive-Preferred: yes";
const APPLIED: &str = "Hive-Applied: ";

/// The text before the last line, and that line.
fn split_trailer(body: &str) -> (&str, &str) {
    let body = body.trim_end();
    body.rsplit_once('\n').unwrap_or(("", body))
}

impl RunStep {
    /// The last line of its body, if the rules read that.
    #[cfg(feature = "encryption")]
    pub(crate) fn trailer<'a>(&self, body: &'a str) -> Option<&'a str> {
        let line = split_trailer(body).1;
        let is_read = match self {
            Self::Review { .. } => line == PREFERRED,
            Self::Apply { .. } => line.starts_with(APPLIED),
            _ => false,
        };
        is_read.then_some(line)
    }
}

impl RunTerms {
    pub fn allows_choices(&self) -> bool {
        self.rules >= 2
    }

    /// The narrowest of the reviewers' addresses that includes the review's author.
    fn seat_of(&self, review: &Review) -> Option<&Address> {
        self.reviewers
            .iter()
            .filter(|seat| seat.includes(&review.by, review.role.as_ref()))
            .min_by_key(|seat| match seat {
                Address::Named(..) => 0,
                Address::Machine(_) => 1,
                _ => 2,
            })
    }
}

impl Review {
    /// The body of an approval that also prefers its candidate to the others.
    pub fn preferring(comment: &str) -> String {
        format!("{}\n\n{PREFERRED}", comment.trim_end())
            .trim_start_matches('\n')
            .into()
    }

    pub fn is_preference(&self, terms: &RunTerms) -> bool {
        terms.allows_choices()
            && self.decision == Decision::Approve
            && split_trailer(&self.comment).1 == PREFERRED
    }

    /// What the reviewer did, as a verb.
    pub fn judgement(&self, terms: &RunTerms) -> String {
        if self.is_preference(terms) {
            format!("{} and preferred it", self.decision)
        } else {
            self.decision.to_string()
        }
    }

    /// The comment without its trailer.
    pub fn words(&self) -> &str {
        match split_trailer(&self.comment) {
            (words, PREFERRED) => words.trim_end(),
            _ => &self.comment,
        }
    }
}

impl Submission {
    pub(super) fn preferences(&self, terms: &RunTerms) -> u64 {
        self.counted_reviews()
            .filter(|review| review.is_preference(terms))
            .count() as u64
    }
}

impl Run {
    /// Leaves the seat of `newer` with no preference, or with `None` every seat. They are counted
    /// by seat because a machine can make up any number of workers.
    pub(super) fn drop_preferences(&mut self, newer: Option<&Review>) {
        let terms = &self.terms;
        let submissions = self
            .candidates
            .iter_mut()
            .flat_map(|it| &mut it.submissions);
        for review in submissions.flat_map(|it| &mut it.reviews) {
            if newer
                .is_none_or(|it| it.by == review.by || terms.seat_of(it) == terms.seat_of(review))
            {
                review.comment = review.words().into();
            }
        }
    }

    /// The body of an `apply` step for a candidate other than the winner.
    pub fn applying(candidate: &Address) -> String {
        format!("Applied a candidate that did not win.\n\n{APPLIED}{candidate}")
    }

    /// The candidate that an `apply` step with this body applies: the one that it names, else the
    /// winner.
    pub(super) fn applied_by(&self, body: &str) -> Option<&Candidate> {
        match split_trailer(body).1.strip_prefix(APPLIED) {
            Some(named) if self.terms.allows_choices() => self.candidate(&named.parse().ok()?),
            _ => self.candidate(self.winner()?.0),
        }
    }
}

impl Journal {
    /// The candidate of each of [`Run::applications`], in the same order.
    pub fn applied_candidates(&self) -> Vec<Candidate> {
        let applied = |(index, record): (usize, &RunRecord)| {
            let RunStep::Apply { .. } = record.data.step else {
                return None;
            };
            // A trailer means what the edition of its own moment says.
            let before = Run::replay(&self.steps[..index]).ok()?;
            before.applied_by(&record.body).cloned()
        };
        self.steps.iter().enumerate().filter_map(applied).collect()
    }
}
