//! What all commands share: their options, the workstation, and printing.

use std::{
    io::{IsTerminal, Write},
    path::PathBuf,
    process::Command,
};

use anyhow::{Context as _, Result};
use clap::{Args, builder::FalseyValueParser};
use hive_protocol::{
    names::{VaultName, WorkerId},
    terminal,
};
use serde::Serialize;

use super::text::free_text;
use crate::{
    home::{Home, config::Config, control},
    hosts::Host,
    platform::{files::FileVersion, program},
    relay::token::Purpose,
    store::{self, recovery},
    worker::{
        identity::{Identity, command_caller},
        session::{self, Session},
    },
    workstation::{Scope, VaultChoice, Workstation},
};

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// The vault, if not the one linked to this folder
    #[arg(
        long = "vault",
        id = "chosen_vault",
        global = true,
        env = "HIVE_VAULT",
        value_name = "VAULT"
    )]
    vault: Option<VaultName>,
    /// The relay, by its number or a part of its address, if this machine has several and the vault
    /// does not say
    #[arg(long, global = true, env = "HIVE_RELAY", value_name = "RELAY")]
    relay: Option<String>,
    /// Where this machine's state is kept [default: ~/.local/share/hive]
    #[arg(long, global = true, env = "HIVE_HOME", value_name = "FOLDER")]
    home: Option<PathBuf>,
    /// Do not start the connector in the background
    #[arg(long, global = true, env = "HIVE_NO_AUTOSTART", value_parser = FalseyValueParser::new())]
    no_autostart: bool,
}

// The options of a command that a worker runs. A doc comment would replace each command's summary.
#[derive(Args, Clone, Default)]
pub struct IdentityArgs {
    /// The worker to act as [default: the enclosing agent, else your login name]
    #[arg(long = "as", env = "HIVE_AS", value_name = "WORKER")]
    worker: Option<WorkerId>,
    /// The role that others can address this worker by. It is remembered
    #[arg(long, env = "HIVE_ROLE")]
    role: Option<String>,
    /// What this worker is doing, as `hive who` shows it
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text)]
    status: Option<String>,
}

impl IdentityArgs {
    /// For a command in which `--role` has another meaning.
    pub fn of_worker(worker: Option<WorkerId>) -> Self {
        Self {
            worker,
            ..Self::default()
        }
    }

    pub fn identity(&self) -> Identity {
        Identity {
            id: self.worker.clone(),
            role: self.role.clone().filter(|role| !role.trim().is_empty()),
            status: self.status.clone(),
            ..Identity::default()
        }
    }
}

/// Ends the command with this code, when everything has been said.
#[derive(Debug, thiserror::Error)]
#[error("exit code {0}")]
pub struct Exit(pub u8);

impl Exit {
    pub const NO: Self = Self(3);
    pub const NO_RULING: Self = Self(4);
}

pub struct Context {
    pub home: Home,
    pub json: bool,
    pub choice: VaultChoice,
    pub autostarts: bool,
}

impl Context {
    pub fn new(global: Global) -> Result<Self> {
        Ok(Self {
            home: Home::locate(global.home)?,
            json: global.json,
            choice: VaultChoice {
                vault: global.vault,
                relay: global.relay.filter(|relay| !relay.trim().is_empty()),
            },
            // One that was started in a sandbox would stay in it, with no network.
            autostarts: !global.no_autostart && Host::sandboxing().is_none(),
        })
    }

    /// Starts this program again with the remembered variables that it lacks, if there are any.
    /// Libraries read the proxy and the certificates from the environment, which a running process
    /// cannot safely change.
    pub fn restore_environment(&self) -> Result<()> {
        let missing = Config::load(&self.home)
            .map(|config| config.missing_environment())
            .unwrap_or_default();
        if missing.is_empty() {
            return Ok(());
        }
        let mut again = Command::new(program::own()?);
        again
            .args(std::env::args_os().skip(1))
            .envs(missing)
            .env("HIVE_HOME", self.home.folder());
        Err(program::replace_with(&mut again))
            .context("cannot start again with the remembered environment")
    }

    pub fn folder(&self) -> PathBuf {
        std::env::current_dir().unwrap_or_default()
    }

    /// Opens the workstation without starting the connector. A state file that is damaged is
    /// rebuilt.
    pub fn open(&self) -> Result<Workstation> {
        let state = FileVersion::of(&self.home.path(store::FILE));
        match Workstation::open(&self.home, Purpose::Command) {
            Err(error) if recovery::is_damage(&error) => {
                warn(&recovery::rebuild(&self.home, state)?);
                Workstation::open(&self.home, Purpose::Command)
            }
            workstation => workstation,
        }
    }

    pub fn start_connector(&self) -> Result<()> {
        if self.autostarts {
            control::start_and_wait(&self.home)
        } else {
            Ok(())
        }
    }

    pub fn workstation(&self) -> Result<Workstation> {
        let workstation = self.open()?;
        self.start_connector()?;
        Ok(workstation)
    }

    pub fn scope(&self) -> Result<(Workstation, Scope)> {
        self.scope_of(&mut Identity::default())
    }

    pub fn session(&self, acting: &IdentityArgs) -> Result<Session> {
        let mut identity = acting.identity();
        let (workstation, scope) = self.scope_of(&mut identity)?;
        Session::begin(workstation, scope, &identity)
    }

    /// Also finds the agent that runs this command.
    fn scope_of(&self, identity: &mut Identity) -> Result<(Workstation, Scope)> {
        let workstation = self.workstation()?;
        identity.caller = workstation
            .store
            .read(|db| command_caller(db, identity.id.as_ref()))?;
        let scope = session::scope(&workstation, &self.choice, &self.folder(), identity)?;
        Ok((workstation, scope))
    }

    /// A table with other machines' text in it: bare for a person at a terminal, fenced for
    /// anything else.
    pub fn fenced(&self, table: &str, origin: &str) -> String {
        if std::io::stdout().is_terminal() {
            table.into()
        } else {
            crate::inbound::fence::around(table, origin, "")
        }
    }

    /// Prints `value` under `--json`, else `text` with control characters made harmless.
    pub fn show(&self, value: &impl Serialize, text: impl AsRef<str>) -> Result<()> {
        print(&if self.json {
            terminal::json(value, true)?
        } else {
            terminal::escape_controls(text.as_ref())
        })
    }
}

pub fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    writeln!(stdout, "{text}")?;
    Ok(stdout.flush()?)
}

pub fn warn(text: &str) {
    writeln!(std::io::stderr(), "{}", terminal::escape_controls(text)).ok();
}
