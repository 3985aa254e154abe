//! Entries on their way from the relay to a worker.

pub mod fence;
pub mod files;
pub mod notes;
pub mod pull;
