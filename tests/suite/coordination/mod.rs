//! Presence, leases, questions, tasks, handoffs and notes.

mod changes;
mod handoffs;
mod leases;
mod notes;
mod notifications;
mod presence;
mod questions;
mod queue_faults;
mod tasks;

use std::{sync::Barrier, thread};

use hive_tests::{Machine, Relay};

/// Has 50 workers on 5 machines and 2 relays act at the same moment, and returns what each got.
fn race<T: Send>(relays: [&Relay; 2], act: impl Fn(&Machine, usize) -> T + Sync) -> Vec<T> {
    let machines: Vec<_> = (0..5)
        .map(|n| relays[0].machine(&format!("racer-{n}")))
        .collect();
    let start = &Barrier::new(50);
    let act = &act;
    thread::scope(|scope| {
        let contend = |n: usize| {
            let machine = machines[n % 5].via(&relays[n % 2].url);
            scope.spawn(move || {
                start.wait();
                act(&machine, n)
            })
        };
        let contenders: Vec<_> = (0..50).map(contend).collect();
        contenders
            .into_iter()
            .map(|contender| contender.join().unwrap())
            .collect()
    })
}
