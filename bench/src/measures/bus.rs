//! From one machine's LeanCTX bus file to the other's, with both full.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use chrono::Utc;
use hive_tests::{Agent, Bus, Relay, Workstation};
use serde_json::json;

use super::beside_release;
use crate::{
    plan::Plan,
    report::{Figure, Unit, quantile},
    systems::hive::{Hive, workstation_for},
    workload,
};

const CAPACITY: usize = 200;
/// Lets both connectors finish with the previous entry and its reading.
const PAUSE: Duration = Duration::from_millis(15);
const LOOK_EVERY: Duration = Duration::from_micros(200);
const TIMEOUT: Duration = Duration::from_secs(30);

struct Pair {
    laptop: Workstation,
    desk: Workstation,
    reader: Agent,
    _hive: Hive,
}

impl Pair {
    fn of_build(build: &Path) -> Result<Self> {
        let hive = Hive::of_build(build, 0)?;
        let (laptop, _) = with_full_bus(&hive.relay, "laptop");
        let (desk, reader) = with_full_bus(&hive.relay, "desk");
        Ok(Self {
            laptop,
            desk,
            reader,
            _hive: hive,
        })
    }

    /// Milliseconds from one bus to the other.
    fn carry(&self, number: u64) -> Result<f64> {
        sleep(PAUSE);
        let key = String::from_utf8(workload::key(number).into())?;
        let message = key.clone() + &workload::body(number).text[key.len()..];
        let posted = post(&self.laptop.bus, &message)?;
        let arrived = wait_for(&self.desk.bus, &key)?;
        ensure!(
            self.reader.read_bodies() == [message],
            "the other agent did not read exactly that entry"
        );
        Ok((arrived - posted).as_secs_f64() * 1e3)
    }
}

pub fn measure(plan: &Plan) -> Result<Vec<Figure>> {
    let builds = plan.builds();
    let pairs = builds.iter().map(|build| Pair::of_build(build));
    let pairs = pairs.collect::<Result<Vec<_>>>()?;
    let mut numbers = 0..;
    let mut run = |pair: &Pair| {
        let numbers = numbers.by_ref().take(plan.samples);
        numbers.map(|number| pair.carry(number)).collect()
    };
    let rounds: Vec<Vec<Vec<f64>>> = plan.repeat(|| pairs.iter().map(&mut run).collect())?;
    let Pair { laptop, desk, .. } = &pairs[0];
    for bus in [&laptop.bus, &desk.bus] {
        let entries = bus.registry()["scratchpad"].as_array().map_or(0, Vec::len);
        ensure!(
            entries == CAPACITY,
            "a bus holds {entries} entries and should be full"
        );
    }

    let holds = lock_holds(&(laptop.connector_log() + &desk.connector_log()));
    ensure!(
        !holds.is_empty(),
        "the connector logged no use of the registry lock"
    );
    let latencies = |build: usize, share| {
        Vec::from_iter(rounds.iter().map(|round| quantile(&round[build], share)))
    };
    let millis = |id, label, runs| Figure::new(id, label, Unit::Millis, runs);
    let median = millis("median", "Bus file to bus file, median", latencies(0, 0.5));
    let mut figures = beside_release(median, (pairs.len() > 1).then(|| latencies(1, 0.5)));
    figures.extend([
        millis("p99", "Bus file to bus file, p99", latencies(0, 0.99)),
        millis(
            "lock",
            "Holding registry.lock, p99",
            vec![quantile(&holds, 0.99)],
        ),
    ]);
    Ok(figures)
}

/// A joined workstation with one live agent, whose bus filled before the link was made.
pub fn with_full_bus(relay: &Relay, name: &str) -> (Workstation, Agent) {
    let mut workstation = workstation_for(relay, name);
    workstation.env.push((
        "HIVE_LOG".into(),
        "info,hive_connector::leanctx=debug".into(),
    ));
    let agent = workstation
        .bus
        .register(&format!("{name}-agent"), "coder", &workstation.checkout);
    agent.post_all(
        (0..CAPACITY as u64).map(|number| json!({"message": workload::body(number).text})),
    );
    let workstation = workstation.join(relay, &relay.url);
    workstation.settle();
    (workstation, agent)
}

/// Posts as LeanCTX does, and returns the moment just before the new file took the old one's place.
fn post(bus: &Bus, message: &str) -> Result<Instant> {
    let lock = File::options()
        .append(true)
        .open(bus.file("registry.lock"))?;
    lock.lock()?;
    let mut registry = bus.registry();
    let scratchpad = registry["scratchpad"]
        .as_array_mut()
        .context("the bus has no scratchpad")?;
    let mut entry = scratchpad.remove(0);
    entry["id"] = json!(uuid::Uuid::new_v4().simple());
    entry["message"] = json!(message);
    entry["timestamp"] = json!(Utc::now());
    scratchpad.push(entry);
    fs::write(
        bus.file("registry.draft"),
        serde_json::to_vec_pretty(&registry)?,
    )?;
    let posted = Instant::now();
    fs::rename(bus.file("registry.draft"), bus.file("registry.json"))?;
    Ok(posted)
}

/// When the file was first seen to hold `text`.
fn wait_for(bus: &Bus, text: &str) -> Result<Instant> {
    let path = bus.file("registry.json");
    let started = Instant::now();
    let mut searched = None;
    loop {
        let file = fs::metadata(&path)?;
        let version = Some((file.ino(), file.ctime_nsec(), file.len()));
        if version != std::mem::replace(&mut searched, version)
            && memchr::memmem::find(&fs::read(&path)?, text.as_bytes()).is_some()
        {
            return Ok(Instant::now());
        }
        ensure!(
            started.elapsed() < TIMEOUT,
            "an entry never reached the other bus"
        );
        sleep(LOOK_EVERY);
    }
}

/// Milliseconds, as the connector timed them.
fn lock_holds(log: &str) -> Vec<f64> {
    let micros = |rest: &str| rest.split_whitespace().next()?.parse::<f64>().ok();
    log.split("held_micros=")
        .skip(1)
        .filter_map(micros)
        .map(|micros| micros / 1e3)
        .collect()
}
