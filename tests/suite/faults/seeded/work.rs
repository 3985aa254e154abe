//! Tasks with files, handoffs with changes, and questions, made on every machine while the faults
//! strike. The queue pauses after a restore, so not every task is taken.

use std::{fs, path::Path, sync::atomic::Ordering::SeqCst, thread::sleep, time::Duration};

use hive_tests::{Run, Workstation, texts, write_file};
use serde_json::Value;

use super::{
    checker::WorkSeen,
    plan::{MACHINES, Progress},
};

const PACE: Duration = Duration::from_millis(900);
const LEAD: &str = "lead";
const TAKER: &str = "taker";
const QUESTION: &str = "is-this-right";

fn content_for(label: &str) -> String {
    format!("{label} größe\r\n").repeat(2_000)
}

pub struct Work<'a> {
    machine: &'a Workstation,
    progress: &'a Progress,
    seen: WorkSeen,
    /// The address and the text of each.
    questions: Vec<(String, String)>,
}

impl<'a> Work<'a> {
    pub fn run(machine: &'a Workstation, index: usize, progress: &'a Progress) -> Self {
        let mut work = Self {
            machine,
            progress,
            seen: WorkSeen::default(),
            questions: Vec::new(),
        };
        for round in 0.. {
            sleep(PACE);
            if progress.are_faults_over.load(SeqCst) {
                break;
            }
            if progress.is_upgraded.load(SeqCst) {
                let neighbour = format!("@m{}/{TAKER}", (index + 1) % MACHINES);
                work.add(
                    &format!("work-{index}-{round}"),
                    (round % 4 == 1).then_some(&neighbour),
                );
                work.take_and_finish();
                work.answer();
            }
        }
        work
    }

    /// What the command printed, if it ended with `code`.
    fn attempt(&self, worker: &str, arguments: &[&str], code: i32) -> Option<Value> {
        let mut command = self.machine.command();
        let ran = command
            .env("HIVE_AS", worker)
            .args(["--no-autostart", "--json"])
            .args(arguments)
            .run();
        assert_ne!(ran.code, Some(101), "{ran:?}");
        serde_json::from_str(&ran.stdout)
            .ok()
            .filter(|_| ran.code == Some(code))
    }

    /// Repeats it, as a script would, until it works or the faults are over.
    fn insist(&self, worker: &str, arguments: &[&str], code: i32) -> Option<Value> {
        loop {
            let outcome = self.attempt(worker, arguments, code);
            if outcome.is_some() || self.progress.are_faults_over.load(SeqCst) {
                return outcome;
            }
            sleep(PACE / 3);
        }
    }

    fn add(&mut self, label: &str, addressee: Option<&String>) {
        write_file(&self.machine.checkout, label, content_for(label));
        let command = match addressee {
            Some(to) => vec![
                "handoff",
                "offer",
                label,
                "--key",
                label,
                "--to",
                to,
                "--with-changes",
            ],
            None => vec!["task", "add", label, "--key", label, "--attach", label],
        };
        if self.insist(LEAD, &command, 0).is_some() {
            self.seen.added.push(label.into());
        }
        fs::remove_file(self.machine.checkout.join(label)).unwrap();
    }

    fn take_and_finish(&mut self) -> Option<()> {
        let task = self.attempt(TAKER, &["task", "next"], 0)?;
        let [id, label, from] = ["id", "text", "from"].map(|field| task[field].as_str().unwrap());
        self.seen.taken.push(label.into());
        let saved = self.machine.home.join("saved");
        let folder = match task["worktree"].as_str() {
            Some(worktree) => Path::new(worktree),
            None => {
                self.insist(TAKER, &["show", id, "--save", saved.to_str().unwrap()], 0)?;
                &saved
            }
        };
        let is_whole =
            fs::read_to_string(folder.join(label)).is_ok_and(|it| it == content_for(label));
        self.seen.damaged += usize::from(!is_whole);

        let question = format!("{QUESTION}:{label}");
        let asking = ["ask", from, &question, "--key", &question, "--wait", "0"];
        if self.attempt(TAKER, &asking, 3).is_some() {
            self.questions.push((from.into(), question));
        }
        self.insist(TAKER, &["task", "done", id], 0)?;
        self.seen.finished.push(label.into());
        Some(())
    }

    /// Replying marks a question as read.
    pub fn answer(&self) -> Option<()> {
        let unread =
            self.attempt(LEAD, &["inbox", "--peek", "--search", QUESTION], 0)?["entries"].take();
        for (id, question) in texts(&unread, "id").iter().zip(texts(&unread, "body")) {
            if let Some(label) = question.strip_prefix(QUESTION) {
                self.attempt(LEAD, &["reply", id, &format!("yes{label}"), "--key", id], 0);
            }
        }
        Some(())
    }

    /// Call it once every machine has answered and settled.
    pub fn finish(mut self, all: &mut WorkSeen) {
        for (to, question) in &self.questions {
            let outcome = self.attempt(
                TAKER,
                &["ask", to, question, "--key", question, "--wait", "30s"],
                0,
            );
            all.unanswered += usize::from(
                outcome.is_none_or(|it| it["answer"]["body"] != question.replace(QUESTION, "yes")),
            );
        }
        all.added.append(&mut self.seen.added);
        all.taken.append(&mut self.seen.taken);
        all.finished.append(&mut self.seen.finished);
        all.damaged += self.seen.damaged;
    }
}
