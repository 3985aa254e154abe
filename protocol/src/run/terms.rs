//! What opening a run pins.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CommitId, MAX_DEADLINE_SECONDS, MAX_REVISIONS, PATH_BYTES, PROTECTED_PATHS, SEATS};
use crate::{
    Invalid,
    address::Address,
    names::{MachineName, VaultName, is_plain},
    require,
};

/// The name of a check. Each verifier's owner says locally what it runs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct CheckName(String);

impl FromStr for CheckName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        require!(
            text.parse::<VaultName>().is_ok(),
            "a check is a name of 1-64 characters of a-z, 0-9, _ and -, not a command; each \
             verifier defines what it runs"
        );
        Ok(Self(text.into()))
    }
}

impl TryFrom<String> for CheckName {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl fmt::Display for CheckName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunTerms {
    /// The edition of the rules that decide the run, so that later rules never change an old
    /// verdict.
    #[serde(default = "first_rules")]
    pub rules: u32,
    pub base: CommitId,
    /// One candidate each: `@machine` or `@machine/worker-or-role`.
    pub implementers: Vec<Address>,
    /// As implementers, or `@*/role`. Each reviews every candidate but its own.
    pub reviewers: Vec<Address>,
    /// The machines that may check a candidate from another machine.
    pub verifiers: Vec<MachineName>,
    pub check: CheckName,
    /// Paths or globs that a check takes from the base, whatever a candidate did to them.
    #[serde(default)]
    pub protect: Vec<String>,
    /// How often each candidate may be revised.
    pub revisions: u32,
    /// From opening until the candidates are unsealed, at the latest.
    pub submit_seconds: u32,
    /// From unsealing until the verdict, at the latest.
    pub review_seconds: u32,
}

fn first_rules() -> u32 {
    1
}

impl RunTerms {
    /// The edition that new runs are opened under. Every release knows it, so any can take part
    /// until a step needs a later one.
    pub const RULES: u32 = 1;
    pub const NEWEST_RULES: u32 = 2;

    pub fn validate(&self) -> Result<(), Invalid> {
        require!(
            (first_rules()..=Self::NEWEST_RULES).contains(&self.rules),
            "the run follows edition {} of the rules, which this release does not know; upgrade \
             Hive",
            self.rules
        );
        for implementer in &self.implementers {
            require!(
                implementer.machine().is_some(),
                "{implementer} cannot implement; write @machine or @machine/worker"
            );
        }
        distinct("implementers", &self.implementers, |a, b| !are_apart(a, b))?;
        distinct("reviewers", &self.reviewers, PartialEq::eq)?;
        distinct("verifiers", &self.verifiers, PartialEq::eq)?;
        for reviewer in &self.reviewers {
            require!(
                reviewer.is_directed() && !reviewer.is_local(),
                "{reviewer} cannot review; write @machine, @machine/worker or @*/role"
            );
        }
        for implementer in &self.implementers {
            require!(
                self.reviewers_of(implementer).next().is_some(),
                "nobody could review the work of {implementer}; name a reviewer other than its \
                 author"
            );
            require!(
                self.verifiers_of(implementer).next().is_some(),
                "nobody could check the work of {implementer}; name a verifier on another machine"
            );
        }
        require!(
            self.revisions <= MAX_REVISIONS,
            "a run allows at most {MAX_REVISIONS} revisions"
        );
        require!(
            [self.submit_seconds, self.review_seconds]
                .iter()
                .all(|span| (1..=MAX_DEADLINE_SECONDS).contains(span)),
            "a deadline is between one second and 30 days"
        );
        validate_protected(&self.protect)
    }

    pub fn reviewers_of<'a>(
        &'a self,
        implementer: &'a Address,
    ) -> impl Iterator<Item = &'a Address> {
        self.reviewers
            .iter()
            .filter(move |reviewer| are_apart(reviewer, implementer))
    }

    pub fn verifiers_of<'a>(
        &'a self,
        implementer: &'a Address,
    ) -> impl Iterator<Item = &'a MachineName> {
        self.verifiers
            .iter()
            .filter(move |verifier| implementer.machine() != Some(verifier))
    }

    /// Every machine that the terms name, some more than once.
    pub fn machines(&self) -> impl Iterator<Item = &MachineName> {
        self.implementers
            .iter()
            .chain(&self.reviewers)
            .filter_map(Address::machine)
            .chain(&self.verifiers)
    }
}

pub fn validate_protected(paths: &[String]) -> Result<(), Invalid> {
    require!(
        paths.len() <= PROTECTED_PATHS,
        "at most {PROTECTED_PATHS} paths are protected; use a folder or a glob"
    );
    let is_inside = |path: &str| {
        path.trim_end_matches('/')
            .split('/')
            .all(|part| !matches!(part, "" | "." | ".."))
    };
    require!(
        paths
            .iter()
            .all(|path| is_plain(path, PATH_BYTES) && is_inside(path)),
        "a protected path starts at the repository's root and has no . or .. in it, as tests or \
         **/*_test.go"
    );
    Ok(())
}

/// Seats on one machine count as different people only if both are named.
fn are_apart(a: &Address, b: &Address) -> bool {
    match (a, b) {
        (Address::Named(..), Address::Named(..)) => a != b,
        _ => a.machine() != b.machine(),
    }
}

fn distinct<T: fmt::Display>(
    what: &str,
    seats: &[T],
    overlap: impl Fn(&T, &T) -> bool,
) -> Result<(), Invalid> {
    require!(
        (1..=SEATS).contains(&seats.len()),
        "a run has 1 to {SEATS} {what}"
    );
    for (index, seat) in seats.iter().enumerate() {
        require!(
            !seats[..index].iter().any(|earlier| overlap(earlier, seat)),
            "the {what} include {seat} twice"
        );
    }
    Ok(())
}
