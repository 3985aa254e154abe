//! Reads and rewrites `registry.json`. Whatever Hive does not change is carried over byte for byte.

use std::{
    cell::Cell,
    collections::{BTreeMap, VecDeque},
    fmt,
    fs::{self, File},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::platform::{
    files::{self, FileVersion},
    process::Process,
};

pub const FILE: &str = "registry.json";
const LOCK_FILE: &str = "registry.lock";
pub const KEY: &str = "lean_ctx.request_id";

#[derive(Debug, thiserror::Error)]
#[error("LeanCTX's bus at {} cannot be used ({cause}). Hive leaves it as it is and keeps its entries; \
     repair the file, or remove it and restart the agents.", path.display())]
pub struct Unusable {
    path: PathBuf,
    cause: String,
}

#[derive(Deserialize)]
pub struct Agent {
    pub agent_id: String,
    role: Option<String>,
    role_source: Option<String>,
    pub project_root: String,
    pub started_at: DateTime<Utc>,
    pub last_active: DateTime<Utc>,
    pid: i32,
    process_identity: Option<ProcessIdentity>,
    pub status: String,
}

#[derive(Deserialize)]
struct ProcessIdentity {
    start_marker: u64,
}

impl Agent {
    pub fn process(&self) -> Process {
        match &self.process_identity {
            Some(identity) => Process::with_kernel_start(self.pid, identity.start_marker),
            None => Process::with_pid(self.pid),
        }
    }

    /// Before 3.12, LeanCTX did not record whether a role was the agent's choice or its own guess.
    pub fn predates_declared_roles(&self) -> bool {
        self.role.is_some() && self.role_source.is_none()
    }

    /// LeanCTX guesses a role for an agent that names none, and a guess is no address.
    pub fn declared_role(&self) -> Option<&str> {
        self.role
            .as_deref()
            .filter(|_| self.role_source.as_deref() == Some("declared"))
    }
}

#[derive(Deserialize)]
pub struct Post {
    pub id: String,
    pub from_agent: String,
    pub to_agent: Option<String>,
    pub task_id: Option<String>,
    pub category: String,
    pub priority: Option<String>,
    pub privacy: Option<String>,
    pub message: String,
    #[serde(default)]
    pub metadata: BTreeMap<String, String>,
    pub project_root: Option<String>,
    pub timestamp: DateTime<Utc>,
    pub read_by: Vec<String>,
    pub expires_at: Option<DateTime<Utc>>,
    /// It has been imported or is not to be, so later passes need not ask the store again.
    #[serde(skip)]
    pub is_dealt_with: Cell<bool>,
}

/// The file as it was at one moment. It is replaced by renaming, so reading needs no lock.
pub struct Snapshot {
    path: PathBuf,
    stamp: Option<FileVersion>,
    /// `None` if it is missing, which is normal.
    bytes: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Registry {
    pub agents: Vec<Agent>,
    pub scratchpad: Vec<(Post, Box<RawValue>)>,
    fields: BTreeMap<String, Box<RawValue>>,
    source: Option<Vec<u8>>,
    stamp: Option<FileVersion>,
}

impl Snapshot {
    pub fn read(folder: &Path) -> Result<Self, Unusable> {
        let path = folder.join(FILE);
        let stamp = FileVersion::of(&path);
        match fs::read(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(Unusable {
                path,
                cause: error.to_string(),
            }),
            bytes => Ok(Self {
                path,
                stamp,
                bytes: bytes.ok(),
            }),
        }
    }

    /// Swaps `bytes` in, unless the file has changed since or its lock stays taken. Returns whether
    /// it did.
    ///
    /// Each `writer` has one draft file, so two connectors on one bus never share one, and a crash
    /// leaves no more behind.
    pub fn replace(
        &self,
        bytes: &[u8],
        writer: Uuid,
        held: Option<Lock>,
        timeout: Duration,
    ) -> Result<bool> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        let draft = self.path.with_file_name(format!(".registry.hive-{writer}"));
        let Ok(old) = File::open(&self.path) else {
            return Ok(false);
        };
        let swap = || -> Result<bool> {
            let mut file = files::private().write(true).truncate(true).open(&draft)?;
            file.write_all(bytes)?;
            file.set_permissions(old.metadata()?.permissions())?;
            file.sync_data()?;
            // Kept open, so that freeing the old file's blocks happens after the lock is released.
            let _old = Some(old).filter(|_| !files::ARE_LOCKS_MANDATORY);
            let Some(_lock) = held.map_or_else(|| lock(folder, timeout), |held| Ok(Some(held)))?
            else {
                return Ok(false);
            };
            let is_unchanged = fs::read(&self.path).ok() == self.bytes;
            if is_unchanged {
                files::rename_over(&draft, &self.path)?;
            }
            Ok(is_unchanged)
        };
        let swapped = swap();
        if !matches!(swapped, Ok(true)) {
            fs::remove_file(&draft).ok();
        }
        swapped.with_context(|| format!("cannot write beside {}", self.path.display()))
    }
}

impl Registry {
    pub fn parse(snapshot: &Snapshot) -> Result<Self, Unusable> {
        Self::default().follow(snapshot)
    }

    /// The registry in `snapshot`. Posts whose text has not changed are not parsed again.
    pub fn follow(self, snapshot: &Snapshot) -> Result<Self, Unusable> {
        if self.stamp == snapshot.stamp && self.source == snapshot.bytes {
            return Ok(self);
        }
        let Some(bytes) = &snapshot.bytes else {
            return Ok(Self::default());
        };
        let mut known = VecDeque::from(self.scratchpad);
        // Posts mostly keep their order, so the search ends at once.
        let mut parse_post = |raw: &RawValue| {
            let place = known.iter().position(|(_, old)| old.get() == raw.get());
            match place.and_then(|place| known.remove(place)) {
                Some(unchanged) => Ok(unchanged),
                None => Ok((serde_json::from_str(raw.get())?, raw.to_owned())),
            }
        };
        let mut parse = || -> serde_json::Result<Self> {
            let Parts { posts, fields } = serde_json::from_slice(bytes)?;
            let posts = posts.into_iter().map(&mut parse_post);
            Ok(Self {
                agents: serde_json::from_str(
                    fields.get("agents").map_or("null", |list| list.get()),
                )?,
                scratchpad: posts.collect::<serde_json::Result<_>>()?,
                fields,
                source: Some(bytes.clone()),
                stamp: snapshot.stamp,
            })
        };
        // serde's message could quote an entry, and this one goes to the log.
        parse().map_err(|error| Unusable {
            path: snapshot.path.clone(),
            cause: if error.is_data() {
                "it does not parse as a registry".into()
            } else {
                format!("it does not parse, at line {}", error.line())
            },
        })
    }

    pub fn stamp(&self) -> Option<FileVersion> {
        self.stamp
    }

    pub fn posts(&self) -> impl Iterator<Item = &Post> {
        self.scratchpad.iter().map(|(post, _)| post)
    }

    pub fn agent(&self, id: &str) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.agent_id == id)
    }

    pub fn with_scratchpad(&self, scratchpad: &[Box<RawValue>]) -> Result<Vec<u8>> {
        #[derive(Serialize)]
        struct Rewritten<'a> {
            #[serde(flatten)]
            fields: BTreeMap<&'a String, &'a RawValue>,
            scratchpad: &'a [Box<RawValue>],
            updated_at: DateTime<Utc>,
        }
        let kept = self.fields.iter().filter(|(name, _)| *name != "updated_at");
        Ok(serde_json::to_vec_pretty(&Rewritten {
            fields: kept.map(|(name, value)| (name, &**value)).collect(),
            scratchpad,
            updated_at: Utc::now(),
        })?)
    }
}

/// The file, taken apart in one reading.
#[derive(Default)]
struct Parts<'a> {
    posts: Vec<&'a RawValue>,
    fields: BTreeMap<String, Box<RawValue>>,
}

impl<'a> Deserialize<'a> for Parts<'a> {
    fn deserialize<D: Deserializer<'a>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_map(Self::default())
    }
}

impl<'a> Visitor<'a> for Parts<'a> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a registry")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(name) = object.next_key::<String>()? {
            match name.as_str() {
                "scratchpad" => self.posts = object.next_value()?,
                _ => _ = self.fields.insert(name, object.next_value()?),
            }
        }
        Ok(self)
    }
}

/// LeanCTX's own lock. It fails an agent's call after waiting 5 seconds for it.
pub struct Lock {
    file: File,
    taken: Instant,
}

pub fn lock(folder: &Path, timeout: Duration) -> Result<Option<Lock>> {
    let file = files::private()
        .read(true)
        .append(true)
        .open(folder.join(LOCK_FILE))?;
    let started = Instant::now();
    while file.try_lock().is_err() {
        if started.elapsed() > timeout {
            return Ok(None);
        }
        std::thread::sleep(
            (started.elapsed() / 4).clamp(Duration::from_micros(200), Duration::from_millis(10)),
        );
    }
    Ok(Some(Lock {
        file,
        taken: Instant::now(),
    }))
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.file.unlock().ok();
        tracing::debug!(
            held_micros = self.taken.elapsed().as_micros() as u64,
            "released the registry lock"
        );
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<u64>().prop_map(Value::from),
            (-1e30..1e30f64).prop_map(Value::from),
            "(?s).{0,12}".prop_map(Value::from)
        ];
        leaf.prop_recursive(3, 12, 3, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::btree_map(".{0,5}", inner, 0..3).prop_map(|fields| json!(fields)),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_rewrite_keeps_every_field_that_hive_does_not_know(name in "x.{0,8}", value in any_json()) {
            let time = "2026-03-01T09:00:00.123456789Z";
            let mut before = json!({
                "agents": [{"agent_id": "a", "project_root": "/r", "started_at": time, "last_active": time, "pid": 1, "status": "Dozing", &name: value}],
                "scratchpad": [{"id": "1", "from_agent": "a", "category": "c", "message": "m", "timestamp": time, "read_by": [], &name: value}],
                &name: value,
            });
            let snapshot = Snapshot { path: PathBuf::new(), stamp: None, bytes: Some(serde_json::to_vec_pretty(&before).unwrap()) };
            let registry = Registry::parse(&snapshot).unwrap();
            let scratchpad: Vec<_> = registry.scratchpad.iter().map(|(_, raw)| raw.clone()).collect();
            let after: Value = serde_json::from_slice(&registry.with_scratchpad(&scratchpad).unwrap()).unwrap();
            before["updated_at"] = after["updated_at"].clone();
            prop_assert_eq!(after, before);
        }
    }
}
