//! Creates and runs the private database's processes.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};
use tokio::process::Command;

use super::{
    binaries,
    leftovers::{self, PORT},
};
use crate::platform::{
    self,
    child::{self, Server, User, make_private},
};

pub const USER: &str = "hive";
pub const CLUSTER_FOLDER: &str = "postgres";
/// How long the backends of a killed server are given to notice, and leave.
const BACKEND_EXIT_TIMEOUT: Duration = Duration::from_secs(60);
/// A socket's whole path must fit in about 100 bytes.
const MAX_SOCKET_DIR_BYTES: usize = 85;
const SOCKET_DIR_NOTE: &str = "socket-dir";
const SETTINGS: [&str; 5] = [
    "listen_addresses=",
    "unix_socket_permissions=0700",
    "max_wal_size=2GB",
    "log_checkpoints=off",
    // Statements and details in the server's log could quote an entry.
    "log_error_verbosity=terse",
];

pub struct Cluster {
    programs: PathBuf,
    folder: PathBuf,
    /// The same folder, as Postgres is told to reach it.
    folder_for_postgres: PathBuf,
    socket_dir: PathBuf,
    log: PathBuf,
    /// Postgres refuses to run as root.
    run_as: Option<User>,
    _inherited: File,
}

/// The cluster's own folder if its path is short enough, else the one that `prepare` noted.
pub fn socket_dir(data_dir: &Path) -> anyhow::Result<PathBuf> {
    let folder = data_dir.canonicalize()?.join(CLUSTER_FOLDER);
    if folder.as_os_str().len() <= MAX_SOCKET_DIR_BYTES {
        return Ok(folder);
    }
    Ok(fs::read_to_string(data_dir.join(SOCKET_DIR_NOTE))?.into())
}

impl Cluster {
    pub async fn prepare(data_dir: &Path) -> anyhow::Result<Self> {
        let data_dir = data_dir.canonicalize()?;
        let folder = data_dir.join(CLUSTER_FOLDER);
        let creating = data_dir.join("postgres.creating");
        if creating.exists() && folder.exists() {
            fs::remove_dir_all(&folder).context("cannot remove a half-created database")?;
        }
        let major = fs::read_to_string(folder.join("PG_VERSION"))
            .ok()
            .and_then(|text| text.trim().parse().ok());
        let programs = binaries::find_or_download(major).await?;
        let run_as = child::unprivileged_user()?;
        make_private(&folder, run_as.as_ref())?;
        if folder.as_os_str().len() > MAX_SOCKET_DIR_BYTES {
            let short = format!("/tmp/hive-relay-{:016x}", rand::random::<u64>());
            make_private(Path::new(&short), run_as.as_ref())?;
            fs::write(data_dir.join(SOCKET_DIR_NOTE), short)?;
        }

        // Root's data folder may be closed to the other user. An inherited descriptor reaches the
        // cluster without opening the folders above it to anyone.
        let inherited = File::open(&folder)?;
        let folder_for_postgres = child::path_for_child(&folder, &inherited, run_as.as_ref())?;
        let socket_dir = socket_dir(&data_dir)?;
        let log = data_dir.join("postgres.log");
        let cluster = Self {
            programs,
            folder,
            folder_for_postgres,
            socket_dir,
            log,
            run_as,
            _inherited: inherited,
        };
        if major.is_none() && fs::read_dir(&cluster.folder)?.next().is_none() {
            File::create(&creating)?;
            cluster.create().await?;
            fs::remove_file(creating)?;
        }
        Ok(cluster)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = child::command(&self.programs.join(program), self.run_as.as_ref());
        command
            .current_dir("/")
            .env("LC_ALL", "C")
            .stdin(Stdio::null())
            .arg("-D")
            .arg(&self.folder_for_postgres);
        command
    }

    async fn create(&self) -> anyhow::Result<()> {
        let arguments = [
            "--username",
            USER,
            "--auth-local=trust",
            "--auth-host=reject",
            "--encoding=UTF8",
            "--locale=C",
        ];
        let output = self
            .command("initdb")
            .args(arguments)
            .output()
            .await
            .with_context(|| self.unusable())?;
        if !output.status.success() {
            bail!(
                "{}: {}",
                self.unusable(),
                String::from_utf8_lossy(&output.stderr).trim()
            );
        }
        Ok(())
    }

    fn unusable(&self) -> String {
        let user = self
            .run_as
            .as_ref()
            .map(|user| format!(" as user {}", user.name))
            .unwrap_or_default();
        format!(
            "cannot run the Postgres in {}{user}; set HIVE_POSTGRES_BIN to another, or pass \
             --database-url",
            self.programs.display()
        )
    }

    /// Returns once it accepts connections.
    pub async fn start(&self) -> anyhow::Result<Server> {
        let started = Instant::now();
        loop {
            leftovers::clear(&self.folder).await?;
            match self.start_once().await {
                Err(error)
                    if error.to_string().contains("still in use")
                        && started.elapsed() < BACKEND_EXIT_TIMEOUT => {}
                outcome => return outcome,
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    async fn start_once(&self) -> anyhow::Result<Server> {
        let socket_dir = if self.socket_dir == self.folder {
            &self.folder_for_postgres
        } else {
            &self.socket_dir
        };
        let log = File::create(&self.log)?;
        let mut command = self.command("postgres");
        command.args([
            "-p",
            &PORT.to_string(),
            "-k",
            &format!("\"{}\"", socket_dir.to_string_lossy().replace('"', "\"\"")),
        ]);
        command.args(["-c", &format!("shared_buffers={}MB", shared_buffers_mib())]);
        command
            .args(
                SETTINGS
                    .iter()
                    .chain(platform::POSTGRES_SETTINGS)
                    .flat_map(|setting| ["-c", setting]),
            )
            .stdout(log.try_clone()?)
            .stderr(log);
        let mut server = Server::watch(command.spawn().with_context(|| self.unusable())?)?;
        while !leftovers::PidFile::read(&self.folder)
            .is_some_and(|file| file.ready && file.pid == server.pid)
        {
            if tokio::time::timeout(Duration::from_millis(20), server.exited())
                .await
                .is_ok()
            {
                bail!(
                    "Postgres did not start: {}",
                    fs::read_to_string(&self.log).unwrap_or_default().trim()
                );
            }
        }
        Ok(server)
    }

    pub fn tidy(&self) {
        if self.socket_dir != self.folder {
            fs::remove_dir(&self.socket_dir).ok();
        }
    }
}

/// Appends stay quick while the index of entry ids fits here, at about 40 MB for a million entries.
/// Postgres takes the memory only as data arrives to fill it.
fn shared_buffers_mib() -> u64 {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    let bytes = system.map(|it| {
        it.cgroup_limits()
            .map_or(it.total_memory(), |container| container.total_memory)
    });
    bytes.map_or(256, |bytes| (bytes / 8 / (1024 * 1024)).clamp(64, 1_024))
}
