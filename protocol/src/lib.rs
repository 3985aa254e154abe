//! What Hive's relay and connector agree on: names, addresses, limits and wire types. No I/O.

pub mod access;
pub mod address;
pub mod admin;
pub mod advice;
pub mod blob;
pub mod capability;
pub mod dashboard;
#[cfg(feature = "encryption")]
pub mod encryption;
pub mod enrolment;
pub mod entry;
pub mod friction;
pub mod handoff;
pub mod insight;
pub mod install;
pub mod lease;
pub mod limits;
pub mod log;
pub mod names;
pub mod note;
pub mod path_pattern;
mod portable_json;
#[cfg(feature = "postgres")]
mod postgres;
pub mod presence;
pub mod problem;
pub mod question;
pub mod raw;
pub mod receipt;
pub mod redaction;
pub mod ruling;
pub mod run;
#[cfg(feature = "screening")]
pub mod screening;
pub mod senders;
#[cfg(feature = "command-line")]
pub mod settings;
pub mod task;
pub mod terminal;
pub mod time;
pub mod worktree;

/// Text that breaks one of the protocol's rules. The message states the rule.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl Invalid {
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// Returns [`Invalid`] with the message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;
