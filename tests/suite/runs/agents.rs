//! A run taken entirely by agents, through MCP.

use hive_tests::{McpClient, Relay, texts};
use serde_json::json;

use super::project::{FIXED, allow, commit, take, team};

#[test]
fn agents_take_every_step_but_apply_and_read_each_others_words_in_fences() {
    let relay = Relay::start();
    let [laptop, desk] = team(&relay, ["laptop", "desk"]);
    allow(&desk, &[], "sh tests/run.sh");
    let [mut coder, mut critic] = [&laptop, &desk]
        .map(|machine| McpClient::start(machine.command().args(["mcp", "--as=dev"])));
    let opening = json!({
        "action": "open", "text": "Round up", "implementers": ["@laptop"], "reviewers": ["@desk"],
        "check": "tests", "protect": ["tests"],
    });
    critic.call("run", opening).unwrap();
    let id = texts(&desk.json(&["run", "list"])["runs"], "id").remove(0);
    let is_fenced = |answer: &str, words: &str| answer.contains(&format!("]\n{words}\n[end hive "));

    assert!(
        coder
            .call("inbox", json!({"wait_seconds": 50}))
            .unwrap()
            .contains("your turn to implement")
    );
    assert!(is_fenced(
        &coder
            .call("run", json!({"action": "take", "id": id}))
            .unwrap(),
        "Round up"
    ));
    let fix = commit(&take(&laptop, &id), &[("share.sh", FIXED.as_bytes())]);
    coder
        .call(
            "run",
            json!({"action": "submit", "id": id, "commit": "", "protect": []}),
        )
        .unwrap();

    let patch = critic
        .call("run", json!({"action": "diff", "id": id, "commit": fix}))
        .unwrap();
    assert!(
        patch.starts_with("[hive ") && patch.contains("$2 - 1"),
        "{patch}"
    );
    let review = |approve: bool| {
        json!({
            "action": "review", "id": id, "commit": fix, "approve": approve, "text": "Why?",
        })
    };
    assert!(
        coder
            .call("run", review(true))
            .unwrap_err()
            .contains("not one of the run's reviewers")
    );
    critic.call("run", review(false)).unwrap();
    assert!(is_fenced(
        &coder
            .call("run", json!({"action": "show", "id": id}))
            .unwrap(),
        "Why?"
    ));
    critic.call("run", review(true)).unwrap();
    assert!(
        critic
            .call("run", json!({"action": "check", "id": id}))
            .unwrap()
            .contains("@laptop won")
    );

    assert!(
        critic
            .call("run", json!({"action": "apply", "id": id}))
            .unwrap_err()
            .contains("only a person")
    );
    assert!(
        critic
            .call(
                "run",
                json!({"action": "check", "id": id, "command": "true"})
            )
            .unwrap_err()
            .contains("unknown field")
    );
}
