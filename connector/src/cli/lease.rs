//! `hive lease`.

use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use hive_protocol::{
    terminal::one_line,
    time::{parse_duration, seconds, stamp},
};

use super::context::{Acting, Context, Exit, warn};
use crate::{
    client::Failure,
    coordination::leases::{self, Action, Answer, Clash},
};

const HELD: Exit = Exit(3);
const UNREACHABLE: Exit = Exit(4);

#[derive(Subcommand)]
pub enum Command {
    /// Take a lease. Exits 0 if granted, 3 if another holds it, 4 if the relay cannot be reached
    Acquire(Request),
    /// Extend a lease that you hold
    Renew(Request),
    /// Give a lease up
    Release(Request),
    /// List the leases in force
    List,
    /// Warn about staged files that are leased to another worker; `hive setup git` runs this before each commit
    Check(Acting),
}

#[derive(Args)]
pub struct Request {
    /// A file or folder of the repository, or a name such as deploy:staging
    resource: String,
    /// [default: 10m]
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    ttl: Option<Duration>,
    #[command(flatten)]
    acting: Acting,
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let (action, request) = match command {
        Command::Acquire(request) => (Action::Acquire, request),
        Command::Renew(request) => (Action::Renew, request),
        Command::Release(request) => (Action::Release, request),
        Command::List => return list(context).await,
        Command::Check(acting) => return check(context, &acting).await,
    };
    let session = context.session(&request.acting)?;
    let resource = leases::resource(&session, &context.folder(), &request.resource)?;
    let answer = leases::ask(&session, action, resource, request.ttl.map(seconds)).await?;
    context.show(&answer, answer.text())?;
    match answer {
        Answer::Granted(_) | Answer::Released { .. } => Ok(()),
        Answer::Held(_) | Answer::Lost { .. } => Err(HELD.into()),
        Answer::Unreachable { .. } => Err(UNREACHABLE.into()),
    }
}

async fn list(context: &Context) -> Result<()> {
    let (station, scope) = context.scope()?;
    match leases::list(&station, &scope.vault).await {
        Ok(list) => context.show(&list, context.fenced(&leases::list_text(&list.leases), "the vault's leases")),
        Err(error) if error.downcast_ref().is_some_and(Failure::is_outage) => {
            warn(&format!("hive: {error}"));
            Err(UNREACHABLE.into())
        }
        Err(error) => Err(error),
    }
}

async fn check(context: &Context, acting: &Acting) -> Result<()> {
    let clashes = leases::clashes_with_staged(&context.session(acting)?).await?;
    if context.json {
        context.show(&serde_json::json!({"clashes": clashes}), "")?;
    }
    for Clash { file, lease } in &clashes {
        warn(&one_line(&format!("hive: {file} is leased to {} until {}", lease.holder(), stamp(lease.expires_at))));
    }
    if clashes.is_empty() { Ok(()) } else { Err(HELD.into()) }
}
