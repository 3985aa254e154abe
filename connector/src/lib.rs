//! Hive's connector. The supported interface is the `hive` command.

mod checkout;
pub mod cli;
mod client;
mod conflicts;
mod coordination;
mod daemon;
mod doctor;
mod enrol;
mod fence;
mod git;
mod history;
mod home;
mod hook;
mod leanctx;
mod mcp;
mod notice;
mod pidfile;
mod post;
mod process;
mod reading;
mod report;
mod runs;
mod screening;
mod seat;
mod service;
mod session;
mod setup;
mod station;
mod status;
mod store;
mod sync;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
