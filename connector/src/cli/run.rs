//! `hive run`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context as _, Result};
use clap::{ArgGroup, Args, Subcommand};
use hive_protocol::{
    run::{CheckName, Decision},
    terminal::{shell_word, table},
    time::{parse_duration, seconds},
};
use serde_json::json;

use super::{
    context::{Context, Exit, IdentityArgs, warn},
    text::{free_text, text_argument},
};
use crate::{
    inbound::fence::WHOLE,
    runs::{self, Definition, Definitions, Participant, Plan, Sandbox, view},
};

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Pin a task, a base commit, who implements, who reviews and the check
    #[command(mut_arg("task", |task| task.allow_hyphen_values(true).value_parser(free_text)))]
    #[command(
        after_help = "Example:\n  hive run open 'Fix refunds' --implementer @laptop,@desk --check \
            tests --protect tests"
    )]
    Open {
        #[command(flatten)]
        plan: Box<Plan>,
        /// A TOML file with the terms; flags override it
        #[arg(long, short)]
        file: Option<PathBuf>,
        #[command(flatten)]
        acting: IdentityArgs,
    },
    /// Get the task, and a worktree of your own at the base
    Take {
        #[command(flatten)]
        of: Of,
        /// Where to make the worktree [default: under HIVE_HOME]
        #[arg(long)]
        path: Option<PathBuf>,
    },
    /// Upload what you have committed in your worktree, or a revision of it
    Submit {
        #[command(flatten)]
        of: Of,
        /// Submit this commit instead
        #[arg(long, value_name = "REVISION")]
        commit: Option<String>,
    },
    /// Give up your candidate
    Withdraw(Of),
    /// Print a candidate's commit messages and patch
    Diff {
        #[command(flatten)]
        of: Of,
        commit: String,
    },
    /// Approve one exact commit, or ask for changes to it
    #[command(group(ArgGroup::new("decision").required(true).multiple(true)))]
    Review {
        #[command(flatten)]
        of: Of,
        commit: String,
        /// Approve it
        #[arg(long, group = "decision")]
        approve: bool,
        /// Approve it, and prefer it to the other candidates; the most preferred wins
        #[arg(long, group = "decision")]
        prefer: bool,
        /// What should change, or - for standard input
        #[arg(
            long,
            value_name = "TEXT",
            group = "decision",
            conflicts_with_all = ["approve", "prefer", "comment"], allow_hyphen_values = true, value_parser = free_text
        )]
        changes: Option<String>,
        /// A word to go with an approval
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text)]
        comment: Option<String>,
    },
    /// Run the check on another machine's candidate, in a sandbox, and record the result
    Check {
        #[command(flatten)]
        of: Of,
        /// [default: every commit whose check is due from this machine]
        commit: Option<String>,
    },
    /// Show the candidates, reviews, checks and verdict
    Show(Of),
    /// List the open runs, then the newest closed ones
    List,
    /// Merge the winner, or another candidate, onto a new local branch, checking it again. Never
    /// pushes
    Apply {
        #[command(flatten)]
        of: Of,
        /// The commit or @implementer of a candidate that passed its check [default: the winner]
        candidate: Option<String>,
        /// What to merge it onto
        #[arg(long, value_name = "REVISION", default_value = "HEAD")]
        onto: String,
        /// The branch to create [default: hive/run-ID]
        #[arg(long)]
        branch: Option<String>,
    },
    /// End an open run that this machine opened
    Cancel(Of),
    /// Say what a check's name runs on this machine
    #[command(after_help = "Example:\n  hive run allow tests --unattended -- make test")]
    Allow(Allow),
    /// Stop running a check on this machine
    Disallow { name: CheckName },
    /// List the checks that this machine runs
    Allowed,
}

#[derive(Args)]
struct Of {
    /// The run's id, or the start of it
    run: String,
    #[command(flatten)]
    acting: IdentityArgs,
}

#[derive(Args)]
struct Allow {
    name: CheckName,
    /// Let the connector take this check's turns by itself
    #[arg(long)]
    unattended: bool,
    /// When the check is killed
    #[arg(long, value_parser = parse_duration, value_name = "DURATION", default_value = "10m")]
    timeout: Duration,
    /// A path or glob to take from the base, whatever the run says
    #[arg(long, value_name = "PATH")]
    protect: Vec<String>,
    /// A folder that the check may read, such as a toolchain
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// A variable for the check
    #[arg(long, value_parser = variable, value_name = "NAME=VALUE")]
    env: Vec<(String, String)>,
    /// One word of a sandbox command to use instead of bubblewrap; {dir} is the folder of files
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    wrapper: Vec<String>,
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

fn variable(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

pub async fn run(context: &Context, Options { command }: Options) -> Result<()> {
    let progress = |it: &Participant| context.show(&it.run, view::progress(&it.run));
    match command {
        Command::Open {
            mut plan,
            file,
            acting,
        } => {
            plan.task = plan.task.map(text_argument).transpose()?;
            let plan = match file {
                Some(file) => plan.over_file(&file)?,
                None => *plan,
            };
            let session = context.session(&acting)?;
            let (it, warnings) = Participant::open(&session, plan).await?;
            warnings.iter().for_each(|warning| warn(warning));
            progress(&it)
        }
        Command::Take { of, path } => {
            of.act(context, async |it| {
                let taken = it.take(path).await?;
                context.show(&taken, view::taken(&it.run, &taken))
            })
            .await
        }
        Command::Submit { of, commit } => {
            of.act(context, async |it| {
                let done = it.submit(commit.as_deref()).await?;
                context.show(&it.run, format!("{done}\n{}", view::progress(&it.run)))
            })
            .await
        }
        Command::Withdraw(of) => {
            of.act(context, async |it| {
                it.withdraw().await.and_then(|()| progress(it))
            })
            .await
        }
        Command::Diff { of, commit } => {
            of.act(context, async |it| {
                let (submission, patch) = it.diff(&commit).await?;
                context.show(
                    &json!({"commit": submission.commit, "patch": patch}),
                    view::diff(&it.run, &submission, &patch, WHOLE),
                )
            })
            .await
        }
        Command::Review {
            of,
            commit,
            approve,
            prefer,
            changes,
            comment,
        } => {
            let decision = if approve {
                Decision::Approve
            } else {
                Decision::RequestChanges
            };
            let comment = text_argument(changes.or(comment).unwrap_or_default())?;
            of.act(context, async |it| {
                if prefer {
                    it.prefer(&commit, &comment).await?;
                } else {
                    it.review(&commit, decision, &comment).await?;
                }
                progress(it)
            })
            .await
        }
        Command::Check { of, commit } => {
            of.act(context, async |it| {
                let checks = it.check(commit.as_deref()).await?;
                context.show(&json!({"checks": checks}), view::checks(&it.run, &checks))
            })
            .await
        }
        Command::Show(of) => {
            of.act(context, async |it| {
                context.show(
                    &view::json(&it.run, &it.journal),
                    view::whole(&it.run, &it.journal, WHOLE),
                )
            })
            .await
        }
        Command::List => {
            let (workstation, scope) = context.scope()?;
            let list = runs::list(&workstation, &scope.vault).await?;
            context.show(
                &list,
                context.fenced(&view::list(&list), "the vault's runs"),
            )
        }
        Command::Apply {
            of,
            candidate,
            onto,
            branch,
        } => {
            of.act(context, async |it| {
                let applied = it.apply(candidate.as_deref(), &onto, branch).await?;
                context.show(&applied, view::applied(&it.run, &applied))
            })
            .await
        }
        Command::Cancel(of) => {
            of.act(context, async |it| {
                it.cancel().await.and_then(|()| progress(it))
            })
            .await
        }
        Command::Allow(Allow {
            name,
            unattended,
            timeout,
            protect,
            read,
            env,
            wrapper,
            command,
        }) => {
            let read = read
                .iter()
                .map(std::path::absolute)
                .collect::<Result<_, _>>()?;
            let env = env.into_iter().collect();
            let definition = Definition {
                command,
                timeout_seconds: seconds(timeout),
                unattended,
                protect,
                read,
                wrapper,
                env,
            };
            definition.validate()?;
            Sandbox::prove(&definition, &context.workstation()?.home).await?;
            allowed(context, Some((name, Some(definition))))
        }
        Command::Disallow { name } => allowed(context, Some((name, None))),
        Command::Allowed => allowed(context, None),
    }
}

impl Of {
    /// Ctrl-C drops the work in hand, which kills a running check and removes its files.
    async fn act(
        &self,
        context: &Context,
        action: impl AsyncFnOnce(&mut Participant) -> Result<()>,
    ) -> Result<()> {
        let session = context.session(&self.acting)?;
        tokio::select! {
            outcome = async { action(&mut Participant::find(&session, &self.run).await?).await } => outcome,
            Ok(()) = tokio::signal::ctrl_c() => Err(Exit(130).into()),
        }
    }
}

/// Shows the vault's checks, after defining or removing one.
fn allowed(context: &Context, change: Option<(CheckName, Option<Definition>)>) -> Result<()> {
    let vault = context.scope()?.1.vault;
    let mut definitions = Definitions::load(&context.home)?;
    if let Some((name, definition)) = change {
        let checks = definitions.vaults.entry(vault.as_str().into()).or_default();
        match definition {
            Some(definition) => drop(checks.insert(name, definition)),
            None => drop(checks.remove(&name).with_context(|| {
                format!("no check is named {name}; `hive run allowed` lists them")
            })?),
        }
        definitions.save(&context.home)?;
    }
    let checks = definitions
        .vaults
        .remove(vault.as_str())
        .unwrap_or_default();
    let rows = checks.iter().map(|(name, it)| {
        let words: Vec<_> = it
            .wrapper
            .iter()
            .chain(&it.command)
            .map(|word| shell_word(word))
            .collect();
        [
            name.to_string(),
            if it.unattended {
                "unattended"
            } else {
                "on request"
            }
            .into(),
            words.join(" "),
        ]
    });
    context.show(
        &json!({"checks": checks}),
        table(["CHECK", "RUNS", "COMMAND"], rows),
    )
}
