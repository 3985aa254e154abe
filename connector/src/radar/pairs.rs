//! Finds the files that two worktrees have both changed. It is pure.

use std::collections::HashMap;

use hive_protocol::worktree::{BaseDiff, FileChange};

pub struct Pair<'a> {
    pub mine: &'a FileChange,
    pub theirs: &'a FileChange,
}

impl Pair<'_> {
    /// Whether the two changes count their lines in different versions of the file.
    pub fn needs_base_diff(&self) -> bool {
        let has_lines = |file: &FileChange| file.hunks.as_ref().is_some_and(|it| !it.is_empty());
        self.mine.base != self.theirs.base && has_lines(self.mine) && has_lines(self.theirs)
    }
}

pub struct FileIndex<'a> {
    by_old_path: HashMap<&'a str, &'a FileChange>,
    by_path: HashMap<&'a str, &'a FileChange>,
    /// A new file in each folder that has any.
    by_folder: HashMap<&'a str, &'a FileChange>,
}

impl<'a> FileIndex<'a> {
    pub fn of(files: &'a [FileChange]) -> Self {
        let new = files.iter().filter(|file| file.is_new_path());
        Self {
            by_folder: new
                .flat_map(|file| file.folders().map(move |folder| (folder, file)))
                .collect(),
            by_old_path: files
                .iter()
                .map(|it| (it.old_path().as_str(), it))
                .collect(),
            by_path: files.iter().map(|it| (it.path.as_str(), it)).collect(),
        }
    }

    /// Returns the pairs, and their files that are in none. `base_diffs` say what the trunk has
    /// renamed between the two bases.
    pub fn pair<'b>(
        &self,
        theirs: &'a [FileChange],
        base_diffs: impl Iterator<Item = &'b BaseDiff>,
    ) -> (Vec<Pair<'a>>, Vec<&'a FileChange>) {
        let renames = base_diffs.filter_map(|diff| diff.renamed.as_ref());
        let other_names: HashMap<&str, &str> = renames
            .flat_map(|[old, new]| [(old.as_str(), new.as_str()), (new.as_str(), old.as_str())])
            .collect();
        let mut pairs = Vec::new();
        let mut unpaired = Vec::new();
        for theirs in theirs {
            let old_path = theirs.old_path().as_str();
            let mine = self.by_old_path.get(old_path);
            let mine = mine.or_else(|| self.by_old_path.get(other_names.get(old_path)?));
            let mine = mine.or_else(|| self.by_path.get(theirs.path.as_str()));
            match mine.copied().or_else(|| self.in_place_of_folder(theirs)) {
                Some(mine) => pairs.push(Pair { mine, theirs }),
                None => unpaired.push(theirs),
            }
        }
        (pairs, unpaired)
    }

    /// One side has a new file where the other needs a folder.
    fn in_place_of_folder(&self, theirs: &FileChange) -> Option<&'a FileChange> {
        if !theirs.is_new_path() {
            return None;
        }
        let mut files = theirs
            .folders()
            .filter_map(|folder| self.by_path.get(folder));
        let file = files.find(|mine| mine.is_new_path());
        file.or_else(|| self.by_folder.get(theirs.path.as_str()))
            .copied()
    }
}
