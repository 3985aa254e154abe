//! What an agent's turns tell those who wait for it.

use std::thread;

use hive_tests::{Relay, Workstation, until};
use serde_json::json;

use super::Host;

#[test]
fn an_asker_is_told_when_the_agent_that_read_its_question_goes_idle() {
    let relay = Relay::start();
    let [laptop, desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    let mut host = Host::start(&desk);
    let address = host.address();
    let shows_as = |state: &str| {
        until(&format!("it shows as {state}"), || {
            let workers = laptop.json(&["who"])["workers"].take();
            workers
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["machine"] == "desk" && it["state"] == state)
        })
    };
    shows_as("working");
    host.hook("Stop", json!({}));
    shows_as("idle");

    let told = thread::scope(|scope| {
        let asking =
            scope.spawn(|| laptop.hive(&["ask", &address, "Which queue?", "--wait", "90s"]));
        until("the agent is shown it", || {
            host.hook("PostToolUse", json!({"tool_name": "Read"}))
                .is_some_and(|it| it.contains("Which queue?"))
        });
        shows_as("working");
        assert!(!asking.is_finished());
        host.hook("Stop", json!({}));
        asking.join().unwrap()
    });
    assert_eq!(told.code, Some(3));
    assert!(
        told.stdout.contains("ended its turn without answering"),
        "{told:?}"
    );
}
