//! The `hive` command.

mod connection;
mod context;
mod dashboard;
mod entries;
mod friction;
mod handoff;
mod health;
mod help;
mod history;
mod hosts;
mod lease;
mod leave;
mod membership;
mod note;
mod notify;
mod overlap;
mod questions;
mod redact;
mod run;
mod setup;
mod task;
mod text;
mod uninstall;
mod vault;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use hive_protocol::{settings, terminal::escape_controls};

use self::context::{Context, Exit, Global};
use crate::{
    platform::{environment, files::FileVersion},
    store::{self, recovery},
};

/// Hive joins the coding agents on this machine to those on the project's other machines.
#[derive(Parser)]
#[command(name = "hive", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

// Building every command's options would take a third of a hook's time. `defer` does not reach into
// a `#[command(subcommand)]`, so those enums repeat it.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Enrol with a relay, or add a vault. Inside a checkout, also link it
    Join(membership::Join),
    /// Make a checkout and its worktrees part of a vault
    Link(membership::Link),
    /// Stop sharing a checkout
    Unlink(membership::Unlink),
    /// Flush, then retire this machine, or take it out of one vault
    Leave(leave::Options),
    /// Add an encrypted vault's key to an invite, and print the line to join with
    Invite(vault::Invite),
    /// List or remove an encrypted vault's members, or recover it
    #[command(subcommand)]
    Vault(vault::Command),
    /// Send an entry. It is safe once this returns, even offline
    Send(entries::Send),
    /// Read a page of your unread entries
    Inbox(entries::Inbox),
    /// Ask a worker or a person, and wait for the answer
    Ask(questions::Ask),
    /// Answer an entry's sender
    Reply(questions::Reply),
    /// List, search or follow the vault's log
    Log(history::Log),
    /// Show one entry whole and how far it has got, or save its files
    Show(history::Show),
    /// Take back an entry's text and files, here, on the relay and on every machine
    Redact(redact::Options),
    /// List each machine's workers
    Who,
    /// Show where this worktree's changes meet another's, or the trunk's
    Overlap(overlap::Options),
    /// Hold a path or a name against other workers
    #[command(subcommand)]
    Lease(lease::Command),
    /// Add to the vault's queue of work, or take from it
    #[command(subcommand)]
    Task(task::Command),
    /// Pass work, with its changes and leases, to another worker
    #[command(subcommand)]
    Handoff(handoff::Command),
    /// Keep the vault's shared notes
    #[command(subcommand)]
    Note(note::Command),
    /// Have changes compete, reviewed and checked on other machines
    Run(run::Options),
    /// Show where agents got in each other's way
    Friction(friction::Options),
    /// Print a link to the dashboard. For an encrypted vault, also serve it from here
    Dashboard,
    /// Have ntfy, Slack or another webhook told when something needs a person
    #[command(subcommand)]
    Notify(notify::Command),
    /// Show the connection, the queues and what did not get through
    Status,
    /// Check this machine's set-up, and name the fix for each finding
    Doctor,
    /// Wait until everything has been sent; fail if it has not
    Flush(connection::Flush),
    /// Run the connector in the foreground
    Connect(connection::Connect),
    /// Stop the connector
    Stop,
    /// Print a token of this machine's that lasts 15 minutes, for curl
    Token,
    /// Add Hive to the agent hosts on this machine, or to git's pre-commit hook
    Setup(setup::Options),
    /// Undo every setup and the service; with --purge, also leave and remove the state
    Uninstall(uninstall::Options),
    /// Serve Hive's tools to an agent over MCP, on standard input and output
    Mcp(hosts::Mcp),
    /// What an agent host's hooks run
    Hook(hosts::Hook),
    /// Start the connector at each login
    #[command(subcommand)]
    Service(hosts::Service),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let Cli { command, global } = match parse() {
        Ok(cli) => cli,
        // To a host, clap's exit code 2 means that the agent must be blocked.
        Err(error)
            if error.use_stderr()
                && std::env::args_os()
                    .nth(1)
                    .is_some_and(|word| word == "hook") =>
        {
            return fail(&error.to_string(), 0);
        }
        Err(error) => error.exit(),
    };
    let context = match Context::new(global) {
        Ok(context) => context,
        Err(error) => return fail(&format!("{error:#}"), 1),
    };
    let state = FileVersion::of(&context.home.path(store::FILE));
    match dispatch(&context, command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if recovery::is_damage(&error) => {
            match recovery::rebuild(&context.home, state) {
                Ok(message) => fail(&format!("{message} Run the command again."), 1),
                Err(error) => fail(&recovery::explain(&error, &context.home), 1),
            }
        }
        Err(error) => match (
            error.downcast_ref::<Exit>(),
            error.downcast_ref::<std::io::Error>(),
        ) {
            (Some(Exit(code)), _) => ExitCode::from(*code),
            // The reader of the output has gone, as `head` does.
            (_, Some(io)) if io.kind() == std::io::ErrorKind::BrokenPipe => ExitCode::FAILURE,
            _ => fail(&recovery::explain(&error, &context.home), 1),
        },
    }
}

fn parse() -> Result<Cli, clap::Error> {
    Cli::from_arg_matches(
        &settings::with_trimmed_variables(help::grouped(Cli::command())).try_get_matches()?,
    )
}

fn fail(message: &str, code: u8) -> ExitCode {
    context::warn(&format!("hive: {}", escape_controls(message)));
    ExitCode::from(code)
}

fn dispatch(context: &Context, command: Command) -> Result<()> {
    // A shell's own variables decide, unless a host has stripped them. A hook has no time for this,
    // and needs none.
    let is_stripped =
        matches!(command, Command::Mcp(_)) || std::env::var_os(environment::HOME).is_none();
    if is_stripped && !matches!(command, Command::Hook(_)) {
        context.restore_environment()?;
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Join(options) => membership::join(context, options).await,
            Command::Link(options) => membership::link(context, options).await,
            Command::Unlink(options) => membership::unlink(context, options),
            Command::Leave(options) => leave::run(context, options).await,
            Command::Invite(options) => vault::invite(context, options).await,
            Command::Vault(command) => vault::run(context, command).await,
            Command::Send(options) => entries::send(context, options).await,
            Command::Inbox(options) => entries::inbox(context, options).await,
            Command::Ask(options) => questions::ask(context, options).await,
            Command::Reply(options) => questions::reply(context, options).await,
            Command::Task(command) => task::run(context, command).await,
            Command::Notify(command) => notify::run(context, command).await,
            Command::Log(options) => history::log(context, options).await,
            Command::Show(options) => history::show(context, options).await,
            Command::Redact(options) => redact::run(context, options).await,
            Command::Who => health::who(context).await,
            Command::Overlap(options) => overlap::run(context, options).await,
            Command::Lease(command) => lease::run(context, command).await,
            Command::Handoff(command) => handoff::run(context, command).await,
            Command::Note(command) => note::run(context, command).await,
            Command::Run(options) => run::run(context, options).await,
            Command::Friction(options) => friction::run(context, options).await,
            Command::Dashboard => dashboard::run(context).await,
            Command::Status => health::status(context),
            Command::Doctor => health::doctor(context).await,
            Command::Flush(options) => connection::flush(context, &options).await,
            Command::Connect(options) => connection::connect(context, options).await,
            Command::Setup(options) => setup::run(context, options).await,
            Command::Uninstall(options) => uninstall::run(context, options).await,
            Command::Mcp(options) => hosts::mcp(context, options).await,
            Command::Hook(options) => hosts::hook(context, options).await,
            Command::Service(command) => hosts::service(context, command),
            Command::Stop => connection::stop(context),
            Command::Token => connection::token(context).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "hive", &mut script);
                context::print(&String::from_utf8(script)?)
            }
        }
    });
    // A name lookup that hangs must not hold up an answer that has been given.
    runtime.shutdown_background();
    outcome
}
