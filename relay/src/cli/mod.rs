//! The `hive-relay` command.

mod admin;
mod backup;
mod database;
mod invite;
mod redact;
mod serve;

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::{
    Args, CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind, parser::ValueSource,
};
use etcetera::BaseStrategy;
use hive_protocol::{settings, terminal};
use serde::Serialize;
use sqlx::PgPool;
use tokio::runtime::Runtime;
use url::Url;

use self::database::Reached;
use crate::{
    access::invites::PublicAddress,
    db::Database,
    embedded_postgres::Purpose,
    telemetry::{self, LogFormat},
};

const EXAMPLES: &str = "\
Examples:
  hive-relay                                  Serve on 127.0.0.1:7878 with a private Postgres
  hive-relay --listen 0.0.0.0:7878 --tls-self-signed --public-url https://10.0.0.5:7878
  hive-relay invite --vault payments --uses 3 Print the line to paste on three workstations
  hive-relay token --vault payments           Print a read-only token for scripts";

/// Hive's relay: one ordered, durable log per project, for coding agents on many machines.
#[derive(Parser)]
#[command(name = "hive-relay", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::Options,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
struct Common {
    /// The Postgres to use. Without one, the relay runs its own in the data folder
    #[arg(
        long,
        global = true,
        env = "DATABASE_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    database_url: Option<String>,
    /// Where the private Postgres lives [default: ~/.local/share/hive-relay]
    #[arg(
        long,
        global = true,
        env = "HIVE_RELAY_DATA_DIR",
        value_name = "FOLDER"
    )]
    data_dir: Option<PathBuf>,
    /// The address that workstations use, as invites should print it
    #[arg(
        long,
        global = true,
        env = "HIVE_PUBLIC_URL",
        value_name = "URL",
        value_parser = public_url,
    )]
    public_url: Option<Url>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// The form of the lines in the relay's own log
    #[arg(
        long,
        global = true,
        env = "HIVE_LOG_FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    log_format: LogFormat,
    /// How much to log; `debug` adds a line for every request
    #[arg(
        long,
        global = true,
        env = "HIVE_LOG",
        default_value = "info",
        value_name = "LEVEL"
    )]
    log: String,
}

#[derive(Subcommand)]
enum Command {
    /// Run the relay (the default)
    Serve(serve::Options),
    #[command(flatten)]
    Admin(admin::Command),
    /// Write the whole database to a file. The relay can keep running
    Backup { file: PathBuf },
    /// Fill a new data folder or an empty database from a backup
    Restore { file: PathBuf },
    /// Exit 0 if the relay on this machine is ready, for container health checks
    Health(serve::Options),
}

fn public_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none());
    url.ok_or_else(|| "write it as https://HOST:PORT, with a path if a proxy adds one".into())
}

impl Common {
    fn data_dir(&self) -> anyhow::Result<PathBuf> {
        Ok(match &self.data_dir {
            Some(folder) => folder.clone(),
            None => etcetera::choose_base_strategy()
                .context("there is no home folder; pass --data-dir")?
                .data_dir()
                .join("hive-relay"),
        })
    }

    async fn public_address(&self, pool: &PgPool) -> anyhow::Result<PublicAddress> {
        let address = PublicAddress::load(pool, self.public_url.as_ref()).await?;
        if address.is_loopback() && !self.json {
            eprintln!(
                "This address works only on the relay's own machine. For others, pass --public-url."
            );
        }
        Ok(address)
    }

    fn show(&self, value: &impl Serialize, text: String) -> anyhow::Result<()> {
        Ok(say(&if self.json {
            terminal::json(value, true)?
        } else {
            text
        })?)
    }

    async fn database(&self, purpose: Purpose) -> anyhow::Result<Reached> {
        let data_dir = self.data_dir()?;
        let url = self
            .database_url
            .clone()
            .or_else(|| std::env::var("HIVE_DATABASE_URL").ok());
        Reached::new(
            url.as_deref().filter(|url| !url.trim().is_empty()),
            &data_dir,
            purpose,
        )
        .await
    }
}

pub fn main() -> ExitCode {
    let matches = settings::with_trimmed_variables(Cli::command()).get_matches();
    let mut serve_options = serve::Options::augment_args(clap::Command::new("serve"));
    let is_typed = |option: &clap::Arg| {
        matches.value_source(option.get_id().as_str()) == Some(ValueSource::CommandLine)
    };
    if matches.subcommand().is_some() && serve_options.get_arguments().any(is_typed) {
        serve_options
            .error(
                ErrorKind::ArgumentConflict,
                "the options of `serve` go after the word `serve`",
            )
            .exit();
    }
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    telemetry::start_logs(cli.common.log_format, &cli.common.log);
    let is_logging_json = matches!(
        (&cli.command, cli.common.log_format),
        (None | Some(Command::Serve(_)), LogFormat::Json)
    );
    let outcome = Runtime::new()
        .map_err(Into::into)
        .and_then(|runtime| runtime.block_on(run(cli)));
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // A collector of JSON lines would drop plain text, and this is the line that matters most.
        Err(error) if is_logging_json => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!(
                "hive-relay: {}",
                terminal::escape_controls(&format!("{error:#}"))
            );
            ExitCode::FAILURE
        }
    }
}

async fn run(
    Cli {
        command,
        serve,
        common,
    }: Cli,
) -> anyhow::Result<()> {
    match command.unwrap_or(Command::Serve(serve)) {
        Command::Serve(options) => serve::run(&common, options).await,
        Command::Health(options) => serve::probe(&options).await,
        Command::Admin(command) => {
            with_database(&common, Purpose::Command, async |database| {
                admin::run(&common, &database.open().await?, command).await
            })
            .await
        }
        Command::Backup { file } => {
            with_database(&common, Purpose::Command, async |database| {
                backup::dump(database, &file).await?;
                eprintln!("Wrote the backup {}.", file.display());
                Ok(())
            })
            .await
        }
        Command::Restore { file } => {
            with_database(&common, Purpose::Restore, async |database| {
                backup::restore(database, &file).await?;
                eprintln!(
                    "Restored. Start the relay on this database at its old address, and with its \
                     old options, such as --tls-self-signed."
                );
                Ok(())
            })
            .await
        }
    }
}

async fn with_database(
    common: &Common,
    purpose: Purpose,
    work: impl AsyncFnOnce(&Database) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let reached = common.database(purpose).await?;
    let outcome = work(&reached.database).await;
    reached.close().await;
    outcome
}

/// `println!` panics if the reader has gone.
fn say(text: &str) -> std::io::Result<()> {
    writeln!(std::io::stdout(), "{text}")
}
