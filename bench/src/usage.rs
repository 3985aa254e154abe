//! What processes have used, as /proc tells it.

use std::{fs, time::Duration};

use anyhow::{Context, Result};
use nix::unistd::Pid;

/// The unit of /proc/PID/stat on every Linux architecture in use.
const TICK: Duration = Duration::from_millis(10);

struct Stat {
    pid: Pid,
    parent: Pid,
    /// User and system time, with that of the children it has reaped.
    cpu: Duration,
}

fn stat(pid: Pid) -> Option<Stat> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<&str> = text.rsplit_once(") ")?.1.split(' ').collect();
    let ticks = fields
        .get(11..15)?
        .iter()
        .map(|field| field.parse::<u32>().ok())
        .sum::<Option<u32>>()?;
    Some(Stat {
        pid,
        parent: Pid::from_raw(fields[1].parse().ok()?),
        cpu: TICK * ticks,
    })
}

pub fn cpu(pid: Pid) -> Result<Duration> {
    Ok(stat(pid)
        .with_context(|| format!("process {pid} has gone"))?
        .cpu)
}

/// Postgres works in many single-threaded children, each too briefly to be counted in ticks.
pub fn cpu_with_children(pid: Pid) -> Result<Duration> {
    let all = fs::read_dir("/proc")?.filter_map(|entry| {
        stat(Pid::from_raw(
            entry.ok()?.file_name().to_str()?.parse().ok()?,
        ))
    });
    let exact = |child: Stat| {
        let text = fs::read_to_string(format!("/proc/{}/schedstat", child.pid)).unwrap_or_default();
        text.split(' ')
            .next()
            .and_then(|nanos| nanos.parse().ok())
            .map_or(child.cpu, Duration::from_nanos)
    };
    Ok(all
        .filter(|other| other.parent == pid)
        .map(exact)
        .sum::<Duration>()
        + cpu(pid)?)
}

/// The most resident memory that it has ever had.
pub fn peak_megabytes(pid: Pid) -> Result<f64> {
    megabytes(pid, "VmHWM")
}

pub fn resident_megabytes(pid: Pid) -> Result<f64> {
    megabytes(pid, "VmRSS")
}

/// The resident memory that is not a copy of a file, such as the program's own.
pub fn private_megabytes(pid: Pid) -> Result<f64> {
    megabytes(pid, "RssAnon")
}

fn megabytes(pid: Pid, name: &str) -> Result<f64> {
    let kibibytes = field(&format!("/proc/{pid}/status"), name)?;
    Ok(kibibytes.trim_end_matches(" kB").parse::<f64>()? * 1024.0 / 1e6)
}

/// One value from a file of `name: value` lines.
pub fn field(path: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let value = text
        .lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(found, _)| found.trim() == name);
    Ok(value
        .with_context(|| format!("{path} has no {name}"))?
        .1
        .trim()
        .into())
}
