//! What `hive status` reports. It asks only this machine, so it works offline.

use std::{collections::BTreeMap, fmt::Write};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use hive_protocol::{
    address::Address,
    names::{MachineName, VaultName, WorkerId},
    terminal::{one_line, pluralize},
    time::{format_age, stamp},
};
use serde::Serialize;
use uuid::Uuid;

use crate::{
    home::{config::Link, pidfile, vault_id::RelayNumber},
    platform::{clock::MINUTE, files, shell},
    store::{
        friction, inbox, outbox,
        problems::{self, Problem},
        vaults,
    },
    workstation::Workstation,
};

const UNDELIVERED_SHOWN: u32 = 20;

#[derive(Serialize)]
pub struct Status {
    /// The relay of the vault that the command was run for, or else the first.
    #[serde(flatten)]
    pub main: Relay,
    pub relays: Vec<Relay>,
    pub connector: Connector,
    /// Entries waiting to be sent, in all vaults.
    pub queued: u64,
    pub vaults: Vec<Vault>,
    /// Newest first.
    pub undelivered: Vec<Undelivered>,
    /// Signals from outside any linked checkout.
    pub unplaced_friction: BTreeMap<String, u64>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Serialize)]
pub struct Relay {
    pub machine: MachineName,
    pub machine_id: Uuid,
    /// Its address.
    pub relay: String,
    pub relay_number: RelayNumber,
    /// Whether the connector runs and this relay is answering it.
    pub connected: bool,
}

#[derive(Serialize)]
pub struct Connector {
    pub running: bool,
    pub pid: Option<i32>,
}

#[derive(Serialize)]
pub struct Vault {
    pub name: VaultName,
    pub relay_number: RelayNumber,
    pub encrypted: bool,
    pub links: Vec<Link>,
    pub queued: u64,
    pub fetched_seq: u64,
    pub head: u64,
    /// Entries from elsewhere that no worker here has read.
    pub unread: u64,
    pub last_contact_at: Option<DateTime<Utc>>,
}

#[derive(Serialize)]
pub struct Undelivered {
    pub id: Uuid,
    pub vault: VaultName,
    pub worker: WorkerId,
    pub to: Option<Address>,
    pub posted_at: DateTime<Utc>,
    pub reason: String,
}

impl Status {
    pub fn of(workstation: &Workstation, main: Option<RelayNumber>) -> Result<Self> {
        let pid = pidfile::running(&workstation.home).map(|connector| connector.pid);
        let gone_links = workstation.gone_links()?;
        workstation.store.read(|db| {
            let mut vaults = Vec::new();
            for name in &workstation.vaults() {
                let progress = vaults::progress(db, name)?;
                vaults.push(Vault {
                    name: name.name().clone(),
                    relay_number: name.relay(),
                    encrypted: workstation.is_encrypted(name),
                    links: workstation
                        .config
                        .links
                        .iter()
                        .filter(|link| link.vault == *name)
                        .cloned()
                        .collect(),
                    queued: outbox::waiting(db, name)?,
                    fetched_seq: progress.fetched_seq,
                    head: progress.head,
                    unread: inbox::count_unclaimed(db, name)?,
                    last_contact_at: progress.contact_at.map(|at| db.clock.on_wall(at)),
                });
            }
            let mut problems = problems::list(db)?;
            let mut relays = Vec::new();
            for remote in &workstation.remotes {
                let failures = remote
                    .vaults()
                    .map(|vault| problems::message(db, &problems::topic(problems::FETCH, &vault)));
                // One vault's trouble is listed as a problem, and says nothing of the relay.
                let is_failing = failures
                    .collect::<Result<Vec<_>>>()?
                    .iter()
                    .all(Option::is_some);
                let is_recent = |vault: &Vault| {
                    vault.relay_number == remote.number
                        && vault.last_contact_at > Some(db.clock.on_wall(db.now() - MINUTE))
                };
                relays.push(Relay {
                    machine: remote.credentials.name.clone(),
                    machine_id: remote.credentials.machine_id,
                    relay: remote.url().into(),
                    relay_number: remote.number,
                    connected: pid.is_some() && !is_failing && vaults.iter().any(is_recent),
                });
            }
            problems.extend(
                workstation
                    .config
                    .links
                    .iter()
                    .filter_map(|link| link_problem(workstation, link, &gone_links)),
            );
            let undelivered = outbox::failures(db, UNDELIVERED_SHOWN)?
                .into_iter()
                .map(|row| Undelivered {
                    id: row.id,
                    vault: row.vault.name().clone(),
                    worker: row.entry.worker.clone(),
                    to: row.entry.to.clone(),
                    posted_at: db.clock.on_wall(row.posted_at),
                    reason: row.failure.unwrap_or_default(),
                });
            Ok(Self {
                main: relays
                    .iter()
                    .min_by_key(|it| Some(it.relay_number) != main)
                    .context("there is no relay")?
                    .clone(),
                relays,
                connector: Connector {
                    running: pid.is_some(),
                    pid: pid.filter(|pid| *pid > 0),
                },
                queued: vaults.iter().map(|vault| vault.queued).sum(),
                undelivered: undelivered.collect(),
                unplaced_friction: friction::unplaced(db)?,
                vaults,
                problems,
            })
        })
    }

    pub fn is_connected(&self, vault: &Vault) -> bool {
        self.relays
            .iter()
            .any(|relay| relay.relay_number == vault.relay_number && relay.connected)
    }

    fn relay_text(&self, relay: &Relay) -> Result<String> {
        let standing = match (self.connector.running, relay.connected) {
            (false, _) => "the connector is stopped; `hive connect` runs it",
            (true, false) => "not connected",
            (true, true) => "connected",
        };
        let number = if self.relays.len() > 1 {
            format!(" (relay {})", relay.relay_number.0)
        } else {
            String::new()
        };
        let mut text = format!("{} at {}{number}: {standing}\n", relay.machine, relay.relay);
        for vault in self
            .vaults
            .iter()
            .filter(|vault| vault.relay_number == relay.relay_number)
        {
            let contact = vault.last_contact_at.map_or("never reached".into(), |at| {
                format!("last contact {} ago", format_age(Utc::now() - at))
            });
            writeln!(
                text,
                "\n{}{}: {} to send, {} unread, fetched {} of {}, {contact}",
                vault.name,
                if vault.encrypted { " (encrypted)" } else { "" },
                vault.queued,
                vault.unread,
                vault.fetched_seq,
                vault.head
            )?;
            for link in &vault.links {
                let guard = link.guard.unwrap_or_default();
                let knowledge = link.knowledge.unwrap_or_default();
                let choices = format!(
                    "shares {:?}, radar {:?}, guard {guard:?}, knowledge {knowledge:?}",
                    link.share, link.radar
                );
                let path = one_line(&link.path.to_string_lossy());
                writeln!(text, "  {path} ({})", choices.to_lowercase())?;
            }
            if vault.links.is_empty() {
                writeln!(
                    text,
                    "  no checkout is linked; run `hive link {}` in one",
                    vault.name
                )?;
            }
        }
        Ok(text)
    }

    pub fn text(&self) -> Result<String> {
        let mut text = self
            .relays
            .iter()
            .map(|relay| self.relay_text(relay))
            .collect::<Result<Vec<_>>>()?
            .join("\n");
        let undelivered = self.undelivered.iter().map(|entry| {
            let to = entry
                .to
                .as_ref()
                .map_or(format!("#{}", entry.vault), Address::to_string);
            format!(
                "{} {} to {to}: {}",
                stamp(entry.posted_at),
                entry.worker,
                entry.reason
            )
        });
        let unplaced = self
            .unplaced_friction
            .iter()
            .map(|(signal, count)| format!("{signal}: {}", pluralize(*count, "time", "times")));
        let sections: [(_, Vec<String>); 3] = [
            (
                "Problems",
                self.problems
                    .iter()
                    .map(|problem| problem.message.clone())
                    .collect(),
            ),
            ("Did not get through", undelivered.collect()),
            ("Friction outside any linked checkout", unplaced.collect()),
        ];
        for (heading, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            writeln!(text, "\n{heading}:")?;
            lines
                .iter()
                .try_for_each(|line| writeln!(text, "  {}", one_line(line)))?;
        }
        Ok(text.trim_end().into())
    }
}

fn link_problem(workstation: &Workstation, link: &Link, gone_links: &[&Link]) -> Option<Problem> {
    let path = link.path.display();
    let quoted = shell::word(&files::with_slashes(&link.path).unwrap_or_else(|| path.to_string()));
    let vault = &link.vault;
    let message = if gone_links.contains(&link) {
        format!(
            "The checkout linked at {path} is gone. If it moved, run `hive link {vault}` in its \
             new place; else `hive unlink {quoted}`."
        )
    } else if !workstation.has_joined(vault) {
        format!(
            "{path} is linked to {vault}, which this machine has not joined. Run `hive join` with \
             an invite to it, or `hive unlink {quoted}`."
        )
    } else {
        return None;
    };
    Some(Problem {
        topic: "link".into(),
        message,
        since: Utc::now(),
    })
}
