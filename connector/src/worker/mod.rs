//! One agent or person, acting in one vault.

pub mod agent;
pub mod caller;
mod digest;
pub mod identity;
pub mod inbox_page;
mod names;
pub mod reply;
pub mod selection;
pub mod session;
pub mod wake;
