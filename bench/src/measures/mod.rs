//! What is measured. Each measure starts its own servers and stops them.

mod accuracy;
mod bus;
mod busy;
mod catch_up;
mod commands;
mod encryption;
mod fleet;
mod friction;
mod growth;
mod history;
mod idle;
mod queue;
mod radar;
mod screening;
mod throughput;
mod waiting;
mod wake;

use std::time::Instant;

use anyhow::Result;
use clap::ValueEnum;

use crate::{
    plan::Plan,
    report::{Figure, Section, quantile},
};

#[derive(Clone, Copy, ValueEnum)]
pub enum Measure {
    /// 64 writers, one entry a request, beside the peers
    Single,
    /// 8 writers, 100 entries a request, beside the peers
    Batch,
    /// From an append to a waiting reader
    Wake,
    /// Many waiting machines in many vaults
    Fleet,
    /// The memory of waiting machines, with TLS, and whom a revocation wakes
    Waiting,
    /// From one LeanCTX bus file to another machine's
    Bus,
    /// A connector behind a backlog
    CatchUp,
    /// Sealing, opening and catching up in an encrypted vault
    Encryption,
    /// `hive send` while the connector catches up for hundreds of agents
    Busy,
    /// A connector with nothing to do
    Idle,
    /// `hive hook` and `hive inbox` as local history grows tenfold
    Commands,
    /// Friction queries as counters grow tenfold
    Friction,
    /// Appends and reads as the log grows tenfold
    History,
    /// Taking a task as the queue grows a hundredfold
    Queue,
    /// How many credentials are withheld, and how much ordinary text
    Screening,
    /// The conflict radar's delay and cost, and the hook before an edit
    Radar,
    /// The conflict radar against `git merge-tree`, on the merges of each --repository
    Accuracy,
}

impl Measure {
    pub fn name(self) -> String {
        self.to_possible_value()
            .map(|value| value.get_name().into())
            .unwrap_or_default()
    }

    pub fn run(self, plan: &Plan) -> Result<Section> {
        let figures = match self {
            Self::Single => throughput::measure(plan, throughput::SINGLE),
            Self::Batch => throughput::measure(plan, throughput::BATCH),
            Self::Wake => wake::measure(plan),
            Self::Fleet => fleet::measure(plan),
            Self::Waiting => waiting::measure(plan),
            Self::Bus => bus::measure(plan),
            Self::CatchUp => catch_up::measure(plan),
            Self::Encryption => encryption::measure(plan),
            Self::Busy => busy::measure(plan),
            Self::Screening => screening::measure(plan),
            Self::Radar => radar::measure(plan),
            Self::Accuracy => accuracy::measure(plan),
            Self::Idle => idle::measure(plan),
            Self::Commands => commands::measure(plan),
            Self::Friction => friction::measure(plan),
            Self::Queue => queue::measure(plan),
            Self::History => history::measure(plan),
        };
        Ok(Section {
            name: self.name(),
            figures: figures?,
        })
    }
}

/// Today's figure, and with `--release` also the release's and their ratio.
fn beside_release(today: Figure, release_runs: Option<Vec<f64>>) -> Vec<Figure> {
    let Some(runs) = release_runs else {
        return vec![today];
    };
    let id = format!("{}.release", today.id);
    let release = Figure::new(&id, "The same for the release", today.unit, runs);
    let id = format!("{}.against_release", today.id);
    let ratio = Figure::ratio(&id, "Against the release", &today, &release);
    vec![today, release, ratio]
}

fn millis_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

fn median_millis(samples: usize, mut operation: impl FnMut() -> Result<()>) -> Result<f64> {
    let time = |_| {
        let started = Instant::now();
        operation().map(|()| millis_since(started))
    };
    Ok(quantile(
        &(0..samples.max(1)).map(time).collect::<Result<Vec<_>>>()?,
        0.5,
    ))
}

/// The median milliseconds of an operation, in each run.
fn time_runs(
    plan: &Plan,
    samples: usize,
    mut operation: impl FnMut() -> Result<()>,
) -> Result<Vec<f64>> {
    plan.repeat(|| median_millis(samples, &mut operation))
}
