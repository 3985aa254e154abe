//! Friction that this machine looks for, and reports of it.

pub mod conflicts;
pub mod report;
