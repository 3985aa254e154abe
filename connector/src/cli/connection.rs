//! `hive connect`, `stop`, `flush` and `token`.

use std::{io::IsTerminal, time::Duration};

use anyhow::{Context as _, Result, bail};
use clap::Args;
use hive_protocol::{settings::LogFilter, terminal::pluralize, time::parse_duration};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use tracing_subscriber::EnvFilter;

use super::context::{Context, warn};
use crate::{
    daemon,
    home::{control, pidfile, vault_id::VaultId},
    leanctx::Adapter,
    outbound::{self, leases, report},
    platform::signals,
    relay::{LONG_TIMEOUT, Remote},
    store::{Db, journal, outbox, problems, vaults},
    workstation::Workstation,
};

/// A catch-up that makes no headway for this long is left to the connector.
const STALLED: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Connect {
    /// How much to log
    #[arg(long, env = "HIVE_LOG", default_value = "info", value_name = "LEVEL")]
    log: String,
    /// Leave the terminal's session, as a connector that was started on demand does
    #[arg(long, hide = true)]
    detached: bool,
}

#[derive(Args)]
pub struct Flush {
    /// How long to wait for entries to be sent
    #[arg(long, default_value = "30s", value_parser = parse_duration, value_name = "DURATION")]
    pub timeout: Duration,
}

pub async fn connect(context: &Context, options: Connect) -> Result<()> {
    if options.detached {
        signals::leave_terminal();
    }
    let LogFilter {
        directives,
        complaint,
    } = LogFilter::parse(&options.log);
    let filter = EnvFilter::new(format!("warn,hive_connector={directives}"));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .log_internal_errors(false);
    logs.with_ansi(std::io::stderr().is_terminal())
        .with_writer(std::io::stderr)
        .init();
    if let Some(complaint) = complaint {
        tracing::warn!("{complaint}");
    }
    // Fails now, with the cause, if the machine has not joined or its settings cannot be read.
    drop(context.open()?);
    daemon::run(&context.home).await
}

pub fn stop(context: &Context) -> Result<()> {
    let stopped = control::stop(&context.home)?;
    context.show(
        &json!({"stopped": stopped}),
        if stopped {
            "Stopped the connector."
        } else {
            "The connector was not running."
        },
    )
}

pub async fn token(context: &Context) -> Result<()> {
    let workstation = context.open()?;
    let token = workstation
        .chosen_remote(&context.choice, &context.folder())?
        .client()?
        .fresh_token()
        .await?;
    context.show(&token, &token.token)
}

pub async fn flush(context: &Context, options: &Flush) -> Result<()> {
    let workstation = context.workstation()?;
    let vaults: Vec<_> = workstation
        .candidates(&context.choice)?
        .into_iter()
        .flat_map(Remote::vaults)
        .collect();
    drain(&workstation, &vaults, options.timeout).await?;
    context.show(
        &json!({"queued": 0, "notices": warn_of_notices(&workstation)?}),
        "Nothing is waiting to be sent.",
    )
}

/// A machine that is about to vanish will never read its inbox.
pub fn warn_of_notices(workstation: &Workstation) -> Result<Vec<String>> {
    let notices: Vec<String> = workstation
        .store
        .read(journal::unread_notices)?
        .into_iter()
        .map(|kept| kept.entry.sent.body.clone())
        .collect();
    notices.iter().for_each(|notice| warn(notice));
    Ok(notices)
}

/// Sends what is on the bus and in the outbox, then the counters and receipts.
pub async fn drain(workstation: &Workstation, vaults: &[VaultId], timeout: Duration) -> Result<()> {
    let started = std::time::Instant::now();
    workstation.adopt_friction()?;
    Adapter::new(workstation).import_all(workstation)?;
    let waiting = |db: &Db| {
        vaults
            .iter()
            .map(|vault| outbox::waiting(db, vault))
            .sum::<Result<u64>>()
    };
    let total = workstation.store.read(waiting)?;
    let bar = progress_bar("sending");
    bar.set_length(total);
    let is_drained = outbound::push_until(workstation, vaults, timeout, |db| {
        waiting(db)
            .inspect(|left| bar.set_position(total.saturating_sub(*left)))
            .map(|left| left == 0)
    })
    .await?;
    bar.finish_and_clear();
    if !is_drained {
        let problems = workstation.store.read(problems::list)?;
        let cause = problems
            .iter()
            .find(|problem| problem.is_of(problems::SEND) || problem.is_of(problems::FETCH));
        bail!(
            "{} still to be sent, and kept. {}",
            pluralize(workstation.store.read(waiting)?, "entry is", "entries are"),
            cause.map_or(
                "The relay has not taken them in time; `hive doctor` says why, or try a longer \
                 --timeout.",
                |problem| &problem.message
            )
        );
    }
    let reports = async {
        for vault in vaults {
            report::friction(workstation, vault).await?;
            report::reads(workstation, vault).await?;
            leases::withdraw_abandoned(workstation, vault).await?;
        }
        anyhow::Ok(())
    };
    // The promise is about entries. Counters go along if the relay is there to take them.
    let left = timeout
        .saturating_sub(started.elapsed())
        .clamp(STALLED, LONG_TIMEOUT);
    if let Err(error) = tokio::time::timeout(left, reports)
        .await
        .context("the relay did not answer")
        .flatten()
    {
        warn(&format!(
            "No entry is waiting, but the latest counters were not sent: {error:#}"
        ));
    }
    Ok(())
}

/// On a terminal, shows the connector working through a long backlog.
pub async fn show_catch_up(
    context: &Context,
    workstation: &Workstation,
    vault: &VaultId,
) -> Result<()> {
    if context.json || !std::io::stderr().is_terminal() || pidfile::running(&context.home).is_none()
    {
        return Ok(());
    }
    let bar = progress_bar("catching up");
    let mut first = None;
    let mut moved = std::time::Instant::now();
    while moved.elapsed() < STALLED {
        let progress = workstation.store.read(|db| vaults::progress(db, vault))?;
        if progress.cursor.is_some() {
            if progress.fetched_seq >= progress.head {
                break;
            }
            let start = *first.get_or_insert(progress.fetched_seq);
            if progress.fetched_seq.saturating_sub(start) != bar.position() {
                moved = std::time::Instant::now();
            }
            bar.set_length(progress.head.saturating_sub(start));
            bar.set_position(progress.fetched_seq.saturating_sub(start));
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    bar.finish_and_clear();
    Ok(())
}

/// Hidden unless standard error is a terminal.
fn progress_bar(doing: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} entries")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::no_length()
        .with_style(style)
        .with_message(doing)
}
