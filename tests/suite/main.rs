//! End-to-end tests. They share one binary so that they link once and share one Postgres.

mod compat;
mod connector;
mod coordination;
mod dashboard;
mod encryption;
mod faults;
mod hosts;
mod installing;
mod leanctx;
mod operating;
mod radar;
mod relay;
mod runs;
