//! Whatever the relay accepts comes back unchanged, and every connector gets past it.

use hive_protocol::log::Page;
use hive_tests::{Answer, Machine, Relay, Workstation, texts};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use reqwest::Method;
use serde_json::{Value, json};

const SCALARS: [&str; 17] = [
    "null",
    "true",
    "-0",
    "1.0",
    "1e2",
    "0.10000000000000000001",
    "123456789012345678901234567890",
    "1e999",
    r#""""#,
    r#""\u00e9é""#,
    r#""\u0000\n\/""#,
    r#""\ud83d\ude00""#,
    r#""\ud83d""#,
    r#""}],\"seq\":1""#,
    r#""$serde_json::private::RawValue""#,
    "[ ]",
    "{ }",
];
const NAMES: [&str; 8] = [
    r#""b""#,
    r#""a""#,
    r#""a""#,
    r#""""#,
    r#""seq""#,
    r#""\u0061""#,
    r#""é""#,
    r#""$serde_json::private::RawValue""#,
];

/// JSON in spellings that parsing and writing it again would change.
fn odd_json(random: &mut StdRng, depth: u32) -> String {
    let shape = if depth == 0 {
        0
    } else {
        random.random_range(0..4)
    };
    let length = random.random_range(1..4);
    let mut items = |name: &dyn Fn(&mut StdRng) -> String| {
        (0..length)
            .map(|_| name(random) + &odd_json(random, depth - 1))
            .collect::<Vec<_>>()
            .join(" , ")
    };
    match shape {
        0 | 1 => SCALARS.choose(random).unwrap().to_string(),
        2 => format!("[{}]", items(&|_| String::new())),
        _ => format!(
            "{{{}}}",
            items(&|random| format!("{}:", NAMES.choose(random).unwrap()))
        ),
    }
}

fn append(machine: &Machine, entries: &[String]) -> Vec<String> {
    let request = machine.request(Method::POST, &machine.path("entries"));
    texts(
        &Answer::of(request.body(format!(r#"{{"entries":[{}]}}"#, entries.join(",")))).ok()["results"],
        "status",
    )
}

#[test]
fn whatever_is_accepted_comes_back_unchanged() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let desk = Workstation::joined(&relay, "desk");
    let mut random = StdRng::seed_from_u64(1);
    let payloads: Vec<String> = (0..400)
        .map(|_| {
            let body = SCALARS[8..15].choose(&mut random).unwrap();
            format!(
                r#""body":{body},"data":[{}],"later":{}}}"#,
                odd_json(&mut random, 3),
                odd_json(&mut random, 2)
            )
        })
        .collect();
    let entries: Vec<_> = payloads
        .iter()
        .enumerate()
        .map(|(n, it)| format!(r#"{{"key":"{n}","worker":"w",{it}"#))
        .collect();
    let statuses = append(&laptop, &entries);
    let stored: Vec<_> = payloads
        .iter()
        .zip(&statuses)
        .filter(|(_, it)| *it == "stored")
        .map(|(it, _)| it)
        .collect();
    assert!(
        (100..350).contains(&stored.len()),
        "both outcomes are tried: {}",
        stored.len()
    );
    assert!(
        append(&laptop, &entries)
            .iter()
            .zip(&statuses)
            .all(|(again, first)| (again == "duplicate") == (first == "stored"))
    );

    let page = laptop.read("limit=1000").text;
    assert_eq!(
        serde_json::from_str::<Page>(&page)
            .expect("the first release reads it so")
            .entries
            .len(),
        stored.len()
    );
    desk.settle();
    let shown = desk.hive(&["inbox", "--json", "--limit", "1000"]).ok();
    let shown = shown
        .replace("\n      ", "")
        .replace("\n    }", "}")
        .replace("\": ", "\":");
    for text in [page, shown] {
        let mut rest = text.as_str();
        for payload in &stored {
            rest = rest
                .split_once(payload.as_str())
                .unwrap_or_else(|| panic!("{payload} is changed or out of order"))
                .1;
        }
    }
}

#[test]
fn private_is_honoured_and_the_logs_own_fields_cannot_be_set() {
    let relay = Relay::start();
    let [laptop, desk, third] = ["laptop", "desk", "third"].map(|name| relay.machine(name));
    let entry = json!({
        "key": "k", "worker": "w", "body": "b", "to": "@desk", "private": true, "role": "Reviewer",
        "machine": "third", "seq": 9,
    });
    laptop.append(json!([entry]));
    let fields = ["privacy", "role", "machine", "seq"].map(|name| desk.log()[0][name].take());
    assert_eq!(
        fields,
        [
            json!("private"),
            json!("Reviewer"),
            json!("laptop"),
            json!(1)
        ]
    );
    assert_eq!(third.log(), json!([]));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn data_of_many_small_objects_costs_memory_by_its_size() {
    let peak_megabytes = |pid| hive_tests::peak_memory(pid) >> 20;
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let desk = Workstation::joined(&relay, "desk");
    laptop.say("warms both up");
    desk.settle();
    let processes = [relay.process.pid(), desk.connector_pid().unwrap()];
    let before = processes.map(peak_megabytes);

    let data = Value::from(vec![json!({"a": 1}); 7_000]);
    let entries: Vec<_> = (0..60)
        .map(|n| json!({"key": n.to_string(), "worker": "w", "body": "", "data": data}).to_string())
        .collect();
    assert_eq!(append(&laptop, &entries), ["stored"; 60]);
    desk.settle();
    let growth = [0, 1].map(|index| peak_megabytes(processes[index]) - before[index]);
    assert!(
        growth.iter().all(|megabytes| *megabytes < 50),
        "3.4 MB took {growth:?} MB"
    );
}

#[test]
fn a_connector_gets_past_an_entry_that_it_cannot_read_and_takes_it_up_once_it_can() {
    let mut relay = Relay::start();
    let laptop = relay.machine("laptop");
    let mut desk = Workstation::joined(&relay, "desk");
    desk.stop();
    ["first", "second", "third", "fourth"]
        .iter()
        .for_each(|body| drop(laptop.say(body)));
    let add_member = |seq: u32, member: &str| {
        format!(
            "update entries set payload = convert_to(replace(convert_from(payload, 'utf8'),
             '\"body\"', '{member},\"body\"'), 'utf8') where seq = {seq};"
        )
    };
    // As a later relay might send one, and as the first release's relay stored one.
    relay.sql(
        &(add_member(2, r#""priority":"dire""#)
            + &add_member(3, r#""data":{"$serde_json::private::RawValue":5}"#)),
    );
    relay.stop();
    relay.resume();
    desk.resume();
    assert_eq!(
        desk.hive(&["inbox", "--wait", "1m"])
            .ok()
            .matches("[end hive")
            .count(),
        3
    );
    assert!(
        desk.wait_for_problem("cannot read")
            .contains("entry 2 of payments")
    );
    assert!(desk.hive(&["log"]).ok().contains("fourth"));

    desk.stop();
    let state = rusqlite::Connection::open(desk.state.join("state.db")).unwrap();
    assert_eq!(
        state.execute(
            "update unreadable_entries set entry = replace(entry, 'dire', 'high')",
            []
        ),
        Ok(1)
    );
    desk.resume();
    assert_eq!(desk.receive("dev", 1), ["second"]);
}

#[test]
fn the_relay_states_its_capabilities() {
    let listed = Relay::start().anonymous().get("/healthz").ok()["capabilities"].take();
    assert!(
        ["raw-entries", "kind:handoff"]
            .iter()
            .all(|it| listed.as_array().unwrap().contains(&json!(it))),
        "{listed}"
    );
}
