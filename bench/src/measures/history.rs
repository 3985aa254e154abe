//! What appends and reads cost on one vault's log, and on another that is ten times as long.

use std::rc::Rc;

use anyhow::{Result, ensure};

use super::{
    growth::{MOST_GROWTH, at_both_sizes, compare, in_turns},
    median_millis,
    throughput::{BATCH, SINGLE},
};
use crate::{
    load::{Load, Shape, Until},
    plan::Plan,
    report::{Figure, Unit, grouped},
    systems::{System, Writer, hive::Hive},
    wire::block_on,
    workload::Numbers,
};

const PAGE: u64 = 100;
/// The turns that one load is dealt out in.
const TURNS: usize = 20;

struct Log {
    hive: Hive,
    numbers: Rc<Numbers>,
}

impl Log {
    fn start() -> Result<Self> {
        Ok(Self { hive: Hive::start(SINGLE.writers)?, numbers: Rc::default() })
    }

    /// Returns the entries acknowledged a second.
    fn grow_by(&self, shape: Shape, entries: u64) -> Result<f64> {
        Load::connect(&self.hive, shape, &self.numbers)?.run(Until::Holding(self.numbers.taken() + entries))
    }

    fn checkpoint(&self) {
        self.hive.relay.sql("checkpoint");
        nix::unistd::sync();
    }
}

pub fn measure(plan: &Plan) -> Result<Vec<Figure>> {
    let mut logs = [Log::start()?, Log::start()?];
    // The loads bring the small log up to its size, and take the large one past its own.
    let load_entries = plan.history / 25;
    logs[0].grow_by(BATCH, plan.history / 10 - 2 * load_entries)?;
    let filling = logs[1].grow_by(BATCH, plan.history)?;
    for log in &logs {
        // Filling in minutes leaves a backlog of upkeep that months of real use would not.
        log.hive.relay.sql("vacuum analyze");
    }

    let turn_entries = load_entries / TURNS as u64;
    let mut micros_an_entry = |shape| {
        logs.iter().for_each(Log::checkpoint);
        in_turns(&mut logs, TURNS, |log| Ok(1e6 / log.grow_by(shape, turn_entries)?))
    };
    let (single, batch) = (micros_an_entry(SINGLE)?, micros_an_entry(BATCH)?);
    let first_turn = single.each_ref().map(|turns| turns[..1].to_vec());
    // Means, since a median would hide what the turns after the checkpoint cost.
    let [single, batch] = [single, batch].map(|load| load.map(|turns| vec![turns.iter().sum::<f64>() / TURNS as f64]));

    logs.iter().for_each(Log::checkpoint);
    let append = in_turns(&mut logs, plan.runs, |log| {
        let mut client = block_on(log.hive.connect(0, 1))?;
        median_millis(plan.samples, || block_on(client.append_new(log.numbers.take(1))))
    })?;
    let read = in_turns(&mut logs, plan.runs, |log| {
        let mut client = block_on(log.hive.connect(0, 1))?;
        median_millis(plan.samples, || {
            let query = format!("after={}&limit={PAGE}", rand::random_range(0..log.numbers.taken() - PAGE));
            ensure!(block_on(client.read(&query))?.entries.len() as u64 == PAGE, "a page came back short");
            Ok(())
        })
    })?;
    logs.iter().try_for_each(|log| log.hive.check(log.numbers.taken()))?;

    let spell = format!("The first {} of those after a checkpoint", grouped(turn_entries as f64));
    let costs = [
        ("append", "One append", Unit::Millis, append, Some(MOST_GROWTH)),
        ("single", "An entry from 64 writers", Unit::Micros, single, Some(MOST_GROWTH)),
        ("after_checkpoint", &spell, Unit::Micros, first_turn, None),
        ("batch", "An entry in batches", Unit::Micros, batch, Some(MOST_GROWTH)),
        ("read", "Reading 100 from a random place", Unit::Millis, read, Some(MOST_GROWTH)),
    ];
    let costs = costs
        .into_iter()
        .flat_map(|(id, label, unit, runs, most)| compare(at_both_sizes(id, label, unit, plan.history, runs), most));
    let label = format!("Filling the log to {} entries, checkpoints included", grouped(plan.history as f64));
    Ok(costs.chain([Figure::new("sustained", &label, Unit::PerSecond, [filling])]).collect())
}
