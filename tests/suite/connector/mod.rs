//! The `hive` command and its background connector, against a real relay.

mod addresses;
mod advice;
pub mod backlog;
mod delivery;
mod files;
mod joining;
mod notices;
mod relays;
mod replies;
mod typing;
mod vaults;
