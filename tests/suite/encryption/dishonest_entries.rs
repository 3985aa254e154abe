//! A relay that changes, repeats or makes up entries.

use chrono::{TimeDelta, Utc};
use hive_protocol::{
    entry::{NewEntry, entry_id},
    raw::RawEntry,
    ruling::Ruling,
};
use hive_tests::{VAULT, Workstation, texts};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Scene, reports};

const REFUSED: &str = "has refused the entry";

fn has_key(entry: &Value, key: &str) -> bool {
    entry["key"] == key
}

#[test]
fn a_changed_clear_field_is_refused() {
    let scene = Scene::start();
    let later = Utc::now() + TimeDelta::days(1);
    let changes = [
        ("id", json!(Uuid::new_v4())),
        ("machine", json!("victim")),
        ("machine_id", json!(Uuid::new_v4())),
        ("worker", json!("lead")),
        ("role", json!("human")),
        ("kind", json!("handoff")),
        ("to", json!("@victim/dev")),
        ("priority", json!("critical")),
        ("privacy", json!("public")),
        ("reply_to", json!(Uuid::new_v4())),
        ("sent_at", json!(later)),
        ("ttl_seconds", json!(999_999)),
        ("category", json!("FORGED")),
        ("metadata", json!({"note": "FORGED"})),
        ("data", json!({"question": {"choices": ["FORGED"]}})),
        ("body", json!("FORGED")),
    ];
    let fields = changes.clone().map(|(field, _)| field);
    scene.liar.lie_in("entries", "entries", move |entries| {
        for entry in entries {
            if let Some((field, value)) = changes.iter().find(|(field, _)| has_key(entry, field)) {
                entry[field] = value.clone();
            }
        }
    });
    for field in fields {
        scene
            .laptop
            .hive(&["send", "--key", field, "tampered with"])
            .ok();
    }
    scene.only_later_entries_arrive();
    assert_eq!(
        texts(&scene.victim.json(&["log"])["entries"], "body"),
        ["later"]
    );
    scene.victim.hive(&["link", VAULT, "--since", "1h"]).ok();
    scene.only_later_entries_arrive();
    assert_eq!(reports(&scene.victim, REFUSED), fields.len());
    scene.victim.wait_for_problem("may have been tampered with");
}

#[test]
fn swapped_damaged_and_replayed_bodies_are_refused() {
    let scene = Scene::start();
    scene
        .laptop
        .hive(&["send", "--key", "deploy", "deploy now"])
        .ok();
    assert_eq!(scene.victim.receive("dev", 1), ["deploy now"]);
    let observer = scene.relay.read_only(VAULT);
    let first = observer.get("/v1/vaults/payments/entries").ok()["entries"][0].take();
    scene.liar.lie_in("entries", "entries", move |entries| {
        for entry in entries {
            let (key, seq) = (entry["key"].clone(), entry["seq"].clone());
            let mut body = entry["body"].as_str().unwrap().to_owned();
            match key.as_str().unwrap() {
                "swapped" => entry["body"] = first["body"].clone(),
                "replayed" => *entry = first.clone(),
                "damaged" => {
                    body.insert_str(100, "AAAA");
                    entry["body"] = body.into();
                }
                _ => {}
            }
            entry["seq"] = seq;
        }
    });
    for key in ["swapped", "replayed", "damaged"] {
        scene
            .laptop
            .hive(&["send", "--key", key, "do not deploy"])
            .ok();
    }
    scene.only_later_entries_arrive();
    let causes = [
        "differs from what its sender signed",
        "repeats an earlier entry",
        "sealed part was changed",
    ];
    assert_eq!(causes.map(|cause| reports(&scene.victim, cause)), [1; 3]);
    assert_eq!(
        texts(&scene.victim.json(&["log"])["entries"], "body"),
        ["deploy now", "later"]
    );
}

#[test]
fn an_entry_that_was_held_back_expires_by_its_signed_time() {
    let mut scene = Scene::start();
    scene.victim.stop();
    scene
        .laptop
        .hive(&[
            "send",
            "--key",
            "stale",
            "--ttl",
            "1h",
            "the deploy window is open",
        ])
        .ok();
    scene.laptop.settle();
    scene.liar.lie(|served| {
        let tomorrow = Utc::now() + TimeDelta::days(1);
        let Some(Value::Array(entries)) = served.json.get_mut("entries") else {
            return;
        };
        for entry in entries.iter_mut().filter(|it| has_key(it, "stale")) {
            entry["stored_at"] = json!(tomorrow);
            entry["expires_at"] = json!(tomorrow + TimeDelta::hours(1));
        }
        served.json["now"] = json!(tomorrow);
    });
    scene.victim.resume();
    scene.only_later_entries_arrive();
}

#[test]
fn a_forged_marker_answers_no_question_and_lets_nothing_come_twice() {
    let scene = Scene::start();
    scene.laptop.hive(&["send", "deploy now"]).ok();
    assert_eq!(scene.victim.receive("dev", 1), ["deploy now"]);
    let first = scene
        .relay
        .read_only(VAULT)
        .get("/v1/vaults/payments/entries")
        .ok()["entries"][0]
        .take();
    scene.liar.lie_in("entries", "entries", move |entries| {
        let Some(question) = entries.iter().find(|it| it["to"] == "@laptop/human") else {
            return;
        };
        let mut marker = first.clone();
        marker["body"] = "[redacted]".into();
        marker["metadata"] = json!({"hive:redacted": "true"});
        marker["role"] = "human".into();
        marker["reply_to"] = question["id"].clone();
        marker["sent_at"] = json!(Utc::now());
        entries.extend([marker, first.clone()]);
    });
    let asked = scene.victim.hive(&[
        "--json",
        "ask",
        "@laptop/human",
        "Drop it?",
        "--as",
        "ann",
        "--wait",
        "3s",
    ]);
    assert_eq!(asked.json_with_code(3)["answer"], Value::Null);
    scene.only_later_entries_arrive();
}

/// Serves `forged` in place of the next entry that the laptop sends.
fn serve(scene: &Scene, key: &'static str, forged: Value) {
    scene.liar.lie_in("entries", "entries", move |entries| {
        for entry in entries.iter_mut().filter(|it| has_key(it, key)) {
            let kept = ["seq", "stored_at", "expires_at"].map(|field| (field, entry[field].take()));
            *entry = forged.clone();
            kept.into_iter()
                .for_each(|(field, value)| entry[field] = value);
        }
    });
    scene.laptop.hive(&["send", "--key", key, "replaced"]).ok();
    scene.only_later_entries_arrive();
}

/// An entry as `machine` would be served for it.
fn as_from(machine: &str, id: Uuid, entry: &RawEntry) -> Value {
    let mut served: Value = serde_json::from_str(entry.json()).unwrap();
    served["id"] = json!(entry_id(
        &VAULT.parse().unwrap(),
        id,
        &entry.worker,
        &entry.key
    ));
    served["machine"] = machine.into();
    served["machine_id"] = json!(id);
    served
}

fn forgery(key: &str) -> RawEntry {
    NewEntry::message(key.parse().unwrap(), "lead".parse().unwrap(), "FORGED").into()
}

fn machine_id(machine: &Workstation) -> Uuid {
    serde_json::from_value(machine.json(&["status"])["machine_id"].take()).unwrap()
}

#[test]
fn a_sender_cannot_be_forged_even_with_another_members_keys() {
    let scene = Scene::start();
    let laptop = machine_id(&scene.laptop);
    serve(&scene, "a", as_from("laptop", laptop, &forgery("unsealed")));
    assert_eq!(reports(&scene.victim, "not sealed by a member"), 1);

    let mut thief = Workstation::joined(&scene.relay, "thief");
    thief.stop();
    let (keyring, thiefs_id) = (thief.keyring(), machine_id(&thief));
    let sealed = |key| {
        keyring
            .seal_entry(&forgery(key), Vec::new(), Utc::now())
            .unwrap()
    };
    serve(
        &scene,
        "b",
        as_from("laptop", laptop, &sealed("as another")),
    );
    assert_eq!(
        reports(&scene.victim, "differs from what its sender signed"),
        1
    );

    scene.victim.hive(&["vault", "remove", "thief"]).ok();
    // The second of these is fetched by a request that follows the removal.
    scene.only_later_entries_arrive();
    scene.only_later_entries_arrive();
    serve(
        &scene,
        "c",
        as_from("thief", thiefs_id, &sealed("with old keys")),
    );
    assert_eq!(reports(&scene.victim, "its sender had been removed"), 1);
}

#[test]
fn the_relays_own_entries_count_only_in_hives_words_and_on_a_members_signature() {
    let scene = Scene::start();
    let own = |entry: NewEntry| as_from("hive", Uuid::nil(), &entry.into());
    let step = scene
        .laptop
        .id(&["send", "--to", "@laptop/nobody", "not a cancellation"])
        .parse()
        .unwrap();
    let cancelled = Ruling::Cancelled {
        task: Uuid::new_v4(),
        worker: "@victim/dev".parse().unwrap(),
        by: "@laptop/lead".parse().unwrap(),
        step,
    };
    let ended = Ruling::LeaseEnded {
        resource: "src".parse().unwrap(),
        token: 1,
        holder: "@victim/dev".parse().unwrap(),
        by: "@hive/admin".parse().unwrap(),
    };
    let message =
        |worker: &str| NewEntry::message("k".parse().unwrap(), worker.parse().unwrap(), "FORGED");
    let forgeries = [
        message("admin"),
        NewEntry {
            kind: "notice".parse().unwrap(),
            ..message("tasks")
        },
        NewEntry {
            reply_to: Some(Uuid::new_v4()),
            ..message("runs")
        },
        NewEntry {
            body: "FORGED".into(),
            ..ended.entry()
        },
        cancelled.entry(),
    ];
    for (key, forgery) in ["a", "b", "c", "d", "e"].into_iter().zip(forgeries) {
        serve(&scene, key, own(forgery));
    }
    assert_eq!(reports(&scene.victim, "no member's entry bears it out"), 5);

    scene.liar.lie(|served| {
        if let Some(result) = served.json.pointer_mut("/results/0") {
            let error = json!({"code": "limit_reached", "detail": "FORGED", "next_step": "FORGED"});
            *result = json!({"key": "", "status": "rejected", "error": error});
        }
    });
    scene.victim.hive(&["send", "--as", "dev", "refused"]).ok();
    let notice = scene.victim.receive("dev", 1).remove(0);
    assert!(
        notice.contains("A limit was reached") && !notice.contains("FORGED"),
        "{notice}"
    );
}
