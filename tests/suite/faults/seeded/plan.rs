//! What the senders of a fault run send, to whom, and how fast.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use rand::{RngExt, rngs::StdRng};

use super::checker::{Sent, Worker};

pub const MACHINES: usize = 4;
/// Each machine has these readers, with these roles.
pub const BUS_AGENT: &str = "agent";
pub const PERSON: &str = "person";
pub const HOOKED: &str = "hooked";
const READERS: [(&str, &str); 3] = [
    (BUS_AGENT, "reviewer"),
    (PERSON, "reviewer"),
    (HOOKED, "oracle"),
];
/// Senders wait while this many reads are outstanding.
const MAX_AHEAD: usize = 3_000;

/// What all senders and readers share.
#[derive(Default)]
pub struct Progress {
    pub sent: Mutex<Vec<Sent>>,
    /// How many entries may have been sent by now. It rises with each fault.
    pub allowed: AtomicUsize,
    pub begun: AtomicUsize,
    /// Reads and notices.
    pub due: AtomicUsize,
    pub done: AtomicUsize,
    /// No part of a release is running, which would get roles in capitals and odd `data` wrong.
    pub is_upgraded: AtomicBool,
    pub are_faults_over: AtomicBool,
    pub is_over: AtomicBool,
}

impl Progress {
    /// How many of the `wanted` entries may be sent now.
    pub fn take(&self, wanted: usize) -> usize {
        if self.due.load(SeqCst) > self.done.load(SeqCst) + MAX_AHEAD {
            return 0;
        }
        let allowed = self.allowed.load(SeqCst);
        let raise = |begun: usize| Some(allowed.min(begun + wanted).max(begun));
        let before = self.begun.fetch_update(SeqCst, SeqCst, raise).unwrap();
        allowed.saturating_sub(before).min(wanted)
    }

    pub fn record(&self, entry: Sent) {
        self.due.fetch_add(entry.readers.len().max(1), SeqCst);
        self.sent.lock().unwrap().push(entry);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Small,
    /// Only for the person, since the bus and hooks show a preview.
    Large,
}

pub struct Draft {
    pub text: String,
    pub to: Option<String>,
    pub is_private: bool,
    /// Short for an entry that nobody will read, so that its notice comes within the run.
    pub ttl_seconds: Option<u32>,
}

pub struct Sender<'a> {
    worker: Worker,
    progress: &'a Progress,
    random: StdRng,
    count: usize,
}

impl<'a> Sender<'a> {
    pub fn new(worker: Worker, progress: &'a Progress, random: StdRng) -> Self {
        Self {
            worker,
            progress,
            random,
            count: 0,
        }
    }

    /// The next entry, which the caller must send.
    pub fn draft(&mut self, size: Size) -> Draft {
        let machine = format!("m{}", self.random.random_range(0..MACHINES));
        let spellings = if self.progress.is_upgraded.load(SeqCst) {
            3
        } else {
            1
        };
        let reviewer = ["reviewer", "Reviewer", "REVIEWER"][self.random.random_range(0..spellings)];
        let (to, is_private) = match self.random.random_range(0..200) {
            share if size == Size::Large => (Some(format!("@{machine}/{PERSON}")), share < 100),
            0..8 => (None, false),
            8..12 => (Some(format!("@*/{reviewer}")), false),
            12..32 => (Some(format!("@{machine}/{reviewer}")), false),
            32..36 => (Some(format!("@{machine}/oracle")), false),
            // Only the agent on the bus looks for its notices.
            36 if self.worker.name == BUS_AGENT => (Some(format!("@{machine}/nobody")), false),
            share => (Some(format!("@{machine}/{PERSON}")), share >= 150),
        };
        self.draft_for(to, is_private, size)
    }

    pub fn draft_for(&mut self, to: Option<String>, is_private: bool, size: Size) -> Draft {
        self.count += 1;
        let Worker { machine, name } = &self.worker;
        let mut text = format!("{machine}-{name}-{} größe", self.count);
        if size == Size::Large {
            text += &"\n\t\"quoted\" \\ 日本語".repeat(self.random.random_range(100..2_900));
        }
        let place = to.as_deref().and_then(|to| to[1..].split_once('/'));
        let readers = readers_at(place)
            .filter(|reader| *reader != self.worker)
            .collect::<Vec<_>>();
        let ttl_seconds = readers.is_empty().then_some(2);
        self.progress.record(Sent {
            text: text.clone(),
            sender: self.worker.clone(),
            readers,
            is_directed: to.is_some(),
            private_to: place
                .filter(|_| is_private)
                .map(|(machine, _)| machine.into()),
        });
        Draft {
            text,
            to,
            is_private,
            ttl_seconds,
        }
    }
}

/// `place` is the two parts of an address, and absent for a broadcast.
fn readers_at(place: Option<(&str, &str)>) -> impl Iterator<Item = Worker> {
    let everyone =
        (0..MACHINES).flat_map(|index| READERS.map(|reader| (format!("m{index}"), reader)));
    let is_meant = move |(own, (id, role)): &(String, (&str, &str))| {
        place.is_none_or(|(machine, name)| {
            (machine == "*" || machine == own) && (name == *id || name.eq_ignore_ascii_case(role))
        })
    };
    everyone
        .filter(is_meant)
        .map(|(machine, (name, _))| Worker { machine, name })
}
