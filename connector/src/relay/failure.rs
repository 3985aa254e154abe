//! The ways in which a request to the relay fails.

use std::time::Duration;

use hive_protocol::{
    names::VaultName,
    problem::{Code, Problem},
};

use crate::hosts::Host;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    /// Nothing that speaks for the relay answered.
    #[error("Cannot reach the relay at {url}: {cause}. {}", advice())]
    Unreachable { url: String, cause: String },
    #[error("{problem}")]
    Refused {
        problem: Box<Problem>,
        retry_after: Option<Duration>,
    },
    #[error(
        "A different relay now answers at {url}: it has another database, not a restored copy of \
         the one that this machine joined. Restore that database there, or move to the new relay \
         with `hive join URL CODE --new-identity`."
    )]
    OtherRelay { url: String },
    /// Its certificate is not trusted, so nothing was sent.
    #[error("{0}")]
    Certificate(String),
    #[error("{0}")]
    Local(String),
}

fn advice() -> &'static str {
    match Host::sandboxing() {
        Some(_) => {
            "This command runs in an agent's sandbox, which may have no network; Hive's MCP tools \
             run outside it."
        }
        None => "Check that it is running and that this machine is online.",
    }
}

impl Failure {
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Refused { problem, .. } => Some(problem.code),
            _ => None,
        }
    }

    /// Whether nothing will get through until a person enrols this machine again.
    pub fn is_machine_refused(&self) -> bool {
        use Code::{Forbidden, MachineCloned, MachineRevoked, UnknownCredential, UnknownVault};
        matches!(
            self.code(),
            Some(MachineRevoked | UnknownCredential | MachineCloned | UnknownVault | Forbidden)
        )
    }

    /// Where the relay's advice is for callers of its HTTP API, this has advice for users of `hive`.
    pub fn in_vault(mut self, vault: &VaultName) -> Self {
        if let Self::Refused { problem, .. } = &mut self
            && problem.next_step == Problem::from(problem.code).next_step
        {
            match problem.code {
                Code::InvalidRequest => problem.next_step = "Correct that and try again.".into(),
                Code::UnknownVault => {
                    problem.detail = format!(
                        "This machine is not in {vault}: it was taken out, or the vault was deleted."
                    );
                    problem.next_step = format!(
                        "It needs a new invite, or `hive leave --only {vault}` to give the vault up."
                    );
                }
                _ => {}
            }
        }
        self
    }

    /// With the catalogue's words in place of the relay's.
    pub fn in_own_words(self) -> Self {
        match self {
            Self::Refused {
                problem,
                retry_after,
            } => Self::Refused {
                problem: Box::new(problem.code.into()),
                retry_after,
            },
            other => other,
        }
    }

    /// Whether the relay gave no answer, as opposed to refusing.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Refused { problem, .. } => problem.status >= 500,
            Self::Unreachable { .. } | Self::OtherRelay { .. } | Self::Certificate(_) => true,
            Self::Local(_) => false,
        }
    }
}
