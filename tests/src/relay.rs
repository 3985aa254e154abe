//! A running `hive-relay`.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, OnceLock},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Api, Daemon, Machine, Ran, Run, VAULT, binary, postgres, process::isolated, scratch};

#[derive(Default)]
pub struct RelayBuilder {
    private: bool,
    is_encrypted: bool,
    database: Option<String>,
    binary: Option<PathBuf>,
    arguments: Vec<String>,
}

impl RelayBuilder {
    /// Runs its own Postgres instead of using a database on the shared one.
    pub fn private(self) -> Self {
        Self {
            private: true,
            ..self
        }
    }

    /// The first workstation encrypts [`VAULT`], and the others join with its recovery key.
    pub fn encrypted(self, is_encrypted: bool) -> Self {
        Self {
            is_encrypted,
            ..self
        }
    }

    /// Uses this database instead of a new one.
    pub fn database(self, url: &str) -> Self {
        Self {
            database: Some(url.into()),
            ..self
        }
    }

    /// Runs another build of `hive-relay`.
    pub fn binary(self, binary: PathBuf) -> Self {
        Self {
            binary: Some(binary),
            ..self
        }
    }

    /// Options for `serve`.
    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments
            .extend(arguments.iter().map(ToString::to_string));
        self
    }

    pub fn start(self) -> Relay {
        let binary = self.binary.unwrap_or_else(|| binary("hive-relay"));
        let mut relay = Relay::launch(
            binary,
            Arc::new(scratch()),
            self.database
                .or_else(|| (!self.private).then(postgres::create_database)),
            self.arguments,
        );
        relay.recovery_key = self.is_encrypted.then(OnceLock::new);
        relay
    }
}

pub struct Relay {
    pub url: String,
    pub process: Daemon,
    pub data_dir: PathBuf,
    /// The `hive-relay` that its commands and its next start run.
    pub binary: PathBuf,
    /// `None` if [`VAULT`] is plain.
    pub recovery_key: Option<OnceLock<String>>,
    /// `None` while it runs its own Postgres.
    external: Option<String>,
    arguments: Vec<String>,
    folder: Arc<TempDir>,
}

/// On Linux each server gets an address of its own, so nothing takes its port while it restarts.
pub(crate) fn free_loopback() -> String {
    let [a, b, c] = if cfg!(target_os = "linux") {
        [(); 3].map(|()| rand::random_range(1..255))
    } else {
        [0, 0, 1]
    };
    format!("127.{a}.{b}.{c}:0")
}

impl Relay {
    pub fn start() -> Self {
        Self::builder().start()
    }

    pub fn builder() -> RelayBuilder {
        RelayBuilder::default()
    }

    fn launch(
        binary: PathBuf,
        folder: Arc<TempDir>,
        external: Option<String>,
        arguments: Vec<String>,
    ) -> Self {
        let data_dir = folder.path().join("data");
        let mut command = command(&binary, &folder, &data_dir, external.as_deref());
        let (process, url) = serve(
            command
                .args(["serve", "--listen", &free_loopback()])
                .args(&arguments),
            &folder,
        );
        Self {
            url,
            process,
            data_dir,
            binary,
            recovery_key: None,
            external,
            arguments,
            folder,
        }
    }

    /// A second relay on the same database.
    pub fn sibling(&self) -> Self {
        Self::launch(
            self.binary.clone(),
            self.folder.clone(),
            Some(self.database_url()),
            self.arguments.clone(),
        )
    }

    /// Starts a stopped sibling again, on the database that `first` has now.
    pub fn resume_beside(&mut self, first: &Self) {
        self.external = Some(first.database_url());
        self.resume();
    }

    /// `HOST:PORT`.
    pub fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    pub fn database_url(&self) -> String {
        self.external
            .clone()
            .unwrap_or_else(|| postgres::private_url(&self.data_dir, "postgres"))
    }

    #[track_caller]
    pub fn sql(&self, statements: &str) -> Vec<String> {
        postgres::sql(&self.database_url(), statements)
    }

    pub fn stop(&mut self) {
        assert_eq!(
            self.process.end(Signal::SIGTERM),
            Some(0),
            "the relay stops cleanly"
        );
    }

    pub fn kill(&mut self) {
        self.process.end(Signal::SIGKILL);
    }

    /// Starts it again at the same address, after `stop` or `kill`.
    pub fn resume(&mut self) {
        let mut command = self.command();
        self.process = serve(
            command
                .args(["serve", "--listen", self.address()])
                .args(&self.arguments),
            &self.folder,
        )
        .0;
    }

    /// The private Postgres's main process, while it runs.
    pub fn postgres_pid(&self) -> Option<Pid> {
        let file = std::fs::read_to_string(self.data_dir.join("postgres/postmaster.pid")).ok()?;
        Some(Pid::from_raw(file.lines().next()?.parse().ok()?))
    }

    pub fn kill_postgres(&self) {
        self.postgres_pid()
            .into_iter()
            .for_each(|pid| _ = kill(pid, Signal::SIGKILL));
    }

    pub fn backup(&self) -> PathBuf {
        let file = self
            .folder
            .path()
            .join(format!("{}.backup", uuid::Uuid::new_v4()));
        self.command().arg("backup").arg(&file).run().ok();
        file
    }

    /// Stops the relay and starts it on an empty database, or on one restored from `backup`.
    pub fn replace_database(&mut self, backup: Option<&Path>) {
        self.stop();
        self.external = self.external.as_ref().map(|_| postgres::create_database());
        self.data_dir = self
            .folder
            .path()
            .join(format!("data-{:08x}", rand::random::<u32>()));
        if let Some(backup) = backup {
            self.command().arg("restore").arg(backup).run().ok();
        }
        self.resume();
    }

    /// `hive-relay`, pointed at this relay's database.
    pub fn command(&self) -> Command {
        command(
            &self.binary,
            &self.folder,
            &self.data_dir,
            self.external.as_deref(),
        )
    }

    pub fn cli(&self, arguments: &[&str]) -> Ran {
        self.command().args(arguments).run()
    }

    /// An invite code, made with these extra options.
    #[track_caller]
    pub fn invite(&self, vault: &str, options: &[&str]) -> String {
        let invite = self
            .command()
            .args(["invite", "--json", "--vault", vault])
            .args(options)
            .run()
            .json();
        invite["code"].as_str().unwrap().into()
    }

    pub fn anonymous(&self) -> Api {
        Api::new(&self.url)
    }

    pub fn admin(&self) -> Api {
        self.anonymous()
            .with_token(self.cli(&["token", "--admin"]).ok().trim())
    }

    pub fn read_only(&self, vault: &str) -> Api {
        self.anonymous()
            .with_token(self.cli(&["token", "--vault", vault]).ok().trim())
    }

    /// A machine in [`VAULT`] that speaks HTTP directly.
    pub fn machine(&self, name: &str) -> Machine {
        self.machine_in(VAULT, name)
    }

    pub fn machine_in(&self, vault: &str, name: &str) -> Machine {
        let enrolment: Value = self
            .anonymous()
            .post(
                "/v1/machines",
                json!({"invite": self.invite(vault, &[]), "name": name}),
            )
            .ok();
        Machine::sign_in(self.anonymous(), vault, enrolment)
    }
}

fn command(
    binary: &Path,
    folder: &TempDir,
    data_dir: &Path,
    database_url: Option<&str>,
) -> Command {
    let mut command = isolated(binary, folder.path());
    // The real home, so that a downloaded Postgres is fetched once and not once for each test.
    command.envs(std::env::var_os("HOME").map(|home| ("HOME", home)));
    command
        .env("HIVE_RELAY_DATA_DIR", data_dir)
        .envs(database_url.map(|url| ("DATABASE_URL", url)));
    command
}

fn serve(command: &mut Command, folder: &TempDir) -> (Daemon, String) {
    let mut process = Daemon::spawn(
        command,
        folder
            .path()
            .join(format!("relay-{:08x}.log", rand::random::<u32>())),
    );
    let line = process.wait_for("listening on ");
    (process, line.split('"').next().unwrap().to_owned())
}
