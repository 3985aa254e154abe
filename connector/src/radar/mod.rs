//! The conflict radar. A worktree is captured with git, compared with the vault's other worktrees
//! and with the trunk, and shared as a summary that holds no code.

mod base_diffs;
pub mod capture;
mod compare;
pub mod key;
pub mod lines;
pub mod overlap;
mod pairs;
pub mod patch;
pub mod repository;
pub mod review;
mod rule;
pub mod sharing;
mod summary;
mod untracked;
pub mod warning;
pub mod worktrees;
