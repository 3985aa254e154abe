//! Tasks and handoffs. Each step is an entry, so the vault's one order decides who took what.

pub mod handoffs;
mod lifecycle;
pub mod next;
pub mod restores;
pub mod steps;
pub mod store;
pub mod stranded;

use hive_protocol::problem::{Code, Rejection};

use crate::{error::Result, log::Applied};

const APPLIED: Result<Applied> = Ok(Ok(Vec::new()));

fn refuse(code: Code, detail: impl Into<String>, next_step: &str) -> Result<Applied> {
    Ok(Err(Rejection::new(code, detail).then(next_step)))
}
