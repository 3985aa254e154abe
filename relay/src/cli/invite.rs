//! `hive-relay invite`.

use std::time::Duration;

use anyhow::Context;
use clap::{Args, ValueEnum};
use hive_protocol::{
    admin::NewInvite,
    names::{MachineName, Person, VaultName},
    terminal::shell_word,
    time::{parse_duration, seconds},
};
use sqlx::PgPool;

use super::Common;
use crate::access::{
    audit::Actor,
    invites::{self, Invitation, InviteOrder},
    vaults,
};

const UNENCRYPTED: &str = "There is no line that installs hive, since an unencrypted address cannot \
    vouch for a download. Start the relay with --tls-self-signed to get one.";

#[derive(Args)]
pub struct Options {
    /// Created if it does not exist
    #[arg(long)]
    vault: VaultName,
    /// Whose its machines are, as `hive who` and the log show, and as `offboard` ends them
    #[arg(long, value_name = "NAME")]
    person: Option<Person>,
    /// How many machines may use it
    #[arg(long, default_value_t = 1, value_name = "N")]
    uses: u32,
    #[arg(long, default_value = "24h", value_parser = parse_duration, value_name = "DURATION")]
    expires: Duration,
    /// Give a reinstalled machine its identity back
    #[arg(long, value_name = "MACHINE")]
    replace: Option<MachineName>,
    /// Retire its machines after this long without contact
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    ephemeral: Option<Duration>,
    /// Print only the line that also installs hive, for this shell
    #[arg(long, num_args = 0..=1, default_missing_value = "sh", ignore_case = true, value_name = "SHELL")]
    install: Option<Shell>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Sh,
    Powershell,
}

pub async fn run(common: &Common, pool: &PgPool, options: Options) -> anyhow::Result<()> {
    let existing = vaults::list(pool, None).await?.vaults;
    let is_new = existing.iter().all(|vault| vault.name != options.vault);
    let invite = NewInvite {
        vault: options.vault,
        uses: Some(options.uses),
        expires_seconds: Some(seconds(options.expires)),
        replace: options.replace,
        ephemeral_seconds: options.ephemeral.map(seconds),
    };
    let request = InviteOrder {
        invite,
        person: options.person,
    };
    let address = common.public_address(pool).await?;
    let invitation = invites::create(pool, &Actor::command_line(), &request, &address).await?;
    let install = || {
        invitation
            .install
            .clone()
            .with_context(|| install_advice(&invitation))
    };
    let line = match options.install {
        None => invitation.invite.command.clone(),
        Some(Shell::Sh) => install()?.sh,
        Some(Shell::Powershell) => install()?.powershell,
    };
    common.show(&invitation, line)?;
    // Scripts run the standard output as one command.
    if is_new && !existing.is_empty() && !common.json {
        let vault = &request.invite.vault;
        eprintln!("\nThe vault {vault} is new. If that is a slip: hive-relay vault rm {vault}");
    }
    if options.install.is_none() && !common.json {
        eprintln!("\n{}", install_advice(&invitation));
    }
    Ok(())
}

pub fn install_advice(invitation: &Invitation) -> String {
    if invitation.needs_key {
        return format!(
            "The vault is encrypted, so run `hive invite CODE` on one of its machines. That adds the key, and prints \
             the line to join with.\nIf none is left: hive vault recover {} {}",
            shell_word(&invitation.invite.url),
            invitation.invite.code
        );
    }
    invitation.install.as_ref().map_or(UNENCRYPTED.into(), |lines| {
        format!(
            "On a machine without hive, this installs it from the relay and then joins:\n\n{}\n\n\
             The same in PowerShell, on Windows:\n\n{}",
            lines.sh, lines.powershell
        )
    })
}
