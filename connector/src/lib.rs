//! Hive's connector. The supported interface is the `hive` command.

pub mod cli;
mod coordination;
mod daemon;
mod dashboard;
mod encryption;
mod enrol;
mod friction;
mod health;
mod history;
mod home;
mod hook;
mod hosts;
mod inbound;
mod leanctx;
mod mcp;
mod outbound;
#[cfg(any(test, fuzzing))]
pub mod parser_checks;
mod platform;
mod radar;
mod redaction;
mod relay;
mod removal;
mod runs;
mod setup;
#[cfg(test)]
mod simulation;
mod store;
mod worker;
mod workstation;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
