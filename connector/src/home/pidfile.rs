//! Keeps to one connector per home, and finds the one that runs.

use std::{
    fs::File,
    io::Write,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};

use super::Home;

const FILE: &str = "connector.lock";
/// A command that is only looking holds the lock for an instant.
const PATIENCE: Duration = Duration::from_millis(300);

/// The lock lasts until the file is dropped or the process dies, so it is never stale.
pub fn acquire(home: &Home) -> Result<File> {
    home.subfolder("")?;
    let (mut file, started) = (home.open(FILE)?, Instant::now());
    while file.try_lock().is_err() {
        if started.elapsed() > PATIENCE {
            let pid = running(home).map(|pid| format!(" (process {pid})")).unwrap_or_default();
            bail!("a connector is already running for {}{pid}; `hive stop` stops it", home.folder().display());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    file.set_len(0)?;
    file.write_all(format!("{}\n", std::process::id()).as_bytes())?;
    Ok(file)
}

/// The running connector's pid; 0 in the instant before it has written that down.
pub fn running(home: &Home) -> Option<i32> {
    let file = File::open(home.path(FILE)).ok()?;
    file.try_lock_shared()
        .is_err()
        .then(|| std::io::read_to_string(file).ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0))
}
