//! What appends and reads cost before and after one vault's log grows tenfold.

use std::rc::Rc;

use anyhow::{Result, ensure};

use super::{
    MOST_GROWTH,
    throughput::{BATCH, SINGLE},
    time_runs,
};
use crate::{
    load::{Load, Until},
    plan::Plan,
    report::{Figure, Unit, grouped},
    systems::{System, Writer, hive::Hive},
    wire::block_on,
    workload::Numbers,
};

const PAGE: u64 = 100;

pub fn measure(plan: &Plan) -> Result<Vec<Figure>> {
    let (hive, numbers) = (Hive::start(SINGLE.writers)?, Rc::new(Numbers::default()));
    let grow_to = |entries| Load::connect(&hive, BATCH, &numbers)?.run(Until::Holding(entries));
    grow_to(plan.history / 10)?;
    let small = costs(plan, &hive, &numbers, plan.history / 10)?;
    let sustained = grow_to(plan.history)?;
    let large = costs(plan, &hive, &numbers, plan.history)?;
    hive.check(numbers.taken())?;

    let label = format!("Filling the log to {} entries, checkpoints included", grouped(plan.history as f64));
    let growth = small.into_iter().zip(large).flat_map(|(small, large)| Figure::growth(small, large, MOST_GROWTH));
    Ok(growth.chain([Figure::new("sustained", &label, Unit::PerSecond, [sustained])]).collect())
}

fn costs(plan: &Plan, hive: &Hive, numbers: &Rc<Numbers>, size: u64) -> Result<Vec<Figure>> {
    let figure = |id: &str, label: &str, unit, runs: Vec<f64>| {
        Figure::new(id, &format!("{label} at {} entries", grouped(size as f64)), unit, runs)
    };
    // Filling in minutes leaves a backlog of upkeep that months of real use would not.
    for chore in ["vacuum analyze", "checkpoint"] {
        hive.relay.sql(chore);
    }
    nix::unistd::sync();
    let mut client = block_on(hive.connect(0, 1))?;
    let append = time_runs(plan, plan.samples, || block_on(client.append_new(numbers.take(1))))?;
    let read = time_runs(plan, plan.samples, || {
        let query = format!("after={}&limit={PAGE}", rand::random_range(0..size - PAGE));
        ensure!(block_on(client.read(&query))?.entries.len() as u64 == PAGE, "a page came back short");
        Ok(())
    })?;
    // Runs of a fixed, small size, so that measuring hardly grows the log that is measured.
    let under_load = |shape, entries: u64| {
        let mut load = Load::connect(hive, shape, numbers)?;
        plan.repeat(|| Ok(1e6 / load.run(Until::Holding(numbers.taken() + entries))?))
    };
    Ok(vec![
        figure("append", "One append", Unit::Millis, append),
        figure("single", "An entry from 64 writers", Unit::Micros, under_load(SINGLE, plan.history / 500)?),
        figure("batch", "An entry in batches", Unit::Micros, under_load(BATCH, plan.history / 250)?),
        figure("read", "Reading 100 from a random place", Unit::Millis, read),
    ])
}
