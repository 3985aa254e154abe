//! Uses a local bus's files as LeanCTX 3.12.0 does, for tests that need many agents or exact
//! timing. `suite/leanctx/real.rs` runs the real program.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::until;

const CAPACITY: usize = 200;
const DIARY_CAPACITY: usize = 100;
const KNOWLEDGE_CAPACITY: usize = 500;

#[derive(Clone)]
pub struct Bus {
    pub data_dir: PathBuf,
}

#[derive(Clone)]
pub struct Agent {
    pub id: String,
    pub root: PathBuf,
    registered_at: DateTime<Utc>,
    bus: Bus,
}

impl Bus {
    pub fn at(data_dir: PathBuf) -> Self {
        Self { data_dir }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.data_dir.join("agents")).unwrap();
        self.data_dir.join("agents").join(name)
    }

    pub fn registry(&self) -> Value {
        match fs::read(self.file("registry.json")) {
            Ok(bytes) => serde_json::from_slice(&bytes).expect("the registry parses"),
            Err(_) => json!({"agents": [], "scratchpad": [], "updated_at": Utc::now()}),
        }
    }

    /// Reads, changes and rewrites the registry under its lock. No change, no rewrite.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Value) -> T) -> T {
        self.locked(|| {
            let before = self.registry();
            let mut registry = before.clone();
            let outcome = change(&mut registry);
            if registry != before {
                write_json(&self.file("registry.json"), &registry);
            }
            outcome
        })
    }

    pub fn locked<T>(&self, work: impl FnOnce() -> T) -> T {
        let lock = File::options()
            .create(true)
            .append(true)
            .open(self.file("registry.lock"))
            .unwrap();
        lock.lock().unwrap();
        let outcome = work();
        // A child that another thread is just starting shares the descriptor, so closing is not
        // enough.
        lock.unlock().unwrap();
        outcome
    }

    /// A live agent with a declared role.
    pub fn register(&self, id: &str, role: &str, root: &Path) -> Agent {
        let now = Utc::now();
        let presence = json!({
            "agent_id": id, "agent_type": "claude", "role": role, "role_source": "declared",
            "project_root": root,
            "started_at": now, "last_active": now, "pid": std::process::id(), "status": "Active",
            "status_message": null,
        });
        self.edit(|registry| registry["agents"].as_array_mut().unwrap().push(presence));
        Agent {
            id: id.into(),
            root: root.into(),
            registered_at: now,
            bus: self.clone(),
        }
    }

    /// The entries that Hive has placed.
    pub fn inbound(&self) -> Vec<Value> {
        let is_hives = |entry: &Value| {
            entry["metadata"]["lean_ctx.request_id"]
                .as_str()
                .is_some_and(|key| key.starts_with("hive-inbound:"))
        };
        self.registry()["scratchpad"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|entry| is_hives(entry))
            .cloned()
            .collect()
    }

    /// The diaries that LeanCTX would list in `root`.
    pub fn diaries(&self, root: &Path) -> Vec<Value> {
        children(&self.file("diaries"))
            .iter()
            .flat_map(|folder| of_root(folder, root))
            .collect()
    }

    /// The knowledge that LeanCTX would load: its own file, or else another with that root.
    pub fn knowledge(&self, root: &Path) -> Value {
        let adopted = || {
            of_root(&self.file("shared_knowledge"), root)
                .into_iter()
                .next()
        };
        match fs::read(self.knowledge_file(root)) {
            Ok(bytes) => serde_json::from_slice(&bytes).expect("the knowledge parses"),
            Err(_) => adopted()
                .unwrap_or_else(|| json!({"schema_version": 1, "project_root": root, "facts": []})),
        }
    }

    pub fn knowledge_file(&self, root: &Path) -> PathBuf {
        self.file("shared_knowledge")
            .join(format!("{}.json", hash(root)))
    }

    /// Appends to the friction log, halving it first if it has grown past 256 KiB.
    pub fn append_friction(&self, text: &str) {
        let path = self.file("friction.jsonl");
        if fs::metadata(&path).is_ok_and(|file| file.len() > 256 * 1024) {
            let old = fs::read_to_string(&path).unwrap();
            let lines: Vec<_> = old.lines().collect();
            fs::write(
                self.file("friction.tmp"),
                lines[lines.len() / 2..].join("\n") + "\n",
            )
            .unwrap();
            fs::rename(self.file("friction.tmp"), &path).unwrap();
        }
        File::options()
            .create(true)
            .append(true)
            .open(path)
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    }
}

impl Agent {
    pub fn post(&self, to: Option<&str>, message: &str) {
        self.post_all([json!({"to_agent": to, "message": message})]);
    }

    /// Posts one entry for each set of fields, in one rewrite.
    pub fn post_all(&self, overrides: impl IntoIterator<Item = Value>) {
        self.bus.edit(|registry| {
            let scratchpad = registry["scratchpad"].as_array_mut().unwrap();
            for fields in overrides {
                let now = Utc::now();
                let mut entry = json!({
                    "id": uuid::Uuid::new_v4().simple().to_string(), "from_agent": self.id,
                    "to_agent": null, "task_id": null,
                    "category": "status", "priority": "Normal", "privacy": "Team", "message": "",
                    "metadata": {"lean_ctx.binding": json!({"project": self.root}).to_string()},
                    "project_root": self.root, "timestamp": now, "read_by": [self.id],
                    "expires_at": now + TimeDelta::hours(12),
                });
                entry
                    .as_object_mut()
                    .unwrap()
                    .extend(fields.as_object().unwrap().clone());
                scratchpad.push(entry);
            }
            scratchpad.drain(..scratchpad.len().saturating_sub(CAPACITY));
        });
    }

    /// Marks what LeanCTX would show as read, and returns it.
    pub fn read(&self) -> Vec<Value> {
        let time = |value: &Value| {
            value
                .as_str()
                .map(|text| text.parse::<DateTime<Utc>>().unwrap())
        };
        let shows = |entry: &Value| {
            let recent =
                time(&entry["timestamp"]) >= Some(self.registered_at - TimeDelta::minutes(10));
            (entry["to_agent"] == self.id || (entry["to_agent"].is_null() && recent))
                && entry["project_root"] == json!(self.root)
                && !entry["read_by"]
                    .as_array()
                    .unwrap()
                    .contains(&json!(self.id))
                && time(&entry["expires_at"]).is_none_or(|expiry| expiry > Utc::now())
        };
        self.bus.edit(|registry| {
            let unread = registry["scratchpad"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .filter(|entry| shows(entry));
            let mark = |entry: &mut Value| {
                entry["read_by"]
                    .as_array_mut()
                    .unwrap()
                    .push(json!(self.id));
                entry.clone()
            };
            unread.map(mark).collect()
        })
    }

    /// What is unread, with Hive's fences taken off.
    pub fn read_bodies(&self) -> Vec<String> {
        let unfenced = |message: String| match message.strip_prefix("[hive ") {
            Some(rest) => rest
                .split_once('\n')
                .unwrap()
                .1
                .rsplit_once('\n')
                .unwrap()
                .0
                .to_owned(),
            None => message,
        };
        crate::texts(&self.read().into(), "message")
            .into_iter()
            .map(unfenced)
            .collect()
    }

    /// Reads until at least `count` entries have come.
    #[track_caller]
    pub fn receive(&self, count: usize) -> Vec<String> {
        let mut bodies = Vec::new();
        until(&format!("{} has read {count} entries", self.id), || {
            bodies.extend(self.read_bodies());
            bodies.len() >= count
        });
        bodies
    }

    /// Changes fields of this agent's presence.
    pub fn update(&self, fields: Value) {
        self.bus.edit(|registry| {
            let presence = registry["agents"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .find(|agent| agent["agent_id"] == self.id)
                .unwrap();
            presence
                .as_object_mut()
                .unwrap()
                .extend(fields.as_object().unwrap().clone());
        });
    }

    pub fn diary_file(&self) -> PathBuf {
        let folder = self.bus.file("diaries").join(hash(&self.root));
        folder.join(format!("{}.json", self.id))
    }

    pub fn write_diary(&self, entry_type: &str, content: &str) {
        let now = Utc::now();
        let mut diary = read_json(&self.diary_file()).unwrap_or_else(|| {
            json!({
                "agent_id": self.id, "agent_type": "claude", "project_root": self.root,
                "entries": [], "created_at": now, "updated_at": now,
            })
        });
        let entries = diary["entries"].as_array_mut().unwrap();
        entries.push(json!({
            "entry_type": entry_type, "content": content, "context": null, "timestamp": now,
        }));
        entries.drain(..entries.len().saturating_sub(DIARY_CAPACITY));
        write_json(&self.diary_file(), &diary);
    }

    /// Shares each text as a fact, in one rewrite.
    pub fn share<T: AsRef<str>>(&self, texts: impl IntoIterator<Item = T>) {
        self.bus.locked(|| {
            let mut knowledge = self.bus.knowledge(&self.root);
            let facts = knowledge["facts"].as_array_mut().unwrap();
            facts.extend(texts.into_iter().map(|text| {
                json!({
                    "id": uuid::Uuid::new_v4().simple().to_string(), "from_agent": self.id,
                    "category": "general", "text": text.as_ref(), "timestamp": Utc::now(),
                    "received_by": [], "binding": {"project": self.root},
                })
            }));
            facts.drain(..facts.len().saturating_sub(KNOWLEDGE_CAPACITY));
            write_json(&self.bus.knowledge_file(&self.root), &knowledge);
        });
    }

    pub fn log_friction(&self, signal: &str, at: DateTime<Utc>) {
        let line = json!({
            "at": at.to_rfc3339_opts(SecondsFormat::Secs, true), "signal": signal, "agent": self.id,
            "root": self.root,
        });
        self.bus.append_friction(&format!("{line}\n"));
    }
}

/// Stands for LeanCTX's hash of a project, which Hive cannot make.
fn hash(root: &Path) -> String {
    let name = root.as_os_str().as_encoded_bytes();
    let id = uuid::Uuid::new_v5(&uuid::Uuid::nil(), name);
    id.simple().to_string()
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let listing = fs::read_dir(folder).into_iter().flatten();
    listing.map(|child| child.unwrap().path()).collect()
}

/// The JSON files in `folder` that record `root` as theirs.
fn of_root(folder: &Path, root: &Path) -> Vec<Value> {
    children(folder)
        .iter()
        .filter(|path| path.extension().is_some_and(|ending| ending == "json"))
        .filter_map(|path| read_json(path))
        .filter(|file| file["project_root"] == json!(root))
        .collect()
}

fn read_json(path: &Path) -> Option<Value> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn write_json(path: &Path, value: &Value) {
    let folder = path.parent().unwrap();
    fs::create_dir_all(folder).unwrap();
    let mut file = tempfile::NamedTempFile::new_in(folder).unwrap();
    file.write_all(&serde_json::to_vec_pretty(value).unwrap())
        .unwrap();
    file.persist(path).unwrap();
}
