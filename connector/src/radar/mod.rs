//! The conflict radar. A worktree is captured with git, compared with the vault's other worktrees
//! and with the trunk, and shared as a summary that holds no code.

mod base_diffs;
pub mod capture;
mod compare;
pub mod diff_cache;
pub mod key;
pub mod lines;
pub mod overlap;
mod pairs;
pub mod patch;
mod repository;
pub mod review;
mod rule;
pub mod sharing;
mod summary;
mod text;
mod trunk;
mod untracked;
pub mod warning;
pub mod watched;
pub mod worktrees;

/// The worktree cannot be captured as it stands, which is no fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotReady(String);
