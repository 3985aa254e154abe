//! Compares what was sent with what was read. It knows nothing of how Hive works.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    time::Instant,
};

#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    pub lost: usize,
    /// Not read by a worker on its sender's own machine.
    pub missed_by_neighbours: usize,
    /// Read or stored again, or read by somebody that it was not for.
    pub repeated: usize,
    pub out_of_order: usize,
    /// Read with another text.
    pub altered: usize,
    /// Private entries that a third machine holds.
    pub leaked: usize,
    pub overlapping_leases: usize,
    /// Entries with no notice that needed one, and notices beyond those needed.
    pub wrong_notices: usize,
    /// How far the relay's friction total is from the lines written.
    pub miscounted: u64,
    /// Tasks that were given out twice, that the relay lacks or has twice, or that it does not know
    /// to be done.
    pub wrong_tasks: usize,
    pub damaged_files: usize,
    pub unanswered: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Worker {
    pub machine: String,
    pub name: &'static str,
}

#[derive(Clone)]
pub struct Sent {
    /// Its first word is its label, which no other entry has.
    pub text: String,
    pub sender: Worker,
    /// Empty if it is for nobody, and then its sender is due a notice.
    pub readers: Vec<Worker>,
    /// Directed entries may overtake broadcasts.
    pub is_directed: bool,
    /// The only other machine that may hold it.
    pub private_to: Option<String>,
}

pub struct Reading {
    pub reader: Worker,
    pub texts: Vec<String>,
    /// False for one that is given a digest of older broadcasts, and reads those later.
    pub reads_broadcasts_in_order: bool,
}

/// Tasks and handoffs, by their labels.
#[derive(Default)]
pub struct WorkSeen {
    pub added: Vec<String>,
    pub taken: Vec<String>,
    pub finished: Vec<String>,
    /// Each task on the relay at the end, and its state.
    pub listed: Vec<(String, String)>,
    pub damaged: usize,
    pub unanswered: usize,
}

#[derive(Default)]
pub struct Observations {
    pub work: WorkSeen,
    /// Each sender's entries are in the order in which it sent them.
    pub sent: Vec<Sent>,
    pub readings: Vec<Reading>,
    /// The labels in the relay's log.
    pub log: Vec<String>,
    /// The labels that a restore lost, and that came back in another order.
    pub renumbered: HashSet<String>,
    /// A machine, and a label that it holds or could fetch.
    pub held: Vec<(String, String)>,
    /// The label of the entry that each notice was about.
    pub notices: Vec<String>,
    /// The times for which workers believed that they held one and the same lease.
    pub leases: Vec<Range<Instant>>,
    pub friction_written: u64,
    pub friction_counted: u64,
}

pub fn label(text: &str) -> &str {
    text.split_whitespace().next().unwrap_or_default()
}

pub fn check(seen: &Observations) -> Findings {
    let sent: Numbered = seen
        .sent
        .iter()
        .enumerate()
        .map(|(number, it)| (label(&it.text), (number, it)))
        .collect();
    let mut places: HashMap<&str, usize> = seen.log.iter().map(String::as_str).zip(0..).collect();
    let stored_again = seen.log.len() - places.len();
    places.retain(|label, _| !seen.renumbered.contains(*label));
    let is_leak = |(machine, label): &&(String, String)| {
        sent.get(label.as_str()).is_some_and(|(_, it)| {
            it.private_to
                .as_ref()
                .is_some_and(|to| to != machine && it.sender.machine != *machine)
        })
    };
    let mut findings = Findings {
        repeated: stored_again,
        leaked: seen.held.iter().filter(is_leak).count(),
        overlapping_leases: overlaps(seen.leases.clone()),
        wrong_notices: wrong_notices(seen),
        miscounted: seen.friction_written.abs_diff(seen.friction_counted),
        wrong_tasks: wrong_tasks(&seen.work),
        damaged_files: seen.work.damaged,
        unanswered: seen.work.unanswered,
        ..Findings::default()
    };
    let mut read = HashSet::new();
    for reading in &seen.readings {
        check_reading(reading, &sent, &places, &mut read, &mut findings);
    }
    for entry in &seen.sent {
        for reader in entry
            .readers
            .iter()
            .filter(|it| !read.contains(&(*it, label(&entry.text))))
        {
            report("not read", &entry.text, reader);
            if reader.machine == entry.sender.machine {
                findings.missed_by_neighbours += 1;
            } else {
                findings.lost += 1;
            }
        }
    }
    findings
}

type Numbered<'a> = HashMap<&'a str, (usize, &'a Sent)>;

fn check_reading<'a>(
    reading: &'a Reading,
    sent: &Numbered,
    places: &HashMap<&str, usize>,
    read: &mut HashSet<(&'a Worker, &'a str)>,
    findings: &mut Findings,
) {
    let reader = &reading.reader;
    let mut last_of_sender = HashMap::new();
    let mut last_in_log = HashMap::new();
    for text in &reading.texts {
        let label = label(text);
        let due = sent
            .get(label)
            .filter(|(_, it)| it.readers.contains(reader));
        let Some((number, entry)) = due.filter(|_| read.insert((reader, label))) else {
            report("not due", text, reader);
            findings.repeated += 1;
            continue;
        };
        findings.altered += usize::from(*text != entry.text);
        let overtook_own =
            last_of_sender.insert((&entry.sender, entry.is_directed), number) > Some(number);
        // A neighbour is given an entry at once, ahead of its place in the log.
        let place = places
            .get(label)
            .filter(|_| entry.sender.machine != reader.machine);
        let overtook_other =
            place.is_some_and(|place| last_in_log.insert(entry.is_directed, place) > Some(place));
        if (overtook_own || overtook_other)
            && (entry.is_directed || reading.reads_broadcasts_in_order)
        {
            report("late", text, reader);
            findings.out_of_order += 1;
        }
    }
}

fn overlaps(mut leases: Vec<Range<Instant>>) -> usize {
    leases.retain(|lease| !lease.is_empty());
    leases.sort_by_key(|lease| lease.start);
    leases
        .windows(2)
        .filter(|pair| pair[1].start < pair[0].end)
        .count()
}

fn wrong_tasks(work: &WorkSeen) -> usize {
    let states: HashMap<_, _> = work.listed.iter().cloned().collect();
    let mut taken = HashSet::new();
    let taken_again = work.taken.iter().filter(|label| !taken.insert(*label));
    let missing = work
        .added
        .iter()
        .filter(|label| !states.contains_key(*label));
    let undone = work
        .finished
        .iter()
        .filter(|label| states.get(*label).is_none_or(|it| it != "done"));
    let wrong = taken_again.chain(missing).chain(undone);
    let wrong = wrong.inspect(|label| println!("{label} is {:?}", states.get(*label)));
    wrong.count() + work.listed.len() - states.len()
}

fn wrong_notices(seen: &Observations) -> usize {
    let undelivered = seen.sent.iter().filter(|it| it.readers.is_empty());
    let mut balance: HashMap<&str, isize> = undelivered.map(|it| (label(&it.text), -1)).collect();
    seen.notices
        .iter()
        .for_each(|label| *balance.entry(label).or_default() += 1);
    balance.retain(|_, surplus| *surplus != 0);
    balance
        .iter()
        .take(5)
        .for_each(|(label, surplus)| println!("{surplus:+} notices for {label}"));
    balance.values().map(|surplus| surplus.unsigned_abs()).sum()
}

/// The first few findings of a run are printed, to start a search from.
fn report(finding: &str, text: &str, reader: &Worker) {
    thread_local!(static COUNT: std::cell::Cell<u32> = const { std::cell::Cell::new(0) });
    if COUNT.replace(COUNT.get() + 1) < 12 {
        println!(
            "{finding}: {text:.120} for {}/{}",
            reader.machine, reader.name
        );
    }
}

#[test]
fn it_tells_each_kind_of_fault_apart() {
    let worker = |machine: &str| Worker {
        machine: machine.into(),
        name: "w",
    };
    let words = |texts: &str| {
        texts
            .split_terminator(',')
            .map(String::from)
            .collect::<Vec<_>>()
    };
    let entry = |text: &str| Sent {
        text: text.into(),
        sender: worker(&text[..1]),
        readers: Vec::from_iter((text != "a3").then(|| worker("c"))),
        is_directed: true,
        private_to: (text == "a1").then(|| "c".into()),
    };
    let findings = |read: &str, change: fn(&mut Observations)| {
        let mut seen = Observations {
            sent: ["a1", "a2", "a3", "b1", "c1"].map(entry).into(),
            readings: vec![Reading {
                reader: worker("c"),
                texts: words(read),
                reads_broadcasts_in_order: true,
            }],
            log: words("a1,b1,a2,a3,c1"),
            held: vec![
                ("a".into(), "a1".into()),
                ("c".into(), "a1".into()),
                ("b".into(), "a2".into()),
            ],
            notices: words("a3"),
            ..Observations::default()
        };
        change(&mut seen);
        check(&seen)
    };
    let none = Findings::default;
    let whole = "c1,a1,b1,a2";
    assert_eq!(findings(whole, |_| {}), none());
    assert_eq!(findings("c1,a1,a2", |_| {}), Findings { lost: 1, ..none() });
    assert_eq!(
        findings("a1,b1,a2", |_| {}),
        Findings {
            missed_by_neighbours: 1,
            ..none()
        }
    );
    assert_eq!(
        findings("c1,a1,b1,a1,a2,a3", |_| {}),
        Findings {
            repeated: 2,
            ..none()
        }
    );
    assert_eq!(
        findings("c1,a1,a2,b1", |_| {}),
        Findings {
            out_of_order: 1,
            ..none()
        }
    );
    assert_eq!(
        findings("c1,a1,a2,b1", |it| _ = it.renumbered.insert("b1".into())),
        none()
    );
    assert_eq!(
        findings("c1,a1 x,b1,a2", |_| {}),
        Findings {
            altered: 1,
            ..none()
        }
    );
    assert_eq!(
        findings(whole, |it| it.held.push(("b".into(), "a1".into()))),
        Findings {
            leaked: 1,
            ..none()
        }
    );
    assert_eq!(
        findings(whole, |it| it.notices = vec!["a2".into()]),
        Findings {
            wrong_notices: 2,
            ..none()
        }
    );
    assert_eq!(
        findings(whole, |it| it.friction_counted = 2),
        Findings {
            miscounted: 2,
            ..none()
        }
    );
    let work = WorkSeen {
        added: words("a,b,c,lost"),
        taken: words("a,b,a"),
        finished: words("a,b"),
        listed: [("a", "done"), ("b", "open"), ("c", "open"), ("c", "open")]
            .map(|(label, state)| (label.into(), state.into()))
            .into(),
        ..WorkSeen::default()
    };
    assert_eq!(wrong_tasks(&work), 4);
    let at = |seconds| std::time::Duration::from_secs(seconds);
    let start = Instant::now();
    assert_eq!(
        overlaps(
            [(0, 2), (2, 4), (3, 5)]
                .map(|(from, to)| start + at(from)..start + at(to))
                .into()
        ),
        1
    );
}
