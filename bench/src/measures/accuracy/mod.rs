//! The radar against `git merge-tree`. Each merge's two sides are checked out on two workstations,
//! and `hive overlap` is asked.

mod merges;

use std::path::Path;

use anyhow::{Context, Result};
use hive_tests::{Project, Relay, Workstation, commit_all, git, replace_line, scratch};

use self::merges::{Case, History, Paths, old_path};
use crate::{
    plan::Plan,
    report::{Figure, Unit},
};

/// Files, by what was predicted and what git found.
#[derive(Default)]
struct Tally {
    found: usize,
    false_alarms: usize,
    missed: usize,
}

impl Tally {
    fn add(&mut self, predicted: &Paths, conflicts: &Paths) {
        self.found += predicted.intersection(conflicts).count();
        self.false_alarms += predicted.difference(conflicts).count();
        self.missed += conflicts.difference(predicted).count();
    }

    fn figures(&self, id: &str, label: &str) -> [Figure; 2] {
        [("precision", self.false_alarms), ("recall", self.missed)].map(|(name, wrong)| {
            let percent = 100.0 * self.found as f64 / (self.found + wrong).max(1) as f64;
            Figure::new(
                &format!("{id}.{name}"),
                &format!("{label}, {name}"),
                Unit::Percent,
                [percent],
            )
        })
    }
}

#[derive(Default)]
struct Score {
    merges: usize,
    pairs: usize,
    radar: Tally,
    same_file: Tally,
}

impl Score {
    fn replay(&mut self, case: &Case, machines: &[Workstation; 2]) {
        // Each side of a merge is the one that asks in turn.
        let [asking, other] = [self.merges % 2, (self.merges + 1) % 2].map(|it| &case.sides[it]);
        for (machine, side) in machines.iter().zip([asking, other]) {
            let checkout = &machine.checkout;
            git(checkout, &["clean", "--quiet", "--force", "--force", "-dx"]);
            git(
                checkout,
                &["checkout", "--quiet", "--force", "--detach", &side.tip],
            );
            git(
                checkout,
                &["update-ref", "refs/remotes/origin/main", &side.base],
            );
        }
        // The other side's changes are then unstaged or untracked.
        git(&machines[1].checkout, &["reset", "--quiet", &other.base]);
        machines[1].overlap(&[]);
        let report = machines[0].overlap(&[]);
        let overlaps = report["overlaps"].as_array().into_iter().flatten();
        let predicted: Paths = overlaps
            .filter(|it| it["verdict"] == "conflict" && it["with"] != "trunk")
            .filter_map(|it| Some(old_path(&case.renames, it["path"].as_str()?)))
            .filter(|path| {
                case.scored
                    .as_ref()
                    .is_none_or(|scored| scored.contains(path))
            })
            .collect();
        for path in predicted.symmetric_difference(&case.conflicts) {
            let error = if predicted.contains(path) {
                "false alarm"
            } else {
                "missed"
            };
            eprintln!(
                "{error}: {path} in {}..{} against {}..{}",
                asking.base, asking.tip, other.base, other.tip
            );
        }
        self.merges += 1;
        self.pairs += case.common.len();
        self.radar.add(&predicted, &case.conflicts);
        self.same_file.add(&case.common, &case.conflicts);
    }

    fn figures(&self, id: &str, label: &str) -> Vec<Figure> {
        let counts = [
            ("merges", "merges", self.merges),
            ("pairs", "files that both sides changed", self.pairs),
            (
                "conflicts",
                "files that conflict",
                self.radar.found + self.radar.missed,
            ),
        ];
        let counts = counts.map(|(name, what, count)| {
            Figure::new(
                &format!("{id}.{name}"),
                &format!("{label}: {what}"),
                Unit::Count,
                [count as f64],
            )
        });
        let radar = self
            .radar
            .figures(&format!("{id}.radar"), &format!("{label}: the radar"));
        let same_file = self.same_file.figures(
            &format!("{id}.same_file"),
            &format!("{label}: \"same file\""),
        );
        [&counts[..], &radar, &same_file].concat()
    }
}

pub fn measure(plan: &Plan) -> Result<Vec<Figure>> {
    let made_up = (plan.is_smoke && plan.repositories.is_empty()).then(made_up_history);
    let repositories: Vec<_> = plan
        .repositories
        .iter()
        .chain(made_up.iter().map(|it| &it.origin))
        .collect();
    if repositories.is_empty() {
        eprintln!("ACCURACY WAS NOT MEASURED: name some git repositories with --repository");
        return Ok(Vec::new());
    }
    let mut one_base = Score::default();
    let mut two_bases = Score::default();
    for repository in repositories {
        let repository = repository
            .canonicalize()
            .with_context(|| format!("cannot open {}", repository.display()))?;
        let relay = Relay::builder().private().start();
        let machines = ["laptop", "desk"].map(|name| machine(&relay, &repository, name));
        // A clone, since `git merge-tree` writes objects. It is bare, so no attributes apply.
        let clone = scratch();
        git(
            &repository,
            &[
                "clone",
                "--quiet",
                "--bare",
                "--shared",
                ".",
                &clone.path().to_string_lossy(),
            ],
        );
        let history = History(clone.path());
        // Few merges give a case with different bases, so more are looked at for those.
        for (index, merge) in history.merges().take(plan.merges * 4).enumerate() {
            if index < plan.merges {
                one_base.replay(&merge, &machines);
            }
            if let Some(case) = history.with_different_bases(&merge) {
                two_bases.replay(&case, &machines);
            }
        }
    }
    Ok([
        one_base.figures("one_base", "One base"),
        two_bases.figures("two_bases", "Different bases"),
    ]
    .concat())
}

/// Its connector is stopped, so that it captures nothing between two merges.
fn machine(relay: &Relay, repository: &Path, name: &str) -> Workstation {
    let mut machine = Workstation::cloning(name, repository, &["--shared", "--origin=history"]);
    git(&machine.checkout, &["remote", "remove", "history"]);
    machine.stop();
    machine.join(relay, &relay.url)
}

/// One merge with a conflict in one of its two files.
fn made_up_history() -> Project {
    let project = Project::with_files(["a.txt", "b.txt"]);
    let author = Workstation::cloning("author", &project.origin, &[]);
    let checkout = &author.checkout;
    git(checkout, &["branch", "topic"]);
    for (branch, commits) in [
        ("topic", [(20, 20), (25, 25)]),
        ("main", [(2, 2), (20, 30)]),
    ] {
        git(checkout, &["switch", "--quiet", branch]);
        for (in_a, in_b) in commits {
            replace_line(checkout, "a.txt", in_a, branch);
            replace_line(checkout, "b.txt", in_b, branch);
            commit_all(checkout);
        }
    }
    git(
        checkout,
        &["merge", "--quiet", "--strategy=ours", "--no-edit", "topic"],
    );
    git(checkout, &["push", "--quiet"]);
    project
}
