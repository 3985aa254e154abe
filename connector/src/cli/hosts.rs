//! `hive setup`, `mcp`, `hook` and `service`.

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};
use serde_json::json;

use super::context::{Acting, Context, Exit, warn};
use crate::{
    hook, mcp,
    setup::{self, Host, service},
    worker::seat::Seat,
};

/// Claude Code wakes an idle agent when a background hook ends with this.
const WAKE: Exit = Exit(2);

#[derive(Args)]
#[command(after_help = "Examples:\n  hive setup claude-code --dry-run\n  hive setup codex\n  hive setup codex --undo")]
pub struct Setup {
    host: Host,
    /// Show the change without making it
    #[arg(long)]
    dry_run: bool,
    /// Take Hive out again
    #[arg(long)]
    undo: bool,
    /// Edit this checkout's configuration instead of the user's
    #[arg(long)]
    project: bool,
}

#[derive(Clone, ValueEnum)]
pub enum HookHost {
    ClaudeCode,
}

#[derive(Args)]
pub struct Hook {
    host: HookHost,
    /// Wait in the background for a directed entry, then exit 2 to wake the agent
    #[arg(long)]
    wake: bool,
    #[command(flatten)]
    acting: Acting,
}

#[derive(Subcommand)]
pub enum Service {
    /// Start the connector now and at each login
    Install,
    /// Stop it and remove the service
    Uninstall,
}

fn seat(context: &Context, acting: &Acting) -> Seat {
    Seat::new(context.home.clone(), context.vault.clone(), context.autostarts, acting.identity())
}

pub fn setup(context: &Context, Setup { host, dry_run, undo, project }: Setup) -> Result<()> {
    let edits = setup::plan(&context.home, host, &context.folder(), project, undo)?;
    let mut lines = Vec::new();
    for edit in &edits {
        if dry_run {
            lines.push(edit.difference());
        } else {
            edit.apply()?;
            lines.push(format!("Changed {}.", edit.path.display()));
        }
    }
    match (edits.is_empty(), dry_run || host == Host::Git) {
        (true, _) => lines.push("Nothing needs changing.".into()),
        (false, false) => lines.push("Agents that start from now on see the change.".into()),
        (false, true) => {}
    }
    let files: Vec<_> = edits.iter().map(|edit| json!({"path": edit.path, "difference": edit.difference()})).collect();
    context.show(&json!({"applied": !dry_run, "files": files}), lines.join("\n"))
}

pub async fn mcp(context: &Context, acting: &Acting) -> Result<()> {
    mcp::serve(seat(context, acting), context.folder()).await
}

pub async fn hook(context: &Context, Hook { host: HookHost::ClaudeCode, wake, acting }: Hook) -> Result<()> {
    match hook::run(seat(context, &acting), wake).await {
        Ok(Some(reason)) => {
            warn(&reason);
            Err(WAKE.into())
        }
        Ok(None) => Ok(()),
        // Whatever is wrong with Hive is not the agent's problem.
        Err(error) => {
            warn(&format!("hive: {error:#}"));
            Ok(())
        }
    }
}

pub fn service(context: &Context, command: Service) -> Result<()> {
    match command {
        Service::Install => {
            drop(context.open()?);
            let name = service::install(&context.home)?;
            context.show(&json!({"installed": name}), format!("Installed and started the service {name}."))
        }
        Service::Uninstall => {
            let name = service::uninstall(&context.home)?;
            context.show(&json!({"uninstalled": name}), format!("Removed the service {name}."))
        }
    }
}
