//! `hive friction`.

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use clap::{Args, ValueEnum};
use hive_protocol::{friction::FrictionQuery, terminal, time::parse_time};

use super::context::{Context, print};
use crate::friction::report::{self, Report};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// Figures, sparklines and what to try
    Text,
    /// A report for a retrospective
    Markdown,
    /// A row for each hour, worker and signal
    Csv,
}

#[derive(Args)]
pub struct Options {
    /// How far back to look [default: 24h]
    #[arg(long, value_name = "DURATION", conflicts_with = "from")]
    since: Option<String>,
    /// Start at this time or UTC date instead
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    from: Option<DateTime<Utc>>,
    /// End before this time or UTC date [default: now]
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    to: Option<DateTime<Utc>>,
    /// Only these signals, with commas between
    #[arg(long)]
    signal: Option<String>,
    /// Only these workers
    #[arg(long)]
    worker: Option<String>,
    /// Only workers with these roles
    #[arg(long)]
    role: Option<String>,
    /// Only these machines
    #[arg(long)]
    machine: Option<String>,
    /// What to print
    #[arg(long, default_value = "text")]
    format: Format,
}

pub async fn run(context: &Context, options: Options) -> Result<()> {
    let Options {
        since,
        from,
        to,
        signal,
        worker,
        role,
        machine,
        format,
    } = options;
    ensure!(
        !context.json || format == Format::Text,
        "give --json or --format, not both"
    );
    let query = FrictionQuery {
        since,
        from,
        to,
        signal,
        worker,
        role,
        machine,
        ..FrictionQuery::default()
    };
    let (workstation, scope) = context.scope()?;
    let routes = workstation.routes(&scope.vault)?;
    if format == Format::Csv {
        return print(terminal::escape_controls(&report::csv(routes, query).await?).trim_end());
    }
    let report = Report::fetch(routes, scope.vault.name(), &query).await?;
    let text = match format {
        Format::Markdown => report.markdown(),
        _ => report.text(|table, origin| context.fenced(table, origin)),
    };
    context.show(&report.insight, text)
}
