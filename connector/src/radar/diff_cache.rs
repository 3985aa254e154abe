//! Keeps the diffs that one round of reviews has needed for the next.

use std::{collections::HashMap, sync::Arc};

use hive_protocol::worktree::FileChange;

/// `None` if git could not make the diff.
type Diff = Option<Arc<[FileChange]>>;

#[derive(Default)]
pub struct DiffCache {
    current: HashMap<String, Diff>,
    previous: HashMap<String, Diff>,
}

impl DiffCache {
    /// Drops what the last round did not use.
    pub fn begin_round(&mut self) {
        self.previous = std::mem::take(&mut self.current);
    }

    pub async fn get(
        &mut self,
        name: String,
        make: impl Future<Output = Option<Vec<FileChange>>>,
    ) -> Diff {
        let known = self.current.get(&name).or_else(|| self.previous.get(&name));
        let diff = match known {
            Some(diff) => diff.clone(),
            None => make.await.map(Arc::from),
        };
        self.current.insert(name, diff.clone());
        diff
    }
}
