//! The ways in which a request to the relay fails.

use std::time::Duration;

use hive_protocol::problem::{Code, Problem};

#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    /// Nothing that speaks for the relay answered.
    #[error("Cannot reach the relay at {url}: {cause}. Check that it is running and that this machine is online.")]
    Unreachable { url: String, cause: String },
    #[error("{problem}")]
    Refused { problem: Box<Problem>, retry_after: Option<Duration> },
    #[error(
        "A different relay now answers at {url}: it has another database, not a restored copy of the one that this machine joined. \
         Restore that database there, or move to the new relay with `hive join URL CODE --new-identity`."
    )]
    OtherRelay { url: String },
    /// Its certificate is not trusted, so nothing was sent.
    #[error("{0}")]
    Certificate(String),
    #[error("{0}")]
    Local(String),
}

impl Failure {
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Refused { problem, .. } => Some(problem.code),
            _ => None,
        }
    }

    /// Whether the relay made no ruling, as opposed to refusing.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Refused { problem, .. } => problem.status >= 500,
            Self::Unreachable { .. } | Self::OtherRelay { .. } | Self::Certificate(_) => true,
            Self::Local(_) => false,
        }
    }
}
