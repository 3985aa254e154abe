//! Finds the agent that encloses a process, and whether it still runs.

use hive_protocol::names::WorkerId;
use nix::{errno::Errno, sys::signal::kill, unistd::Pid};

/// Programs that only stand between an agent and what it runs.
const WRAPPERS: [&str; 11] = ["sh", "bash", "dash", "zsh", "fish", "ash", "env", "timeout", "nice", "sudo", "hive"];
const AGENT_HOSTS: [&str; 4] = ["claude", "codex", "gemini", "cursor-agent"];
const DEEPEST: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Process {
    pub pid: i32,
    /// Tells it from a later process with the same pid; 0 where that is not known.
    pub started: i64,
}

#[derive(Debug, Clone)]
pub struct Ancestor {
    pub process: Process,
    name: String,
    parent: i32,
}

impl Process {
    pub fn is_running(self) -> bool {
        if cfg!(target_os = "linux") {
            describe(self.pid).is_some_and(|found| self.started == 0 || found.process == self)
        } else {
            self.pid > 0 && kill(Pid::from_raw(self.pid), None) != Err(Errno::ESRCH)
        }
    }

    /// The value that follows `option` on its command line.
    pub fn option(self, option: &str) -> Option<String> {
        let arguments = arguments(self.pid);
        arguments.iter().skip_while(|argument| *argument != option).nth(1).cloned()
    }
}

impl Ancestor {
    /// The host that it is, also when an interpreter runs it.
    pub fn known_host(&self) -> Option<&'static str> {
        let is_interpreter = ["node", "bun", "MainThread"].contains(&self.name.as_str());
        let words = if is_interpreter { arguments(self.process.pid) } else { vec![self.name.clone()] };
        AGENT_HOSTS.into_iter().find(|host| words.iter().take(3).any(|word| word.rsplit('/').next() == Some(host)))
    }

    /// The same for all of one agent's hooks, servers and commands, whatever its session is called.
    pub fn worker_id(&self) -> WorkerId {
        WorkerId::nearest(&format!("{}-{}", self.known_host().unwrap_or("agent"), self.process.pid))
    }
}

/// The processes above `pid`, nearest first.
pub fn ancestors(pid: i32) -> impl Iterator<Item = Ancestor> {
    std::iter::successors(describe(pid), |child| describe(child.parent)).skip(1).take(DEEPEST)
}

/// The program that started `pid` as its hook or server.
pub fn host_of(pid: i32) -> Option<Ancestor> {
    ancestors(pid).find(|ancestor| !WRAPPERS.contains(&ancestor.name.as_str()))
}

pub fn own_pid() -> i32 {
    std::process::id().cast_signed()
}

/// `None` for a process that has ended, even if nobody has collected it yet.
pub fn describe(pid: i32) -> Option<Ancestor> {
    if !cfg!(target_os = "linux") {
        let line = ps(pid, "ppid=,comm=")?;
        let (parent, program) = line.trim().split_once(' ')?;
        let name = program.trim().rsplit('/').next()?.trim_start_matches('-').to_owned();
        return Some(Ancestor { process: Process { pid, started: 0 }, name, parent: parent.parse().ok()? });
    }
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<&str> = rest.split(' ').collect();
    let process = Process { pid, started: fields.get(19)?.parse().ok()? };
    (fields[0] != "Z").then_some(Ancestor { process, name: name.into(), parent: fields[1].parse().ok()? })
}

fn arguments(pid: i32) -> Vec<String> {
    match std::fs::read_to_string(format!("/proc/{pid}/cmdline")) {
        Ok(line) => line.split('\0').map(str::to_owned).collect(),
        Err(_) => ps(pid, "args=").unwrap_or_default().split_whitespace().map(str::to_owned).collect(),
    }
}

fn ps(pid: i32, columns: &str) -> Option<String> {
    let output = std::process::Command::new("ps").args(["-o", columns, "-p", &pid.to_string()]).output().ok()?;
    String::from_utf8(output.stdout).ok()
}
