//! Hosting a relay and installing a workstation. The ignored tests need more programs, and
//! .ci/proxies runs them.

mod admin;
mod advice;
mod authority;
mod database;
mod doctor;
mod housekeeping;
mod other_databases;
mod people;
mod proxies;
mod redaction;
mod revocation;
mod telemetry;
mod tls;
mod workstation;

use std::{
    io::{BufRead, BufReader},
    process::Command,
};

use hive_tests::{Api, Machine, Ran, Run, Workstation, until};
use reqwest::Method;

fn curl(arguments: &[&str]) -> Ran {
    Command::new("curl")
        .args([
            "--disable",
            "--silent",
            "--show-error",
            "--fail",
            "--noproxy",
            "*",
        ])
        .args(arguments)
        .run()
}

/// The value of one series, written as the relay writes it.
fn metric(admin: &Api, series: &str) -> Option<f64> {
    admin
        .get("/metrics")
        .text
        .lines()
        .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

fn wait_for_open_reads(admin: &Api, count: u8) {
    until("the reads are open", || {
        metric(admin, "hive_open_reads") == Some(count.into())
    });
}

/// The lines of the vault's event stream, from its start.
fn events(reader: &Machine) -> impl Iterator<Item = String> + use<> {
    let response = reader
        .request(Method::GET, &reader.path("events?after=0"))
        .send()
        .unwrap();
    BufReader::new(response.error_for_status().unwrap())
        .lines()
        .map(Result::unwrap)
}

#[track_caller]
fn assert_entries_cross(workstation: &Workstation, other: &Machine, text: &str) {
    let there = format!("{text}, there");
    let back = format!("{text}, back");
    other.say(&there);
    assert_eq!(workstation.receive("reader", 1), [there]);
    workstation.hive(&["send", "--as", "reader", &back]).ok();
    workstation.settle();
    assert_eq!(hive_tests::texts(&other.log(), "body").last(), Some(&back));
}
