//! Decides which of this machine's workers answer to an address. It is pure.
//!
//! [`Reader::answers_as`] is the one rule. Delivery, the inbox's SQL, handoffs and runs all call
//! it.

use std::{fmt, str::FromStr};

use hive_protocol::{
    Invalid,
    address::{self, Address},
    entry::{NewEntry, Priority},
    names::{Kind, MachineName, Role, WorkerId},
    redaction,
};
use serde::{Deserialize, Serialize};

use super::workers::{Via, Worker};
use crate::{home::vault_id::VaultId, platform::clock::Millis};

/// Whom an address means on this machine.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Target {
    #[default]
    Everyone,
    /// The entry is only kept for the log.
    Nobody,
    /// The worker with this id, else the workers with this role.
    Name(WorkerId),
    Role(Role),
    /// Every worker with hooks. No address spells this.
    Hooked,
}

impl Target {
    pub fn of_address(address: &Address, here: &MachineName) -> Self {
        match address {
            _ if address.machine().is_some_and(|machine| machine != here) => Self::Nobody,
            Address::Vault { .. } | Address::Machine(_) | Address::Local => Self::Everyone,
            Address::Named(_, name) | Address::LocalWorker(name) => Self::Name(name.clone()),
            Address::Role(role) => Self::Role(role.clone()),
        }
    }

    /// Only some kinds are shown to workers. The rest, including any that this version does not
    /// know, are kept.
    pub fn of_entry(entry: &NewEntry, here: &MachineName) -> Self {
        let is_shown = match entry.kind.as_str() {
            Kind::MESSAGE | Kind::NOTICE => true,
            Kind::HANDOFF | Kind::TASK | Kind::UNANSWERED => entry.is_directed(),
            _ => false,
        };
        match &entry.to {
            _ if !is_shown || redaction::is_marker(entry) => Self::Nobody,
            Some(address) => Self::of_address(address, here),
            None => Self::Everyone,
        }
    }

    pub(super) fn is_people(&self) -> bool {
        match self {
            Self::Name(name) => name.is_human(),
            Self::Role(role) => role.is_human(),
            Self::Everyone | Self::Nobody | Self::Hooked => false,
        }
    }

    pub fn of_stored(text: &str) -> Self {
        text.parse().unwrap_or(Self::Nobody)
    }

    /// As the state holds it, where null means everyone.
    pub fn stored(&self) -> Option<String> {
        (*self != Self::Everyone).then(|| self.to_string())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everyone => Ok(()),
            Self::Nobody => out.write_str("-"),
            Self::Name(name) => name.fmt(out),
            Self::Role(role) => write!(out, "*/{role}"),
            Self::Hooked => out.write_str("*hooked"),
        }
    }
}

impl FromStr for Target {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Ok(match (text, text.strip_prefix("*/")) {
            ("", _) => Self::Everyone,
            ("-", _) => Self::Nobody,
            ("*hooked", _) => Self::Hooked,
            (_, Some(role)) => Self::Role(role.parse()?),
            (name, None) => Self::Name(name.parse()?),
        })
    }
}

/// Whether an entry is shown before the broadcasts, and may start an idle agent's turn.
pub fn is_important(entry: &NewEntry) -> bool {
    let is_urgent = matches!(entry.priority, Some(Priority::High | Priority::Critical));
    entry.is_directed() || is_urgent || entry.kind.as_str() == Kind::NOTICE
}

/// Who an entry is for on this machine, and who has it already.
#[derive(Debug, Clone, Default)]
pub struct Envelope {
    pub target: Target,
    /// The sender's inbox, if it is on this machine.
    pub sender: Option<i64>,
    /// The root whose bus already shows it.
    pub shown_in: Option<String>,
    pub shown_to: Option<Target>,
}

/// An id and a role under which a worker can be addressed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alias {
    pub id: WorkerId,
    pub role: Option<Role>,
}

/// One inbox: a worker, together with any bus agent that it reads for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reader {
    pub number: i64,
    pub vault: VaultId,
    /// Its own, then those of its bus agents, then those of finished workers whose role it has.
    aliases: Vec<Alias>,
    /// Other workers' ids that spell one of its roles.
    outranking_ids: Vec<WorkerId>,
    has_hooks: bool,
    /// Its id with the role `human`, if it is a person.
    as_person: Option<Alias>,
    /// Where it sees a local bus.
    bus_root: Option<String>,
}

impl Reader {
    pub fn of(worker: &Worker, everyone: &[Worker]) -> Self {
        let number = worker.reader();
        let others = everyone
            .iter()
            .filter(|other| other.reader() == number && other.number != worker.number);
        let selves: Vec<&Worker> = std::iter::once(worker).chain(others).collect();
        let roles: Vec<&Role> = selves.iter().filter_map(|own| own.role.as_ref()).collect();
        let predecessors = everyone
            .iter()
            .filter(|it| it.finished && it.role.as_ref().is_some_and(|it| roles.contains(&it)));
        let outranking = everyone
            .iter()
            .filter(|it| !it.finished && roles.iter().any(|role| address::spells(&it.id, role)));
        let on_bus = selves
            .iter()
            .find(|own| own.via == Via::Bus && !own.finished);
        Self {
            number,
            vault: worker.vault.clone(),
            outranking_ids: outranking.map(|other| other.id.clone()).collect(),
            has_hooks: selves.iter().any(|own| own.hooked),
            as_person: (worker.via == Via::Person).then(|| Alias {
                id: worker.id.clone(),
                role: Role::HUMAN.parse().ok(),
            }),
            bus_root: on_bus.and_then(|own| Some(own.root.as_ref()?.to_string_lossy().into())),
            aliases: selves
                .iter()
                .copied()
                .chain(predecessors)
                .map(|it| Alias {
                    id: it.id.clone(),
                    role: it.role.clone(),
                })
                .collect(),
        }
    }

    pub fn all_live(everyone: &[Worker], now: Millis) -> Vec<Self> {
        everyone
            .iter()
            .filter(|worker| worker.is_live(now) && worker.alias_of.is_none())
            .map(|worker| Self::of(worker, everyone))
            .collect()
    }

    /// The alias under which it answers to `target`, if it does.
    pub fn answers_as(&self, target: &Target) -> Option<&Alias> {
        if target.is_people() {
            return self.as_person.as_ref();
        }
        self.aliases.iter().find(|alias| match target {
            Target::Everyone => true,
            Target::Nobody => false,
            Target::Hooked => self.has_hooks,
            Target::Role(role) => alias.role.as_ref() == Some(role),
            Target::Name(name) => {
                let role = alias
                    .role
                    .as_ref()
                    .filter(|_| !self.outranking_ids.contains(name));
                address::names_worker(name, &alias.id, role)
            }
        })
    }

    pub fn accepts(&self, envelope: &Envelope) -> bool {
        envelope.sender != Some(self.number)
            && self.answers_as(&envelope.target).is_some()
            && envelope
                .shown_to
                .as_ref()
                .is_none_or(|seen_by| self.answers_as(seen_by).is_none())
            && (envelope.shown_in.is_none() || envelope.shown_in != self.bus_root)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each worker's id, its role, and whether it has finished.
    fn workers(list: &[(&str, &str, bool)]) -> Vec<Worker> {
        let worker = |((id, role, finished), number): (&(&str, &str, bool), i64)| Worker {
            role: role.parse().ok(),
            finished: *finished,
            ..Worker::sample(number, id)
        };
        list.iter().zip(1..).map(worker).collect()
    }

    /// Who answers to the address on the machine `desk`, and as whom.
    fn answering(everyone: &[Worker], address: &str) -> Vec<String> {
        let target = Target::of_address(&address.parse().unwrap(), &"desk".parse().unwrap());
        assert_eq!(target.to_string().parse(), Ok(target.clone()));
        let live = everyone
            .iter()
            .filter(|worker| !worker.finished && worker.alias_of.is_none());
        live.filter_map(|it| {
            Some(format!(
                "{} as {}",
                it.id,
                Reader::of(it, everyone).answers_as(&target)?.id
            ))
        })
        .collect()
    }

    #[test]
    fn a_role_is_reached_in_any_case_unless_a_live_worker_has_that_id() {
        let everyone = workers(&[
            ("ann", "reviewer", false),
            ("bob", "tester", false),
            ("tester", "", false),
        ]);
        assert_eq!(answering(&everyone, "@desk/Reviewer"), ["ann as ann"]);
        assert_eq!(answering(&everyone, "@desk/tester"), ["tester as tester"]);
        assert_eq!(answering(&everyone, "@*/tester"), ["bob as bob"]);
        assert_eq!(answering(&everyone, "@desk").len(), 3);
        assert!(
            answering(&everyone, "@laptop/ann").is_empty()
                && answering(&everyone, "@desk/Ann").is_empty()
        );
    }

    #[test]
    fn a_finished_worker_is_answered_for_by_the_next_with_its_role() {
        let everyone = workers(&[
            ("old", "reviewer", true),
            ("new", "reviewer", false),
            ("cy", "", false),
            ("gone", "", true),
        ]);
        assert_eq!(answering(&everyone, "@desk/old"), ["new as old"]);
        assert_eq!(answering(&everyone, "@desk/reviewer"), ["new as new"]);
        assert!(answering(&everyone, "@desk/gone").is_empty());
    }

    #[test]
    fn a_worker_with_hooks_reads_for_its_bus_agent_and_gets_nothing_twice() {
        let hooked = Worker {
            hooked: true,
            ..Worker::sample(1, "claude")
        };
        let on_bus = Worker {
            alias_of: Some(1),
            via: Via::Bus,
            root: Some("/src".into()),
            role: "tester".parse().ok(),
            ..Worker::sample(2, "mcp-1")
        };
        let everyone = [hooked, on_bus];
        assert_eq!(answering(&everyone, "@*/tester"), ["claude as mcp-1"]);
        let reader = Reader::of(&everyone[0], &everyone);
        assert!(reader.accepts(&Envelope {
            shown_in: Some("/other".into()),
            ..Envelope::default()
        }));
        assert!(!reader.accepts(&Envelope {
            shown_in: Some("/src".into()),
            ..Envelope::default()
        }));
        assert!(!reader.accepts(&Envelope {
            sender: Some(1),
            ..Envelope::default()
        }));
        assert!(!reader.accepts(&Envelope {
            shown_to: Some(Target::Hooked),
            ..Envelope::default()
        }));
    }
}
