//! `hive lease`.

use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use hive_protocol::{
    terminal::one_line,
    time::{parse_duration, seconds, stamp},
};

use super::context::{Context, Exit, IdentityArgs, warn};
use crate::{
    coordination::leases::{self, Action, Clash, Outcome},
    relay::Failure,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Take leases, all or none. Exits 0 if granted, 3 if another holds one, 4 if the relay cannot
    /// be reached
    Acquire {
        #[command(flatten)]
        request: Request,
        /// If another worker holds one, wait this long for it
        #[arg(long, default_value = "0", value_parser = parse_duration, value_name = "DURATION")]
        wait: Duration,
    },
    /// Extend a lease that you hold
    Renew(Request),
    /// Give a lease up
    Release {
        #[command(flatten)]
        request: Request,
        /// End other workers' leases on it too. This is logged, and they are told
        #[arg(long)]
        force: bool,
    },
    /// List the leases in force
    List,
    /// Warn about staged files that are leased to another worker; `hive setup git` runs this before
    /// each commit
    Check(IdentityArgs),
}

#[derive(Args)]
pub struct Request {
    /// Files or folders of the repository, or names such as deploy:staging
    #[arg(required = true, value_name = "RESOURCE")]
    resources: Vec<String>,
    /// How long a lease that is taken or renewed lasts [default: 10m]
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    ttl: Option<Duration>,
    #[command(flatten)]
    acting: IdentityArgs,
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let (action, request, wait) = match command {
        Command::Acquire { request, wait } => (Action::Acquire, request, wait),
        Command::Renew(request) => (Action::Renew, request, Duration::ZERO),
        Command::Release {
            request,
            force: false,
        } => (Action::Release, request, Duration::ZERO),
        Command::Release {
            request,
            force: true,
        } => (Action::ForceRelease, request, Duration::ZERO),
        Command::List => return list(context).await,
        Command::Check(acting) => return check(context, &acting).await,
    };
    let session = context.session(&request.acting)?;
    let resources = leases::resources(&session, &context.folder(), &request.resources)?;
    let ttl_seconds = request.ttl.map(seconds);
    let answers = leases::ask(
        &session,
        leases::Request {
            action,
            resources,
            ttl_seconds,
            wait,
        },
    )
    .await?;
    let text = answers
        .iter()
        .map(Outcome::text)
        .collect::<Vec<_>>()
        .join("\n");
    let refusal = answers.iter().find(|answer| !answer.is_success());
    // The fields at the top are those of one answer, however many resources were named.
    let mut report = serde_json::to_value(refusal.or(answers.first()))?;
    if request.resources.len() > 1 {
        report["answers"] = serde_json::to_value(&answers)?;
    }
    context.show(&report, text)?;
    match refusal {
        None => Ok(()),
        Some(Outcome::Unreachable { .. }) => Err(Exit::NO_RULING.into()),
        Some(_) => Err(Exit::NO.into()),
    }
}

async fn list(context: &Context) -> Result<()> {
    let (workstation, scope) = context.scope()?;
    match leases::list(&workstation, &scope.vault).await {
        Ok(list) => context.show(
            &list,
            context.fenced(&leases::list_text(&list.leases), "the vault's leases"),
        ),
        Err(error) if error.downcast_ref().is_some_and(Failure::is_outage) => {
            warn(&format!("hive: {error}"));
            Err(Exit::NO_RULING.into())
        }
        Err(error) => Err(error),
    }
}

async fn check(context: &Context, acting: &IdentityArgs) -> Result<()> {
    let clashes = leases::clashes_with_staged(&context.session(acting)?).await?;
    if context.json {
        context.show(&serde_json::json!({"clashes": clashes}), "")?;
    }
    for Clash { file, lease } in &clashes {
        warn(&one_line(&format!(
            "hive: {file} is leased to {} until {}",
            lease.holder(),
            stamp(lease.expires_at)
        )));
    }
    if clashes.is_empty() {
        Ok(())
    } else {
        Err(Exit::NO.into())
    }
}
