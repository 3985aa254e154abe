//! One agent or person, acting in one vault.

pub mod reading;
pub mod seat;
pub mod session;
