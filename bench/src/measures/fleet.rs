//! Many machines wait in many vaults while entries arrive at a steady rate.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::time::{sleep_until, timeout};

use super::millis_since;
use crate::{
    load::together,
    plan::Plan,
    report::{Figure, Unit, grouped, quantile},
    systems::{
        System, Writer,
        hive::Hive,
        http::{Client, Identity, Place},
    },
    usage,
    wire::block_on,
    workload,
};

pub const MACHINES_A_VAULT: usize = 10;
/// 500 entries a second.
const SPACING: Duration = Duration::from_millis(2);
const TIMEOUT: Duration = Duration::from_secs(60);

/// When each entry is due, and whose it is. Times count from then, so a stalled relay cannot slow
/// the load.
#[derive(Clone, Copy)]
struct Schedule {
    start: Instant,
    entries: u64,
    vaults: usize,
}

impl Schedule {
    fn of(self, vault: usize) -> impl Iterator<Item = u64> {
        (vault as u64..self.entries).step_by(self.vaults)
    }

    fn due(self, number: u64) -> Instant {
        self.start + SPACING * number as u32
    }
}

pub fn measure(plan: &Plan) -> Result<Vec<Figure>> {
    Ok([
        fleet(plan, "fleet", plan.fleet, 1)?,
        fleet(plan, "large_fleet", plan.large_fleet, 1)?,
        fleet(plan, "shared_fleet", plan.large_fleet, 2)?,
    ]
    .concat())
}

fn fleet(plan: &Plan, id: &str, machines: usize, relays: usize) -> Result<Vec<Figure>> {
    let hive = Hive::start(0)?;
    let siblings = Vec::from_iter((1..relays).map(|_| hive.relay.sibling()));
    let relays = Vec::from_iter(std::iter::once(&hive.relay).chain(&siblings));
    let vaults = (0..machines / MACHINES_A_VAULT)
        .map(|vault| hive.enrol(&format!("v{vault}"), MACHINES_A_VAULT));
    let mut vaults: Vec<_> = vaults.collect::<Result<_>>()?;
    // As a load balancer that knows nothing of vaults would: every vault is on every relay.
    for (number, vault) in vaults.iter_mut().enumerate() {
        for (index, machine) in vault.iter_mut().enumerate() {
            machine.address = relays[(number + index) % relays.len()].address().into();
        }
    }
    let postgres = hive.relay.postgres_pid();
    let postgres = postgres.context("Postgres is not running")?;
    let cpu = || -> Result<Vec<Duration>> {
        let relays = relays.iter().map(|it| usage::cpu(it.process.pid()));
        relays.chain([usage::cpu_with_children(postgres)]).collect()
    };
    // The first run's worth of entries warms up, and is not counted.
    let entries_a_run = plan.run_time.div_duration_f64(SPACING) as u64;
    let (deliveries, core_shares) = block_on(async {
        let entries = entries_a_run * (plan.runs as u64 + 1);
        let (schedule, delivery) = prepare(&vaults, entries).await?;
        let core_shares = async {
            sleep_until(schedule.due(entries_a_run).into()).await;
            let (started, before) = (Instant::now(), cpu()?);
            sleep_until(schedule.due(entries).into()).await;
            let spent = cpu()?.into_iter().zip(before);
            let percent = |(after, before): (Duration, Duration)| {
                100.0
                    * after
                        .saturating_sub(before)
                        .div_duration_f64(started.elapsed())
            };
            Ok(Vec::from_iter(spent.map(percent)))
        };
        tokio::try_join!(delivery, core_shares)
    })?;

    let on = if relays.len() > 1 { ", two relays" } else { "" };
    let size = grouped(machines as f64);
    let figure = |name: &str, label: &str, unit, runs: Vec<f64>| {
        let label = format!("{size} machines{on}: {label}");
        Figure::new(&format!("{id}.{name}"), &label, unit, runs)
    };
    let latencies = |share| {
        let of_run = |run| {
            let times = deliveries
                .iter()
                .filter(|(number, _)| number / entries_a_run == run)
                .map(|(_, time)| *time);
            quantile(&times.collect::<Vec<_>>(), share)
        };
        (1..=plan.runs as u64).map(of_run).collect()
    };
    let peaks = relays
        .iter()
        .map(|it| usage::peak_megabytes(it.process.pid()));
    let peaks = peaks.collect::<Result<_>>()?;
    let (of_relays, of_postgres) = core_shares.split_at(relays.len());
    Ok(vec![
        figure("median", "median", Unit::Millis, latencies(0.5)),
        figure("p99", "p99", Unit::Millis, latencies(0.99)),
        figure("memory", "a relay's peak memory", Unit::Megabytes, peaks),
        figure(
            "relay",
            "a relay's share of a core",
            Unit::Percent,
            of_relays.into(),
        ),
        figure(
            "postgres",
            "Postgres's share of a core",
            Unit::Percent,
            of_postgres.into(),
        ),
    ])
}

/// Each delivery's entry number and milliseconds.
type Deliveries = Vec<(u64, f64)>;

/// Connects the machines. The load itself runs when the returned future does.
async fn prepare(
    vaults: &[Vec<Identity>],
    entries: u64,
) -> Result<(Schedule, impl Future<Output = Result<Deliveries>>)> {
    let mut readers = Vec::new();
    let mut writers = Vec::new();
    for (vault, machines) in vaults.iter().enumerate() {
        let mut writer = machines[0].connect().await?;
        let place = writer.head().await?;
        for machine in machines {
            let client = machine
                .connect()
                .await
                .context("cannot open that many connections; raise `ulimit -Hn`")?;
            readers.push((vault, client, place.clone()));
        }
        writers.push(writer);
    }
    // Time for every reader's first request, whose token the relay has yet to check.
    let start = Instant::now() + Duration::from_micros(400) * readers.len() as u32;
    let schedule = Schedule {
        start,
        entries,
        vaults: vaults.len(),
    };
    let reading = together(
        readers
            .into_iter()
            .map(move |(vault, client, place)| read(client, place, vault, schedule)),
    );
    let writing = together(
        writers
            .into_iter()
            .enumerate()
            .map(move |(vault, client)| write(client, vault, schedule)),
    );
    let both = async { tokio::try_join!(reading, writing) };
    let delivery = async move {
        let finished = timeout(schedule.due(entries) - Instant::now() + TIMEOUT, both).await;
        let (deliveries, _) = finished.context("some machines never got their entries")??;
        Ok(deliveries.concat())
    };
    Ok((schedule, delivery))
}

async fn write(mut client: Client, vault: usize, schedule: Schedule) -> Result<()> {
    for number in schedule.of(vault) {
        sleep_until(schedule.due(number).into()).await;
        client.append_new(number..number + 1).await?;
    }
    Ok(())
}

async fn read(
    mut client: Client,
    mut place: Place,
    vault: usize,
    schedule: Schedule,
) -> Result<Deliveries> {
    let mut expected = schedule.of(vault).peekable();
    let mut deliveries = Vec::new();
    while expected.peek().is_some() {
        let page = client.follow(&place).await?;
        for entry in &page.entries {
            let number = expected.next().context("a machine got an entry too many")?;
            ensure!(
                entry.key()? == workload::scatter(number),
                "a machine got an entry out of turn"
            );
            deliveries.push((number, millis_since(schedule.due(number))));
        }
        place = page.place();
    }
    Ok(deliveries)
}
