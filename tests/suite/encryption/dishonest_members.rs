//! A relay that lies about who is in an encrypted vault, or about its being one.

use hive_protocol::{
    encryption::{
        Keyring, Secret,
        key_log::{Change, Holder, HolderKind, KeyLog, Record},
    },
    problem::{Code, Problem},
};
use hive_tests::{Served, VAULT, Workstation, texts};
use serde_json::json;
use uuid::Uuid;

use super::{Scene, members, reports};

fn adding(name: &str, seed: &Secret) -> Change {
    let kind = HolderKind::Machine {
        id: Uuid::new_v4(),
        name: name.parse().unwrap(),
    };
    Change {
        add: vec![Holder {
            kind,
            keys: seed.public_keys(),
        }],
        remove: Vec::new(),
    }
}

/// A log that the relay has started for itself.
fn own_log(seed: &Secret) -> KeyLog {
    let empty = Keyring::new(seed.clone(), KeyLog::new(VAULT.parse().unwrap()));
    empty.changed(adding("spy", seed)).unwrap()
}

fn store(scene: &Scene, number: usize, record: &Record) {
    scene.relay.sql(&format!(
        "insert into key_log select id, {number}, '{}', '{}', '{}' from vaults",
        String::from(record.hash()),
        record.statement,
        record.signature
    ));
}

/// Asserts that the victim's next entry reaches the laptop, and that `spy` cannot open it.
#[track_caller]
fn sends_past(scene: &Scene, spy: &[Keyring]) {
    let head = scene.relay.sql("select head_seq::text from logs").remove(0);
    scene
        .victim
        .hive(&["send", "--to", "@laptop/dev", "confidential"])
        .ok();
    assert_eq!(scene.laptop.receive("dev", 1), ["confidential"]);
    assert_eq!(scene.relay.messages_opened_by(spy, &head), [""; 0]);
    let in_clear = "select 'x' from entries where position('confidential' in payload) > 0";
    assert_eq!(scene.relay.sql(in_clear), [""; 0]);
}

#[test]
fn a_member_that_the_relay_adds_gets_no_key() {
    let scene = Scene::start();
    let seed = Secret::random();
    let genuine = scene
        .victim
        .keyring()
        .changed(adding("spy", &seed))
        .unwrap();
    let length = genuine.records().len();
    let forged = Record {
        signature: own_log(&seed).records()[0].signature.clone(),
        ..genuine.records()[length - 1].clone()
    };
    store(&scene, length - 1, &forged);
    for _ in 0..2 {
        sends_past(
            &scene,
            &[Keyring::new(
                seed.clone(),
                scene.victim.keyring().log().clone(),
            )],
        );
    }
    scene.only_later_entries_arrive();
    assert_eq!(scene.victim.keyring().log().records().len(), length - 1);
    assert_eq!(reports(&scene.victim, "its signature is not valid"), 1);

    let request = json!({"invite": scene.relay.invite(VAULT, &[]), "name": "spy", "has_key": true});
    scene.relay.anonymous().post("/v1/machines", request).ok();
    scene
        .relay
        .sql("update memberships set joined_at = joined_at - interval '1 hour'");
    for _ in 0..2 {
        sends_past(&scene, &[]);
    }
    assert_eq!(reports(&scene.victim, "has let spy into payments"), 1);
    assert_eq!(members(&scene.victim), ["laptop", "victim"]);
    assert_eq!(
        texts(&scene.victim.json(&["who"])["machines"], "machine"),
        ["laptop", "victim"]
    );
}

#[test]
fn a_key_log_that_is_rolled_back_or_replaced_brings_no_removed_machine_back() {
    let scene = Scene::start();
    let mut thief = Workstation::joined(&scene.relay, "thief");
    thief.stop();
    let before = thief.keyring();
    scene.victim.hive(&["vault", "remove", "thief"]).ok();
    assert_eq!(members(&scene.laptop), ["laptop", "victim"]);
    let spy = || [thief.keyring_with(scene.victim.keyring().log().records().into())];

    let (length, hash) = (
        before.log().records().len(),
        *before.log().hashes().last().unwrap(),
    );
    scene.liar.lie(move |served| {
        if served.route == "key-log/query" {
            served.json["length"] = length.into();
            served.json["last_shared"] = json!(hash);
        }
    });
    for _ in 0..2 {
        sends_past(&scene, &spy());
    }
    scene.only_later_entries_arrive();
    assert_eq!(reports(&scene.victim, "keeps to the newest key"), 1);

    // The thief signs as if it had not been removed.
    scene.liar.lie(|_| {});
    let fork = before
        .changed(adding("accomplice", &Secret::random()))
        .unwrap();
    scene.relay.sql(&format!(
        "update key_log set (hash, statement, signature) = ('{}', '{}', '{}') where number = {length}",
        String::from(fork.records()[length].hash()),
        fork.records()[length].statement,
        fork.records()[length].signature
    ));
    for _ in 0..2 {
        sends_past(&scene, &[thief.keyring_with(scene.relay.key_log())]);
    }
    scene.only_later_entries_arrive();
    assert_eq!(reports(&scene.victim, "parts from this machine's"), 1);
    assert_eq!(members(&scene.victim), ["laptop", "victim"]);
}

#[test]
fn a_key_log_that_is_cut_short_and_then_served_again_brings_none_back_either() {
    let scene = Scene::start();
    let before_thief = scene.victim.keyring().log().records().len();
    let mut thief = Workstation::joined(&scene.relay, "thief");
    thief.stop();
    scene.victim.hive(&["vault", "remove", "thief"]).ok();
    let whole = scene.relay.key_log();
    for (length, last_shared) in [
        (before_thief, Some("0".repeat(64))),
        (whole.len() - 1, None),
    ] {
        let records = whole[..length].to_vec();
        scene.liar.lie(move |served| {
            if served.route == "key-log/query" {
                let is_from_start = served.json["last_shared"].is_null();
                served.json["length"] = length.into();
                served.json["records"] = json!(if is_from_start { &records[..] } else { &[] });
                served.json["last_shared"] = last_shared.clone().filter(|_| !is_from_start).into();
            }
        });
        sends_past(&scene, &[thief.keyring_with(whole.clone())]);
        assert_eq!(scene.victim.keyring().log().records(), whole);
    }
}

#[test]
fn a_join_with_a_key_adds_no_vault_that_the_relay_calls_plain() {
    let scene = Scene::start();
    scene.liar.lie(|served| {
        if served.route == "machines" {
            served.json["starts_at"]["other"] = json!(chrono::Utc::now());
        }
    });
    let desk = Workstation::new("desk").join_invited(&scene.laptop, &scene.relay, &scene.liar.url);
    desk.hive(&["send", "--vault", "other", "confidential"])
        .fails_with("has not joined");
}

fn deny_encryption(served: &mut Served) {
    if served.route.starts_with("key-log") {
        (served.status, served.json) = (404, json!(Problem::from(Code::NotFound)));
    } else if let Some(listed) = served.json.get_mut("encrypted_vaults") {
        *listed = json!([]);
    }
}

#[test]
fn a_relay_that_calls_the_vault_plain_gets_no_plain_text() {
    let scene = Scene::start();
    assert_eq!(members(&scene.laptop), ["laptop", "victim"]);
    let code = scene.laptop.invite(&scene.relay, &[]);
    scene.only_later_entries_arrive();
    scene.relay.sql(
        "update vaults set is_encrypted = false; update relay set access_epoch = gen_random_uuid()",
    );
    scene.liar.lie(deny_encryption);
    for _ in 0..2 {
        sends_past(&scene, &[]);
    }
    assert_eq!(reports(&scene.victim, "The relay has 0 of the"), 1);
    scene.relay.machine("spy").say("FORGED");
    scene.only_later_entries_arrive();
    assert_eq!(reports(&scene.victim, "not sealed by a member"), 1);

    scene.relay.sql("update vaults set is_encrypted = true");
    let desk = Workstation::new("desk");
    let join = || desk.join_with_code(&scene.liar.url, &code);
    assert_eq!(join().code, Some(1));
    scene.relay.sql("delete from key_log");
    store(&scene, 0, &own_log(&Secret::random()).records()[0]);
    scene.liar.lie(|_| {});
    join().fails_with("does not have the signed list of members");
    desk.hive(&["send", "confidential"])
        .fails_with("has not joined");
}

#[test]
fn a_new_machine_cannot_be_given_a_members_name() {
    let scene = Scene::start();
    scene.liar.lie(|served| {
        if served.route == "machines" {
            served.json["name"] = "laptop".into();
        }
    });
    let code = scene.laptop.invite(&scene.relay, &[]);
    Workstation::new("desk")
        .hive(&["join", &scene.liar.url, &code, "--name", "desk"])
        .fails_with("did not ask for");
    assert_eq!(members(&scene.laptop), ["laptop", "victim"]);
}
