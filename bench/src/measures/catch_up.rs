//! A stopped connector is started behind a backlog.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use hive_tests::Workstation;

use super::{throughput::BATCH, time_runs};
use crate::{
    load::{Load, Until},
    plan::Plan,
    report::{Figure, Unit, grouped},
    systems::{System, hive::Hive},
    usage,
    workload::Numbers,
};

const TIMEOUT: Duration = Duration::from_secs(600);

pub fn measure(plan: &Plan) -> Result<Vec<Figure>> {
    let hive = Hive::start(BATCH.writers)?;
    let numbers = Rc::new(Numbers::default());
    let mut workstations: Vec<_> = (0..plan.runs)
        .map(|run| Workstation::joined(&hive.relay, &format!("desk-{run}")))
        .collect();
    for workstation in &mut workstations {
        workstation.settle();
        workstation.stop();
    }
    Load::connect(&hive, BATCH, &numbers)?.run(Until::Holding(plan.backlog))?;

    let backlog = numbers.taken();
    let mut rates = Vec::new();
    let mut peaks = Vec::new();
    for workstation in &mut workstations {
        rates.push(rate(workstation, backlog)?);
        peaks.push(usage::peak_megabytes(
            workstation
                .connector_pid()
                .context("the connector has stopped")?,
        )?);
        workstation.stop();
    }
    let inbox = time_runs(plan, plan.samples / 40, || {
        ensure!(
            workstations[0]
                .inbox("reader")
                .as_array()
                .is_some_and(|page| !page.is_empty()),
            "the inbox is empty"
        );
        Ok(())
    })?;

    let size = grouped(plan.backlog as f64);
    let rate = Figure::new(
        "rate",
        &format!("Catching up on {size} entries"),
        Unit::PerSecond,
        rates,
    );
    Ok(vec![
        rate,
        Figure::new(
            "memory",
            "The connector's peak memory meanwhile",
            Unit::Megabytes,
            peaks,
        ),
        Figure::new(
            "inbox",
            &format!("`hive inbox` with {size} unread"),
            Unit::Millis,
            inbox,
        ),
    ])
}

/// Starts the connector, and returns the entries that it fetches in a second.
pub fn rate(workstation: &mut Workstation, backlog: u64) -> Result<f64> {
    let started = Instant::now();
    workstation.resume();
    wait_until_fetched(workstation, backlog)?;
    let rate = backlog as f64 / started.elapsed().as_secs_f64();
    let unread = workstation.json(&["status"])["vaults"][0]["unread"].take();
    ensure!(
        unread == backlog,
        "{backlog} entries were sent and {unread} are waiting to be read"
    );
    Ok(rate)
}

/// Asks seldom while the end is far off, since asking takes time from the connector.
pub fn wait_until_fetched(workstation: &Workstation, seq: u64) -> Result<()> {
    let started = Instant::now();
    loop {
        let fetched = workstation.json(&["status"])["vaults"][0]["fetched_seq"]
            .as_u64()
            .context("no fetched_seq")?;
        if fetched >= seq {
            return Ok(());
        }
        ensure!(
            started.elapsed() < TIMEOUT,
            "the connector has stalled at seq {fetched} of {seq}"
        );
        let left = (seq - fetched) as f64 / fetched.max(1) as f64;
        std::thread::sleep(
            started
                .elapsed()
                .mul_f64((left / 2.0).min(1.0))
                .max(Duration::from_millis(10)),
        );
    }
}
