//! Per-hour counters of agents obstructing each other.

pub mod conflicts;
pub mod contention;
mod summary;
pub mod table;
mod unusual;
mod upload;
mod window;

pub use self::{
    summary::summarise,
    upload::{observe, prune, record},
    window::Window,
};
