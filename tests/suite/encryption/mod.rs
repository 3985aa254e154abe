//! Encrypted, signed vaults.

mod dishonest_entries;
mod dishonest_members;
mod dishonest_work;
mod everyday;
mod members;
mod restores;

use hive_tests::{DishonestRelay, Relay, Workstation, texts};

fn encrypted_relay() -> Relay {
    Relay::builder().encrypted(true).start()
}

fn members(machine: &Workstation) -> Vec<String> {
    let mut names = texts(&machine.json(&["vault", "members"])["members"], "name");
    names.sort();
    names
}

/// How often the connector's log has these words.
fn reports(machine: &Workstation, words: &str) -> usize {
    machine.connector_log().matches(words).count()
}

/// An honest member, and one that reaches the relay through a liar. The machines are dropped first.
struct Scene {
    laptop: Workstation,
    victim: Workstation,
    liar: DishonestRelay,
    relay: Relay,
}

impl Scene {
    fn start() -> Self {
        let relay = encrypted_relay();
        let laptop = Workstation::joined(&relay, "laptop");
        let liar = DishonestRelay::before(&relay);
        let victim = Workstation::new("victim").join_invited(&laptop, &relay, &liar.url);
        victim.inbox("dev");
        Self {
            laptop,
            victim,
            liar,
            relay,
        }
    }

    /// Asserts that the victim's agent gets a later entry, and nothing before it.
    #[track_caller]
    fn only_later_entries_arrive(&self) {
        self.laptop
            .hive(&["send", "--to", "@victim/dev", "later"])
            .ok();
        assert_eq!(self.victim.receive("dev", 1), ["later"]);
        self.victim.settle();
        assert_eq!(texts(&self.victim.inbox("dev"), "body"), [""; 0]);
    }
}
