//! Real merges as cases for the radar, with git's own verdict on each file.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    process::Command,
};

use hive_tests::{Run, git};

pub type Paths = BTreeSet<String>;

/// A worktree at `tip`, on a machine whose trunk is at `base`.
pub struct Side {
    pub base: String,
    pub tip: String,
}

/// All paths are those of the older base.
pub struct Case {
    pub sides: [Side; 2],
    /// The files that both sides have changed.
    pub common: Paths,
    pub conflicts: Paths,
    /// Only these are scored, if not all.
    pub scored: Option<Paths>,
    /// The old path of each renamed file.
    pub renames: BTreeMap<String, String>,
}

pub struct History<'a>(pub &'a Path);

impl History<'_> {
    /// Newest first. Each has one merge base, and a conflict or a file that both sides changed.
    pub fn merges(&self) -> impl Iterator<Item = Case> {
        let listing = git(
            self.0,
            &["log", "--format=%P", "--min-parents=2", "--max-parents=2"],
        );
        let parents: Vec<String> = listing.lines().map(str::to_owned).collect();
        parents.into_iter().filter_map(|line| {
            let (first, second) = line.split_once(' ')?;
            let bases = self.attempt(&["merge-base", "--all", first, second]);
            let [base] = bases.lines().collect::<Vec<_>>()[..] else {
                return None;
            };
            let mut renames = BTreeMap::new();
            let [one, other] = [first, second].map(|tip| self.changed(base, tip, &mut renames));
            let case = Case {
                sides: [first, second].map(|tip| Side {
                    base: base.into(),
                    tip: tip.into(),
                }),
                common: &one & &other,
                conflicts: self.conflicts(first, second, &renames),
                scored: None,
                renames,
            };
            (!case.common.is_empty() || !case.conflicts.is_empty()).then_some(case)
        })
    }

    /// The same merge, as if the first side had started halfway along its commits. Scored are the
    /// common files that differ between the bases, less the second side's conflicts with the trunk.
    pub fn with_different_bases(&self, merge: &Case) -> Option<Case> {
        let [first, second] = &merge.sides;
        let range = format!("{}..{}", first.base, first.tip);
        let descendants = git(self.0, &["rev-list", "--ancestry-path", &range]);
        let descendants: BTreeSet<&str> = descendants.lines().collect();
        let line = git(self.0, &["rev-list", "--first-parent", &range]);
        let line: Vec<&str> = line
            .lines()
            .skip(1)
            .filter(|it| descendants.contains(it))
            .collect();
        let middle = *line.get(line.len() / 2)?;

        let mut renames = merge.renames.clone();
        let in_trunk = self.changed(&first.base, middle, &mut renames);
        let since = self.changed(middle, &first.tip, &mut BTreeMap::new());
        let since: Paths = since.iter().map(|path| old_path(&renames, path)).collect();
        let common = &(&merge.common & &in_trunk) & &since;
        let common = &common - &self.conflicts(middle, &second.tip, &renames);
        (!common.is_empty()).then(|| Case {
            sides: [
                Side {
                    base: middle.into(),
                    tip: first.tip.clone(),
                },
                Side {
                    base: second.base.clone(),
                    tip: second.tip.clone(),
                },
            ],
            conflicts: &merge.conflicts & &common,
            scored: Some(common.clone()),
            common,
            renames,
        })
    }

    fn changed(&self, old: &str, new: &str, renames: &mut BTreeMap<String, String>) -> Paths {
        let listing = git(
            self.0,
            &[
                "diff",
                "--name-status",
                "--find-renames",
                "-l0",
                "-z",
                old,
                new,
            ],
        );
        let mut fields = listing.split('\0').map(str::to_owned);
        let mut paths = Paths::new();
        while let (Some(status), Some(path)) = (fields.next(), fields.next()) {
            if status.starts_with('R') {
                renames.extend(fields.next().map(|renamed| (renamed, path.clone())));
            }
            paths.insert(path);
        }
        paths
    }

    fn conflicts(&self, one: &str, other: &str, renames: &BTreeMap<String, String>) -> Paths {
        let listing = self.attempt(&[
            "merge-tree",
            "--write-tree",
            "--name-only",
            "--no-messages",
            "-z",
            one,
            other,
        ]);
        assert!(!listing.is_empty(), "git cannot merge {one} and {other}");
        let paths = listing.split('\0').skip(1).filter(|path| !path.is_empty());
        paths.map(|path| old_path(renames, path)).collect()
    }

    /// For commands that answer "no" with their exit code.
    fn attempt(&self, arguments: &[&str]) -> String {
        Command::new("git")
            .current_dir(self.0)
            .args(arguments)
            .run()
            .stdout
    }
}

pub fn old_path(renames: &BTreeMap<String, String>, path: &str) -> String {
    renames.get(path).map_or(path, String::as_str).into()
}
