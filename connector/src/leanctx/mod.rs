//! The adapter for LeanCTX's local bus.

use crate::{home::earlier_posts::PostIds, platform::files::FileVersion};
mod agents;
mod copy;
mod export;
mod friction_log;
mod import;
mod locate;
mod memory;
pub mod placement;
pub mod position;
pub mod registry;
mod roots;
mod sharing;

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use uuid::Uuid;

pub use self::locate::Install;
use self::{
    agents::Running,
    memory::ProjectMemory,
    registry::{Post, Registry, Snapshot},
    roots::Roots,
};
use crate::{
    store::{Db, bus, problems, redactions::Traces},
    workstation::Workstation,
};

pub const WATCHED_FILES: [&str; 2] = [registry::FILE, friction_log::FILE];
/// After this many rewrites have been overtaken by an agent's, the next is made under the lock.
const UNLOCKED_ATTEMPTS: usize = 2;
const TOPIC: &str = "leanctx";
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Adapter {
    pub install: Install,
    pub memory: ProjectMemory,
    friction_log: Option<FileVersion>,
    /// The registry that the last pass saw.
    registry: Option<Registry>,
    earlier: sharing::Earlier,
}

pub struct LiveAgents {
    pub count: usize,
    /// Some run a LeanCTX whose roles are no addresses.
    pub has_older_version: bool,
}

#[derive(PartialEq)]
pub enum SyncOutcome {
    Done,
    /// The registry was too busy to write, so another pass is due soon.
    Unfinished,
}

fn follow<'a>(known: &'a mut Option<Registry>, snapshot: &Snapshot) -> Result<&'a Registry> {
    let registry = known.take().unwrap_or_default().follow(snapshot)?;
    Ok(known.insert(registry))
}

impl Adapter {
    pub fn new(workstation: &Workstation) -> Self {
        let install = Install::find(&workstation.config);
        Self {
            memory: ProjectMemory::new(install.agents_dir()),
            install,
            friction_log: None,
            registry: None,
            earlier: sharing::Earlier::default(),
        }
    }

    /// Brings the bus and the store up to date with each other. With `exports` false it only reads
    /// the bus.
    pub fn sync(&mut self, workstation: &Workstation, exports: bool) -> Result<SyncOutcome> {
        let outcome = self.exchange(workstation, exports).or_else(|error| {
            // So that the next pass is not skipped for lack of news.
            self.registry = None;
            let fault = error.downcast::<registry::Unusable>()?.to_string();
            workstation
                .store
                .write_lazily(|db| problems::condition(db, TOPIC, Some(&fault)))
                .map(|()| SyncOutcome::Done)
        })?;

        let stamp = FileVersion::of(&self.install.agents_dir().join(friction_log::FILE));
        if stamp != self.friction_log {
            friction_log::count_new_lines(workstation, &self.install, self.registry.as_ref())?;
            self.friction_log = stamp;
        }
        Ok(outcome)
    }

    /// Queues what agents have posted, written in their diaries or shared, for a command that
    /// cannot wait for the connector.
    pub fn import_all(&mut self, workstation: &Workstation) -> Result<()> {
        self.sync(workstation, false)?;
        self.memory.sync(workstation, false)
    }

    /// Works on a copy and takes LeanCTX's lock only to swap the result in, so that agents never
    /// wait on the store.
    fn exchange(&mut self, workstation: &Workstation, exports: bool) -> Result<SyncOutcome> {
        let folder = self.install.agents_dir();
        for attempt in 0..=UNLOCKED_ATTEMPTS {
            // Parsing, and looking for hundreds of processes, take too long to do under the store's
            // lock.
            let registry = follow(&mut self.registry, &Snapshot::read(&folder)?)?;
            let mut running = Running::of(registry.agents.iter());
            let mut lock = None;
            let read = workstation.store.write(|db| {
                // The store's lock comes first, since waiting for it can take longer than LeanCTX
                // waits.
                if attempt == UNLOCKED_ATTEMPTS {
                    lock = registry::lock(&folder, LOCK_TIMEOUT / 5)?;
                }
                // Read here, so that of two processes the later also has the later bus.
                let snapshot = Snapshot::read(&folder)?;
                // A post may be from after its link was narrowed. The connector is about to reload.
                if exports && workstation.config.is_outdated(&workstation.home) {
                    return Ok(None);
                }
                let registry = follow(&mut self.registry, &snapshot)?;
                let mut roots = Roots::new(workstation);
                let agents = agents::mirror(db, registry, &mut roots, &mut running)?;
                import::new_posts(
                    workstation,
                    db,
                    registry,
                    &self.install,
                    &mut roots,
                    &mut self.earlier,
                )?;
                export::record_reads(db, registry, &agents)?;
                problems::condition(db, TOPIC, None)?;
                Ok(Some((snapshot, agents)))
            })?;
            let Some((snapshot, agents)) = read else {
                return Ok(SyncOutcome::Done);
            };
            let registry = self.registry.get_or_insert_default();
            let plan =
                |db: &Db| export::next_scratchpad(db, registry, &agents, self.install.capacity);
            let scratchpad = if exports {
                workstation.store.read(plan)?
            } else {
                None
            };
            let rewrite = scratchpad
                .map(|posts| registry.with_scratchpad(&posts))
                .transpose()?;
            // What was read and imported is on disk by now, so those entries may leave the bus.
            let Some(rewrite) = rewrite else {
                return Ok(SyncOutcome::Done);
            };
            if snapshot.replace(
                &rewrite,
                workstation
                    .remotes
                    .first()
                    .map(|it| it.credentials.machine_id)
                    .unwrap_or_default(),
                lock,
                LOCK_TIMEOUT,
            )? {
                return Ok(SyncOutcome::Done);
            }
        }
        Ok(SyncOutcome::Unfinished)
    }

    /// Takes the entries that this home placed out of LeanCTX's files. One that cannot be read is
    /// left alone.
    pub fn remove_copies(&mut self, workstation: &Workstation) -> Result<()> {
        self.memory.remove_copies(workstation, |_| true)?;
        self.remove_posts(|post| {
            Ok(workstation
                .store
                .read(|db| export::position_of(db, post))?
                .is_some())
        })
    }

    /// Takes out Hive's copies of these entries, and the posts that they were made from.
    pub fn remove_redacted(
        &mut self,
        workstation: &Workstation,
        entries: &[(Uuid, Traces)],
    ) -> Result<()> {
        let ids: Vec<_> = entries.iter().map(|(id, _)| *id).collect();
        self.memory.remove_entries(workstation, &ids)?;
        self.remove_posts(|post| {
            let key = Some(import::key_of(post));
            Ok(entries
                .iter()
                .any(|(id, traces)| copy::entry_id(post) == Some(*id) || traces.own_key == key))
        })
    }

    fn remove_posts(&self, is_meant: impl Fn(&Post) -> Result<bool>) -> Result<()> {
        let folder = self.install.agents_dir();
        for _ in 0..=UNLOCKED_ATTEMPTS {
            let snapshot = Snapshot::read(&folder);
            let Ok((registry, snapshot)) = snapshot.and_then(|it| Ok((Registry::parse(&it)?, it)))
            else {
                return Ok(());
            };
            let mut kept = Vec::new();
            for (post, raw) in &registry.scratchpad {
                kept.extend((!is_meant(post)?).then(|| raw.clone()));
            }
            let rewrite = registry.with_scratchpad(&kept)?;
            if kept.len() == registry.scratchpad.len()
                || snapshot.replace(&rewrite, Uuid::new_v4(), None, LOCK_TIMEOUT)?
            {
                return Ok(());
            }
        }
        bail!("LeanCTX's bus is too busy to take Hive's entries off it; run this again")
    }

    /// Whether the registry differs from the one that the last pass saw.
    pub fn has_news(&self) -> bool {
        let folder = self.install.agents_dir();
        FileVersion::of(&folder.join(registry::FILE))
            != self.registry.as_ref().and_then(Registry::stamp)
            || FileVersion::of(&folder.join(friction_log::FILE)) != self.friction_log
    }

    /// Forgets having imported old posts and items, except those that LeanCTX still has.
    pub fn forget_old_posts(&self, db: &Db) -> Result<()> {
        let registry = self
            .registry
            .as_ref()
            .filter(|registry| registry.stamp().is_some());
        let posts = registry.into_iter().flat_map(Registry::posts);
        let ids = posts.map(|post| post.id.as_str());
        let present: Vec<_> = ids.chain(self.memory.item_ids()).collect();
        let is_complete = registry.is_some() && !self.memory.has_unreadable_file();
        bus::forget_imported(db, &present, is_complete)
    }

    /// The bus's folder and what is on it now, unless it cannot be read.
    pub fn posts_on_bus(&self) -> Option<(PathBuf, PostIds)> {
        let folder = self.install.agents_dir();
        let registry = Registry::parse(&Snapshot::read(&folder).ok()?).ok()?;
        Some((
            folder,
            registry.posts().map(|post| post.id.clone()).collect(),
        ))
    }

    /// Counts the live agents, or says why the bus cannot be used.
    pub fn examine(install: &Install) -> Result<LiveAgents> {
        let registry = Registry::parse(&Snapshot::read(&install.agents_dir())?)?;
        let mut running = Running::default();
        let live: Vec<_> = registry
            .agents
            .iter()
            .filter(|agent| running.has(agent))
            .collect();
        Ok(LiveAgents {
            count: live.len(),
            has_older_version: live.iter().any(|agent| agent.predates_declared_roles()),
        })
    }
}
