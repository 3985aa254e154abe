use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use hive_tests::{Machine, Relay, VAULT, Workstation, texts, until};
use serde_json::json;

fn open(relay: &Relay, machine: &Machine, request_line: &str, rest: &str) -> TcpStream {
    let mut stream = TcpStream::connect(relay.address()).unwrap();
    write!(
        stream,
        "{request_line} HTTP/1.1\r\nhost: relay\r\nauthorization: Bearer {}\r\n{rest}",
        machine.token.as_ref().unwrap()
    )
    .unwrap();
    stream
}

fn status_line(stream: TcpStream) -> String {
    BufReader::new(stream).lines().next().unwrap().unwrap()
}

#[test]
fn a_noisy_machine_is_limited_and_the_others_are_not() {
    let relay = Relay::builder().args(&["--rate-limit", "5"]).start();
    let noisy = relay.machine("noisy");
    let quiet = relay.machine("quiet");
    noisy.append(
        (0..1_000)
            .map(|n| json!({"key": n.to_string(), "worker": "w", "body": ""}))
            .collect(),
    );
    let refusal = noisy.post(
        &noisy.path("entries"),
        json!({"entries": [{"key": "more", "worker": "w", "body": ""}]}),
    );
    refusal.problem(429, "rate_limited");
    assert!(
        (100..=200).contains(
            &refusal.headers["retry-after"]
                .to_str()
                .unwrap()
                .parse::<u32>()
                .unwrap()
        )
    );
    assert_eq!(quiet.say("unaffected")["seq"], 1_001);
}

#[test]
fn the_connector_waits_as_long_as_retry_after_says() {
    let relay = Relay::builder().args(&["--rate-limit", "10"]).start();
    let observer = relay.machine("observer");
    let laptop = Workstation::joined(&relay, "laptop");
    let agent = laptop.bus.register("agent", "coder", &laptop.checkout);
    agent.post_all((0..70).map(|n| json!({"message": n.to_string()})));
    until("the burst is stored", || observer.log()[69].is_object());
    // The burst may have gone in several batches, and so have met refusals of its own.
    let refusals = || relay.process.log().matches("entries\" status=429").count();
    let before = refusals();
    agent.post(None, "70");
    until("the next is stored", || observer.log()[70].is_object());
    // Its own backoff would have tried five times or more in those six seconds. The connector's
    // reports share the limit, and one that comes first when the wait ends causes another wait.
    assert!(refusals() <= before + 3);
    assert_eq!(
        texts(&observer.log(), "body"),
        (0..=70).map(|n| n.to_string()).collect::<Vec<_>>()
    );
}

#[test]
fn failed_enrolments_are_limited_per_address_and_good_ones_cost_nothing() {
    let relay = Relay::start();
    let api = relay.anonymous();
    let code = relay.invite(VAULT, &["--uses", "30"]);
    (0..25).for_each(|n| {
        drop(
            api.post(
                "/v1/machines",
                json!({"invite": code, "name": format!("m{n}")}),
            )
            .ok(),
        )
    });
    let wrong = || {
        api.post(
            "/v1/machines",
            json!({"invite": format!("hive_invite_{}", "0".repeat(32)), "name": "x"}),
        )
    };
    let answers: Vec<_> = (0..30).map(|_| wrong()).collect();
    assert!(answers[..20].iter().all(|answer| answer.status == 403));
    assert!(
        answers
            .iter()
            .any(|answer| answer.status == 429 && answer.headers.contains_key("retry-after"))
    );
}

#[test]
fn slow_clients_are_dropped_and_oversized_bodies_are_refused_unread() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let append = format!("POST {}", laptop.path("entries"));
    let mut slow_head = open(&relay, &laptop, &append, "");
    let slow_body = open(&relay, &laptop, &append, "content-length: 100\r\n\r\n{");
    assert!(
        status_line(open(
            &relay,
            &laptop,
            &append,
            "content-length: 9000000000\r\n\r\n"
        ))
        .contains("413")
    );
    assert!(
        status_line(open(
            &relay,
            &laptop,
            "POST /v1/tokens",
            "content-length: 5000\r\n\r\n"
        ))
        .contains("413")
    );

    let mut endless = open(
        &relay,
        &laptop,
        &append,
        "transfer-encoding: chunked\r\n\r\n",
    );
    let chunk = format!("10000\r\n{}\r\n", " ".repeat(0x10000));
    assert!(
        (0..2_000).any(|_| endless.write_all(chunk.as_bytes()).is_err()),
        "a body with no length is cut off"
    );

    let nested = format!(
        r#"{{"entries": [{{"key": "k", "worker": "w", "body": "", "data": {}{}}}]}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    let answer = hive_tests::Answer::of(
        laptop
            .request(reqwest::Method::POST, &laptop.path("entries"))
            .body(nested),
    );
    assert_eq!(answer.ok()["results"][0]["status"], "rejected");

    assert!(status_line(slow_body).contains("408"));
    slow_head
        .set_read_timeout(Some(std::time::Duration::from_secs(60)))
        .unwrap();
    slow_head
        .read_to_end(&mut Vec::new())
        .expect("the relay closes the connection");
}

#[test]
fn one_machine_cannot_hold_more_than_its_share_of_open_polls() {
    let relay = Relay::start();
    let greedy = relay.machine("greedy");
    let other = relay.machine("other");
    nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE)
        .and_then(|(soft, hard)| {
            nix::sys::resource::setrlimit(
                nix::sys::resource::Resource::RLIMIT_NOFILE,
                soft.max(hard.min(4_096)),
                hard,
            )
        })
        .unwrap();
    let polls: Vec<_> = (0..256)
        .map(|_| {
            open(
                &relay,
                &greedy,
                &format!("GET {}?wait=60", greedy.path("entries")),
                "\r\n",
            )
        })
        .collect();
    crate::relay::reading::wait_for_open_reads(&relay, 256);
    greedy.read("wait=60").problem(429, "rate_limited");
    other.read("").ok();
    drop(polls);
    crate::relay::reading::wait_for_open_reads(&relay, 0);
}
