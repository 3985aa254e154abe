//! End-to-end tests. They share one binary so that they link once and share one Postgres.

mod dashboard;
mod relay;
mod runs;
