//! Every failure, as the problem that a caller is told.

use std::{fmt, time::Duration};

use hive_protocol::{
    Invalid,
    problem::{Code, Problem},
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone)]
pub struct Error {
    pub problem: Box<Problem>,
    pub retry_after: Option<Duration>,
}

impl Error {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self {
            problem: Box::new(Problem::new(code, detail)),
            retry_after: None,
        }
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(Code::InvalidRequest, detail)
    }

    /// Replaces the code's usual advice.
    pub fn then(mut self, next_step: &str) -> Self {
        self.problem.next_step = next_step.into();
        self
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self {
            retry_after: Some(wait),
            ..self
        }
    }

    pub fn busy(detail: &str) -> Self {
        Self::new(Code::Unavailable, detail).retry_after(Duration::from_secs(1))
    }

    /// The cause goes to the log and not to the caller.
    pub fn internal(cause: impl fmt::Display) -> Self {
        tracing::error!(%cause, "request failed");
        Code::Internal.into()
    }

    pub fn code(&self) -> Code {
        self.problem.code
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problem.fmt(out)
    }
}

impl std::error::Error for Error {}

impl From<Code> for Error {
    fn from(code: Code) -> Self {
        Self {
            problem: Box::new(code.into()),
            retry_after: None,
        }
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::invalid(invalid.0)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        // The message could quote an entry, and entries stay out of the log.
        Self::internal(format_args!(
            "stored JSON is unreadable ({:?})",
            error.classify()
        ))
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let passing = match &error {
            // Connections, read-only standbys, deadlocks, resources, locks, shutdowns.
            sqlx::Error::Database(cause) => cause.code().is_some_and(|code| {
                ["08", "25", "40", "53", "55", "57"]
                    .iter()
                    .any(|class| code.starts_with(class))
            }),
            sqlx::Error::Io(_)
            | sqlx::Error::Tls(_)
            | sqlx::Error::PoolTimedOut
            | sqlx::Error::PoolClosed => true,
            _ => false,
        };
        if !passing {
            return Self::internal(error);
        }
        tracing::warn!(%error, "the database is unavailable");
        Self::busy("The relay cannot reach its database")
    }
}
