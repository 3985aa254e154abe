//! What workers use to keep out of each other's way. Each result has a wording that is safe to show
//! an agent.

pub mod guard;
pub mod handoffs;
pub mod leases;
pub mod notes;
pub mod questions;
pub mod roster;
pub mod tasks;
