//! Watches chosen folders of several worktrees, and says which worktrees have changed.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use notify::{
    Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher, event::ModifyKind,
};

/// Linux needs a watch for each folder. The others watch a tree at no more cost, and on Windows a
/// watched folder keeps those above it from being renamed.
const WATCHES_TREES: bool = !cfg!(target_os = "linux");

#[derive(Default)]
struct State {
    /// The roots of the worktrees that each watched folder bears on.
    owners: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
    changed: HashSet<PathBuf>,
    /// Watched folders that were removed or renamed, which ends their watches.
    lost: HashSet<PathBuf>,
}

impl State {
    fn note(&mut self, event: &Event) {
        if event.need_rescan() {
            self.changed.extend(self.owners.values().flatten().cloned());
            self.lost.extend(self.owners.keys().cloned());
        }
        let is_loss = matches!(
            event.kind,
            EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_))
        );
        for path in event.paths.iter().filter(|it| !is_bookkeeping(it)) {
            let owners = path.parent().and_then(|folder| self.owners.get(folder));
            self.changed.extend(owners.into_iter().flatten().cloned());
            if is_loss {
                let from_here = self.owners.range(path.clone()..).map(|(folder, _)| folder);
                self.lost
                    .extend(from_here.take_while(|it| it.starts_with(path)).cloned());
            }
        }
    }
}

pub struct WorktreeWatcher {
    /// `None` if this system has no watches to spare.
    watcher: Option<RecommendedWatcher>,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Coverage {
    Whole,
    /// Some folders are newly watched, so a change in them may just have been missed.
    Widened,
    Partial,
}

impl WorktreeWatcher {
    pub fn new(changed: impl Fn() + Send + 'static) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let handler = move |event: notify::Result<Event>| {
            let mut state = lock(&shared);
            event.iter().for_each(|event| state.note(event));
            if !state.changed.is_empty() {
                changed();
            }
        };
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        Self {
            watcher: RecommendedWatcher::new(handler, config).ok(),
            state,
        }
    }

    /// The roots of the worktrees that have changed since the last call.
    pub fn take_changed(&self) -> HashSet<PathBuf> {
        std::mem::take(&mut lock(&self.state).changed)
    }

    /// Replaces a worktree's folders. It adds none once `most` are watched in all.
    pub fn watch(&mut self, root: &Path, folders: &BTreeSet<PathBuf>, most: usize) -> Coverage {
        let Some(watcher) = &mut self.watcher else {
            return Coverage::Partial;
        };
        // The watcher's thread takes the lock too, so it is not held while that thread is asked.
        for folder in release(&mut lock(&self.state), root, folders) {
            watcher.unwatch(&folder).ok();
        }
        let mut coverage = Coverage::Whole;
        for folder in folders {
            let mut state = lock(&self.state);
            if let Some(owners) = state.owners.get_mut(folder) {
                owners.insert(root.into());
                continue;
            }
            let is_full = state.owners.len() >= most && !WATCHES_TREES;
            drop(state);
            if !folder.is_dir() {
                continue;
            }
            if is_full || add_watch(watcher, root, folder).is_err() {
                return Coverage::Partial;
            }
            lock(&self.state)
                .owners
                .insert(folder.clone(), [root.into()].into());
            coverage = Coverage::Widened;
        }
        coverage
    }
}

/// Git writes these for commands that change no file and no branch, such as `git status`.
fn is_bookkeeping(path: &Path) -> bool {
    let is_named = ["index", "index.lock", "FETCH_HEAD"]
        .iter()
        .any(|name| path.ends_with(name));
    is_named && path.iter().any(|part| part == ".git")
}

/// Returns the folders that no longer need a watch, or have lost theirs.
fn release(state: &mut State, root: &Path, kept: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let lost = std::mem::take(&mut state.lost);
    let released = state.owners.extract_if(.., |folder, owners| {
        if !kept.contains(folder) {
            owners.remove(root);
        }
        owners.is_empty() || lost.contains(folder)
    });
    released.map(|(folder, _)| folder).collect()
}

fn add_watch(watcher: &mut RecommendedWatcher, root: &Path, folder: &Path) -> notify::Result<()> {
    match WATCHES_TREES {
        true if folder == root => watcher.watch(folder, RecursiveMode::Recursive),
        true if folder.starts_with(root) => Ok(()),
        _ => watcher.watch(folder, RecursiveMode::NonRecursive),
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
