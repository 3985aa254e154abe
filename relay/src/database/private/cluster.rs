//! Creates and runs the private database's processes.

use std::{
    fs::{self, File},
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, bail};
use nix::{
    fcntl::{FcntlArg, FdFlag, fcntl},
    sys::signal::{Signal, kill},
    unistd::{Pid, User},
};
use tokio::process::{Child, Command};

use super::{CLUSTER_FOLDER, PORT, USER, leftovers, memory};
use crate::database::binaries;

/// A socket's whole path must fit in about 100 bytes.
const LONGEST_SOCKET_DIR: usize = 85;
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
    if folder.as_os_str().len() <= LONGEST_SOCKET_DIR {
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
        let major = fs::read_to_string(folder.join("PG_VERSION")).ok().and_then(|text| text.trim().parse().ok());
        let programs = binaries::find_or_download(major).await?;
        let run_as = unprivileged_user()?;
        make_private(&folder, run_as.as_ref())?;
        if folder.as_os_str().len() > LONGEST_SOCKET_DIR {
            let short = format!("/tmp/hive-relay-{:016x}", rand::random::<u64>());
            make_private(Path::new(&short), run_as.as_ref())?;
            fs::write(data_dir.join(SOCKET_DIR_NOTE), short)?;
        }

        // Root's data folder may be closed to the other user. An inherited descriptor reaches the
        // cluster without opening the folders above it to anyone.
        let inherited = File::open(&folder)?;
        let folder_for_postgres = if run_as.is_some() && cfg!(target_os = "linux") {
            fcntl(&inherited, FcntlArg::F_SETFD(FdFlag::empty()))?;
            format!("/proc/self/fd/{}", inherited.as_raw_fd()).into()
        } else {
            folder.clone()
        };
        let (socket_dir, log) = (socket_dir(&data_dir)?, data_dir.join("postgres.log"));
        let cluster = Self { programs, folder, folder_for_postgres, socket_dir, log, run_as, _inherited: inherited };
        if major.is_none() && fs::read_dir(&cluster.folder)?.next().is_none() {
            File::create(&creating)?;
            cluster.create().await?;
            fs::remove_file(creating)?;
        }
        Ok(cluster)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        // In its own process group, Ctrl-C does not reach Postgres before the relay has drained.
        command
            .current_dir("/")
            .env("LC_ALL", "C")
            .stdin(Stdio::null())
            .process_group(0)
            .arg("-D")
            .arg(&self.folder_for_postgres);
        if let Some(user) = &self.run_as {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }

    async fn create(&self) -> anyhow::Result<()> {
        let arguments =
            ["--username", USER, "--auth-local=trust", "--auth-host=reject", "--encoding=UTF8", "--locale=C"];
        let output = self.command("initdb").args(arguments).output().await.with_context(|| self.unusable())?;
        if !output.status.success() {
            bail!("{}: {}", self.unusable(), String::from_utf8_lossy(&output.stderr).trim());
        }
        Ok(())
    }

    fn unusable(&self) -> String {
        let user = self.run_as.as_ref().map(|user| format!(" as user {}", user.name)).unwrap_or_default();
        format!(
            "cannot run the Postgres in {}{user}; set HIVE_POSTGRES_BIN to another, or pass --database-url",
            self.programs.display()
        )
    }

    /// Returns once it accepts connections.
    pub async fn start(&self) -> anyhow::Result<Server> {
        leftovers::clear(&self.folder).await?;
        let socket_dir = if self.socket_dir == self.folder { &self.folder_for_postgres } else { &self.socket_dir };
        let log = File::create(&self.log)?;
        let mut command = self.command("postgres");
        command.args([
            "-p",
            &PORT.to_string(),
            "-k",
            &format!("\"{}\"", socket_dir.to_string_lossy().replace('"', "\"\"")),
        ]);
        command.args(["-c", &format!("shared_buffers={}MB", memory::shared_buffers_mib())]);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).stdout(log.try_clone()?).stderr(log);
        let mut server = Server::watch(command.spawn().with_context(|| self.unusable())?)?;
        while !leftovers::PidFile::read(&self.folder).is_some_and(|file| file.ready && file.pid == server.pid) {
            if tokio::time::timeout(Duration::from_millis(20), server.exited()).await.is_ok() {
                bail!("Postgres did not start: {}", fs::read_to_string(&self.log).unwrap_or_default().trim());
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

pub struct Server {
    pid: Pid,
    postgres: Child,
    watchdog: Child,
}

impl Server {
    /// The watchdog's input closes when the relay dies, however it dies, and it then stops Postgres.
    fn watch(postgres: Child) -> anyhow::Result<Self> {
        let pid = Pid::from_raw(postgres.id().context("Postgres exited at once")?.try_into()?);
        let watchdog = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; kill -INT "$0""#, &pid.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { pid, postgres, watchdog })
    }

    pub async fn exited(&mut self) {
        self.postgres.wait().await.ok();
        // The pid is free for reuse now, so nothing may signal it any more.
        self.watchdog.start_kill().ok();
    }

    pub async fn stop(&mut self) {
        if self.postgres.id().is_some() {
            kill(self.pid, Signal::SIGINT).ok();
        }
        self.exited().await;
    }
}

fn unprivileged_user() -> anyhow::Result<Option<User>> {
    if !nix::unistd::geteuid().is_root() {
        return Ok(None);
    }
    let user = ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok().flatten());
    user.map(Some).context("Postgres refuses to run as root and there is no `postgres` or `nobody` user; run the relay as an ordinary user")
}

fn make_private(folder: &Path, owner: Option<&User>) -> anyhow::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    if let Some(owner) = owner {
        nix::unistd::chown(folder, Some(owner.uid), Some(owner.gid))?;
    }
    Ok(())
}
