//! Keeps to one connector per home, and finds the one that runs.

use std::{
    fs::{self, File},
    io::Write,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};

use super::Home;
use crate::platform::{
    files::ARE_LOCKS_MANDATORY,
    machine::PID_NAMESPACE,
    process::{self, Process},
};

pub const FILE: &str = "connector.lock";
/// Says which process holds the lock.
pub const RECORD: &str = if ARE_LOCKS_MANDATORY {
    "connector.pid"
} else {
    FILE
};
const STOP_REQUEST: &str = "stop\n";
/// A command that is only looking holds the lock for an instant.
const TIMEOUT: Duration = Duration::from_millis(300);

/// The lock lasts until the file is dropped or the process dies, so it is never stale.
pub fn acquire(home: &Home) -> Result<File> {
    home.subfolder("")?;
    let file = home.open(FILE)?;
    let started = Instant::now();
    while file.try_lock().is_err() {
        if started.elapsed() > TIMEOUT {
            let pid = running(home)
                .map(|connector| format!(" (process {})", connector.pid))
                .unwrap_or_default();
            bail!(
                "a connector is already running for {}{pid}; `hive stop` stops it",
                home.folder().display()
            );
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let pid = process::own_pid();
    let started = process::describe(pid).map_or(0, |own| own.process.started);
    fs::write(
        home.path(RECORD),
        format!("{pid}\n{}\n{started}\n", *PID_NAMESPACE),
    )?;
    Ok(file)
}

/// The running connector. Its pid is 0 in the instant before it has written that down.
pub fn running(home: &Home) -> Option<Process> {
    let file = File::open(home.path(FILE)).ok()?;
    file.try_lock_shared().err()?;
    let text = fs::read_to_string(home.path(RECORD)).unwrap_or_default();
    let mut lines = text.lines();
    let pid = lines.next().and_then(|line| line.parse().ok()).unwrap_or(0);
    let namespace = lines
        .next()
        .and_then(|line| line.parse().ok())
        .unwrap_or(*PID_NAMESPACE);
    let started = lines.next().and_then(|line| line.parse().ok()).unwrap_or(0);
    Some(Process {
        pid,
        started,
        namespace,
    })
}

/// For a connector that no signal reaches: on Windows, or in another container.
pub fn request_stop(home: &Home) -> Result<()> {
    Ok(home.open(RECORD)?.write_all(STOP_REQUEST.as_bytes())?)
}

pub fn is_stop_requested(home: &Home) -> bool {
    fs::read_to_string(home.path(RECORD)).is_ok_and(|text| text.ends_with(STOP_REQUEST))
}
