//! Requests that wait: in several vaults at once, on a parked connection, and through revocations.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    thread,
};

use hive_tests::{Machine, Relay, VAULT, texts, until};
use serde_json::{Value, json};

use super::reading::wait_for_open_reads;

const NIL: uuid::Uuid = uuid::Uuid::nil();

fn also_in(relay: &Relay, machine: &Machine, vault: &str) -> Machine {
    let invite = json!({"invite": relay.invite(vault, &[]), "name": machine.enrolment["name"]});
    machine.post("/v1/machines", invite).ok();
    Machine {
        vault: vault.into(),
        ..machine.clone()
    }
}

fn read_vaults(machine: &Machine, vaults: &[&str], wait: u64) -> Value {
    let read = |vault| json!({"vault": vault, "after": 0, "wait": wait});
    let reads = Vec::from_iter(vaults.iter().map(read));
    machine.post("/v1/reads", json!({"reads": reads})).ok()["results"].take()
}

#[test]
fn one_request_waits_in_several_vaults_and_answers_for_those_with_news() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let in_search = also_in(&relay, &laptop, "search");
    let [ann, bob] = ["ann", "bob"].map(|name| relay.machine(name));
    let private = json!({"key": "k", "worker": "w", "body": "s", "to": "@bob", "private": true});
    thread::scope(|scope| {
        let waiting = scope.spawn(|| read_vaults(&laptop, &[VAULT, "search"], 60));
        wait_for_open_reads(&relay, 1);
        ann.append(json!([private]));
        in_search.say("found");
        let results = waiting.join().unwrap();
        assert_eq!(texts(&results, "vault"), ["search"]);
        assert_eq!(texts(&results[0]["page"]["entries"], "body"), ["found"]);
    });
    bob.say("paid");
    let both = read_vaults(&laptop, &[VAULT, "search"], 60);
    assert_eq!(texts(&both, "vault"), [VAULT, "search"]);
    assert_eq!(texts(&both[0]["page"]["entries"], "body"), ["paid"]);
}

#[test]
fn a_refused_read_is_one_result_and_a_list_that_makes_no_sense_is_refused_whole() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    relay.machine_in("search", "outsider").say("theirs");
    let [hidden, missing] = ["search", "none"].map(|it| read_vaults(&laptop, &[VAULT, it], 60));
    assert_eq!(texts(&hidden, "vault"), ["search"]);
    assert_eq!(hidden[0]["problem"]["code"], "unknown_vault");
    assert_eq!(hidden[0]["problem"], missing[0]["problem"]);

    let too_many = (0..=1_000).map(|number| json!({"vault": format!("v{number}")}));
    let twice = vec![json!({"vault": VAULT}); 2];
    for reads in [Vec::new(), twice, too_many.collect()] {
        laptop
            .post("/v1/reads", json!({"reads": reads}))
            .problem(400, "invalid_request");
    }
}

#[test]
fn a_revocation_ends_its_subjects_wait_tells_its_vault_and_disturbs_no_other() {
    let relay = Relay::start();
    // The revocation reaches this one only through the database.
    let second = relay.sibling();
    let [stolen, neighbour] = ["stolen", "neighbour"].map(|it| relay.machine(it).via(&second.url));
    let stranger = relay.machine_in("search", "stranger").via(&second.url);
    let first = stranger.read(&format!("access_epoch={NIL}")).ok();
    let epoch = first["access_epoch"].as_str().unwrap();
    let query = format!("after=0&wait=60&access_epoch={epoch}");
    thread::scope(|scope| {
        let [ended, told, undisturbed] =
            [&stolen, &neighbour, &stranger].map(|it| scope.spawn(|| it.read(&query)));
        wait_for_open_reads(&second, 3);
        // From here on the stranger is served only for as long as the relay remembers it.
        relay.sql("update machines set generation = generation + 1 where name = 'stranger'");
        relay.cli(&["revoke", "stolen"]).ok();
        ended.join().unwrap().problem(401, "machine_revoked");
        let new_epoch = told.join().unwrap().ok()["access_epoch"].take();
        assert_ne!(new_epoch, epoch);

        stranger.say("still here");
        let page = undisturbed.join().unwrap().ok();
        assert_eq!(texts(&page["entries"], "body"), ["still here"]);
        assert_eq!(page["access_epoch"], new_epoch);
    });

    // A relay of an earlier version does not say whose access it has changed.
    relay.sql("update relay set access_epoch = gen_random_uuid()");
    until("everyone is checked again", || {
        stranger.read("").status == 401
    });
}

fn request(method: &str, machine: &Machine, query: &str, rest: &str) -> String {
    let token = machine.token.as_ref().unwrap();
    let path = machine.path(&format!("entries?{query}"));
    format!("{method} {path} HTTP/1.1\r\nhost: relay\r\nauthorization: Bearer {token}\r\n{rest}")
}

/// The bodies of the entries in the next answer.
fn next_page(connection: &mut impl BufRead) -> Vec<String> {
    let lines = connection.lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    assert_eq!(head[0], "HTTP/1.1 200 OK");
    let length = head
        .iter()
        .find_map(|it| it.strip_prefix("content-length: "));
    let mut body = vec![0; length.unwrap().parse().unwrap()];
    connection.read_exact(&mut body).unwrap();
    texts(
        &serde_json::from_slice::<Value>(&body).unwrap()["entries"],
        "body",
    )
}

#[test]
fn a_connection_that_has_waited_goes_on_with_the_requests_behind_it() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let mut socket = TcpStream::connect(relay.address()).unwrap();
    let mut answers = BufReader::new(socket.try_clone().unwrap());
    let [first, second, third] = ["after=0&wait=60", "after=1&wait=60", "after=0"]
        .map(|query| request("GET", &laptop, query, "\r\n"));
    socket.write_all((first + &second).as_bytes()).unwrap();
    wait_for_open_reads(&relay, 1);
    socket.write_all(third.as_bytes()).unwrap();
    laptop.say("one");
    assert_eq!(next_page(&mut answers), ["one"]);
    wait_for_open_reads(&relay, 1);
    laptop.say("two");
    assert_eq!(next_page(&mut answers), ["two"]);
    assert_eq!(next_page(&mut answers), ["one", "two"]);

    let last = request("GET", &laptop, "after=2&wait=60", "\r\n");
    socket.write_all(last.as_bytes()).unwrap();
    wait_for_open_reads(&relay, 1);
    drop((socket, answers));
    wait_for_open_reads(&relay, 0);
}

#[test]
fn the_body_of_a_waiting_get_is_never_taken_for_a_request() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let inner = request("GET", &laptop, "after=0", "\r\n");
    let with_body = format!("content-length: {}\r\n\r\n{inner}", inner.len());
    let closing = request("GET", &laptop, "after=1", "connection: close\r\n\r\n");
    let mut socket = TcpStream::connect(relay.address()).unwrap();
    let both = request("GET", &laptop, "after=0&wait=60", &with_body) + &closing;
    socket.write_all(both.as_bytes()).unwrap();
    wait_for_open_reads(&relay, 1);
    laptop.say("once");
    let mut answers = String::new();
    socket.read_to_string(&mut answers).unwrap();
    assert_eq!(answers.matches(r#""body":"once""#).count(), 1, "{answers}");
}
