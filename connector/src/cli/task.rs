//! `hive task`.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};
use hive_protocol::{
    entry::Priority,
    names::{Key, Role, WorkerId},
    task::NewTask,
    time::parse_duration,
};
use serde_json::json;
use uuid::Uuid;

use super::{
    context::{Context, Exit, IdentityArgs, warn},
    text::{free_text, text_argument},
};
use crate::{
    coordination::{
        leases,
        tasks::{self, Addition, Ending, Next},
    },
    history,
    relay::Failure,
    worker::session::{NotApplied, Session},
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Put a task in the vault's queue
    Add(AddArgs),
    /// Take the next task that is ready for you, and lease its paths. Exits 3 if there is none
    Next {
        /// If there is none, wait this long for one
        #[arg(long, default_value = "0", value_parser = parse_duration, value_name = "DURATION")]
        wait: Duration,
        #[command(flatten)]
        acting: IdentityArgs,
    },
    /// Say that your task is finished. Exits 3 if it is no longer yours
    Done(StepArgs),
    /// Put your task back in the queue
    Release {
        #[command(flatten)]
        step: StepArgs,
        /// Take it from whichever worker has it. That worker is told
        #[arg(long)]
        force: bool,
    },
    /// Drop a task, whoever has it
    Cancel(StepArgs),
    /// List the tasks that are under way, then the queue, then the last to end
    List {
        #[arg(short = 'n', long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..), value_name = "N")]
        limit: u32,
    },
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  hive task add 'Retry failed refunds' --role coder --paths src/billing
  hive task add 'Document the retries' --after 3f9a1c2b --priority low")]
pub struct AddArgs {
    /// What is to be done, or - for standard input
    #[arg(allow_hyphen_values = true, value_parser = free_text)]
    text: String,
    /// Give it only to a worker with this role
    #[arg(long)]
    role: Option<Role>,
    /// Files or folders to lease to its worker, with commas between; can be repeated
    #[arg(long, value_delimiter = ',', value_name = "PATHS")]
    paths: Vec<String>,
    /// A task that must be done first; can be repeated
    #[arg(long, value_delimiter = ',', value_name = "ID")]
    after: Vec<String>,
    /// [default: normal]
    #[arg(long, ignore_case = true)]
    priority: Option<Rank>,
    /// A file that goes with it; can be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Adding the same under the same key again does nothing
    #[arg(long)]
    key: Option<Key>,
    /// The worker to act as [default: the enclosing agent, else your login name]
    #[arg(long = "as", env = "HIVE_AS", value_name = "WORKER")]
    worker: Option<WorkerId>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Rank {
    Low,
    Normal,
    High,
    Critical,
}

// A step of a task or a handoff.
#[derive(Args)]
pub struct StepArgs {
    /// Its id, or the start of that
    id: String,
    /// A word for the others
    #[arg(allow_hyphen_values = true, value_parser = free_text)]
    text: Option<String>,
    #[command(flatten)]
    acting: IdentityArgs,
}

impl StepArgs {
    pub fn resolve(self, context: &Context) -> Result<(Session, Uuid, String)> {
        let words = text_argument(self.text.unwrap_or_default())?;
        let session = context.session(&self.acting)?;
        let id = history::resolve_id(&session.workstation, &self.id)?;
        Ok((session, id, words))
    }
}

/// Ends the command with 3 for the relay's refusal, and with 4 if it gave no ruling.
pub fn with_exit_code<T>(outcome: Result<T>) -> Result<T> {
    outcome.map_err(|error| {
        let exit = match error.downcast_ref() {
            Some(NotApplied::Refused(_)) => Exit::NO,
            Some(NotApplied::NoRuling) => Exit::NO_RULING,
            None if error.downcast_ref().is_some_and(Failure::is_outage) => Exit::NO_RULING,
            None => return error,
        };
        warn(&format!("hive: {error:#}"));
        exit.into()
    })
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let end = async |step: StepArgs, ending| {
        let (session, id, words) = step.resolve(context)?;
        let task = tasks::end(&session, id, ending, &words).await?;
        context.show(&task, tasks::text::state(&task))
    };
    with_exit_code(match command {
        Command::Add(options) => add(context, options).await,
        Command::Next { wait, acting } => next(context, wait, &acting).await,
        Command::Done(step) => end(step, Ending::Done).await,
        Command::Release { step, force: false } => end(step, Ending::Release).await,
        Command::Release { step, force: true } => end(step, Ending::Reclaim).await,
        Command::Cancel(step) => end(step, Ending::Cancel).await,
        Command::List { limit } => list(context, limit).await,
    })
}

async fn add(context: &Context, options: AddArgs) -> Result<()> {
    let text = text_argument(options.text)?;
    let session = context.session(&IdentityArgs::of_worker(options.worker))?;
    let paths: Vec<_> = listed(&options.paths).map(String::from).collect();
    let after = listed(&options.after).map(|id| history::resolve_id(&session.workstation, id));
    let addition = Addition {
        text,
        terms: NewTask {
            role: options.role,
            paths: leases::resources(&session, &context.folder(), &paths)?,
            after: after.collect::<Result<_>>()?,
        },
        priority: options.priority.map(|rank| match rank {
            Rank::Low => Priority::Low,
            Rank::Normal => Priority::Normal,
            Rank::High => Priority::High,
            Rank::Critical => Priority::Critical,
        }),
        attachments: options.attach,
        key: options.key,
    };
    let task = tasks::add(&session, addition).await?;
    context.show(&task, tasks::text::state(&task))
}

fn listed(items: &[String]) -> impl Iterator<Item = &str> {
    items
        .iter()
        .map(|item| item.trim())
        .filter(|item| !item.is_empty())
}

async fn next(context: &Context, wait: Duration, acting: &IdentityArgs) -> Result<()> {
    let outcome = tasks::next(&context.session(acting)?, wait).await?;
    let text = tasks::text::next(&outcome);
    outcome
        .obstacles
        .iter()
        .filter(|_| context.json)
        .for_each(|it| warn(it));
    let Next::Taken { task, worktree, .. } = &outcome.next else {
        let is_paused = matches!(outcome.next, Next::Paused);
        context.show(
            &json!({"id": null, "text": null, "is_paused": is_paused}),
            text,
        )?;
        return Err(if is_paused { Exit::NO_RULING } else { Exit::NO }.into());
    };
    let mut report = serde_json::to_value(task)?;
    if let Some(path) = worktree {
        report["worktree"] = serde_json::to_value(path)?;
    }
    context.show(&report, text)
}

async fn list(context: &Context, limit: u32) -> Result<()> {
    let (workstation, scope) = context.scope()?;
    let list = tasks::list(&workstation, &scope.vault, limit).await?;
    context.show(
        &list,
        context.fenced(&tasks::text::list(&list), "the vault's tasks"),
    )
}
