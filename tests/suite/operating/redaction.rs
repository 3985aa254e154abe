//! Taking an entry back.

use std::{fs, path::Path};

use hive_tests::{Machine, McpClient, Relay, VAULT, Workstation, texts, until, write_file};
use serde_json::json;

const SECRET: &str = "correct-horse-battery";

/// The files under a folder that hold the secret.
fn holders(folder: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path())
    {
        if path.is_dir() {
            found.extend(holders(&path));
        } else if String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).contains(SECRET) {
            found.push(path.display().to_string());
        }
    }
    found
}

#[track_caller]
fn wait_until_erased(machine: &Workstation) {
    until(&format!("{} has no copy", machine.name), || {
        holders(&machine.home).is_empty()
    });
}

/// The tables that hold the secret, as text or as bytes.
fn tables_with_secret(relay: &Relay) -> Vec<String> {
    let tables = relay.sql("select tablename::text from pg_tables where schemaname = 'public'");
    let as_hex = format!("encode('{SECRET}', 'hex')");
    let holds = |table: &&String| {
        let query = format!(
            "select 'x' from {table} t where t::text like '%{SECRET}%' or strpos(t::text, {as_hex}) > 0"
        );
        !relay.sql(&query).is_empty()
    };
    tables.iter().filter(holds).cloned().collect()
}

fn bodies(observer: &Machine, kind: &str) -> Vec<String> {
    let mut log = observer.log();
    log.as_array_mut()
        .unwrap()
        .retain(|entry| entry["kind"] == kind);
    texts(&log, "body")
}

fn send_with_file(machine: &Workstation, command: &[&str]) -> String {
    write_file(&machine.checkout, "key.txt", SECRET);
    let id = machine.id(&[command, &[SECRET, "--attach", "key.txt"]].concat());
    fs::remove_file(machine.checkout.join("key.txt")).unwrap();
    id
}

#[test]
fn an_entry_goes_from_the_relay_and_from_each_machines_state_files_and_bus() {
    let relay = Relay::start();
    let [laptop, desk, mut away] =
        ["laptop", "desk", "away"].map(|name| Workstation::joined(&relay, name));
    let observer = relay.machine("observer");
    let agent = desk.bus.register("agent", "coder", &desk.checkout);
    laptop.hive(&["send", "before"]).ok();
    let id = send_with_file(&laptop, &["send", "--key", "k", "--category", SECRET]);
    laptop.hive(&["send", "after"]).ok();
    for machine in [&laptop, &desk, &away] {
        machine.settle();
    }
    let mut bob = McpClient::start(desk.command().args(["mcp", "--as", "bob"]));
    bob.call("log", json!({"id": id, "save": true})).unwrap();
    bob.close();
    until("it is on the bus", || {
        holders(&desk.home)
            .iter()
            .any(|it| it.ends_with("registry.json"))
    });
    away.stop();
    let cursor = observer.read("after=0&limit=2").ok()["cursor"].take();

    desk.hive(&["redact", &id, "--as", "dev"])
        .fails_with("hive-relay redact --vault payments");
    let forged = observer.append(json!([{"key": "r", "worker": "w", "body": "", "kind": "hive:redaction", "data": {"entry": id}}]));
    assert_eq!(forged[0]["error"]["code"], "illegal_step");
    observer
        .put(
            &observer.path("redactions"),
            json!({"redacted": [{"id": id, "proof": "00"}]}),
        )
        .ok();
    assert_eq!(tables_with_secret(&relay).len(), 2);

    laptop.hive(&["redact", &id[..8]]).ok();
    assert_eq!(holders(&laptop.home), [""; 0]);
    assert_eq!(tables_with_secret(&relay), [""; 0]);
    assert_eq!(
        bodies(&observer, "message"),
        ["before", "[redacted]", "after"]
    );
    assert_eq!(
        observer
            .read(&format!("cursor={}", cursor.as_str().unwrap()))
            .ok()["entries"][0]["body"],
        "after"
    );
    wait_until_erased(&desk);
    assert_eq!(agent.read_bodies(), ["before", "after"]);
    away.resume();
    wait_until_erased(&away);
    assert_eq!(texts(&away.inbox("dev"), "body"), ["before", "after"]);
    assert!(relay.cli(&["audit"]).ok().contains("entry_redacted"));
    laptop
        .hive(&["send", "--key", "k", SECRET])
        .fails_with("was redacted");
}

#[test]
fn a_post_or_a_fact_goes_from_leanctxs_files() {
    let relay = Relay::start();
    let [laptop, desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    let [author, _reader] = [&laptop, &desk].map(|machine| {
        machine.hive(&["link", VAULT, "--knowledge", "on"]).ok();
        machine.bus.register("agent", "coder", &machine.checkout)
    });
    author.post_all(vec![json!({"message": SECRET})]);
    author.share([format!("password={SECRET}"), "other=stays".into()]);
    author.write_diary("Decision", SECRET);
    let count_in_leanctx =
        |machine: &Workstation| holders(&machine.home.join(".local/share/lean-ctx"));
    until("all three have crossed", || {
        count_in_leanctx(&desk).len() == 3
    });

    for id in texts(&laptop.json(&["log", "--search", SECRET])["entries"], "id") {
        relay.cli(&["redact", "--vault", VAULT, &id]).ok();
    }
    wait_until_erased(&desk);
    assert!(
        desk.bus
            .knowledge(&desk.checkout)
            .to_string()
            .contains("other=stays")
    );
    until("the post has gone from its own bus", || {
        holders(&laptop.home)
            .iter()
            .all(|it| it.contains("/diaries/") || it.contains("/shared_knowledge/"))
    });
}

#[test]
fn an_entry_that_is_redacted_offline_or_stays_local_never_reaches_the_relay() {
    let mut relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let observer = relay.machine("observer");
    relay.stop();
    let queued = send_with_file(&laptop, &["send"]);
    let local = laptop.id(&["send", "--to", "local", SECRET]);
    laptop.hive(&["redact", &local]).ok();
    assert_eq!(laptop.hive(&["redact", &queued]).code, Some(4));
    assert_eq!(holders(&laptop.home), [""; 0]);
    relay.resume();
    laptop.settle();
    assert_eq!(bodies(&observer, "message"), ["[redacted]"]);
    laptop
        .hive(&["send", "--as", "ann", "--to", "@laptop/bob", "[redacted]"])
        .ok();
    assert_eq!(
        laptop.receive("bob", 1),
        ["[redacted]"],
        "the same text is no marker"
    );
    assert_eq!(tables_with_secret(&relay), [""; 0]);
}

#[test]
fn a_notes_history_and_a_tasks_text_go_and_both_go_on_working() {
    let relay = Relay::start();
    let [laptop, desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    let observer = relay.machine("observer");
    laptop.hive(&["note", "set", "login", SECRET]).ok();
    laptop.hive(&["note", "set", "other", "stays"]).ok();
    until("the note has come", || {
        desk.hive(&["note", "get", "login"]).code == Some(0)
    });
    desk.hive(&["note", "set", "login", &format!("still {SECRET}")])
        .ok();
    let task = send_with_file(&laptop, &["task", "add", "--paths", "src"]);
    laptop.settle();

    laptop.hive(&["redact", &task]).ok();
    laptop.hive(&["redact", "--note", "login"]).ok();
    assert_eq!(
        bodies(&observer, "note"),
        ["[redacted]", "stays", &format!("still {SECRET}")]
    );
    desk.hive(&["redact", "--note", "other"])
        .fails_with("wrote no version");
    relay
        .cli(&["redact", "--vault", VAULT, "--note", "login"])
        .ok();
    assert_eq!(tables_with_secret(&relay), [""; 0]);
    [&laptop, &desk].into_iter().for_each(wait_until_erased);

    desk.hive(&["note", "set", "login", "ask the lead"]).ok();
    let taken = desk.json(&["task", "next"]);
    assert_eq!(
        [&taken["text"], &taken["paths"]],
        [&json!("[redacted]"), &json!(["src"])]
    );
}

#[test]
fn a_machine_cannot_redact_the_notes_of_one_that_had_its_name() {
    let relay = Relay::start();
    let first = Workstation::joined(&relay, "desk");
    first.hive(&["note", "set", "plan", "stays"]).ok();
    relay.cli(&["revoke", "desk"]).ok();
    let second = Workstation::joined(&relay, "desk");
    second
        .hive(&["redact", "--note", "plan"])
        .fails_with("wrote no version");
}

#[test]
fn neither_a_restore_nor_a_sender_that_has_not_heard_brings_an_entry_back() {
    let mut relay = Relay::start();
    let [mut laptop, desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    let observer = relay.machine("observer");
    let backed_up = send_with_file(&laptop, &["send"]);
    laptop.hive(&["note", "set", "login", SECRET]).ok();
    laptop.settle();
    let backup = relay.backup();
    let later = send_with_file(&laptop, &["send"]);
    laptop.settle();
    laptop.stop();
    for target in [&[backed_up.as_str()][..], &[&later], &["--note", "login"]] {
        relay
            .cli(&[&["redact", "--vault", VAULT], target].concat())
            .ok();
    }
    desk.settle();
    wait_until_erased(&desk);

    relay.replace_database(Some(&backup));
    until("the redactions are back", || {
        relay.sql("select count(*)::text from redactions") == ["3"]
    });
    laptop.resume();
    until("the lost entry is back", || {
        bodies(&observer, "message").len() == 2
    });
    laptop.settle();
    desk.settle();
    assert_eq!(bodies(&observer, "message"), ["[redacted]"; 2]);
    assert_eq!(tables_with_secret(&relay), [""; 0]);
    [&laptop, &desk].into_iter().for_each(wait_until_erased);
    assert_eq!(desk.inbox("dev"), json!([]));
    assert_eq!(laptop.inbox("dev"), json!([]));
}
