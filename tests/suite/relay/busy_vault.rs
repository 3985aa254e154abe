//! Large appends to one vault, whose commits overlap.

use std::{collections::HashMap, thread};

use hive_protocol::entry::entry_id;
use hive_tests::{Machine, Relay, VAULT, until};
use serde_json::{Value, json};

const WRITERS: usize = 6;
const ROUNDS: usize = 8;
const BATCH: usize = 100;

/// It also records which statement has written each commit, and makes commits slow enough for
/// others to wait behind them.
fn watched_relay(commit_seconds: f64) -> Relay {
    let relay = Relay::builder().args(&["--rate-limit", "0"]).start();
    relay.sql(&format!(
        "create table commits (is_early boolean);
         create sequence commit_numbers;
         select nextval('commit_numbers');
         create function note_commit() returns trigger language plpgsql as $$ begin
             perform nextval('commit_numbers');
             insert into commits values (current_query() like '%append_early%');
             perform pg_sleep({commit_seconds});
             return null;
         end $$;
         create trigger noted after insert on entries execute function note_commit()",
    ));
    relay
}

/// Returns each key's `seq`. With `repeats`, some batches hold a key of the batch before.
fn write(machine: &Machine, worker: usize, repeats: bool) -> HashMap<String, u64> {
    let mut seqs = HashMap::new();
    for round in 0..ROUNDS {
        let start = round * BATCH - usize::from(repeats && round % 4 == 3);
        let entry = |number| {
            let key = format!("{worker}-{number}");
            json!({"key": key, "worker": "writer", "body": key})
        };
        let results = machine.append((start..(round + 1) * BATCH).map(entry).collect());
        for result in results.as_array().unwrap() {
            let seq = result["seq"].as_u64().unwrap();
            match seqs.insert(result["key"].as_str().unwrap().to_owned(), seq) {
                None => assert_eq!(result["status"], "stored"),
                Some(first) => assert_eq!((&result["status"], seq), (&json!("duplicate"), first)),
            }
        }
    }
    seqs
}

fn check_log(relay: &Relay, writers: &[Machine], repeats: bool) {
    let acknowledged: HashMap<_, _> = thread::scope(|scope| {
        let each = writers.iter().enumerate();
        let threads = each.map(|(worker, it)| scope.spawn(move || write(it, worker, repeats)));
        let threads = Vec::from_iter(threads);
        threads
            .into_iter()
            .flat_map(|it| it.join().unwrap())
            .collect()
    });
    let log = writers[0].log();
    let log: &[Value] = log.as_array().unwrap();
    assert_eq!(log.len(), WRITERS * ROUNDS * BATCH);
    for (entry, seq) in log.iter().zip(1_u64..) {
        assert_eq!(entry["seq"], seq);
        assert_eq!(acknowledged[entry["key"].as_str().unwrap()], seq);
    }
    let falling_times = "select count(*) from entries a join entries b
        on (b.vault_id, b.seq) = (a.vault_id, a.seq + 1) where b.stored_at < a.stored_at";
    assert_eq!(relay.sql(falling_times), ["0"]);
    let rows_past_head = "select count(*) from entries join logs using (vault_id)
        where seq > head_seq or stored_at > now()";
    assert_eq!(relay.sql(rows_past_head), ["0"]);
}

fn machines(relay: &Relay) -> Vec<Machine> {
    Vec::from_iter((0..WRITERS).map(|number| relay.machine(&format!("m{number}"))))
}

#[test]
fn overlapping_commits_keep_one_gapless_order_and_store_each_key_once() {
    let relay = watched_relay(0.03);
    check_log(&relay, &machines(&relay), true);
    let early = relay.sql("select count(*) > 1 from commits where is_early");
    assert_eq!(early, ["t"], "no commits have overlapped");
}

#[test]
fn another_relay_that_writes_meanwhile_fails_no_append() {
    let relay = watched_relay(0.03);
    let second = relay.sibling();
    let mut writers = machines(&relay);
    writers[0] = writers[0].via(&second.url);
    check_log(&relay, &writers, false);
}

#[test]
fn an_answer_that_overlaps_its_private_question_stays_private() {
    let relay = watched_relay(0.25);
    let [ann, _bob] = ["ann", "bob"].map(|name| relay.machine(name));
    let machine = ann.enrolment["machine_id"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let batch = |name: String, mut first: Value| {
        first["key"] = json!(name);
        let filler = (1..BATCH).map(|it| json!({"key": format!("{name}-{it}")}));
        let mut entries = Vec::from_iter(std::iter::once(first).chain(filler));
        for entry in &mut entries {
            (entry["worker"], entry["body"]) = (json!("w"), json!("text"));
        }
        ann.append(entries.into());
    };
    for round in 0..3 {
        let key = format!("question-{round}");
        let (vault, worker) = (VAULT.parse().unwrap(), "w".parse().unwrap());
        let id = entry_id(&vault, machine, &worker, &key.parse().unwrap());
        let question = json!({"to": "@bob", "private": true});
        // Each is sent once the one before it has reached Postgres.
        let steps = [
            (format!("first-{round}"), json!({})),
            (key, question),
            (format!("answer-{round}"), json!({"reply_to": id})),
        ];
        thread::scope(|scope| {
            for (name, first) in steps {
                let commits = relay.sql("select last_value from commit_numbers");
                let sending = scope.spawn(|| batch(name, first));
                until("its commit has begun", || {
                    sending.is_finished()
                        || relay.sql("select last_value from commit_numbers") != commits
                });
            }
        });
    }
    let open_answers = "select count(*) from entries
        where convert_from(payload, 'UTF8') like '%reply_to%' and private_to is null";
    assert_eq!(relay.sql(open_answers), ["0"]);
}
