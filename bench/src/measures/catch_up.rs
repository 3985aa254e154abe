//! A stopped connector is started behind a backlog.

use std::{
    path::Path,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use hive_tests::Workstation;

use super::{beside_release, throughput::BATCH, time_runs};
use crate::{
    load::{Load, Until},
    plan::Plan,
    report::{Figure, Unit, grouped},
    systems::hive::{Hive, workstation_for},
    usage,
    workload::Numbers,
};

const TIMEOUT: Duration = Duration::from_secs(600);

/// A relay with a backlog, and a stopped workstation for each run.
struct Behind {
    workstations: Vec<Workstation>,
    backlog: u64,
    _hive: Hive,
}

impl Behind {
    fn of_build(plan: &Plan, build: &Path) -> Result<Self> {
        let hive = Hive::of_build(build, BATCH.writers)?;
        let relay = &hive.relay;
        let stopped = |run| {
            let mut desk = workstation_for(relay, &format!("desk-{run}")).join(relay, &relay.url);
            desk.settle();
            desk.stop();
            desk
        };
        let workstations = (0..plan.runs).map(stopped).collect();
        let numbers = Rc::new(Numbers::default());
        Load::connect(&hive, BATCH, &numbers)?.run(Until::Holding(plan.backlog))?;
        Ok(Self {
            workstations,
            backlog: numbers.taken(),
            _hive: hive,
        })
    }

    /// The rate, and the connector's peak memory.
    fn catch_up(&mut self, run: usize) -> Result<(f64, f64)> {
        // What was written before must not compete for the disk.
        nix::unistd::sync();
        let workstation = &mut self.workstations[run];
        let rate = rate(workstation, self.backlog)?;
        let connector = workstation.connector_pid();
        let peak = usage::peak_megabytes(connector.context("the connector has stopped")?)?;
        workstation.stop();
        Ok((rate, peak))
    }
}

pub fn measure(plan: &Plan) -> Result<Vec<Figure>> {
    let builds = plan.builds();
    let builds = builds.iter().map(|build| Behind::of_build(plan, build));
    let mut builds = builds.collect::<Result<Vec<_>>>()?;
    let mut rates = vec![Vec::new(); builds.len()];
    let mut peaks = rates.clone();
    for run in 0..plan.runs {
        for (index, build) in builds.iter_mut().enumerate() {
            let (rate, peak) = build.catch_up(run)?;
            rates[index].push(rate);
            peaks[index].push(peak);
        }
    }
    let inbox = time_runs(plan, plan.samples / 40, || {
        ensure!(
            builds[0].workstations[0]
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
        rates.remove(0),
    );
    let mut figures = beside_release(rate, rates.pop());
    figures.extend([
        Figure::new(
            "memory",
            "The connector's peak memory meanwhile",
            Unit::Megabytes,
            peaks.remove(0),
        ),
        Figure::new(
            "inbox",
            &format!("`hive inbox` with {size} unread"),
            Unit::Millis,
            inbox,
        ),
    ]);
    Ok(figures)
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
