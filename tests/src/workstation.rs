//! A machine with its own home, checkout, local bus and `hive`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Bus, Ran, Relay, Run, VAULT, binary, process::isolated, scratch, texts, until};

pub struct Workstation {
    pub name: String,
    pub home: PathBuf,
    /// `HIVE_HOME`.
    pub state: PathBuf,
    pub checkout: PathBuf,
    pub bus: Bus,
    /// The `hive` that it runs.
    pub binary: PathBuf,
    /// Set for every command, and so for the connector.
    pub env: Vec<(String, String)>,
    _folder: TempDir,
}

#[track_caller]
pub fn git(folder: &Path, arguments: &[&str]) -> String {
    isolated("git", Path::new("/nonexistent"))
        .current_dir(folder)
        .args(arguments)
        .run()
        .ok()
        .trim()
        .into()
}

impl Workstation {
    /// Not enrolled yet. Its checkout has one commit.
    pub fn new(name: &str) -> Self {
        let folder = scratch();
        let home = folder.path().join(name);
        let checkout = home.join("src/payments");
        fs::create_dir_all(&checkout).unwrap();
        git(&checkout, &["init", "--quiet", "--initial-branch=main"]);
        git(
            &checkout,
            &["commit", "--quiet", "--allow-empty", "--message=Start"],
        );
        let bus = Bus::at(home.join(".local/share/lean-ctx"));
        Self {
            name: name.into(),
            state: home.join("hive"),
            home,
            checkout,
            bus,
            binary: binary("hive"),
            env: Vec::new(),
            _folder: folder,
        }
    }

    /// Enrolled in [`VAULT`], linked, and with its connector running.
    pub fn joined(relay: &Relay, name: &str) -> Self {
        Self::joined_via(relay, &relay.url, name)
    }

    pub fn joined_via(relay: &Relay, url: &str, name: &str) -> Self {
        Self::new(name).join(relay, url)
    }

    /// For one that has been given another clock, disk or binary first.
    pub fn join(self, relay: &Relay, url: &str) -> Self {
        let enrolment = [url, &relay.invite(VAULT, &[]), "--name", &self.name];
        match relay.recovery_key.as_ref().map(|key| (key, key.get())) {
            None => _ = self.hive(&[&["join"], &enrolment[..]].concat()).ok(),
            Some((_, Some(key))) => {
                _ = self
                    .hive(&[&["vault", "recover"], &enrolment[..], &[key]].concat())
                    .ok()
            }
            Some((key, None)) => {
                let joined = self.json(&[&["join", "--encrypt"], &enrolment[..]].concat());
                key.set(joined["recovery_key"].as_str().unwrap().into())
                    .unwrap();
            }
        }
        self
    }

    pub fn join_with_code(&self, url: &str, code: &str) -> Ran {
        self.hive(&["join", url, code, "--name", &self.name])
    }

    /// Any program, run in the checkout as this workstation's user.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = isolated(program, &self.home);
        command
            .current_dir(&self.checkout)
            .env("HIVE_HOME", &self.state)
            .envs(self.env.iter().cloned());
        command
    }

    pub fn command(&self) -> Command {
        self.program(&self.binary)
    }

    pub fn hive(&self, arguments: &[&str]) -> Ran {
        self.command().args(arguments).run()
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        self.command().arg("--json").args(arguments).run().json()
    }

    /// The id of what a command makes or takes.
    #[track_caller]
    pub fn id(&self, arguments: &[&str]) -> String {
        self.json(arguments)["id"].as_str().unwrap().into()
    }

    /// One page of a worker's entries, which become read.
    #[track_caller]
    pub fn inbox(&self, worker: &str) -> Value {
        self.json(&["inbox", "--as", worker])["entries"].take()
    }

    /// Reads as `worker` until at least `count` entries have come, and returns their bodies.
    #[track_caller]
    pub fn receive(&self, worker: &str, count: usize) -> Vec<String> {
        let mut bodies = Vec::new();
        until(
            &format!("{worker} on {} has {count} entries", self.name),
            || {
                bodies.extend(texts(
                    &self.json(&["inbox", "--as", worker, "--wait", "2s"])["entries"],
                    "body",
                ));
                bodies.len() >= count
            },
        );
        bodies
    }

    /// Waits until this machine has sent all it has and holds all that the relay has.
    #[track_caller]
    pub fn settle(&self) {
        self.hive(&["flush", "--timeout", "90s"]).ok();
        let from_the_relay = |listing: &Value| listing["caveat"].is_null();
        let head = crate::eventually("the relay answers", || {
            Some(self.json(&["log", "--limit", "1"])).filter(from_the_relay)?["head"].as_u64()
        });
        until("the connector has caught up", || {
            self.json(&["status"])["vaults"][0]["fetched_seq"]
                .as_u64()
                .unwrap()
                >= head
        });
    }

    /// Stops the connector and keeps later commands from starting it.
    pub fn stop(&mut self) {
        self.env.push(("HIVE_NO_AUTOSTART".into(), "1".into()));
        self.hive(&["stop"]).ok();
    }

    pub fn resume(&mut self) {
        self.env.retain(|(name, _)| name != "HIVE_NO_AUTOSTART");
        until("the connector runs", || self.connector_pid().is_some());
    }

    /// Asking starts the connector, unless it was stopped with `stop`.
    pub fn connector_pid(&self) -> Option<Pid> {
        self.json(&["status"])["connector"]["pid"]
            .as_i64()
            .map(|pid| Pid::from_raw(pid as i32))
    }

    pub fn kill_connector(&self) {
        self.connector_pid()
            .into_iter()
            .for_each(|pid| _ = kill(pid, Signal::SIGKILL));
    }

    /// Waits until `hive status` lists a problem that mentions `expected`, and returns it.
    #[track_caller]
    pub fn wait_for_problem(&self, expected: &str) -> String {
        crate::eventually(&format!("status mentions {expected:?}"), || {
            self.problems()
                .into_iter()
                .find(|problem| problem.contains(expected))
        })
    }

    pub fn problems(&self) -> Vec<String> {
        texts(&self.json(&["status"])["problems"], "message")
    }

    pub fn connector_log(&self) -> String {
        fs::read_to_string(self.state.join("connector.log")).unwrap_or_default()
    }
}

impl Drop for Workstation {
    fn drop(&mut self) {
        self.command().current_dir("/").arg("stop").run();
        if std::thread::panicking() {
            let log = self.connector_log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- {}'s connector ---\n{}",
                self.name,
                lines[lines.len().saturating_sub(30)..].join("\n")
            );
        }
    }
}
