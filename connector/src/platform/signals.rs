//! Stops processes, and hears that this one is to stop.

pub use super::os::{ask_to_stop, leave_terminal, stop_requested, survive_oversized_writes};
