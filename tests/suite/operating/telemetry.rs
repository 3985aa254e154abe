use hive_tests::{Answer, Relay, Workstation, until};
use reqwest::Method;
use serde_json::{Value, json};

use super::metric;

#[test]
fn metrics_show_rates_latency_lag_and_friction() {
    let relay = Relay::start();
    let admin = relay.admin();
    let desk = relay.machine("desk");
    let mut laptop = Workstation::joined(&relay, "laptop");
    let lag = || {
        metric(
            &admin,
            r#"hive_machine_lag_entries{vault="payments",machine="laptop"}"#,
        )
    };
    laptop.stop();
    desk.say("one");
    desk.say("two");
    desk.append(json!([{"key": "two", "worker": "writer", "body": "two"}]));

    let appends = r#"{method="POST",route="/v1/vaults/{vault}/entries",status="200"}"#;
    for (series, expected) in [
        (r#"hive_entries_total{status="stored"}"#, 2.0),
        (r#"hive_entries_total{status="duplicate"}"#, 1.0),
        (r#"hive_vault_head{vault="payments"}"#, 2.0),
        (
            &format!("hive_request_duration_seconds_count{appends}"),
            3.0,
        ),
    ] {
        assert_eq!(metric(&admin, series), Some(expected), "{series}");
    }
    assert!(metric(&admin, "hive_commit_duration_seconds_sum") > Some(0.0));
    assert_eq!(lag(), Some(2.0));
    laptop.resume();
    until("the lag is gone", || lag() == Some(0.0));

    laptop
        .hive(&["lease", "acquire", "src", "--as", "first"])
        .ok();
    assert_eq!(
        laptop
            .hive(&["lease", "acquire", "src", "--as", "second"])
            .code,
        Some(3)
    );
    let refusals = r#"hive_friction_signals{vault="payments",signal="claim_refused"}"#;
    until("the refusal is counted", || {
        metric(&admin, refusals) == Some(1.0)
    });

    relay.cli(&["revoke", "laptop"]).ok();
    assert_eq!(lag(), None);
}

#[test]
fn json_logs_are_one_object_a_line_with_no_entry_text_or_secret() {
    let mut relay = Relay::builder()
        .args(&["--log-format", "json", "--log", "debug"])
        .start();
    let desk = relay.machine("desk");
    desk.say("the launch date");
    Answer::of(
        relay
            .anonymous()
            .request(Method::GET, "/v1/vaults")
            .header("x-request-id", "from-the-proxy"),
    );
    relay.stop();

    let log = relay.process.log();
    let lines: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).expect(line))
        .collect();
    assert!(
        lines
            .iter()
            .all(|line| line["timestamp"].is_string() && line["level"].is_string())
    );
    assert!(
        lines
            .iter()
            .any(|line| line["route"] == "/v1/vaults/{vault}/entries" && line["status"] == 200)
    );
    assert!(
        lines
            .iter()
            .any(|line| line["span"]["id"] == "from-the-proxy" && line["status"] == 401)
    );
    for private in [
        "the launch date",
        desk.token.as_ref().unwrap(),
        desk.enrolment["secret"].as_str().unwrap(),
    ] {
        assert!(!log.contains(private), "{private}");
    }
}

#[test]
fn a_failure_to_start_is_logged_as_json_too() {
    let relay = Relay::start();
    let ran = relay.cli(&["serve", "--log-format", "json", "--listen", relay.address()]);
    ran.fails_with("cannot listen");
    assert_eq!(
        serde_json::from_str::<Value>(&ran.stderr).unwrap()["level"],
        "ERROR"
    );
}

#[test]
fn a_token_for_the_metrics_can_do_nothing_else() {
    let relay = Relay::start();
    relay.machine("laptop").say("hello");
    let issued = relay.cli(&["token", "--metrics", "--json"]).json();
    let scraper = relay
        .anonymous()
        .with_token(issued["token"].as_str().unwrap());
    assert_eq!(
        metric(&scraper, r#"hive_vault_head{vault="payments"}"#),
        Some(1.0)
    );

    let document = relay.anonymous().get("/openapi.json").ok();
    let mut refused = 0;
    for (path, operations) in document["paths"].as_object().unwrap() {
        let path = path.replace("{vault}", "payments");
        for (method, operation) in operations.as_object().unwrap() {
            if operation["security"].to_string().contains("{}") || path == "/metrics" {
                continue;
            }
            let request = scraper.request(method.to_uppercase().parse().unwrap(), &path);
            let status = request
                .json(&serde_json::json!({}))
                .send()
                .unwrap()
                .status();
            assert!(
                [403, 404].contains(&status.as_u16()),
                "{method} {path}: {status}"
            );
            refused += 1;
        }
    }
    assert!(refused > 40, "{refused}");

    assert!(relay.cli(&["tokens"]).ok().contains("metrics"));
    let admin = relay.admin();
    let another = admin
        .post("/v1/admin/tokens", serde_json::json!({"metrics": true}))
        .ok();
    let listed = admin.get("/v1/admin/tokens").ok();
    let mut listed = listed["tokens"].as_array().unwrap().iter();
    assert_eq!(
        listed.find(|it| it["id"] == another["id"]).unwrap()["metrics"],
        true
    );
    relay
        .cli(&["revoke-token", issued["id"].as_str().unwrap()])
        .ok();
    assert_eq!(scraper.get("/metrics").status, 401);
}
