//! What a killed relay or Postgres leaves behind.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::bail;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

const PID_FILE: &str = "postmaster.pid";

pub struct PidFile {
    pub pid: Pid,
    pub ready: bool,
}

impl PidFile {
    pub fn read(cluster: &Path) -> Option<Self> {
        let text = fs::read_to_string(cluster.join(PID_FILE)).ok()?;
        let pid = text.lines().next()?.trim().parse().ok().filter(|pid| *pid > 1)?;
        Some(Self {
            pid: Pid::from_raw(pid),
            ready: text.lines().nth(7).is_some_and(|status| status.trim() == "ready"),
        })
    }
}

/// Stops a server that has outlived its relay. The caller holds the data folder's lock.
pub async fn clear(cluster: &Path) -> anyhow::Result<()> {
    let Some(PidFile { pid, .. }) = PidFile::read(cluster) else { return Ok(()) };
    let deadline = Instant::now() + Duration::from_secs(60);
    if serves(pid, cluster) {
        kill(pid, Signal::SIGINT).ok();
    }
    while serves(pid, cluster) || any_process_serves(cluster) {
        if Instant::now() > deadline {
            bail!(
                "an earlier Postgres (process {pid}) is still using {}; stop it and start the relay again",
                cluster.display()
            );
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    // Postgres takes a zombie, or a stranger that was given the same pid, for a running server.
    for name in [PID_FILE, &format!(".s.PGSQL.{}.lock", super::PORT)] {
        fs::remove_file(cluster.join(name)).ok();
    }
    Ok(())
}

/// Whether `pid` is one of this cluster's processes, all of which work in its folder.
fn serves(pid: Pid, cluster: &Path) -> bool {
    if !cfg!(target_os = "linux") {
        let name = std::process::Command::new("ps").args(["-o", "comm=", "-p", &pid.to_string()]).output();
        return name.is_ok_and(|name| String::from_utf8_lossy(&name.stdout).contains("postgres"));
    }
    let Ok(stat) = fs::read_to_string(format!("/proc/{pid}/stat")) else { return false };
    if !stat.contains("(postgres) ") || stat.contains("(postgres) Z") {
        return false;
    }
    match fs::read_link(format!("/proc/{pid}/cwd")) {
        Ok(folder) => folder == cluster,
        // In a container even root may not look, and then the pid file is the only evidence.
        Err(_) => PidFile::read(cluster).is_some_and(|file| file.pid == pid) && kill(pid, None).is_ok(),
    }
}

/// Backends outlive a killed postmaster for a moment.
fn any_process_serves(cluster: &Path) -> bool {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    processes
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .any(|pid| serves(Pid::from_raw(pid), cluster))
}
