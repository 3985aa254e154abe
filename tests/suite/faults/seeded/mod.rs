//! Two relays and four workstations at work while faults are applied in a seeded order.

mod chaos;
mod checker;
mod plan;
mod sabotage;
mod script;
mod traffic;
mod visitors;
mod work;

use std::{
    collections::HashSet,
    fs,
    path::PathBuf,
    sync::atomic::Ordering::SeqCst,
    thread,
    time::{Duration, Instant},
};

use hive_tests::{Proxy, Relay, SmallDisk, VAULT, WallClock, Workstation, binary, texts};
use rand::{SeedableRng, rngs::StdRng};

pub use self::checker::Findings;
use self::{
    chaos::{Chaos, Kind},
    checker::{Observations, WorkSeen, label},
    plan::{MACHINES, Progress},
    traffic::Traffic,
    work::Work,
};

/// They need nothing but Postgres.
const ORDINARY_FAULTS: [Kind; 9] = [
    Kind::KillConnector,
    Kind::KillRelay,
    Kind::KillPostgres,
    Kind::CutLink,
    Kind::SilentLink,
    Kind::SlowLink,
    Kind::DropReplies,
    Kind::Revocation,
    Kind::Restore,
];
/// They need faketime and root.
const MACHINE_FAULTS: [Kind; 3] = [Kind::ClockForward, Kind::ClockBack, Kind::FullDisk];

pub struct Plan {
    seed: u64,
    entries: usize,
    faults: usize,
    kinds: Vec<Kind>,
    /// The folder of the binaries to start with, which are upgraded during the run.
    release: Option<PathBuf>,
    /// How long nothing may happen before what is outstanding counts as lost.
    patience: Duration,
    /// Whether tasks, files and questions are part of it.
    has_work: bool,
    /// Nothing appends over HTTP then, since that takes a key.
    is_encrypted: bool,
}

impl Plan {
    fn short() -> Self {
        Self {
            seed: 1,
            entries: 1_200,
            faults: ORDINARY_FAULTS.len(),
            kinds: ORDINARY_FAULTS.into(),
            release: None,
            patience: Duration::from_secs(60),
            has_work: true,
            is_encrypted: false,
        }
    }

    /// The three faults of an upgrade come first.
    pub fn upgrading_from(release: PathBuf) -> Self {
        Self {
            release: Some(release),
            faults: 3 + ORDINARY_FAULTS.len(),
            ..Self::short()
        }
    }
}

/// The workstations, and what a fault can get hold of on each.
struct Team {
    machines: Vec<Workstation>,
    proxies: Vec<Proxy>,
    clocks: Vec<WallClock>,
    disks: Vec<SmallDisk>,
}

impl Team {
    fn join(plan: &Plan, relays: &[Relay; 2]) -> Self {
        let mut team = Self {
            machines: Vec::new(),
            proxies: Vec::new(),
            clocks: Vec::new(),
            disks: Vec::new(),
        };
        for index in 0..MACHINES {
            let mut machine = Workstation::new(&format!("m{index}"));
            if plan.kinds.contains(&Kind::FullDisk) {
                team.clocks.push(WallClock::of(&mut machine, "+0"));
                team.disks.push(SmallDisk::mount());
                machine.state = team.disks[index].path().join("hive");
            }
            machine.binary = machine.home.join("installed/hive");
            fs::create_dir(machine.home.join("installed")).unwrap();
            let program = plan
                .release
                .as_ref()
                .map_or_else(|| binary("hive"), |it| it.join("hive"));
            std::os::unix::fs::symlink(program, &machine.binary).unwrap();
            let proxy = Proxy::to(&relays.each_ref().map(Relay::address));
            let machine = machine.join(&relays[0], &proxy.url);
            machine.hive(&["link", VAULT, "--share-mirrored"]).ok();
            if plan.release.is_none() {
                shorten_polls(&machine);
            }
            team.machines.push(machine);
            team.proxies.push(proxy);
        }
        team
    }
}

/// So that a silent link is noticed in 3 seconds and not in 35.
fn shorten_polls(machine: &Workstation) {
    let file = machine.state.join("config.toml");
    let draft = file.with_extension("new");
    fs::write(
        &draft,
        format!("poll_seconds = 2\n{}", fs::read_to_string(&file).unwrap()),
    )
    .unwrap();
    fs::rename(draft, file).unwrap();
}

/// The labels of the entries in the relay's log, private ones included.
fn labels_after(relay: &Relay, team: &Team, seq: &str) -> Vec<String> {
    let bodies = match relay.recovery_key {
        Some(_) => {
            let keyrings = team
                .machines
                .iter()
                .map(|it| it.keyring_with(relay.key_log()));
            relay.messages_opened_by(&Vec::from_iter(keyrings), seq)
        }
        None => relay.sql(&format!(
            r#"select coalesce(substring(text from '"body":"([^ "]+ )'), '')
               from entries, convert_from(payload, 'UTF8') text
               where seq > {seq} and text like '%"kind":"message"%' order by seq"#
        )),
    };
    bodies.iter().map(|body| label(body).into()).collect()
}

/// Waits until something holds, or nothing has been read for as long as the plan allows.
fn wait(plan: &Plan, progress: &Progress, holds: impl Fn() -> bool) {
    let mut last = (progress.done.load(SeqCst), Instant::now());
    while !holds() && last.1.elapsed() < plan.patience {
        thread::sleep(Duration::from_millis(10));
        if progress.done.load(SeqCst) != last.0 {
            last = (progress.done.load(SeqCst), Instant::now());
        }
    }
}

/// Ends the senders and readers also when the run panics.
struct EndOnDrop<'a>(&'a Progress);

impl Drop for EndOnDrop<'_> {
    fn drop(&mut self) {
        self.0.are_faults_over.store(true, SeqCst);
        self.0.is_over.store(true, SeqCst);
    }
}

pub fn run(plan: Plan, sabotage: impl FnOnce(&Relay, &[Workstation])) -> Findings {
    let started = Instant::now();
    let mut random = StdRng::seed_from_u64(plan.seed);
    let program = plan
        .release
        .as_ref()
        .map_or_else(|| binary("hive-relay"), |it| it.join("hive-relay"));
    let first = Relay::builder()
        .private()
        .binary(program)
        .encrypted(plan.is_encrypted)
        .args(&["--rate-limit", "0"])
        .start();
    let second = first.sibling();
    let relays = [first, second];
    let team = Team::join(&plan, &relays);
    let http_client =
        (!plan.is_encrypted).then(|| relays[0].machine(script::NAME).via(&team.proxies[0].url));
    let progress = Progress {
        is_upgraded: plan.release.is_none().into(),
        ..Progress::default()
    };
    let burst = plan.entries / plan.faults / (3 * MACHINES);
    let traffic: Vec<_> = team
        .machines
        .iter()
        .map(|machine| Traffic::new(machine, &progress, burst, &mut random))
        .collect();
    sabotage(&relays[0], &team.machines);
    let mut chaos = Chaos::new(
        relays,
        &team,
        &progress,
        &plan.kinds,
        StdRng::from_rng(&mut random),
    );

    let mut work_seen = WorkSeen::default();
    let of_machines: Vec<Observations> = thread::scope(|scope| {
        let ending = EndOnDrop(&progress);
        let machines: Vec<_> = traffic
            .into_iter()
            .map(|traffic| scope.spawn(|| traffic.run()))
            .collect();
        scope.spawn(|| {
            http_client.map(|it| script::run(it, &progress, burst.clamp(1, 200), random))
        });
        let with_work = team.machines.iter().zip(0..).filter(|_| plan.has_work);
        let progress = &progress;
        let work: Vec<_> = with_work
            .map(|(machine, index)| scope.spawn(move || Work::run(machine, index, progress)))
            .collect();
        // Each fault strikes once its share of the entries has begun to flow.
        for fault in 0..plan.faults {
            progress
                .allowed
                .store(plan.entries * (fault + 1) / plan.faults, SeqCst);
            wait(&plan, progress, || {
                progress.begun.load(SeqCst) > plan.entries * fault / plan.faults
            });
            chaos.strike();
        }
        progress.are_faults_over.store(true, SeqCst);
        let work: Vec<_> = work.into_iter().map(|it| it.join().unwrap()).collect();
        let is_all_read = || {
            progress.begun.load(SeqCst) == plan.entries
                && progress.done.load(SeqCst) >= progress.due.load(SeqCst)
        };
        wait(&plan, progress, is_all_read);
        team.machines
            .iter()
            .chain(&team.machines)
            .for_each(Workstation::settle);
        wait(&plan, progress, is_all_read);
        drop(ending);
        work.iter().for_each(|it| _ = it.answer());
        work.into_iter().for_each(|it| it.finish(&mut work_seen));
        machines
            .into_iter()
            .map(|machine| machine.join().unwrap())
            .collect()
    });

    chaos.finish();
    let tasks = team.machines[0].json(&["task", "list", "--limit", "100000"])["tasks"].take();
    work_seen.listed = texts(&tasks, "text")
        .into_iter()
        .zip(texts(&tasks, "state"))
        .collect();
    let seen = Observations {
        work: work_seen,
        ..gather(&mut chaos, &team, &progress, of_machines)
    };
    for machine in &team.machines {
        let log = machine.connector_log();
        assert!(
            !log.contains("has refused the"),
            "an honest relay was doubted: {log}"
        );
    }
    let findings = checker::check(&seen);
    println!(
        "seed {}: {} entries, {} faults, {} reads, {} notices, {} leases, {} friction lines, \
         {} of {} tasks done, {:.0?}\n{:.0?}\n{findings:?}",
        plan.seed,
        seen.sent.len(),
        plan.faults,
        seen.readings
            .iter()
            .map(|reading| reading.texts.len())
            .sum::<usize>(),
        seen.notices.len(),
        seen.leases.len(),
        seen.friction_written,
        seen.work.finished.len(),
        seen.work.added.len(),
        started.elapsed(),
        chaos.struck
    );
    assert!(
        seen.sent.len() >= plan.entries
            && seen.log.len() >= plan.entries / 2
            && !seen.leases.is_empty()
            && seen.work.added.is_empty() != plan.has_work,
        "the run was not whole"
    );
    findings
}

fn gather(
    chaos: &mut Chaos,
    team: &Team,
    progress: &Progress,
    of_machines: Vec<Observations>,
) -> Observations {
    let mut seen = std::mem::take(&mut chaos.seen);
    seen.sent = std::mem::take(&mut progress.sent.lock().unwrap());
    seen.log = labels_after(&chaos.relays[0], team, "0");
    // Questions and answers have checks of their own.
    let sent: HashSet<_> = seen.sent.iter().map(|it| label(&it.text)).collect();
    seen.log.retain(|label| sent.contains(label.as_str()));
    for own in of_machines {
        seen.readings.extend(own.readings);
        seen.notices.extend(own.notices);
        seen.leases.extend(own.leases);
        seen.friction_written += own.friction_written;
    }
    for lease in &mut seen.leases {
        let next_restore = chaos
            .restores
            .iter()
            .find(|restore| restore.end > lease.start);
        lease.end = next_restore.map_or(lease.end, |restore| lease.end.min(restore.start));
    }
    for machine in &team.machines {
        let state = super::state(machine);
        let mut bodies = state
            .prepare("select substr(entry ->> 'body', 1, 60) from entries")
            .unwrap();
        let bodies = bodies.query_map([], |row| row.get::<_, String>(0)).unwrap();
        seen.held
            .extend(bodies.map(|body| (machine.name.clone(), label(&body.unwrap()).into())));
    }
    // A machine whose clock is off counts LeanCTX's lines in earlier hours.
    let observer = chaos.relays[0].read_only(VAULT);
    let totals = observer
        .get(&format!("/v1/vaults/{VAULT}/friction?since=5d"))
        .ok()["totals"]
        .take();
    seen.friction_counted = totals[traffic::SIGNAL].as_u64().unwrap_or(0);
    seen
}

#[test]
fn nothing_is_lost_repeated_reordered_or_leaked() {
    assert_eq!(run(Plan::short(), |_, _| {}), Findings::default());
}

#[test]
fn nor_in_an_encrypted_vault() {
    let plan = Plan {
        is_encrypted: true,
        ..Plan::short()
    };
    assert_eq!(run(plan, |_, _| {}), Findings::default());
}

/// `HIVE_FAULT_SEED`, `HIVE_FAULT_ENTRIES` and `HIVE_FAULT_FAULTS` make it a long run, and
/// `HIVE_TEST_RELEASE` starts it on a release. `HIVE_FAULT_ENCRYPTED=1` encrypts its vault.
#[test]
#[ignore = "needs faketime and root: .ci/faults runs this"]
fn nor_with_clocks_that_are_set_and_disks_that_fill() {
    let setting = |name, short| {
        std::env::var(format!("HIVE_FAULT_{name}")).map_or(short, |value| value.parse().unwrap())
    };
    let kinds = [&ORDINARY_FAULTS[..], &MACHINE_FAULTS].concat();
    let plan = Plan {
        seed: setting("SEED", 2) as u64,
        entries: setting("ENTRIES", 2_400),
        faults: setting("FAULTS", kinds.len()),
        release: std::env::var_os("HIVE_TEST_RELEASE").map(PathBuf::from),
        is_encrypted: setting("ENCRYPTED", 0) == 1,
        kinds,
        ..Plan::short()
    };
    assert_eq!(run(plan, |_, _| {}), Findings::default());
}
