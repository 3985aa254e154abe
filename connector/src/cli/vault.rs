//! `hive invite` and `hive vault`: who holds an encrypted vault's key.

use std::io::{IsTerminal, Read};

use anyhow::{Context as _, Result};
use clap::{Args, Subcommand};
use hive_protocol::{
    encryption::{
        Bytes32,
        key_log::{HolderKind, KeyLog, Membership},
    },
    terminal::{pluralize, shell_word, table},
    time::stamp,
};
use serde_json::{Value, json};

use super::{
    context::{Context, warn},
    membership::{Enrolment, enrol_with, recovery_key_text},
};
use crate::{
    encryption::EncryptedVault,
    enrol::keys::{self, Access},
    home::vault_id::VaultId,
    workstation::Workstation,
};

/// Room for a key that was typed in groups.
const KEY_INPUT_BYTES: u64 = 4_096;

#[derive(Args)]
#[command(after_help = "Example:\n  hive invite hive_invite_...")]
pub struct Invite {
    /// The invite code, from `hive-relay invite`
    code: String,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the machines, open invites and recovery keys that hold the vault's key
    Members,
    /// Take a machine or an open invite out of the vault, and change the key
    Remove {
        /// A machine's name, or an invite's id
        name: String,
    },
    /// Join with the recovery key, when every machine of the vault is lost
    Recover {
        #[command(flatten)]
        enrolment: Enrolment,
        /// The recovery key [default: read from standard input, which keeps it out of the history]
        key: Option<String>,
    },
    /// Print a new recovery key. The earlier one stops working
    NewRecoveryKey,
}

/// Outside a linked checkout, a machine's only encrypted vault is the one that is meant.
fn chosen(context: &Context) -> Result<(Workstation, VaultId)> {
    let workstation = context.workstation()?;
    let mut encrypted = workstation.vaults();
    encrypted.retain(|it| workstation.is_encrypted(it) && workstation.allows(&context.choice, it));
    let vault = match (
        workstation.scope(&context.choice, &context.folder()),
        &encrypted[..],
    ) {
        (Err(_), [only]) => only.clone(),
        (scope, _) => scope?.vault,
    };
    Ok((workstation, vault))
}

fn encrypted<'a>(workstation: &'a Workstation, vault: &'a VaultId) -> Result<EncryptedVault<'a>> {
    workstation.routes(vault)?.encrypted().with_context(|| {
        format!(
            "{vault} is not encrypted, so it has no key. Its invites work as `hive-relay invite` \
             prints them, `hive who` lists its machines, and `hive-relay revoke` removes one. For \
             another vault, add --vault NAME"
        )
    })
}

pub async fn invite(context: &Context, Invite { code }: Invite) -> Result<()> {
    let (code, _) = keys::parse_code(&code)?;
    let (workstation, vault) = chosen(context)?;
    let encrypted = encrypted(&workstation, &vault)?;
    let terms = workstation.routes(&vault)?.invite_terms(&code).await?;
    let code = format!("{code}.{}", keys::invite(encrypted, terms.clone()).await?);
    let command = format!(
        "hive join {} {code}",
        shell_word(workstation.remote(vault.relay())?.url())
    );
    let shown = json!({
        "code": code, "command": command, "vault": vault.name(), "uses": terms.uses,
        "expires_at": terms.expires_at, "replaces": terms.replaces, "ephemeral": terms.is_ephemeral,
    });
    // Scripts run the standard output as one command.
    context.show(&shown, &command)?;
    if !context.json {
        let admitted = match &terms.replaces {
            Some(name) => format!("a machine in place of {name}"),
            None if terms.is_ephemeral => {
                pluralize(terms.uses.into(), "ephemeral machine", "ephemeral machines")
            }
            None => pluralize(terms.uses.into(), "machine", "machines"),
        };
        warn(&format!(
            "\nThis admits {admitted} to {vault}, until {}. It holds the vault's key, so pass it on \
             privately, and not by way of the relay's operator.",
            stamp(terms.expires_at)
        ));
    }
    Ok(())
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    match command {
        Command::Members => members(context).await,
        Command::Remove { name } => remove(context, &name).await,
        Command::Recover { enrolment, key } => {
            let key = key.filter(|key| key != "-").map_or_else(read_key, Ok)?;
            enrol_with(context, enrolment, Access::Key(key.parse()?)).await
        }
        Command::NewRecoveryKey => {
            let (workstation, vault) = chosen(context)?;
            let key = keys::replace_recovery_key(encrypted(&workstation, &vault)?).await?;
            context.show(
                &json!({"recovery_key": key.to_string()}),
                recovery_key_text(&vault, &key),
            )
        }
    }
}

fn read_key() -> Result<String> {
    let input = std::io::stdin();
    let mut key = String::new();
    if input.is_terminal() {
        warn("Paste the recovery key, and press Enter:");
        input.read_line(&mut key)?;
    } else {
        input.take(KEY_INPUT_BYTES).read_to_string(&mut key)?;
    }
    Ok(key)
}

/// What people call a holder.
fn name(log: &KeyLog, key: &Bytes32) -> String {
    match log.find(key).map(|it| (&it.holder.kind, it.added_by)) {
        Some((HolderKind::Machine { name, .. }, _)) => name.to_string(),
        Some((HolderKind::Invite(_), maker)) => format!("an invite from {}", name(log, &maker)),
        _ => "the recovery key".into(),
    }
}

fn describe(log: &KeyLog, member: &Membership) -> Value {
    let mut described = json!(member.holder.kind);
    described["key"] = json!(member.key());
    described["added_by"] = name(log, &member.added_by).into();
    described
}

async fn members(context: &Context) -> Result<()> {
    let (workstation, vault) = chosen(context)?;
    let encrypted = encrypted(&workstation, &vault)?;
    if let Err(failure) = encrypted.current().await {
        warn(&format!("{failure} Showing what this machine last knew."));
    }
    let keyring = encrypted.keyring()?;
    let log = keyring.log();
    let (machines, others): (Vec<_>, Vec<_>) = log
        .current()
        .iter()
        .partition(|it| it.holder.machine().is_some());
    let row = |member: &&Membership| {
        let holder = match &member.holder.kind {
            HolderKind::Machine { name, .. } => format!("@{name}"),
            HolderKind::Invite(terms) => format!(
                "{}invite {}, {} left",
                if terms.is_ephemeral { "ephemeral " } else { "" },
                terms.id,
                pluralize(terms.uses.into(), "use", "uses")
            ),
            HolderKind::Recovery => "recovery key".into(),
        };
        [holder, member.key().short(), name(log, &member.added_by)]
    };
    let newest = log.hashes().last().context("the key log is empty")?;
    let text = format!(
        "{}\n\nThe key log has {} and ends at {}. Every member should see the same.",
        table(
            ["HOLDER", "KEY", "ADDED BY"],
            machines.iter().chain(&others).map(row)
        ),
        pluralize(log.records().len() as u64, "record", "records"),
        newest.short()
    );
    let list = |members: &[&Membership]| Vec::from_iter(members.iter().map(|it| describe(log, it)));
    let shown = json!({
        "members": list(&machines), "other_holders": list(&others),
        "records": log.records().len(), "newest": newest,
    });
    context.show(&shown, text)
}

async fn remove(context: &Context, wanted: &str) -> Result<()> {
    let (workstation, vault) = chosen(context)?;
    let encrypted = encrypted(&workstation, &vault)?;
    let removed = keys::remove(encrypted, wanted)
        .await
        .context("not removed")?;
    let keyring = encrypted.keyring()?;
    let log = keyring.log();
    let names = Vec::from_iter(removed.iter().map(|it| name(log, &it.key())));
    let mut text = format!(
        "Removed {} from {vault}, and changed the key. What is sent from now on is closed to it.",
        names.join(" and ")
    );
    let was_seen = |recovery: &Membership| {
        removed
            .iter()
            .any(|gone| recovery.added_by == gone.key() || gone.added_by == recovery.key())
    };
    if log
        .current()
        .iter()
        .any(|it| it.holder.kind == HolderKind::Recovery && was_seen(it))
    {
        text += "\nThat machine has seen the recovery key. Replace it: hive vault new-recovery-key";
    }
    context.show(
        &json!({"removed": Vec::from_iter(removed.iter().map(|it| describe(log, it)))}),
        text,
    )
}
