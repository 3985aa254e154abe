//! Runs: competing changes from several machines, reviewed, independently checked, selected and
//! applied.

mod apply;
mod base;
mod bundles;
mod changes;
mod definitions;
mod holder;
mod implement;
mod judge;
mod merge;
mod obstacle;
mod participant;
mod plan;
mod sandbox;
mod scratch_repo;
mod unattended;
mod verifier;
pub mod view;
mod worktree;

pub use self::{
    definitions::{Definition, Definitions},
    participant::{Participant, list, load},
    plan::Plan,
    sandbox::Sandbox,
    unattended::take_due_checks,
};

/// The worker that the connector writes as when it acts in a run by itself.
const VERIFIER: &str = "verifier";

/// Enough of a run's id for a branch or a table.
fn short_id(run: uuid::Uuid) -> String {
    run.to_string()[..8].into()
}
