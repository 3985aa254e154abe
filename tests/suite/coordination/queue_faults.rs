//! The task queue when workers end, machines go and the database is restored.

use std::{collections::HashSet, sync::Mutex, thread};

use hive_tests::{Machine, McpClient, Relay, Workstation, eventually, until};
use serde_json::{Value, json};

use super::tasks::{add, find, take};

#[test]
fn a_task_returns_when_its_worker_ends_or_its_machine_is_silent_or_revoked() {
    let relay = Relay::builder().args(&["--task-timeout", "5s"]).start();
    let [desk, mut sleeper, stolen] =
        ["desk", "sleeper", "stolen"].map(|name| Workstation::joined(&relay, name));
    let [kept, ended, silent, revoked] =
        ["a", "b", "c", "d"].map(|path| add(&desk, path, &["--paths", path]));
    take(&desk, "steady", &[]);
    let mut agent = McpClient::start(desk.command().args(["mcp", "--as", "bob"]));
    agent.call("task", json!({"action": "next"})).unwrap();
    take(&sleeper, "cat", &[]);
    take(&stolen, "dan", &[]);

    agent.close();
    sleeper.stop();
    relay.cli(&["revoke", "stolen"]).ok();
    for id in [&ended, &silent, &revoked] {
        until("it is back", || find(&desk, id)["is_stalled"] == true);
        assert_eq!(take(&desk, "eve", &[])["id"], **id);
    }
    assert_eq!(find(&desk, &kept)["worker"], "@desk/steady");

    sleeper.resume();
    let late = sleeper.hive(&["task", "done", "--as", "cat", &silent]);
    assert!(
        late.code == Some(3) && late.stderr.contains("@desk/eve"),
        "{late:?}"
    );
    assert!(sleeper.receive("cat", 1)[0].contains("no longer yours"));
    let observer = relay.machine("observer");
    assert_eq!(
        observer.get(&observer.path("friction?since=2h")).ok()["totals"]["task_stranded"],
        3
    );
}

#[test]
fn a_task_that_the_relay_says_was_handed_off_to_itself_is_an_error_and_no_hang() {
    let relay = Relay::start();
    let desk = Workstation::joined(&relay, "desk");
    let id = add(&desk, "loop", &[]);
    take(&desk, "ann", &[]);
    relay.sql(&format!(
        r#"update tasks set document = (document::jsonb || '{{"handed_off_in": "{id}"}}')::json"#
    ));
    desk.hive(&["task", "done", "--as", "ann", &id])
        .fails_with("go round in a circle");
}

#[test]
fn a_restore_gives_out_no_task_that_was_taken_or_done_since_the_backup() {
    let mut relay = Relay::start();
    let [laptop, mut desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    let [done, taken] = ["done", "taken"].map(|text| add(&laptop, text, &[]));
    let backup = relay.backup();
    let later = add(&laptop, "later", &["--after", &done]);
    take(&desk, "bob", &[]);
    take(&desk, "bob", &[]);
    desk.hive(&["task", "done", "--as", "bob", &done]).ok();
    laptop.settle();
    desk.stop();

    relay.replace_database(Some(&backup));
    let paused = laptop
        .hive(&["--json", "task", "next", "--as", "ann"])
        .json_with_code(4);
    assert_eq!(paused["is_paused"], true);
    desk.resume();
    assert_eq!(take(&laptop, "ann", &["--wait", "60s"])["id"], later);
    desk.hive(&["task", "done", "--as", "bob", &taken]).ok();
}

/// A machine that speaks HTTP, and heals the log as a connector does.
struct Taker {
    machine: Machine,
    steps: Mutex<Vec<Value>>,
}

impl Taker {
    /// Returns the task's id, or `None` if the relay has none to give.
    fn take_and_finish(&self, url: &str, worker: &str) -> Option<String> {
        let machine = self.machine.via(url);
        let task = machine
            .post(&machine.path("tasks/next"), json!({"worker": worker}))
            .ok()["task"]
            .take();
        let id = task["id"].as_str()?;
        let steps = ["take", "done"].map(|step| {
            json!({
                "key": format!("{step}:{id}"), "worker": worker, "body": "", "kind": "hive:task",
                "data": {"step": step, "task": id, "attempt": 1},
            })
        });
        // It loses only if its reservation has run out.
        if machine.append(json!(steps))[0]["status"] != "stored" {
            return self.take_and_finish(url, worker);
        }
        self.steps.lock().unwrap().extend(steps);
        Some(id.into())
    }
}

#[test]
fn fifty_takers_on_two_relays_drain_a_thousand_tasks_across_a_restore() {
    let mut first = Relay::builder().args(&["--rate-limit", "0"]).start();
    let mut second = first.sibling();
    let takers: Vec<_> = (0..5)
        .map(|n| Taker {
            machine: first.machine(&format!("m{n}")),
            steps: Mutex::default(),
        })
        .collect();
    let additions = (0..1_000).map(|n| {
        json!({"key": format!("t{n}"), "worker": "lead", "body": "work", "kind": "hive:task", "data": {"step": "add"}})
    });
    let lead = &takers[0].machine;
    lead.append(additions.collect());
    let drain = |urls: [&str; 2], most_each| {
        thread::scope(|scope| {
            let work = |n: usize| {
                let taker = &takers[n % 5];
                scope.spawn(move || {
                    let taken =
                        std::iter::from_fn(|| taker.take_and_finish(urls[n % 2], &format!("w{n}")));
                    taken.take(most_each).collect::<Vec<_>>()
                })
            };
            let workers: Vec<_> = (0..50).map(work).collect();
            workers
                .into_iter()
                .flat_map(|worker| worker.join().unwrap())
                .collect::<Vec<_>>()
        })
    };
    let mut taken = drain([&first.url, &second.url], 4);
    let backup = first.backup();
    taken.extend(drain([&first.url, &second.url], 6));
    let witness = lead.read("last=0").ok()["cursor"].take();

    second.stop();
    first.replace_database(Some(&backup));
    second.resume_beside(&first);
    let stale = json!({"worker": "w", "witness": witness});
    lead.post(&lead.path("tasks/next"), stale)
        .problem(409, "cursor_diverged");
    for Taker { machine, steps } in &takers {
        assert_eq!(
            drain([&first.url, &second.url], 1),
            [""; 0],
            "the queue waits for every machine"
        );
        machine.append(json!(*steps.lock().unwrap()));
        machine
            .put(&machine.path("healing"), json!({"is_done": true}))
            .ok();
    }
    eventually("the queue is empty", || {
        taken.extend(drain([&first.url, &second.url], usize::MAX));
        (taken.len() >= 1_000).then_some(())
    });
    assert_eq!(
        (taken.len(), taken.iter().collect::<HashSet<_>>().len()),
        (1_000, 1_000)
    );
    assert_eq!(
        first.sql("select count(*)::text from tasks where ended_at is null"),
        ["0"]
    );
}
