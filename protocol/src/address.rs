//! Where an entry goes, and who it came from.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{RefOr, Schema},
};

use crate::{
    Invalid, limits,
    names::{MachineName, Role, VaultName, WorkerId},
    require,
};

/// The worker that an admin's messages come from. It is fixed, so that they can never pass for
/// Hive's own notices.
pub const ADMIN: &str = "admin";

/// `#vault`, `@machine`, `@machine/worker-or-role`, `@*/role`, `local` or a local worker id.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Address {
    /// `owner` is the `acme` of `#acme/payments`: accepted for LeanCTX's sake, and not checked.
    Vault {
        owner: Option<WorkerId>,
        vault: VaultName,
    },
    Machine(MachineName),
    /// The worker with that id, else the workers with that role.
    Named(MachineName, WorkerId),
    Role(Role),
    Local,
    LocalWorker(WorkerId),
}

impl Address {
    pub fn machine(&self) -> Option<&MachineName> {
        match self {
            Self::Machine(machine) | Self::Named(machine, _) => Some(machine),
            _ => None,
        }
    }

    /// Whether it picks out recipients, so that the sender expects someone to read it.
    pub fn is_directed(&self) -> bool {
        !matches!(self, Self::Vault { .. } | Self::Local)
    }

    /// Whether it is the sender of an admin's messages from the dashboard, who reads answers in the
    /// log.
    pub fn is_admin(&self) -> bool {
        matches!(self, Self::Named(machine, worker) if worker.as_str() == ADMIN && *machine == MachineName::hive())
    }

    /// Whether it names the role `human`.
    pub fn is_for_people(&self) -> bool {
        match self {
            Self::Named(_, name) | Self::LocalWorker(name) => name.is_human(),
            Self::Role(role) => role.is_human(),
            Self::Vault { .. } | Self::Machine(_) | Self::Local => false,
        }
    }

    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local | Self::LocalWorker(_))
    }

    /// Whether a worker is among those addressed.
    pub fn includes(&self, who: &Author, role: Option<&Role>) -> bool {
        match self {
            Self::Vault { .. } => true,
            Self::Machine(machine) => *machine == who.machine,
            Self::Named(machine, name) => {
                *machine == who.machine && names_worker(name, &who.worker, role)
            }
            Self::Role(wanted) => role == Some(wanted),
            Self::Local | Self::LocalWorker(_) => false,
        }
    }
}

/// Whether the `NAME` of `@machine/NAME` means the worker with this id and role.
pub fn names_worker(name: &WorkerId, id: &WorkerId, role: Option<&Role>) -> bool {
    name == id || role.is_some_and(|role| spells(name, role))
}

/// Roles have no letter case, and ids do.
pub fn spells(name: &WorkerId, role: &Role) -> bool {
    name.as_str().eq_ignore_ascii_case(role.as_str())
}

impl FromStr for Address {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        require!(
            text.len() <= limits::ADDRESS_BYTES,
            "an address is at most {} bytes",
            limits::ADDRESS_BYTES
        );
        parse(text.trim()).map_err(|cause| {
            Invalid(format!(
                "{cause}; write the address as #vault, @machine, @machine/worker, @machine/role \
                 or @*/role"
            ))
        })
    }
}

fn parse(text: &str) -> Result<Address, Invalid> {
    Ok(if let Some(rest) = text.strip_prefix('#') {
        match rest.split_once('/') {
            Some((owner, vault)) => Address::Vault {
                owner: Some(owner.parse()?),
                vault: vault.parse()?,
            },
            None => Address::Vault {
                owner: None,
                vault: rest.parse()?,
            },
        }
    } else if let Some(rest) = text.strip_prefix('@') {
        match rest.split_once('/') {
            Some(("*", role)) => Address::Role(role.parse()?),
            Some((machine, name)) => Address::Named(machine.parse()?, name.parse()?),
            None => Address::Machine(rest.parse()?),
        }
    } else if text == "local" {
        Address::Local
    } else {
        Address::LocalWorker(text.parse()?)
    })
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vault {
                owner: Some(owner),
                vault,
            } => write!(out, "#{owner}/{vault}"),
            Self::Vault { owner: None, vault } => write!(out, "#{vault}"),
            Self::Machine(machine) => write!(out, "@{machine}"),
            Self::Named(machine, name) => write!(out, "@{machine}/{name}"),
            Self::Role(role) => write!(out, "@*/{role}"),
            Self::Local => out.write_str("local"),
            Self::LocalWorker(worker) => worker.fmt(out),
        }
    }
}

/// One worker on one machine, written `@machine/worker`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Author {
    pub machine: MachineName,
    pub worker: WorkerId,
}

impl Author {
    pub fn address(&self) -> Address {
        Address::Named(self.machine.clone(), self.worker.clone())
    }
}

impl FromStr for Author {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.parse()? {
            Address::Named(machine, worker) => Ok(Self { machine, worker }),
            _ => Err(Invalid::new("name one worker, as @machine/worker")),
        }
    }
}

impl fmt::Display for Author {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "@{}/{}", self.machine, self.worker)
    }
}

macro_rules! travels_as_text {
    ($($name:ty),+) => {$(
        impl TryFrom<String> for $name {
            type Error = Invalid;

            fn try_from(text: String) -> Result<Self, Invalid> {
                text.parse()
            }
        }

        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                String::schema()
            }
        }

        impl ToSchema for $name {}

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    )+};
}
travels_as_text!(Address, Author);

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn malformed_addresses_are_refused_with_the_valid_forms() {
        for text in [
            "",
            "#",
            "@",
            "@*",
            "@desk/",
            "@Desk",
            "#a/b/c",
            "@desk/a b",
            "@*/9",
        ] {
            let error = text.parse::<Address>().unwrap_err().0;
            assert!(error.contains("@machine/worker"), "{text}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_form_is_written_as_it_was_read(
            text in r"#([a-z]{1,9}/)?[a-z0-9][a-z0-9_-]{0,63}|@[a-z0-9][a-z0-9_-]{0,63}(/[A-Za-z0-9][A-Za-z0-9._:-]{0,127})?|@\*/[a-z][a-z0-9_-]{0,47}|local|[A-Z][a-z.:]{0,20}"
        ) {
            prop_assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }

        #[test]
        fn whatever_parses_is_one_safe_word(text in r"[#@]?[a-z*/ \n\x1b\]ü]{0,8}") {
            if let Ok(address) = text.parse::<Address>() {
                let written = address.to_string();
                prop_assert!(written.chars().all(|c| c.is_ascii_alphanumeric() || "#@*/._:-".contains(c)));
                prop_assert_eq!(written.parse::<Address>().unwrap(), address);
            }
        }
    }
}
