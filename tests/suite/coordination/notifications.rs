//! The desktop and webhooks.

use std::{fs, os::unix::fs::PermissionsExt};

use hive_tests::{
    Post, Project, Relay, WebhookServer, Workstation, eventually, replace_line, until, write_file,
};
use serde_json::{Value, json};

const HOSTILE: &str = "<!channel> & \\n größe\r\nX-Evil: 1";

fn tell_people(machine: &Workstation, text: &str) {
    machine
        .hive(&["send", "--as", "ann", "--to", "@*/human", text])
        .ok();
}

fn fields(post: &Post) -> Value {
    serde_json::from_str(&post.body).unwrap()
}

#[test]
fn each_webhook_gets_a_question_in_its_own_shape_and_text_stays_text() {
    let relay = Relay::start();
    let [laptop, desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    let server = WebhookServer::start();
    tell_people(&desk, "before any webhook");
    for format in ["ntfy", "slack", "json"] {
        desk.hive(&[
            "notify",
            "add",
            &format!("{}/{format}", server.url),
            "--format",
            format,
        ])
        .ok();
    }
    let asked = laptop
        .hive(&[
            "--json",
            "ask",
            "--as",
            "ann",
            "@desk/human",
            HOSTILE,
            "--choices",
            "yes,no",
            "--wait",
            "0",
        ])
        .json_with_code(3);
    laptop
        .hive(&["send", "--to", "@laptop/human", "for another machine"])
        .ok();
    laptop
        .hive(&[
            "send",
            "--to",
            "@desk/human",
            "--private",
            "the combination",
        ])
        .ok();

    let [ntfy, slack, plain] =
        ["/ntfy", "/slack", "/json"].map(|path| server.wait_for(path, 200, 2));
    let title = ntfy[0]
        .url
        .query_pairs()
        .find(|(name, _)| name == "title")
        .unwrap()
        .1;
    assert_eq!(title, "Hive, payments: @laptop/ann asks");
    assert!(
        ntfy[0].body.starts_with("<!channel> & \\n größe")
            && ntfy[0].body.ends_with("Choices: yes, no")
    );
    let text = fields(&slack[0])["text"].take();
    assert!(
        text.as_str().unwrap().contains("&lt;!channel&gt; &amp; "),
        "{text}"
    );
    let event = fields(&plain[0]);
    assert_eq!(
        [
            &event["event"],
            &event["id"],
            &event["body"],
            &event["choices"]
        ],
        [
            &json!("asked"),
            &asked["id"],
            &json!(HOSTILE),
            &json!(["yes", "no"])
        ]
    );
    assert_eq!(
        event["url"],
        format!("{}/dashboard/#/vaults/payments", relay.url)
    );
    for posts in [ntfy, slack, plain] {
        assert!(posts[1].body.contains("It is private") && !posts[1].body.contains("combination"));
    }
}

#[test]
fn a_webhook_that_is_down_gets_everything_later_and_holds_up_no_other() {
    let relay = Relay::start();
    let desk = Workstation::joined(&relay, "desk");
    let [failing, working] = [(); 2].map(|()| WebhookServer::start());
    failing.answer_with(503);
    for server in [&failing, &working] {
        desk.hive(&["notify", "add", &format!("{}/secret-topic", server.url)])
            .ok();
    }
    tell_people(&desk, "first");
    tell_people(&desk, "second");
    working.wait_for("/secret-topic", 200, 2);
    let problem = desk.wait_for_problem("Cannot notify the webhook");
    assert!(problem.contains("503") && !desk.connector_log().contains("secret-topic"));
    desk.hive(&["notify", "test"]).fails_with("503");

    desk.kill_connector();
    failing.answer_with(200);
    eventually("the connector runs again", || {
        desk.connector_pid().filter(|_| desk.problems().is_empty())
    });
    let posts = failing.wait_for("/secret-topic", 200, 2);
    assert_eq!(
        posts
            .iter()
            .map(|post| fields(post)["body"].take())
            .collect::<Vec<_>>(),
        ["first", "second"]
    );

    failing.answer_with(404);
    tell_people(&desk, "third");
    desk.wait_for_problem("check its address");
    desk.hive(&["notify", "rm", "1"]).ok();
    until("its problem has gone with it", || {
        desk.problems().is_empty()
    });
    assert_eq!(
        desk.json(&["notify", "list"])["webhooks"][0]["url"],
        format!("{}/secret-topic", working.url)
    );
    desk.hive(&["notify", "test"]).ok();
    desk.hive(&["notify", "rm", "2"])
        .fails_with("no such webhook");
    desk.hive(&["notify", "add", "ntfy.example/topic"])
        .fails_with("starts with https://");
}

#[test]
fn a_webhook_hears_only_of_the_events_that_it_was_added_for() {
    let relay = Relay::start();
    let project = Project::with_files(["a.rs"]);
    let [laptop, desk] = ["laptop", "desk"].map(|name| project.workstation(&relay, name));
    let server = WebhookServer::start();
    desk.hive(&["notify", "add", &server.url, "--on", "stalled,Conflict"])
        .ok();
    tell_people(&laptop, "not wanted");
    let task = laptop.id(&["task", "add", "Retry refunds"]);
    laptop.hive(&["task", "next", "--as", "ann"]).ok();
    laptop
        .hive(&["task", "release", "--force", "--as", "lead", &task])
        .ok();
    server.wait_for("/", 200, 1);
    replace_line(&laptop.checkout, "a.rs", 5, "ours");
    replace_line(&desk.checkout, "a.rs", 5, "theirs");

    let [stalled, conflict] = [0, 1].map(|index| fields(&server.wait_for("/", 200, 2)[index]));
    assert_eq!(
        [&stalled["event"], &conflict["event"]],
        ["stalled", "conflict"]
    );
    assert!(stalled["title"].as_str().unwrap().contains(&task));
    assert!(conflict["body"].as_str().unwrap().contains("a.rs"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "stands in for notify-send")]
fn the_desktop_is_told_with_no_set_up() {
    let relay = Relay::start();
    let mut desk = Workstation::new("desk");
    write_file(
        &desk.home,
        "bin/notify-send",
        "#!/bin/sh\nprintf '%s\\n' \"$@\" end >>\"$HOME/shown\"\n",
    );
    fs::set_permissions(
        desk.home.join("bin/notify-send"),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    let path = format!(
        "{}/bin:{}",
        desk.home.display(),
        std::env::var("PATH").unwrap()
    );
    desk.env.push(("PATH".into(), path));
    let desk = desk.join(&relay, &relay.url);
    relay
        .machine("laptop")
        .append(json!([{"key": "k", "worker": "ann", "to": "@*/human", "body": "-u <b>\\n$(id)"}]));
    let shown = eventually("it is shown", || {
        fs::read_to_string(desk.home.join("shown"))
            .ok()
            .filter(|it| it.ends_with("end\n"))
    });
    assert_eq!(
        shown,
        "--app-name=Hive\n--\nHive, payments: @laptop/ann writes\n-u &lt;b&gt;\\\\n$(id)\nend\n"
    );
}
