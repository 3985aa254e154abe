//! The relay, through its HTTP API and its commands.

mod compatibility;
mod enrolment;
mod friction;
mod log;
mod payloads;
mod private_postgres;
pub mod reading;
mod waiting;
