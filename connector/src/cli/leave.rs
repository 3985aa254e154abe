//! `hive leave`.

use std::{io::IsTerminal, time::Duration};

use anyhow::{Result, ensure};
use clap::Args;
use hive_protocol::{names::VaultName, terminal::pluralize};
use serde_json::json;

use super::{connection, context::Context};
use crate::{
    enrol::leave::{self, Memberships},
    home::vault_id::VaultId,
    leanctx::Adapter,
    relay::{LONG_TIMEOUT, Remote, SHORT_TIMEOUT},
    store::{Db, outbox},
    workstation::{VaultChoice, Workstation},
};

#[derive(Args)]
pub struct Options {
    /// Leave this vault, and stay in the relay's others
    #[arg(long, value_name = "VAULT")]
    only: Option<VaultName>,
    #[command(flatten)]
    flush: connection::Flush,
}

pub async fn run(context: &Context, Options { only, flush }: Options) -> Result<()> {
    let workstation = context.open()?;
    if let Some(name) = only {
        let choice = VaultChoice {
            vault: Some(name),
            ..context.choice.clone()
        };
        let vault = workstation.scope(&choice, &context.folder())?.vault;
        return one_vault(context, &workstation, &vault, flush.timeout).await;
    }
    let remote = workstation.chosen_remote(&context.choice, &context.folder())?;
    refuse_if_one_vault_may_be_meant(context, remote)?;
    let left = relay(context, &workstation, remote, flush.timeout).await?;
    if workstation.remotes.len() > 1 {
        context.start_connector()?;
    }
    let name = &remote.credentials.name;
    let url = remote.url();
    // Another machine may have taken a revoked one's name.
    let mut text = if left.was_revoked {
        format!("{name} has left {url}, which had already revoked or retired it.")
    } else {
        format!("{name} has left {url}, and its name is free.")
    };
    if left.unsent > 0 {
        text += &format!(
            "\n{} not sent. What was not sent is kept for that relay: to send it, run `hive join` \
             with a new invite.",
            pluralize(left.unsent, "entry was", "entries were")
        );
    }
    let shown = json!({
        "left": name, "notices": left.notices, "revoked": left.was_revoked, "unsent": left.unsent,
    });
    context.show(&shown, text)
}

/// `--vault` only picks the relay here. Scripts have always been able to rely on that, so they are
/// stopped only where keys would be lost.
fn refuse_if_one_vault_may_be_meant(context: &Context, remote: &Remote) -> Result<()> {
    let Some(vault) = &context.choice.vault else {
        return Ok(());
    };
    let has_keys = !remote.credentials.encrypted_vaults.is_empty();
    ensure!(
        remote.vaults().count() == 1 || !(has_keys || std::io::stdin().is_terminal()),
        "this would leave all {} of this machine's vaults at {}. For one, run `hive leave --only \
         {vault}`; for all, run it without --vault and HIVE_VAULT",
        remote.vaults().count(),
        remote.url()
    );
    Ok(())
}

async fn one_vault(
    context: &Context,
    workstation: &Workstation,
    vault: &VaultId,
    timeout: Duration,
) -> Result<()> {
    let remote = workstation.remote(vault.relay())?;
    ensure!(
        remote.vaults().count() > 1,
        "{vault} is the only vault that this machine uses at {}; run `hive leave --vault {vault}`, \
         which retires it there",
        remote.url()
    );
    let memberships = flush(workstation, remote, vec![vault.clone()], timeout).await?;
    let notices = connection::warn_of_notices(workstation)?;
    let unsent = leave::vault(workstation, vault, &memberships).await?;
    context.start_connector()?;
    let name = &remote.credentials.name;
    let mut text = format!("{name} has left {vault}, and stays in its other vaults.");
    for id in &unsent {
        text += &format!("\nThe relay never took one entry; `hive show {id}` still has its text.");
    }
    let shown = json!({
        "left": name, "vault": vault.name(), "notices": notices, "unsent": unsent.len(),
    });
    context.show(&shown, text)
}

pub struct Left {
    /// Those that nobody here has read.
    notices: Vec<String>,
    was_revoked: bool,
    unsent: u64,
}

pub async fn relay(
    context: &Context,
    workstation: &Workstation,
    remote: &Remote,
    timeout: Duration,
) -> Result<Left> {
    let memberships = flush(workstation, remote, remote.vaults().collect(), timeout).await?;
    Ok(Left {
        notices: connection::warn_of_notices(workstation)?,
        was_revoked: matches!(memberships, Memberships::Revoked),
        unsent: leave::relay(&context.home, &workstation.store, remote).await?,
    })
}

/// Sends what is waiting, except in the vaults where the relay will never take it.
async fn flush(
    workstation: &Workstation,
    remote: &Remote,
    mut vaults: Vec<VaultId>,
    timeout: Duration,
) -> Result<Memberships> {
    let memberships = Memberships::of(remote, timeout.clamp(SHORT_TIMEOUT, LONG_TIMEOUT)).await?;
    vaults.retain(|vault| memberships.may_include(vault));
    let drained = if vaults.is_empty() {
        Adapter::new(workstation).import_all(workstation)
    } else {
        connection::drain(workstation, &vaults, timeout).await
    };
    let waiting =
        |db: &Db| -> Result<u64> { vaults.iter().map(|vault| outbox::waiting(db, vault)).sum() };
    match drained {
        Err(error) if vaults.is_empty() || workstation.store.read(waiting)? > 0 => {
            Err(error.context("not left"))
        }
        _ => Ok(memberships),
    }
}
