//! Hive's relay. The supported interfaces are the `hive-relay` command and its HTTP API.

mod access;
mod api;
mod blobs;
pub mod cli;
mod cluster_events;
mod connectors;
mod db;
mod embedded_postgres;
mod error;
mod friction;
mod jobs;
mod key_log;
mod leases;
mod limits;
mod live_epochs;
mod log;
mod notes;
mod people;
mod platform;
mod posting;
mod presence;
mod projections;
mod redactions;
mod runs;
mod server;
mod state;
mod tasks;
mod telemetry;
mod tls;
mod worktrees;

#[cfg(fuzzing)]
pub use log::check_cursor_parser;
