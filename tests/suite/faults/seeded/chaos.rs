//! The faults, dealt from a seeded deck so that every kind comes up equally often.

use std::{
    collections::BTreeMap,
    fs,
    ops::Range,
    path::PathBuf,
    sync::atomic::Ordering::SeqCst,
    thread::sleep,
    time::{Duration, Instant},
};

use hive_tests::{Fault, Proxy, Relay, Run, Workstation, binary, until};
use rand::{RngExt, rngs::StdRng, seq::SliceRandom};

use super::{Team, checker::Observations, plan::Progress, visitors::Visitors};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    KillConnector,
    KillRelay,
    KillPostgres,
    CutLink,
    SilentLink,
    SlowLink,
    DropReplies,
    Revocation,
    Restore,
    ClockForward,
    ClockBack,
    FullDisk,
    Upgrade,
}

pub struct Chaos<'a> {
    pub relays: [Relay; 2],
    /// How often each kind struck, and for how long in all.
    pub struck: BTreeMap<Kind, (usize, Duration)>,
    /// A restore forgets the leases that were granted since its backup.
    pub restores: Vec<Range<Instant>>,
    pub seen: Observations,
    team: &'a Team,
    progress: &'a Progress,
    kinds: Vec<Kind>,
    deck: Vec<Kind>,
    /// The last backup, and the head of the log before it was taken.
    backup: Option<(PathBuf, String)>,
    visitors: Visitors,
    random: StdRng,
}

impl<'a> Chaos<'a> {
    pub fn new(
        relays: [Relay; 2],
        team: &'a Team,
        progress: &'a Progress,
        kinds: &[Kind],
        random: StdRng,
    ) -> Self {
        // The release meets only the faults that it was built for.
        let first = [Kind::Upgrade, Kind::KillRelay, Kind::CutLink];
        Self {
            visitors: Visitors::new(&relays[0], &team.machines[0]),
            deck: if progress.is_upgraded.load(SeqCst) {
                Vec::new()
            } else {
                first.into()
            },
            relays,
            struck: BTreeMap::new(),
            restores: Vec::new(),
            seen: Observations::default(),
            team,
            progress,
            kinds: kinds.into(),
            backup: None,
            random,
        }
    }

    /// Applies the next fault, lets it last a while, and lifts it.
    pub fn strike(&mut self) {
        if self.deck.is_empty() {
            self.deal();
        }
        let kind = self.deck.pop().unwrap();
        let began = Instant::now();
        self.apply(kind);
        let (count, time) = self.struck.entry(kind).or_default();
        *count += 1;
        *time += began.elapsed();
    }

    fn apply(&mut self, kind: Kind) {
        let target = self.random.random_range(0..self.team.machines.len());
        let lasts = Duration::from_millis(self.random.random_range(100..900));
        let machine = &self.team.machines[target];
        let on_link = |fault, lasts| {
            self.team.proxies[target].set(fault);
            sleep(lasts);
            self.team.proxies[target].set(Fault::None);
        };
        match kind {
            Kind::KillConnector => {
                machine.kill_connector();
                sleep(lasts);
                until("the connector runs again", || {
                    machine.connector_pid().is_some()
                });
            }
            Kind::KillRelay => {
                self.relays[target % 2].kill();
                sleep(lasts);
                self.relays[target % 2].resume();
            }
            Kind::KillPostgres => {
                let owner = &self.relays[0];
                let killed = owner.postgres_pid();
                owner.kill_postgres();
                until("Postgres is back", || {
                    owner.postgres_pid() != killed && owner.anonymous().get("/readyz").status == 200
                });
            }
            Kind::CutLink => on_link(Fault::Cut, lasts),
            // Its connections stay dead, and nothing tells the connector so.
            Kind::SilentLink => on_link(Fault::Stall, lasts),
            Kind::SlowLink => on_link(
                Fault::Slow {
                    delay: Duration::from_millis(500),
                    bytes_per_second: 4_096,
                },
                2 * lasts,
            ),
            Kind::DropReplies => drop_replies(&self.team.proxies),
            Kind::Revocation => self
                .visitors
                .replace(&self.relays[0], machine, self.progress),
            Kind::Restore => self.restore(),
            Kind::ClockForward | Kind::ClockBack => {
                let clock = &self.team.clocks[target];
                let sign = if kind == Kind::ClockForward { '+' } else { '-' };
                clock.set(&format!(
                    "{sign}{}",
                    ["2h", "3d"][self.random.random_range(0..2)]
                ));
                sleep(lasts);
            }
            Kind::FullDisk => {
                self.team.disks[target].fill();
                sleep(lasts);
                self.team.disks[target].make_room();
            }
            Kind::Upgrade => self.upgrade(),
        }
    }

    /// Each round starts with a backup. Its restore comes after its revocation.
    fn deal(&mut self) {
        self.deck = self.kinds.clone();
        self.deck.shuffle(&mut self.random);
        let place = |kind| self.deck.iter().position(|it| *it == kind);
        if let Some((revocation, restore)) = place(Kind::Revocation).zip(place(Kind::Restore)) {
            self.deck[revocation.max(restore)] = Kind::Revocation;
            self.deck[revocation.min(restore)] = Kind::Restore;
        }
        if self.deck.contains(&Kind::Restore) {
            let head = self.relays[0].sql("select head_seq from logs").remove(0);
            self.backup = Some((self.relays[0].backup(), head));
        }
    }

    fn restore(&mut self) {
        let (file, head) = self.backup.take().unwrap();
        let began = Instant::now();
        let [first, second] = &mut self.relays;
        second.stop();
        // From here on the database refuses appends, so that what it will lose is known.
        first.sql("alter table entries add constraint closed check (false) not valid");
        self.seen
            .renumbered
            .extend(super::labels_after(first, self.team, &head));
        first.replace_database(Some(&file));
        second.resume_beside(first);
        self.restores.push(began..Instant::now());
        self.seen.held.extend(self.visitors.after_restore(first));
    }

    /// One relay and one workstation after another, while the rest go on working.
    fn upgrade(&mut self) {
        let upgrade_machine = |machine: &Workstation| {
            let draft = machine.binary.with_extension("new");
            std::os::unix::fs::symlink(binary("hive"), &draft).unwrap();
            fs::rename(draft, &machine.binary).unwrap();
            machine.command().arg("stop").run().ok();
            super::shorten_polls(machine);
            until("the new connector runs", || {
                machine.connector_pid().is_some()
            });
        };
        for (relay, machines) in self.relays.iter_mut().zip(self.team.machines.chunks(2)) {
            upgrade_machine(&machines[0]);
            relay.stop();
            relay.binary = binary("hive-relay");
            relay.resume();
            upgrade_machine(&machines[1]);
        }
        self.progress.is_upgraded.store(true, SeqCst);
    }

    /// What the revoked machines and their successors can read at the end.
    pub fn finish(&mut self) {
        self.seen
            .held
            .extend(self.visitors.holdings(&self.relays[0]));
        self.seen.readings.extend(self.visitors.readings());
    }
}

/// On every link, and until it has cost a reply, since machines append only now and then.
fn drop_replies(proxies: &[Proxy]) {
    let spoiled = || proxies.iter().map(Proxy::spoiled).sum::<usize>();
    let before = spoiled();
    let started = Instant::now();
    proxies
        .iter()
        .for_each(|proxy| proxy.set(Fault::DropAppendReplies));
    while spoiled() < before + 2 && started.elapsed() < Duration::from_secs(5) {
        sleep(Duration::from_millis(5));
    }
    proxies.iter().for_each(|proxy| proxy.set(Fault::None));
}
