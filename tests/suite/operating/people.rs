//! Whose machines are, and ending all that a person has.

use hive_tests::{Relay, VAULT, Workstation, eventually, texts, until};
use serde_json::json;

fn machine_of(relay: &Relay, name: &str, person: &str) -> Workstation {
    let machine = Workstation::new(name);
    machine
        .hive(&[
            "join",
            &relay.url,
            &relay.invite(VAULT, &["--person", person]),
            "--name",
            name,
        ])
        .ok();
    machine
}

#[test]
fn a_sender_is_told_when_a_handed_off_task_goes_to_the_queue_and_not_back() {
    let relay = Relay::start();
    let ben = Workstation::joined(&relay, "ben");
    let dee = Workstation::joined(&relay, "dee");
    let task = ben.id(&["task", "add", "work"]);
    ben.hive(&["task", "next"]).ok();
    let handoff = ben.id(&[
        "handoff", "offer", "--to", "@dee", "--task", &task, "the rest",
    ]);
    dee.hive(&["handoff", "accept", &handoff]).ok();
    relay.cli(&["revoke", "dee"]).ok();
    let notice = eventually("the handoff has expired", || {
        let mut bodies = ben.receive("dev", 1).into_iter();
        bodies.find(|body| body.contains("nobody can answer"))
    });
    assert!(
        notice.ends_with("back in the queue, for anybody to take."),
        "{notice}"
    );
    assert_eq!(ben.id(&["task", "next", "--wait", "60s"]), task);
}

#[test]
fn the_roster_the_log_and_the_audit_show_people_and_tell_a_name_that_was_taken_again() {
    let relay = Relay::start();
    let reader = Workstation::joined(&relay, "reader");
    let first = machine_of(&relay, "desk", " Person Öne ");
    first.hive(&["send", "before"]).ok();
    first.settle();
    until("the roster has the worker", || {
        reader.json(&["who"])["workers"][0]["person"] == "Person Öne"
    });
    assert!(reader.hive(&["who"]).ok().contains("Person Öne"));
    relay.cli(&["revoke", "desk"]).ok();
    let second = machine_of(&relay, "desk", "two]");
    second.hive(&["send", "after"]).ok();
    second.settle();

    let log = reader.hive(&["log"]).ok();
    assert!(
        log.contains("#1 message, from Person Öne, on a former @desk (")
            && log.contains("#2 message, from two_\n"),
        "{log}"
    );
    let listing = reader.json(&["log"]);
    let senders = texts(&listing["entries"], "machine_id")
        .into_iter()
        .map(|id| &listing["senders"][id]);
    let senders: Vec<_> = senders
        .map(|it| (it["person"].as_str().unwrap(), it["ended_at"].is_string()))
        .collect();
    assert_eq!(senders, [("Person Öne", true), ("two]", false)]);
    let audit = relay.cli(&["audit"]).ok();
    assert!(
        audit.contains("desk (Person Öne) to payments")
            && audit.contains("desk (two]) to payments"),
        "{audit}"
    );

    second
        .hive(&[
            "join",
            &relay.url,
            &relay.invite("other", &["--person", "three"]),
        ])
        .ok();
    relay.cli(&["set-person", "reader", "four"]).ok();
    assert_eq!(
        texts(
            &relay.cli(&["machines", "--json"]).json()["machines"],
            "person"
        ),
        ["two]", "four"]
    );
    relay
        .cli(&["invite", "--vault", VAULT, "--person", " "])
        .fails_with("a person's name is");
}

#[test]
fn offboarding_ends_everything_of_one_person_returns_their_work_and_survives_a_restore() {
    let mut relay = Relay::start();
    let stayer = machine_of(&relay, "stayer", "other");
    let [laptop, desk] = ["laptop", "desk"].map(|name| machine_of(&relay, name, "Leaver"));
    let invite = relay.invite(VAULT, &["--person", "leaver"]);
    let token = relay.cli(&["token", "--admin", "--person", "LEAVER"]).ok();
    let admin = relay.anonymous().with_token(token.trim());
    let session_of = |link: String| {
        let answer = relay
            .anonymous()
            .get(&link[link.find("/sign-in").unwrap()..]);
        answer.headers["set-cookie"]
            .to_str()
            .unwrap()
            .split(['=', ';'])
            .nth(1)
            .unwrap()
            .to_owned()
    };
    let links = [
        desk.hive(&["dashboard"]),
        relay.cli(&["dashboard", "--person", "leaver"]),
    ];
    let sessions = links.map(|link| {
        relay
            .anonymous()
            .with_token(&session_of(link.ok().trim().into()))
    });
    let task = stayer.id(&["task", "add", "work", "--paths", "src"]);
    laptop.hive(&["task", "next"]).ok();
    stayer
        .hive(&["handoff", "offer", "--to", "@desk", "more work"])
        .ok();
    let credentials: Vec<_> = sessions.iter().chain([&admin]).collect();
    credentials
        .iter()
        .for_each(|it| drop(it.get("/v1/session").ok()));
    let backup = relay.backup();

    relay.cli(&["offboard", "leever"]).fails_with("set-person");
    let ended = relay.cli(&["offboard", "leaver", "--json"]).json();
    assert_eq!(ended["machines"], json!(["desk", "laptop"]));
    assert_eq!(ended["invites"].as_array().unwrap().len(), 1);
    let assert_ended = |relay: &Relay| {
        until("all of it has ended", || {
            credentials
                .iter()
                .all(|it| it.get("/v1/session").status == 401)
                && texts(
                    &relay.cli(&["machines", "--json"]).json()["machines"],
                    "name",
                ) == ["stayer"]
                && relay.cli(&["invites", "--json"]).json()["invites"] == json!([])
        });
        Workstation::new("new")
            .hive(&["join", &relay.url, &invite])
            .fails_with("does not know the invite");
    };
    assert_ended(&relay);
    assert!(stayer.receive("dev", 1)[0].contains("has left"));
    assert_eq!(stayer.id(&["task", "next", "--wait", "60s"]), task);

    let proofs = relay
        .sql("select count(*)::text from revocations")
        .remove(0);
    until("the connector has the proofs", || {
        let state = rusqlite::Connection::open(stayer.state.join("state.db")).unwrap();
        let count = state.query_row("select count(*) from revocations", [], |row| {
            row.get::<_, i64>(0)
        });
        count.is_ok_and(|count| count.to_string() == proofs)
    });
    relay.replace_database(Some(&backup));
    assert_ended(&relay);
}
