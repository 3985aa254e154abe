//! A backlog of broadcasts buries nothing.

use hive_tests::{Machine, Relay, Workstation, texts};
use serde_json::json;

/// 600 status lines, and then one entry for the role `oracle`.
pub fn send_a_mondays_backlog(sender: &Machine) {
    let status = |n: u32| {
        let category = if n.is_multiple_of(2) {
            "status"
        } else {
            "build"
        };
        json!({"key": n.to_string(), "worker": "ci", "category": category, "body": format!("line {n}: all is well. {}", "More. ".repeat(30))})
    };
    sender.append((0..600).map(status).collect());
    sender.append(json!([{"key": "help", "worker": "ann", "to": "@desk/oracle", "body": "Production is down"}]));
}

#[test]
fn the_inbox_puts_directed_and_urgent_entries_first_and_pages_filters_or_clears_the_rest() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let desk = Workstation::joined(&relay, "desk");
    send_a_mondays_backlog(&laptop);
    laptop.append(
        json!([{"key": "stop", "worker": "ann", "priority": "critical", "body": "Stop merging"}]),
    );
    desk.settle();
    let inbox = |options: &[&str]| desk.json(&[&["inbox", "--role", "oracle"], options].concat());

    let page = inbox(&["--limit", "3"]);
    let bodies = texts(&page["entries"], "body");
    assert_eq!(bodies[..2], ["Production is down", "Stop merging"]);
    assert!(bodies[2].starts_with("line 0:") && page["more"] == 599);
    assert_eq!(
        texts(
            &inbox(&["--search", "LINE 59", "--from", "@laptop/ci"])["entries"],
            "key"
        )
        .len(),
        11
    );
    assert_eq!(
        inbox(&["--category", "build", "--mark-read"]),
        json!({"marked": 294})
    );
    let rest = inbox(&["--limit", "1000"]);
    assert_eq!(texts(&rest["entries"], "category"), ["status"; 294]);
    assert_eq!(inbox(&["--mark-read"]), json!({"marked": 0}));
}

#[test]
fn an_agent_on_the_bus_gets_a_directed_entry_with_its_first_read() {
    let relay = Relay::start();
    let desk = Workstation::joined(&relay, "desk");
    send_a_mondays_backlog(&relay.machine("laptop"));
    desk.settle();
    let agent = desk.bus.register("agent", "oracle", &desk.checkout);
    assert!(agent.receive(1).contains(&"Production is down".into()));
}

#[test]
fn a_backlog_is_counted_to_ten_thousand() {
    let relay = Relay::builder().args(&["--rate-limit", "0"]).start();
    let laptop = relay.machine("laptop");
    let desk = Workstation::joined(&relay, "desk");
    for first in (0..10_002).step_by(1_000) {
        let numbers = first..(first + 1_000).min(10_002);
        laptop.append(
            numbers
                .map(|n: u32| json!({"key": n.to_string(), "worker": "ci", "body": "ok"}))
                .collect(),
        );
    }
    desk.settle();
    let page = desk.hive(&["inbox", "--limit", "1"]).ok();
    assert!(page.contains("At least 10000 more entries wait"), "{page}");
    assert_eq!(desk.json(&["inbox", "--limit", "2"])["more"], 9_999);
}
