//! The commands that manage access. They work on the database, so no relay need be running.

use std::time::Duration;

use anyhow::{Context, ensure};
use clap::{ArgGroup, Subcommand};
use hive_protocol::{
    admin::NewScriptToken,
    names::{MachineName, Person, VaultName},
    terminal::{pluralize, table},
    time::{parse_duration, seconds, stamp},
};
use serde_json::json;
use sqlx::PgPool;
use uuid::Uuid;

use super::{Common, invite, redact};
use crate::{
    access::{
        audit::{self, Actor},
        invites,
        keys::{self, Subject},
        machines, offboarding,
        script_tokens::{self, TokenOrder},
        sessions, vault_removal, vaults,
    },
    tls,
};

#[derive(Subcommand)]
pub enum Command {
    /// Print the line that a workstation pastes to join a vault
    Invite(invite::Options),
    /// Print a revocable token for scripts
    #[command(group(ArgGroup::new("scope").required(true)))]
    Token {
        /// Manages access and reads every vault
        #[arg(long, group = "scope")]
        admin: bool,
        /// Reads only this vault
        #[arg(long, group = "scope")]
        vault: Option<VaultName>,
        /// With --vault: posts messages there as @NAME/..., and reads nothing. For CI jobs
        #[arg(long, requires = "vault", conflicts_with_all = ["admin", "metrics"], value_name = "NAME")]
        post_as: Option<MachineName>,
        /// Reads only /metrics, for Prometheus
        #[arg(long, group = "scope")]
        metrics: bool,
        #[arg(long, default_value = "90d", value_parser = parse_duration, value_name = "DURATION")]
        expires: Duration,
        /// What it is for, shown by `tokens`
        #[arg(long)]
        label: Option<String>,
        /// Whose it is, so that `offboard` ends it
        #[arg(long, value_name = "NAME")]
        person: Option<Person>,
    },
    /// Print a link that signs a browser in to the dashboard as an admin, once
    Dashboard {
        /// Sign in to read only this vault instead
        #[arg(long)]
        vault: Option<VaultName>,
        /// Whose the session is, so that `offboard` ends it
        #[arg(long, value_name = "NAME")]
        person: Option<Person>,
    },
    /// List the vaults
    Vaults,
    /// Delete a vault
    #[command(subcommand)]
    Vault(VaultCommand),
    /// Remove an entry's text and files, or a note's history, here and on every machine
    Redact(redact::Options),
    /// List the machines
    Machines,
    /// List the invites that can still be used
    Invites,
    /// List the script tokens in force
    Tokens,
    /// End a machine's access and free its name
    Revoke { machine: MachineName },
    /// Say whose a machine is
    SetPerson {
        machine: MachineName,
        person: Person,
    },
    /// End all of a person's machines, invites, tokens and sessions, and return their work
    Offboard { person: Person },
    /// Revoke an invite by the id that `invites` shows
    RevokeInvite { id: Uuid },
    /// Revoke a script token by the id that `tokens` shows
    RevokeToken { id: Uuid },
    /// Let an enrolled machine into a vault
    AddMember {
        vault: VaultName,
        machine: MachineName,
    },
    /// Take a machine out of one vault
    RemoveMember {
        vault: VaultName,
        machine: MachineName,
    },
    /// List who was let in or out, newest first
    Audit {
        /// Continue below this event id
        #[arg(long, value_name = "ID")]
        before: Option<i64>,
    },
    /// Replace the signing key. Script tokens must then be made again
    RotateKey {
        /// How long tokens signed with the old key keep working; 0 after a leak
        #[arg(long, default_value = "15m", value_parser = parse_duration, value_name = "DURATION")]
        grace: Duration,
    },
    /// Print the pin of the relay's own certificate, for curl's --pinnedpubkey
    Fingerprint,
    /// Print the relay's own certificate, for a client that takes a file to trust
    Certificate,
}

#[derive(Subcommand)]
pub enum VaultCommand {
    /// Delete a vault, with its log, files, notes, tasks and counters
    Rm {
        vault: VaultName,
        /// Confirm that it cannot be undone
        #[arg(long)]
        yes: bool,
    },
}

pub async fn run(common: &Common, pool: &PgPool, command: Command) -> anyhow::Result<()> {
    keys::ensure_key(pool).await?;
    let actor = &Actor::command_line();
    let done = |text: String| common.show(&json!({"done": true}), text);
    match command {
        Command::Invite(options) => invite::run(common, pool, options).await,
        Command::Redact(options) => redact::run(common, pool, options).await,
        Command::Token {
            admin,
            vault,
            metrics,
            expires,
            label,
            post_as,
            person,
        } => {
            let expires_seconds = Some(seconds(expires));
            let token = NewScriptToken {
                admin,
                vault,
                expires_seconds,
                label,
            };
            let issued = script_tokens::create(
                pool,
                actor,
                &TokenOrder {
                    token,
                    metrics,
                    post_as,
                    person,
                },
            )
            .await?;
            common.show(&issued, issued.token.clone())
        }
        Command::Dashboard { vault, person } => {
            // The session acts for a token of its own, so that `tokens` lists it and `revoke-token`
            // ends it.
            let expires_seconds = Some(sessions::MAX_SECONDS);
            let label = Some("dashboard".into());
            let token = NewScriptToken {
                admin: vault.is_none(),
                vault,
                expires_seconds,
                label,
            };
            let order = TokenOrder {
                token,
                metrics: false,
                post_as: None,
                person,
            };
            let maker = script_tokens::create(pool, actor, &order).await?;
            let address = common.public_address(pool).await?;
            let link = sessions::create_link(
                pool,
                actor,
                Subject::Script { sub: maker.id },
                Some(maker.expires_at),
                &address,
            )
            .await?;
            common.show(&link, link.url.clone())
        }
        Command::Vaults => {
            let list = vaults::list(pool, None).await?;
            let rows = list.vaults.iter().map(|vault| {
                [
                    vault.name.to_string(),
                    vault.head.to_string(),
                    joined(&vault.machines),
                ]
            });
            common.show(&list, table(["VAULT", "ENTRIES", "MACHINES"], rows))
        }
        Command::Machines => {
            let list = machines::list(pool).await?;
            let rows = list
                .machines
                .iter()
                .map(|machines::ListedMachine { machine, person }| {
                    [
                        machine.name.to_string(),
                        stamp(machine.last_seen_at),
                        joined(&machine.vaults),
                        joined(person.as_slice()),
                    ]
                });
            common.show(
                &list,
                table(["MACHINE", "LAST SEEN", "VAULTS", "PERSON"], rows),
            )
        }
        Command::Invites => {
            let list = invites::list(pool).await?;
            let rows = list
                .invites
                .iter()
                .map(|invites::ListedInvite { invite, person }| {
                    [
                        invite.id.to_string(),
                        invite.vault.to_string(),
                        invite.uses_left.to_string(),
                        stamp(invite.expires_at),
                        joined(person.as_slice()),
                    ]
                });
            common.show(
                &list,
                table(["ID", "VAULT", "USES LEFT", "EXPIRES", "PERSON"], rows),
            )
        }
        Command::Tokens => {
            let list = script_tokens::list(pool).await?;
            let rows = list.tokens.iter().map(|listed| {
                let token = &listed.token;
                let scope = match &token.vault {
                    Some(vault) if let Some(name) = &listed.post_as => {
                        format!("posts to {vault} as @{name}")
                    }
                    Some(vault) => format!("reads {vault}"),
                    None if listed.metrics => "metrics".into(),
                    None => "admin".into(),
                };
                [
                    token.id.to_string(),
                    scope,
                    stamp(token.expires_at),
                    token.label.clone().unwrap_or_default(),
                    joined(listed.person.as_slice()),
                ]
            });
            common.show(
                &list,
                table(["ID", "SCOPE", "EXPIRES", "LABEL", "PERSON"], rows),
            )
        }
        Command::Audit { before } => {
            let list = audit::list(pool, before).await?;
            let rows = list.events.iter().map(|event| {
                [
                    event.id.to_string(),
                    stamp(event.at),
                    event.action.clone(),
                    event.subject.clone(),
                    event.actor.clone(),
                ]
            });
            common.show(
                &list,
                table(["ID", "TIME", "ACTION", "SUBJECT", "BY"], rows),
            )
        }
        Command::Revoke { machine } => {
            machines::revoke(pool, actor, &machine, "machine_revoked").await?;
            done(format!("Revoked {machine}."))
        }
        Command::SetPerson { machine, person } => {
            machines::set_person(pool, actor, &machine, &person).await?;
            done(format!("{machine} belongs to {person}."))
        }
        Command::Offboard { person } => {
            let ended = offboarding::offboard(pool, actor, &person).await?;
            let count = |length: usize, one, many| pluralize(length as u64, one, many);
            let machines = ended
                .machines
                .iter()
                .map(|name| format!("\nRevoked {name}."));
            let text = format!(
                "Ended {}, {} and {} of {person}, with their sessions.",
                count(ended.machines.len(), "machine", "machines"),
                count(ended.invites.len(), "invite", "invites"),
                count(ended.tokens.len(), "token", "tokens"),
            );
            common.show(&ended, text + &machines.collect::<String>())
        }
        Command::Vault(VaultCommand::Rm { vault, yes }) => {
            vaults::find(pool, &vault).await?;
            ensure!(
                yes,
                "nothing was deleted. This removes the log, files, notes, tasks and counters of \
                 {vault} for good; take a backup, and run it again with --yes"
            );
            vault_removal::remove(pool, actor, &vault).await?;
            done(format!(
                "Deleted {vault}. Its machines keep what they have fetched, and so do backups."
            ))
        }
        Command::RevokeInvite { id } => {
            invites::revoke(pool, actor, id).await?;
            done("Revoked the invite.".into())
        }
        Command::RevokeToken { id } => {
            script_tokens::revoke(pool, actor, id).await?;
            done("Revoked the token.".into())
        }
        Command::AddMember { vault, machine } => {
            vaults::add_member(pool, actor, &vault, &machine).await?;
            done(format!(
                "{machine} is a member of {vault}. On that machine, run `hive link {vault}` in \
                 the checkout."
            ))
        }
        Command::RemoveMember { vault, machine } => {
            vaults::remove_member(pool, actor, &vault, &machine).await?;
            done(format!("Removed {machine} from {vault}."))
        }
        Command::RotateKey { grace } => {
            keys::rotate(pool, actor, Some(seconds(grace))).await?;
            done(
                "Rotated the key. Connectors renew their tokens unaided; make script tokens again \
                 with `hive-relay token`."
                    .into(),
            )
        }
        Command::Fingerprint => {
            let pem = own_certificate(pool).await?;
            let fingerprint = tls::fingerprint(&pem)?;
            let pin = fingerprint.for_curl();
            common.show(
                &json!({"fingerprint": fingerprint, "pin": pin, "certificate": pem}),
                pin,
            )
        }
        Command::Certificate => {
            let pem = own_certificate(pool).await?;
            common.show(&json!({"certificate": pem}), pem.trim_end().into())
        }
    }
}

async fn own_certificate(pool: &PgPool) -> anyhow::Result<String> {
    let pem: Option<String> = sqlx::query_scalar("select certificate_pem from relay")
        .fetch_one(pool)
        .await?;
    pem.context("the relay has made no certificate; start it with --tls-self-signed")
}

fn joined(names: &[impl ToString]) -> String {
    names
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}
