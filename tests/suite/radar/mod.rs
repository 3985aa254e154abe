//! The conflict radar. The guard's tests are in `hosts`.

mod bases;
mod counting;
mod sharing;
mod states;
mod verdicts;
mod warnings;

use hive_tests::{Project, Relay, Workstation, eventually};
use serde_json::Value;

/// Two clones of a repository whose files `a.txt`, `b.txt` and `src/c.txt` have 40 lines each.
struct Team {
    laptop: Workstation,
    desk: Workstation,
    project: Project,
    relay: Relay,
}

impl Team {
    fn start() -> Self {
        let relay = Relay::start();
        let project = Project::with_files(["a.txt", "b.txt", "src/c.txt"]);
        let [laptop, desk] = ["laptop", "desk"].map(|name| project.workstation(&relay, name));
        Self {
            laptop,
            desk,
            project,
            relay,
        }
    }

    /// What `ann` on the laptop is told once the desk has shared its changes as `bob`.
    fn overlaps(&self) -> Vec<String> {
        self.desk.overlap(&["--as", "bob"]);
        lines(&self.laptop.overlap(&["--as", "ann"]))
    }

    /// The summaries on the relay.
    fn shared(&self) -> Vec<Value> {
        let page = self.relay.admin().get("/v1/vaults/payments/worktrees").ok();
        page["worktrees"].as_array().unwrap().clone()
    }

    fn wait_until_shared(&self, path: &str) -> Value {
        let has_path = |it: &Value| {
            it["summary"]["files"]
                .as_array()
                .unwrap()
                .iter()
                .any(|file| file["path"] == path)
        };
        eventually(&format!("{path} is shared"), || {
            self.shared().into_iter().find(has_path)
        })
    }
}

/// Each overlap as `VERDICT PATH WITH LINES`.
fn lines(report: &Value) -> Vec<String> {
    let line = |it: &Value| {
        let [verdict, path, with] =
            ["verdict", "path", "with"].map(|key| it[key].as_str().unwrap());
        format!("{verdict} {path} {with} {}", it["lines"])
    };
    report["overlaps"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[track_caller]
fn assert_note(report: &Value, expected: &str) {
    assert!(report["notes"].to_string().contains(expected), "{report}");
}
