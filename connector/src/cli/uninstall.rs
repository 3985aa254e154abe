//! `hive uninstall`.

use anyhow::{Context as _, Result, ensure};
use clap::Args;

use super::{
    connection::Flush,
    context::{Context, Exit, warn},
    leave,
};
use crate::{
    home::control,
    leanctx::Adapter,
    relay::token::Purpose,
    removal::{Removal, setups, state},
    store::{self, outbox},
    workstation::Workstation,
};

const KEPT: &str = "the state was kept. To remove it all the same, add --force";

#[derive(Args)]
pub struct Options {
    /// Also leave every relay, and remove this machine's state
    #[arg(long)]
    purge: bool,
    /// Purge even if a relay cannot be told, or unsent entries or a run's changes are lost
    #[arg(long, requires = "purge")]
    force: bool,
    #[command(flatten)]
    flush: Flush,
}

pub async fn run(context: &Context, options: Options) -> Result<()> {
    let mut removal = Removal::default();
    setups::undo(&context.home, &context.folder(), &mut removal).await?;
    control::stop(&context.home)?;
    // The state says where the setups are, so it stays while one of them does.
    if options.purge && (removal.errors.is_empty() || options.force) {
        let purged = purge(context, &options, &mut removal).await;
        removal
            .errors
            .extend(purged.err().map(|error| format!("{error:#}")));
    }
    context.show(&removal, describe(&removal, &options).join("\n"))?;
    for error in &removal.errors {
        warn(&format!("hive: {error}"));
    }
    if removal.errors.is_empty() {
        Ok(())
    } else {
        Err(Exit(1).into())
    }
}

async fn purge(context: &Context, options: &Options, removal: &mut Removal) -> Result<()> {
    let home = &context.home;
    if !options.force {
        state::require_no_unsaved_work(home).await.context(KEPT)?;
    }
    if home.path(store::FILE).exists() {
        match leave_all(context, options, removal).await {
            Err(error) if options.force => warn(&format!("{error:#}")),
            outcome => outcome.context(KEPT)?,
        }
    }
    state::remove_home(home, removal).await?;
    state::remove_program(removal)
}

async fn leave_all(context: &Context, options: &Options, removal: &mut Removal) -> Result<()> {
    let workstation = Workstation::open_to_join(&context.home, Purpose::Command)?;
    for remote in &workstation.remotes {
        match leave::relay(context, &workstation, remote, options.flush.timeout).await {
            Ok(_) => removal.left.push(remote.url().into()),
            Err(_) if options.force => removal.steps.push(format!(
                "Have the operator of {} run `hive-relay revoke {}`.",
                remote.url(),
                remote.credentials.name
            )),
            Err(error) => return Err(error),
        }
    }
    Adapter::new(&workstation).remove_copies(&workstation)?;
    let (unsent, _) = workstation.store.read(outbox::size)?;
    ensure!(
        unsent == 0 || options.force,
        "entries wait for a relay that this machine is no longer joined to; `hive join` it again \
         to send them"
    );
    Ok(())
}

fn describe(removal: &Removal, options: &Options) -> Vec<String> {
    let files = removal.files.iter();
    let mut lines: Vec<_> = files
        .map(|it| format!("Took Hive out of {}.", it.display()))
        .collect();
    lines.extend(
        removal
            .service
            .iter()
            .map(|name| format!("Removed the service {name}.")),
    );
    if lines.is_empty() && removal.errors.is_empty() {
        lines.push("Hive was in no host's settings, and had no service.".into());
    }
    lines.extend(removal.left.iter().map(|url| format!("Left {url}.")));
    lines.extend(
        removal
            .removed
            .iter()
            .map(|it| format!("Removed {}.", it.display())),
    );
    lines.extend(
        removal
            .steps
            .iter()
            .map(|step| format!("Left to you: {step}")),
    );
    if !removal.files.is_empty() {
        lines.push("Agents that are running keep Hive until they are restarted.".into());
        lines.push(
            "If a host has Hive's plugin too, remove that with the host's own command.".into(),
        );
    }
    if !options.purge {
        lines.push(
            "The state is kept. `hive uninstall --purge` also leaves, and removes it.".into(),
        );
    }
    lines
}
