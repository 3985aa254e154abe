//! The builds of the connector that this relay hands out.

use std::{
    collections::HashMap,
    env::{self, consts},
    io,
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant, SystemTime},
};

use sha2::{Digest, Sha256};
use tokio::{fs::File, io::AsyncReadExt, process::Command, sync::Mutex};

/// Each platform as the install scripts name it, and how its archive's name ends in a release.
const PLATFORMS: [(&str, &str); 5] = [
    ("linux-x86_64", "x86_64-unknown-linux-gnu.tar.gz"),
    ("linux-aarch64", "aarch64-unknown-linux-gnu.tar.gz"),
    ("macos-x86_64", "x86_64-apple-darwin.tar.gz"),
    ("macos-aarch64", "aarch64-apple-darwin.tar.gz"),
    ("windows-x86_64", "x86_64-pc-windows-msvc.zip"),
];
const OWN_VERSION: &str = concat!("hive ", env!("CARGO_PKG_VERSION"));
const VERSION_TIMEOUT: Duration = Duration::from_secs(5);
/// A busy machine may have made the program miss its time, and a file's mode may have been mended.
const RETRY_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Connector {
    pub platform: &'static str,
    pub file: PathBuf,
    /// Otherwise it is the program itself.
    pub is_archive: bool,
    pub sha256: String,
}

/// A file's length and the time of its last change.
type FileVersion = (u64, SystemTime);

struct Examined {
    version: FileVersion,
    at: Instant,
    /// `None` if it cannot be handed out.
    sha256: Option<String>,
}

pub struct Connectors {
    folders: Vec<PathBuf>,
    /// Where this machine's own `hive` may be.
    programs: Vec<PathBuf>,
    /// Anybody can ask, so each version of a file is read once.
    examined: Mutex<HashMap<PathBuf, Examined>>,
}

impl Connectors {
    pub fn new(folders: Vec<PathBuf>) -> Self {
        let beside_relay = env::current_exe().map(|relay| relay.with_file_name("hive"));
        let path = env::var_os("PATH").unwrap_or_default();
        let on_path = env::split_paths(&path).filter(|folder| folder.is_absolute());
        let on_path = on_path.map(|folder| folder.join("hive"));
        Self {
            folders,
            programs: beside_relay.into_iter().chain(on_path).collect(),
            examined: Mutex::default(),
        }
    }

    /// Looks afresh, so an archive can be added while the relay runs.
    pub async fn list(&self) -> Vec<Connector> {
        let mut found = Vec::new();
        for (platform, ending) in PLATFORMS {
            found.extend(self.find(platform, ending).await);
        }
        found
    }

    /// An archive comes first, since a release's build runs on older systems than one made here.
    async fn find(&self, platform: &'static str, ending: &str) -> Option<Connector> {
        let name = format!("hive-connector-{ending}");
        let archives = self.folders.iter().map(|folder| (folder.join(&name), true));
        let mut files: Vec<_> = archives.collect();
        if platform == format!("{}-{}", consts::OS, consts::ARCH) {
            files.extend(self.programs.iter().map(|file| (file.clone(), false)));
        }
        for (file, is_archive) in files {
            if let Some(sha256) = self.checksum(&file, is_archive).await {
                return Some(Connector {
                    platform,
                    file,
                    is_archive,
                    sha256,
                });
            }
        }
        None
    }

    async fn checksum(&self, file: &Path, is_archive: bool) -> Option<String> {
        let metadata = tokio::fs::metadata(file).await.ok()?;
        let version = (metadata.len(), metadata.modified().ok()?);
        let mut examined = self.examined.lock().await;
        if let Some(known) = examined.get(file).filter(|it| it.version == version)
            && (known.sha256.is_some() || known.at.elapsed() < RETRY_AFTER)
        {
            return known.sha256.clone();
        }
        let read = if is_archive || has_own_version(file).await {
            sha256_of(file).await
        } else {
            Err(io::Error::other(format!("it is not {OWN_VERSION}")))
        };
        let sha256 = read
            .inspect_err(|error| tracing::warn!(%error, "{} is not handed out", file.display()))
            .ok();
        let found = Examined {
            version,
            at: Instant::now(),
            sha256: sha256.clone(),
        };
        examined.insert(file.into(), found);
        sha256
    }
}

async fn has_own_version(program: &Path) -> bool {
    let mut command = Command::new(program);
    command
        .arg("--version")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let answer = tokio::time::timeout(VERSION_TIMEOUT, command.output()).await;
    matches!(answer, Ok(Ok(output)) if output.stdout.trim_ascii() == OWN_VERSION.as_bytes())
}

async fn sha256_of(file: &Path) -> io::Result<String> {
    let mut file = File::open(file).await?;
    let mut hash = Sha256::new();
    let mut buffer = vec![0; 256 * 1024];
    while let length @ 1.. = file.read(&mut buffer).await? {
        hash.update(&buffer[..length]);
    }
    Ok(hex::encode(hash.finalize()))
}
