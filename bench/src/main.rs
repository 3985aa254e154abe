//! Measures Hive and its peers in turn on this machine. docs/performance.md gives the method.

mod load;
mod measures;
mod plan;
mod report;
mod systems;
mod usage;
mod wire;
mod workload;

use std::{path::PathBuf, time::Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand, ValueEnum};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::{measures::Measure, plan::Plan, report::Report};

/// Measure Hive beside Redis, NATS and bare Postgres. It fails if an entry is lost or stored twice,
/// never on a time.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Cli {
    /// What to measure; everything if none is named
    measures: Vec<Measure>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Tiny sizes, which show that the benchmark works and nothing about speed
    #[arg(long)]
    smoke: bool,
    /// Runs that each median is taken over
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    runs: Option<u16>,
    /// A git repository whose merges `accuracy` replays; give it once for each
    #[arg(long = "repository", value_name = "PATH")]
    repositories: Vec<PathBuf>,
    /// A folder with a release's hive and hive-relay, for `bus` and `catch-up` to compare with
    #[arg(long, value_name = "FOLDER")]
    release: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Rewrite the tables and the chart of the performance page from the output of --json
    Publish {
        results: PathBuf,
        /// The folder that holds performance.md
        #[arg(long, default_value = "docs")]
        docs: PathBuf,
    },
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    if let Some(Command::Publish { results, docs }) = cli.command {
        return report::publish(&results, &docs);
    }
    ensure!(
        cfg!(target_os = "linux"),
        "the benchmark reads /proc, so it runs only on Linux"
    );
    ensure!(
        cli.smoke || !cfg!(debug_assertions),
        "a debug build says nothing about speed; add --release, or pass --smoke"
    );
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;

    let mut plan = if cli.smoke { Plan::SMOKE } else { Plan::FULL };
    if let Some(runs) = cli.runs {
        (plan.runs, plan.throughput_runs) = (runs.into(), runs.into());
    }
    plan.repositories = cli.repositories;
    plan.release = cli.release.map(std::path::absolute).transpose()?;
    let mut report = Report::new()?;
    for measure in if cli.measures.is_empty() {
        Measure::value_variants()
    } else {
        &cli.measures
    } {
        let started = Instant::now();
        let section = measure
            .run(&plan)
            .with_context(|| format!("cannot measure {}", measure.name()))?;
        eprintln!("{} took {:.0?}", measure.name(), started.elapsed());
        report
            .measures
            .extend(Some(section).filter(|it| !it.figures.is_empty()));
    }
    println!(
        "{}",
        if cli.json {
            serde_json::to_string_pretty(&report)?
        } else {
            report.table()
        }
    );
    Ok(())
}
