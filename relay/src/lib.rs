//! Hive's relay. The supported interfaces are the `hive-relay` command and its HTTP API.

mod access;
mod allowance;
mod app;
pub mod cli;
mod dashboard;
mod database;
mod error;
mod friction;
mod handoffs;
mod http;
mod leases;
mod log;
mod notes;
mod presence;
mod rulings;
mod runs;
mod signals;
mod telemetry;
mod upkeep;
