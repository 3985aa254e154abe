//! `hive handoff`.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{Args, Subcommand};
use hive_protocol::{
    address::Address,
    handoff::Offer,
    names::Key,
    time::{parse_duration, seconds},
};

use super::{
    context::{Context, IdentityArgs, warn},
    task::{StepArgs, with_exit_code},
    text::{free_text, text_argument},
};
use crate::{
    coordination::{
        handoffs::{self, NewOffer, Outcome, TaskChoice},
        leases,
        tasks::Ending,
    },
    history,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Offer work to a worker or a role
    Offer(Box<OfferArgs>),
    /// Take the work, its leases and its changes. Only the first to accept succeeds
    Accept {
        #[command(flatten)]
        step: StepArgs,
        /// A new folder for the work [default: one is chosen, if changes come with it]
        #[arg(long, value_name = "PATH")]
        worktree: Option<PathBuf>,
    },
    /// Turn the work down. It goes back once all who were offered it have
    Decline(StepArgs),
    /// Say that work which you accepted is finished
    Done(StepArgs),
    /// Withdraw an offer
    Cancel(StepArgs),
    /// List open handoffs, then the newest answered ones
    List,
}

#[derive(Args)]
#[command(after_help = "\
Example:
  hive handoff offer --to '@*/tester' --with-changes 'Refunds work; the tests are missing'")]
pub struct OfferArgs {
    /// What is done and what remains, or - for standard input
    #[arg(allow_hyphen_values = true, value_parser = free_text)]
    summary: String,
    /// Who may accept it: @MACHINE, @MACHINE/ROLE, @MACHINE/WORKER or '@*/ROLE'
    #[arg(long, value_name = "ADDRESS")]
    to: Address,
    /// Send this worktree's unpushed commits and its staged, unstaged and untracked files
    #[arg(long, conflicts_with_all = ["branch", "commit"])]
    with_changes: bool,
    /// The worktree that the work is in [default: that of the handoff you have, else this one]
    #[arg(long, value_name = "PATH")]
    worktree: Option<PathBuf>,
    /// A file that goes with the work; can be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// A task of yours that goes with the work [default: with --with-changes, the one you have]
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// Keep your task, though the changes go
    #[arg(long, conflicts_with = "task")]
    keep_task: bool,
    /// [default: the checkout's]
    #[arg(long)]
    branch: Option<String>,
    /// [default: the branch's]
    #[arg(long)]
    commit: Option<String>,
    /// A lease of yours that goes with the work; can be repeated
    #[arg(long = "lease", value_name = "RESOURCE")]
    leases: Vec<String>,
    /// When it comes back to you unanswered [default: 1h]
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    deadline: Option<Duration>,
    /// Offering the same under the same key again does nothing
    #[arg(long)]
    key: Option<Key>,
    #[command(flatten)]
    acting: IdentityArgs,
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let end = async |step: StepArgs, ending| {
        let (session, id, words) = step.resolve(context)?;
        with_exit_code(handoffs::end(&session, id, ending, &words).await)
    };
    let outcome = match command {
        Command::Offer(options) => offer(context, *options).await?,
        Command::Accept { step, worktree } => {
            let (session, id, words) = step.resolve(context)?;
            handoffs::accept(&session, id, &words, worktree.as_deref()).await?
        }
        Command::Decline(step) => {
            let (session, id, words) = step.resolve(context)?;
            handoffs::decline(&session, id, &words).await?
        }
        Command::Done(step) => end(step, Ending::Done).await?,
        Command::Cancel(step) => end(step, Ending::Cancel).await?,
        Command::List => {
            let (workstation, scope) = context.scope()?;
            let list = handoffs::list(&workstation, &scope.vault).await?;
            let table = handoffs::text::list(&list.handoffs);
            return context.show(&list, context.fenced(&table, "the vault's handoffs"));
        }
    };
    outcome.warning.iter().for_each(|warning| warn(warning));
    context.show(&outcome, handoffs::text::outcome(&outcome))
}

async fn offer(context: &Context, options: OfferArgs) -> Result<Outcome> {
    let summary = text_argument(options.summary)?;
    let session = context.session(&options.acting)?;
    let new = NewOffer {
        to: options.to,
        summary,
        terms: Offer {
            branch: options.branch,
            commit: options.commit,
            leases: leases::resources(&session, &context.folder(), &options.leases)?,
            deadline_seconds: options.deadline.map(seconds),
        },
        key: options.key,
        attachments: options.attach,
        with_changes: options.with_changes,
        worktree: options.worktree,
        task: match options.task {
            Some(id) => TaskChoice::Named(history::resolve_id(&session.workstation, &id)?),
            None if options.keep_task => TaskChoice::None,
            None => TaskChoice::Usual,
        },
    };
    handoffs::offer(&session, new).await
}
