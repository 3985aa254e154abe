//! Hive's relay. The supported interfaces are the `hive-relay` command and its HTTP API.

mod access;
mod allowance;
mod app;
mod changes;
pub mod cli;
mod dashboard;
mod database;
mod error;
mod friction;
mod handoffs;
mod health;
mod http;
mod leases;
mod log;
mod notes;
mod presence;
mod routes;
mod rulings;
mod runs;
mod telemetry;
mod upkeep;
