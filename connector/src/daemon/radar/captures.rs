//! Keeps the captures of this machine's worktrees up to date.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tokio::sync::Notify;

use super::schedule::{Captured, Schedule};
use crate::{
    home::config::Link,
    platform::{
        checkout::Checkout,
        clock::{Millis, processor_time},
        watch::{Coverage, WorktreeWatcher},
    },
    radar::{
        NotReady,
        capture::Capture,
        watched::{is_watched, links_with_radar},
    },
    store::{edits, workers},
    workstation::Workstation,
};

/// Editors need the system's watches too. Half are kept for worktrees that have a worker.
const MOST_WATCHES: usize = 20_000;
/// A younger lock on the index means that git is still changing files.
const GIT_AT_WORK: Duration = Duration::from_secs(10);

struct Worktree<'a> {
    link: &'a Link,
    checkout: Checkout,
    schedule: Schedule,
    has_worker: bool,
    edited_at: Option<Millis>,
}

pub struct Captures<'a> {
    workstation: &'a Workstation,
    worktrees: HashMap<PathBuf, Worktree<'a>>,
    watcher: WorktreeWatcher,
}

impl<'a> Captures<'a> {
    pub fn new(workstation: &'a Workstation, file_events: Arc<Notify>) -> Self {
        let watcher = WorktreeWatcher::new(move || file_events.notify_one());
        Self {
            workstation,
            worktrees: HashMap::new(),
            watcher,
        }
    }

    /// Takes in new worktrees. Returns the roots of those that have gone.
    pub fn find_worktrees(&mut self) -> Vec<PathBuf> {
        let mut gone = std::mem::take(&mut self.worktrees);
        for link in links_with_radar(self.workstation) {
            for checkout in link.checkouts().into_iter().filter(is_watched) {
                let root = checkout.root.clone();
                let known = gone.remove(&root).filter(|it| it.checkout == checkout);
                let schedule = Schedule::new(Instant::now());
                let new = Worktree {
                    link,
                    checkout,
                    schedule,
                    has_worker: false,
                    edited_at: None,
                };
                self.worktrees.insert(root, known.unwrap_or(new));
            }
        }
        for root in gone.keys() {
            self.watcher.watch(root, &BTreeSet::new(), 0);
        }
        gone.into_keys().collect()
    }

    pub fn note_activity(&mut self) -> Result<()> {
        let now = Instant::now();
        let store = &self.workstation.store;
        let (workers, edits) =
            store.read(|db| Ok((workers::unfinished(db)?, edits::latest(db)?)))?;
        let edits: HashMap<_, _> = edits.into_iter().collect();
        let changed = self.watcher.take_changed();
        for (root, worktree) in &mut self.worktrees {
            let has_worker = workers
                .iter()
                .any(|it| it.root.as_ref() == Some(root) && it.is_live(store.clock.now()));
            let edited_at = edits.get(root).copied();
            if (has_worker && !worktree.has_worker) || edited_at > worktree.edited_at {
                worktree.schedule.note_agent(now);
            } else if changed.contains(root) {
                worktree.schedule.note_file_event(now);
            }
            worktree.has_worker = has_worker;
            worktree.edited_at = edited_at;
        }
        Ok(())
    }

    /// The worktree that is to be captured next, and when.
    pub fn next(&self) -> Option<(Instant, PathBuf)> {
        let times = self
            .worktrees
            .iter()
            .map(|(root, it)| (it.schedule.due_at(), root));
        times.min().map(|(at, root)| (at, root.clone()))
    }

    pub async fn capture(&mut self, root: &Path) -> Result<()> {
        let count = self.worktrees.len() as u32;
        let worktree = self
            .worktrees
            .get_mut(root)
            .context("the worktree has gone")?;
        let Worktree {
            link,
            checkout,
            schedule,
            ..
        } = worktree;
        let started = Instant::now();
        if is_git_at_work(checkout) {
            schedule.postpone(started);
            return Ok(());
        }
        let used = processor_time();
        let outcome = async {
            let (capture, has_changed) = Capture::refresh(self.workstation, link, checkout).await?;
            anyhow::Ok((has_changed, capture.folders(checkout).await?))
        };
        let outcome = outcome.await;
        // Another task's program may have ended meanwhile.
        let cost = processor_time().saturating_sub(used).min(started.elapsed());
        let most = if worktree.has_worker {
            MOST_WATCHES
        } else {
            MOST_WATCHES / 2
        };
        let coverage = outcome.as_ref().map_or(Coverage::Partial, |(_, folders)| {
            self.watcher.watch(root, folders, most)
        });
        let captured = Captured {
            cost,
            has_changed: outcome.as_ref().is_ok_and(|(has_changed, _)| *has_changed),
            is_watched: coverage != Coverage::Partial,
            worktrees: count,
        };
        schedule.note_capture(Instant::now(), &captured);
        if coverage == Coverage::Widened {
            schedule.note_file_event(Instant::now());
        }
        match outcome {
            Err(error) if !error.is::<NotReady>() && root.exists() => {
                Err(error.context(format!("The radar cannot read {}", root.display())))
            }
            _ => Ok(()),
        }
    }
}

fn is_git_at_work(checkout: &Checkout) -> bool {
    let age = |lock: PathBuf| lock.metadata().ok()?.modified().ok()?.elapsed().ok();
    checkout
        .git_file("index.lock")
        .and_then(age)
        .is_some_and(|age| age < GIT_AT_WORK)
}
