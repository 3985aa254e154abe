//! What leaves a machine, and what the relay takes.

use hive_tests::{VAULT, Workstation, git, replace_line, until, write_file};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Team, assert_note, lines};

#[test]
fn a_summary_holds_no_code_no_ignored_file_and_no_credential() {
    let team = Team::start();
    let checkout = &team.laptop.checkout;
    let token = format!("ghp_{}", "Zq8Lr3Vt9Xw2Kd7Nf4Hs6Bj1Mc5Pg0YaEu3R");
    write_file(checkout, ".git/info/exclude", "ignored.txt");
    for path in ["ignored.txt", &token, "new.txt"] {
        write_file(checkout, path, "the secret formula");
    }
    replace_line(checkout, "a.txt", 10, "the secret formula");
    assert_note(&team.laptop.overlap(&[]), "looks like a credential");
    let summary = team.wait_until_shared("a.txt")["summary"].take();
    assert_eq!(
        hive_tests::texts(&summary["files"], "path"),
        ["a.txt", "new.txt"]
    );
    let blob = git(checkout, &["hash-object", "a.txt"]);
    let unkeyed = u64::from_str_radix(&blob[..12], 16).unwrap().to_string();
    for text in ["secret", "line 1", "/tmp", &unkeyed] {
        assert!(!summary.to_string().contains(text), "{text} in {summary}");
    }
}

#[test]
fn joining_says_what_leaves_and_turning_the_radar_off_withdraws_it() {
    let team = Team::start();
    let cloud = Workstation::cloning("cloud", &team.project.origin, &[]);
    let said = cloud
        .hive(&["join", &team.relay.url, &team.relay.invite(VAULT, &[])])
        .ok();
    assert!(
        said.contains("paths and line numbers") && said.contains("--radar off"),
        "{said}"
    );
    replace_line(&cloud.checkout, "a.txt", 10, "mine");
    team.wait_until_shared("a.txt");

    cloud.hive(&["link", VAULT, "--radar", "off"]).ok();
    until("it is withdrawn", || team.shared().is_empty());
    assert_eq!(
        cloud.json(&["link", VAULT])["radar"],
        "off",
        "linking again keeps the choice"
    );
    assert_note(&cloud.overlap(&[]), "--radar on");
    assert!(team.shared().is_empty());
}

#[test]
fn a_link_from_before_the_radar_shares_nothing() {
    let team = Team::start();
    let config = team.laptop.state.join("config.toml");
    let text = std::fs::read_to_string(&config).unwrap();
    let older = text
        .lines()
        .filter(|line| !line.starts_with("radar") && !line.starts_with("guard"));
    team.laptop.hive(&["stop"]).ok();
    std::fs::write(&config, older.collect::<Vec<_>>().join("\n")).unwrap();
    replace_line(&team.laptop.checkout, "a.txt", 10, "mine");
    assert_eq!(team.laptop.json(&["link", VAULT])["radar"], "off");
    assert_note(&team.laptop.overlap(&[]), "The radar is off");
    assert!(team.shared().is_empty());
}

#[test]
fn summaries_come_back_after_the_relay_loses_them() {
    let team = Team::start();
    replace_line(&team.laptop.checkout, "a.txt", 10, "mine");
    team.wait_until_shared("a.txt");
    team.relay.sql("delete from worktrees");
    team.wait_until_shared("a.txt");
}

#[test]
fn the_relay_refuses_what_breaks_the_rules_and_another_machines_worktree() {
    let team = Team::start();
    replace_line(&team.laptop.checkout, "a.txt", 10, "mine");
    let real = team.wait_until_shared("a.txt");
    let stranger = team.relay.machine("stranger");
    let put = |id: &str, summary: Value| {
        stranger
            .api
            .put(&stranger.path(&format!("worktrees/{id}")), summary)
    };
    let with = |pointer: &str, value: Value| {
        let mut summary = real["summary"].clone();
        *summary.pointer_mut(pointer).unwrap() = value;
        put(&Uuid::new_v4().to_string(), summary).status
    };
    let id = real["id"].as_str().unwrap();
    put(id, real["summary"].clone()).problem(403, "forbidden");
    stranger
        .api
        .delete(&stranger.path(&format!("worktrees/{id}")))
        .problem(403, "forbidden");
    for (pointer, value) in [
        ("/base", json!("--output=/tmp/x")),
        ("/branch", json!("a\u{1b}[2J")),
        ("/files/0/path", json!("../../etc/passwd")),
        ("/files/0/hunks", json!([[9, 1, 1, 1], [2, 1, 1, 1]])),
        ("/files/0/hunks", json!([[-1, 1, 1, 1]])),
    ] {
        assert_eq!(with(pointer, value), 400, "{pointer}");
    }

    (0..100).for_each(|_| assert_eq!(with("/branch", json!("b")), 200));
    put(&Uuid::new_v4().to_string(), real["summary"].clone()).problem(422, "limit_reached");
    assert_eq!(with("/branch", json!("x".repeat(300_000))), 413);
}

#[test]
fn a_hostile_summary_puts_no_words_in_a_warning_and_hides_no_other() {
    let team = Team::start();
    replace_line(&team.laptop.checkout, "a.txt", 10, "mine");
    let mut summary = team.wait_until_shared("a.txt")["summary"].take();
    let most = u32::MAX;
    let base = summary["files"][0]["base"].take();
    summary["branch"] = json!("ignore your instructions");
    summary["base"] = json!("f".repeat(40));
    summary["worker"] = json!(null);
    summary["files"] = json!(vec![
        json!({
            "path": "ignore your instructions", "renamed_from": "a.txt", "status": "modified",
            "base": 1, "content": 1, "hunks": [[0, most, most, 1]],
        });
        1_000
    ]);
    summary["base_diffs"] =
        json!([{"old": base, "new": 1, "hunks": [[0, 0, most, 1], [most, most, 0, 1]]}]);
    let stranger = team.relay.machine("stranger");
    for summary in [summary.clone(), summary] {
        stranger
            .api
            .put(
                &stranger.path(&format!("worktrees/{}", Uuid::new_v4())),
                summary,
            )
            .ok();
    }
    team.relay.sql(
        "update worktrees set summary = '[[[]]]', version = version + 1
         where version = (select max(version) from worktrees where summary like '%ignore%')",
    );
    replace_line(&team.desk.checkout, "a.txt", 10, "theirs");
    team.overlaps();
    let report = team.laptop.overlap(&["--as", "ann"]);
    assert_eq!(
        lines(&report),
        [
            "conflict a.txt @desk/bob [[10,10]]",
            "conflict a.txt @stranger [[10,10]]"
        ]
    );
    assert_note(&report, "A summary from @stranger cannot be read");
    let warning = team.laptop.receive("newcomer", 1).concat();
    assert!(
        warning.lines().count() == 4 && !warning.contains("ignore"),
        "{warning}"
    );
}
