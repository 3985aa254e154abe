//! Two Hive homes that one user's hosts serve side by side.

use hive_tests::{McpClient, Relay, Run, Workstation, texts};
use serde_json::json;

use super::{host_names, read_json};

/// Whether Claude Code's hook and server, as `user` has set them up, work in the checkout of
/// `home`.
fn serves(user: &Workstation, home: &Workstation) -> bool {
    let body = uuid::Uuid::new_v4().to_string();
    home.hive(&["send", "--as", "sender", &body]).ok();
    // Each is a host of its own, or they would be taken for one conversation.
    let host = || {
        let mut host = user.program("perl");
        host.args(["-e", "system @ARGV"]);
        host
    };
    let settings = read_json(user.home.join(".claude/settings.json"));
    let event = json!({"hook_event_name": "PostToolUse", "session_id": body, "cwd": home.checkout})
        .to_string();
    let [hook] = &texts(&settings["hooks"]["PostToolUse"][0]["hooks"], "command")[..] else {
        panic!("{settings}")
    };
    let is_shown = host()
        .args(["sh", "-c", hook])
        .run_with_input(event)
        .ok()
        .contains(&body);

    let server = read_json(user.home.join(".claude.json"))["mcpServers"]["hive"].take();
    let mut command = host();
    command.arg(&user.binary);
    command.args(
        server["args"]
            .as_array()
            .unwrap()
            .iter()
            .map(|word| word.as_str().unwrap()),
    );
    command
        .env("HIVE_HOME", server["env"]["HIVE_HOME"].as_str().unwrap())
        .current_dir(&home.checkout);
    let who = McpClient::start(&mut command).call("who", json!({}));
    assert_eq!(
        who.as_ref()
            .is_ok_and(|who| who.starts_with(&format!("You are @{}/", home.name))),
        is_shown,
        "{who:?}"
    );
    is_shown
}

#[test]
fn setting_up_a_second_home_keeps_the_first_and_either_can_be_undone() {
    let relay = Relay::start();
    let work = Workstation::joined(&relay, "work");
    let mut hobby = Workstation::new("hobby");
    hobby.home = work.home.clone();
    hobby
        .join_with_code(&relay.url, &relay.invite("garden", &[]))
        .ok();
    let served = || [&work, &hobby].map(|home| serves(&work, home));
    for host in host_names(&work) {
        work.hive(&["setup", &host]).ok();
    }
    assert_eq!(served(), [true, false]);

    hobby.hive(&["setup"]).ok();
    assert_eq!(served(), [true, true]);
    for home in [&work, &hobby] {
        assert_eq!(home.json(&["setup"])["files"], json!([]));
        assert!(!home.hive(&["doctor"]).stdout.contains("not this one"));
    }
    hobby.hive(&["setup", "--undo"]).ok();
    assert_eq!(served(), [true, false]);

    hobby.hive(&["setup"]).ok();
    work.hive(&["setup", "--undo"]).ok();
    assert_eq!(served(), [false, true]);
    assert!(read_json(work.home.join(".claude/settings.json"))["permissions"]["allow"].is_array());
    hobby.hive(&["setup", "--undo"]).ok();
    assert!(!work.home.join(".config/opencode/plugin/hive.js").exists());
}
