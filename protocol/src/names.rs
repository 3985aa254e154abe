//! Validated names. Holding one proves that it follows its rule.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, limits};

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $accepts:expr, $rule:literal) => {
        name!($(#[$doc])* $name, $accepts, $rule, |text: String| text);
    };
    ($(#[$doc:meta])* $name:ident, $accepts:expr, $rule:literal, $normalise:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = Invalid;

            // The refusal leaves the text out: it may be a secret pasted in the wrong place.
            fn try_from(text: String) -> Result<Self, Invalid> {
                let text = $normalise(text);
                if $accepts(text.as_str()) { Ok(Self(text)) } else { Err(Invalid::new($rule)) }
            }
        }

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(&self.0)
            }
        }
    };
}

name!(
    /// One shared project, and the unit of access.
    VaultName,
    |text| is_slug(text, 64, ""),
    "a vault name is 1-64 characters of a-z, 0-9, _ and -, and starts with a letter or digit"
);
name!(
    /// One enrolled workstation.
    MachineName,
    |text| is_slug(text, 64, ""),
    "a machine name is 1-64 characters of a-z, 0-9, _ and -, and starts with a letter or digit"
);
name!(
    /// One agent or person on a machine.
    WorkerId,
    is_worker_id,
    "a worker id is 1-128 characters of A-Z, a-z, 0-9 and ._:-, and starts with a letter or digit"
);
name!(
    /// What a worker has declared itself to be.
    Role,
    |text: &str| is_slug(text, 48, "") && !text.starts_with(|c: char| c.is_ascii_digit()),
    "a role is 1-48 characters of a-z, 0-9, _ and -, and starts with a letter",
    |text: String| text.trim().to_ascii_lowercase()
);
name!(
    /// The sender's idempotency key.
    Key,
    |text: &str| is_plain(text, limits::KEY_BYTES),
    "a key is 1-128 bytes with no control characters"
);
name!(
    /// One way in which agents obstruct each other.
    Signal,
    |text: &str| text.len() <= limits::LABEL_BYTES && is_worker_id(text),
    "a signal is 1-64 characters of A-Z, a-z, 0-9 and ._:-, and starts with a letter or digit"
);
name!(
    /// What an entry records. Readers skip kinds they do not know.
    Kind,
    |text| is_slug(text, limits::LABEL_BYTES, ".:"),
    "a kind is 1-64 characters of a-z, 0-9 and ._:-, and starts with a letter or digit"
);

name!(
    /// A shared note's name.
    NoteName,
    |text: &str| !text.ends_with('/') && is_worker_id(&text.replace('/', "-")),
    "a note's name is 1-128 characters of A-Z, a-z, 0-9 and ._:-/, and starts with a letter or \
     digit"
);
name!(
    /// Whose a machine, an invite or a token is. Letter case does not tell two people apart.
    Person,
    |text: &str| is_plain(text, limits::LABEL_BYTES),
    "a person's name is 1-64 bytes with no control characters",
    |text: String| text.trim().to_owned()
);

fn is_slug(text: &str, max_bytes: usize, extra: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= max_bytes
        && text.starts_with(plain)
        && text
            .chars()
            .all(|c| plain(c) || "_-".contains(c) || extra.contains(c))
}

fn is_worker_id(text: &str) -> bool {
    text.len() <= 128
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(is_worker_char)
}

fn is_worker_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._:-".contains(c)
}

/// One line of at most `max_bytes`.
pub fn is_plain(text: &str, max_bytes: usize) -> bool {
    (1..=max_bytes).contains(&text.len()) && !text.chars().any(char::is_control)
}

impl MachineName {
    /// The author of entries that Hive itself writes. No workstation can enrol under it.
    pub fn hive() -> Self {
        Self("hive".into())
    }

    /// The closest valid name to a host name.
    pub fn nearest(host_name: &str) -> Self {
        let host = host_name
            .split('.')
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase();
        let name = reduce(&host, 64, |c| c.is_ascii_alphanumeric() || "_-".contains(c));
        Self(
            name.filter(|name| name != "hive")
                .unwrap_or_else(|| "workstation".into()),
        )
    }
}

impl WorkerId {
    /// Whether it spells the role `human`.
    pub fn is_human(&self) -> bool {
        self.0.eq_ignore_ascii_case(Role::HUMAN)
    }

    /// Whom a signal is counted for when no worker can be named.
    pub fn unattributed() -> Self {
        Self("unattributed".into())
    }

    /// The closest valid id to a name that another program chose.
    pub fn nearest(text: &str) -> Self {
        Self(reduce(text, 128, is_worker_char).unwrap_or_else(|| "unknown".into()))
    }
}

impl Role {
    /// Only people have it.
    pub const HUMAN: &str = "human";

    pub fn is_human(&self) -> bool {
        self.0 == Self::HUMAN
    }
}

impl Signal {
    /// The closest valid signal to `text`.
    pub fn nearest(text: &str) -> Self {
        Self(reduce(text, limits::LABEL_BYTES, is_worker_char).unwrap_or_else(|| "unknown".into()))
    }
}

impl Key {
    /// `text` with control characters replaced, cut to the longest key.
    pub fn nearest(text: &str) -> Self {
        Self(
            reduce(text, limits::KEY_BYTES, |c| c.is_ascii_graphic()).unwrap_or_else(|| "-".into()),
        )
    }
}

impl Kind {
    pub const MESSAGE: &str = "message";
    /// From Hive to a sender, about an entry that did not get through.
    pub const NOTICE: &str = "notice";
    pub const NOTE: &str = "note";
    pub const HANDOFF: &str = "handoff";
    pub const RUN: &str = "run";
    // Later kinds have a prefix, since programs have been free to use any other name.
    pub const TASK: &str = "hive:task";
    /// Tells an asker that the sender went idle or finished without answering.
    pub const UNANSWERED: &str = "hive:unanswered";
    /// An item of LeanCTX's diaries or shared knowledge.
    pub const MEMORY: &str = "hive:memory";
    /// Asks for entries' text and files to be removed or, from Hive, says that they were.
    pub const REDACTION: &str = "hive:redaction";

    /// The kinds that the relay applies to shared state. It only stores the others.
    pub const APPLIED: [&str; 5] = [
        Self::NOTE,
        Self::HANDOFF,
        Self::RUN,
        Self::TASK,
        Self::REDACTION,
    ];

    pub fn is_applied(&self) -> bool {
        Self::APPLIED.contains(&self.as_str())
    }

    /// One of the constants above.
    pub fn known(name: &'static str) -> Self {
        Self(name.into())
    }
}

impl Default for Kind {
    fn default() -> Self {
        Self::known(Self::MESSAGE)
    }
}

fn reduce(text: &str, max_bytes: usize, keeps: impl Fn(char) -> bool) -> Option<String> {
    let reduced: String = text
        .chars()
        .skip_while(|c| !c.is_ascii_alphanumeric())
        .map(|c| if keeps(c) { c } else { '-' })
        .take(max_bytes)
        .collect();
    (!reduced.is_empty()).then_some(reduced)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_is_trimmed_and_lower_cased() {
        assert_eq!(" Reviewer ".parse::<Role>().unwrap().as_str(), "reviewer");
        for display_name in ["Senior reviewer", "2nd", "", "prüfer", &"r".repeat(49)] {
            assert!(display_name.parse::<Role>().is_err(), "{display_name}");
        }
    }

    #[test]
    fn names_stop_at_their_limits() {
        assert!("v".repeat(64).parse::<VaultName>().is_ok());
        assert!("v".repeat(65).parse::<VaultName>().is_err());
        assert!("-v".parse::<VaultName>().is_err());
        assert!("ü".repeat(64).parse::<Key>().is_ok());
        assert!("ü".repeat(65).parse::<Key>().is_err());
        assert!("a\nb".parse::<Key>().is_err());
    }

    #[test]
    fn foreign_names_are_reduced_to_valid_ones() {
        assert_eq!(
            MachineName::nearest("Ada's MacBook.local").as_str(),
            "ada-s-macbook"
        );
        assert_eq!(MachineName::nearest("hive").as_str(), "workstation");
        assert_eq!(WorkerId::nearest("@a/b\n").as_str(), "a-b-");
        assert_eq!(WorkerId::nearest("日本").as_str(), "unknown");
    }
}
