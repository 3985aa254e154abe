//! Starts and stops the background connector.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use super::{Home, pidfile, wakeup::Wakeup};
use crate::platform::{process, program, signals};

pub const LOG_FILE: &str = "connector.log";
const LOG_BYTES: u64 = 8 * 1024 * 1024;

/// Starts it unless it runs, with these further variables and without waiting for it. Returns
/// whether it had to.
pub fn start(home: &Home, environment: Vec<(String, String)>) -> Result<bool> {
    if pidfile::running(home).is_some() {
        return Ok(false);
    }
    let log = home.open(LOG_FILE)?;
    let mut connector = Command::new(program::own()?);
    connector
        .args(["connect", "--detached"])
        .envs(environment)
        .env("HIVE_HOME", home.folder())
        .current_dir("/");
    // These are one command's business, and the connector serves them all.
    [
        "HIVE_VAULT",
        "HIVE_AS",
        "HIVE_ROLE",
        "GIT_DIR",
        "GIT_INDEX_FILE",
        "GIT_WORK_TREE",
    ]
    .iter()
    .for_each(|name| _ = connector.env_remove(name));
    program::start_in_background(&mut connector, Some(log))
        .context("cannot start the connector")?;
    Ok(true)
}

/// Starts it unless it runs, and gives it a moment to come up.
pub fn start_and_wait(home: &Home) -> Result<()> {
    if start(home, Vec::new())? {
        wait(Duration::from_secs(3), || {
            pidfile::running(home).is_some_and(|it| it.pid > 0 && it.is_running())
        });
    }
    Ok(())
}

/// Stops it, unless it is this process.
pub fn stop_other(home: &Home) -> Result<()> {
    if pidfile::running(home).is_some_and(|it| it.is_visible() && it.pid == process::own_pid()) {
        Ok(())
    } else {
        stop(home).map(drop)
    }
}

/// Returns whether one was running.
pub fn stop(home: &Home) -> Result<bool> {
    wait(Duration::from_secs(2), || {
        pidfile::running(home).is_none_or(|connector| connector.pid > 0)
    });
    let Some(connector) = pidfile::running(home).filter(|connector| connector.pid > 0) else {
        return Ok(false);
    };
    let ends = || {
        wait(Duration::from_secs(10), || {
            pidfile::running(home) != Some(connector)
        })
    };
    // The file holds the last connector's pid until a new one has written its own.
    let is_in_reach = connector.is_visible() && connector.is_running();
    if !(is_in_reach && signals::ask_to_stop(connector.pid)) {
        pidfile::request_stop(home)?;
        Wakeup::Connector.notify(home);
    }
    if is_in_reach && !ends() {
        connector.kill();
    }
    ensure!(
        ends(),
        "the connector (process {}) does not stop; it may belong to another user or container",
        connector.pid
    );
    Ok(true)
}

fn wait(timeout: Duration, holds: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !holds() && started.elapsed() < timeout {
        std::thread::sleep(Duration::from_millis(2));
    }
    holds()
}

/// Keeps one older log. The file is copied and emptied because it is the connector's standard
/// error.
pub fn trim_log(home: &Home) {
    let path = home.path(LOG_FILE);
    if path.metadata().is_ok_and(|log| log.len() > LOG_BYTES) {
        std::fs::copy(&path, path.with_added_extension("old")).ok();
        std::fs::File::create(path).ok();
    }
}
