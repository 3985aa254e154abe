//! Runs: competing changes, reviewed, independently checked and selected.
//!
//! A [`Run`] is a pure function of its journal. Even time enters only as a step that the relay
//! writes.

mod candidate;
mod choices;
mod hashes;
mod rules;
mod selection;
mod state;
mod step;
mod terms;
#[cfg(test)]
mod tests;
mod turns;

pub use self::{
    candidate::{Candidate, Check, Review, Standing, Submission},
    hashes::{BundleHash, CommitId},
    selection::{Placing, Verdict, Winner},
    state::{Application, Run, RunPhase, RunSummary, Runs},
    step::{CheckOutcome, CheckReport, Decision, DiffSize, Journal, RunRecord, RunStep, StepData},
    terms::{CheckName, RunTerms, validate_protected},
    turns::{Duty, Turn},
};

pub const BUNDLE_BYTES: usize = 16 * 1024 * 1024;
/// A task, a review, or the end of a check's output.
pub const TEXT_BYTES: usize = 16 * 1024;
/// Implementers, reviewers and verifiers, each.
pub const SEATS: usize = 8;
pub const MAX_REVISIONS: u32 = 5;
pub const MAX_DEADLINE_SECONDS: u32 = 30 * 86_400;
/// Paths that a run protects, and edits to them that a check lists.
pub const PROTECTED_PATHS: usize = 32;
pub const PATH_BYTES: usize = 256;
/// How often one machine may review one commit, check it, or apply it.
pub const REPEATS: usize = 5;
pub const OPEN_RUNS_PER_VAULT: i64 = 50;
