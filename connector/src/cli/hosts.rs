//! `hive mcp`, `hook` and `service`: what hosts and service managers run.

use std::path::PathBuf;

use anyhow::Result;
use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use serde_json::json;

use super::context::{Context, Exit, IdentityArgs, warn};
use crate::{
    home::{Home, control},
    hook,
    hosts::{self, Host},
    mcp,
    platform::files::RealPath,
    setup::service,
    worker::{agent::AgentOptions, wake},
};

/// A host wakes an idle agent when a background hook ends with this.
const WAKE: Exit = Exit(2);

#[derive(Args)]
struct AgentArgs {
    /// A further home, which is used in the checkouts that it links. It can be repeated
    #[arg(long = "other-home", value_name = "FOLDER")]
    other_homes: Vec<PathBuf>,
    /// Do nothing if `hive setup` has given the host the same. Hive's plugin passes this
    #[arg(long)]
    plugin: bool,
    #[command(flatten)]
    acting: IdentityArgs,
}

#[derive(Args)]
pub struct Mcp {
    /// The project's folder, for a host that starts the server elsewhere [default: the current one]
    #[arg(long)]
    folder: Option<std::ffi::OsString>,
    #[command(flatten)]
    agent: AgentArgs,
}

#[derive(Args)]
pub struct Hook {
    #[arg(value_parser = host_parser())]
    host: &'static Host,
    /// The host's name for the event, if its input does not give it
    #[arg(long)]
    event: Option<String>,
    /// Wait in the background for a directed entry, then wake the agent
    #[arg(long)]
    wake: bool,
    #[command(flatten)]
    agent: AgentArgs,
}

fn host_parser() -> impl TypedValueParser<Value = &'static Host> {
    let names = PossibleValuesParser::new(hosts::ALL.iter().map(|host| host.name));
    names.try_map(|name| Host::named(&name).ok_or("there is no such host"))
}

#[derive(Subcommand)]
pub enum Service {
    /// Start the connector now and at each login
    Install,
    /// Stop it and remove the service
    Uninstall,
    /// What Windows runs at sign-in
    #[command(hide = true)]
    Start,
}

/// A role in a host's settings is for all of its agents, so each may declare another.
fn agent_options(
    context: &Context,
    AgentArgs {
        other_homes,
        plugin,
        acting,
    }: AgentArgs,
) -> Result<AgentOptions> {
    let mut identity = acting.identity();
    if identity.id.is_none() {
        identity.default_role = identity.role.take();
    }
    Ok(AgentOptions {
        home: context.home.clone(),
        other_homes: other_homes
            .into_iter()
            .map(|folder| Home::locate(Some(folder)))
            .collect::<Result<_>>()?,
        choice: context.choice.clone(),
        autostarts: context.autostarts,
        is_from_plugin: plugin,
        identity,
    })
}

pub async fn mcp(context: &Context, Mcp { folder, agent }: Mcp) -> Result<()> {
    // A host with no project open passes its placeholder on as it is.
    let folder = folder
        .map(PathBuf::from)
        .and_then(|folder| folder.real_path().ok());
    mcp::serve(
        agent_options(context, agent)?,
        folder.unwrap_or_else(|| context.folder()),
    )
    .await
}

pub async fn hook(
    context: &Context,
    Hook {
        host,
        event,
        wake,
        agent,
    }: Hook,
) -> Result<()> {
    let options = agent_options(context, agent)?;
    let wakes = if wake {
        hook::wait_to_wake(host, &options).await
    } else {
        hook::run(host, event, &options).map(|()| false)
    };
    match wakes {
        Ok(true) => {
            warn(wake::HINT);
            return Err(WAKE.into());
        }
        Ok(false) => {}
        // Whatever is wrong with Hive is not the agent's problem.
        Err(error) => warn(&format!("hive: {error:#}")),
    }
    Ok(())
}

pub fn service(context: &Context, command: Service) -> Result<()> {
    match command {
        Service::Install => {
            drop(context.open()?);
            let name = service::install(&context.home)?;
            context.show(
                &json!({"installed": name}),
                format!("Installed and started the service {name}."),
            )
        }
        Service::Start => {
            let environment = context.open()?.config.missing_environment();
            control::start(&context.home, environment).map(drop)
        }
        Service::Uninstall => {
            let name = service::uninstall(&context.home)?;
            context.show(
                &json!({"uninstalled": name}),
                format!("Removed the service {name}."),
            )
        }
    }
}
