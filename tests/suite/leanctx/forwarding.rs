use std::fs;

use chrono::{TimeDelta, Utc};
use hive_tests::{Relay, VAULT, Workstation, git, texts, until};
use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

#[test]
fn a_registry_that_leanctx_wrote_is_forwarded_without_its_paths() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let desk = relay.machine("desk");
    let mut registry: Value =
        serde_json::from_str(&super::sample("registry.json", &laptop)).unwrap();
    for entry in registry["scratchpad"].as_array_mut().unwrap() {
        let time = |field: &str| {
            entry[field]
                .as_str()
                .unwrap()
                .parse::<chrono::DateTime<Utc>>()
                .unwrap()
        };
        let now = Utc::now();
        let lifetime = time("expires_at") - time("timestamp");
        (entry["timestamp"], entry["expires_at"]) = (json!(now), json!(now + lifetime));
    }
    laptop.bus.edit(|file| *file = registry.clone());
    until("four entries have crossed", || {
        desk.log().as_array().unwrap().len() >= 4
    });

    let log = desk.log();
    assert_eq!(
        texts(&log, "body"),
        [
            "local broadcast",
            "to the vault: größe 日本語",
            "dm",
            "short form"
        ]
    );
    assert_eq!(
        (&log[1]["priority"], &log[1]["category"], &log[1]["role"]),
        (&json!("high"), &json!("finding"), &json!("coder"))
    );
    assert_eq!(
        (
            &log[0]["ttl_seconds"],
            &log[2]["ttl_seconds"],
            &log[2]["privacy"]
        ),
        (&Value::Null, &json!(3_600), &json!("private"))
    );
    assert!(
        log[0]["key"]
            .as_str()
            .unwrap()
            .contains("4936fc37a4944c9484c91c028e6cb24c")
    );
    assert!(
        !log.to_string().contains("lean_ctx")
            && !log.to_string().contains(laptop.home.to_str().unwrap())
    );
}

#[test]
fn only_what_was_chosen_leaves() {
    let relay = Relay::start();
    let laptop = Workstation::new("laptop");
    let desk = relay.machine("desk");
    let agent = laptop.bus.register("agent", "coder", &laptop.checkout);
    agent.post(Some("#payments"), "before the link");
    laptop
        .hive(&[
            "join",
            &relay.url,
            &relay.invite(VAULT, &[]),
            "--name",
            "laptop",
            "--share",
            "addressed",
        ])
        .ok();
    agent.post(None, "unaddressed");
    agent.post(Some("#payments"), "addressed");
    laptop.hive(&["link", VAULT, "--share", "all"]).ok();
    agent.post_all([
        json!({"message": "unaddressed, now shared"}),
        json!({"message": "to a neighbour", "to_agent": "mcp-1-abc"}),
        json!({"message": "local", "to_agent": "local"}),
        json!({"message": "private", "privacy": "Private"}),
        json!({"message": "no root", "project_root": null}),
        json!({
            "message": "delivered by Hive", "metadata": {"lean_ctx.request_id": "hive-inbound:x"},
        }),
        json!({
            "message": "delivered by the hosted service",
            "metadata": {"lean_ctx.request_id": "hive:x"},
        }),
    ]);
    laptop.settle();
    laptop.hive(&["unlink"]).ok();
    agent.post(Some("#payments"), "after the unlink");
    laptop.hive(&["link", VAULT]).ok();
    laptop.settle();
    assert_eq!(
        texts(&desk.log(), "body"),
        ["addressed", "unaddressed, now shared"]
    );
}

#[test]
fn a_post_that_cannot_go_gets_one_notice_and_holds_up_nothing() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let desk = relay.machine("desk");
    let agent = laptop.bus.register("agent", "coder", &laptop.checkout);
    agent.post_all([
        json!({"message": "x", "to_agent": "#search"}),
        json!({"message": "x", "to_agent": "@no such/thing"}),
        json!({"message": "x".repeat(70_000)}),
        json!({"message": "x", "to_agent": "#payments", "privacy": "Private"}),
        json!({"message": "fine", "category": format!("odd\n{}", "é".repeat(90))}),
    ]);
    let notices = agent.receive(4);
    for (notice, expected) in notices.iter().zip([
        "linked to search",
        "@machine/worker",
        "65536",
        "names one machine",
    ]) {
        assert!(notice.contains(expected), "{notice}");
    }
    laptop.kill_connector();
    laptop.settle();
    assert_eq!(
        (
            notices.len(),
            agent.read().len(),
            texts(&desk.log(), "body")
        ),
        (4, 0, vec!["fine".into()])
    );
}

#[test]
fn neighbours_are_given_only_what_their_bus_does_not_already_show() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let worktree = laptop.home.join("src/feature");
    git(
        &laptop.checkout,
        &["worktree", "add", "--quiet", worktree.to_str().unwrap()],
    );
    let [sender, beside] =
        ["sender", "beside"].map(|id| laptop.bus.register(id, "coder", &laptop.checkout));
    let apart = laptop.bus.register("apart", "coder", &worktree);
    super::wait_for_workers(&laptop, 3);
    sender.post(None, "bare");
    sender.post(Some("#payments"), "addressed");

    assert_eq!(apart.receive(2), ["bare", "addressed"]);
    assert_eq!(beside.receive(2), ["bare", "addressed"]);
    laptop.settle();
    assert!(
        [&sender, &beside, &apart]
            .iter()
            .all(|agent| agent.read().is_empty())
    );
    assert_eq!(
        relay.machine("observer").log().as_array().unwrap().len(),
        2,
        "a delivered entry is not forwarded again"
    );
}

#[test]
fn a_post_from_a_worktree_that_has_since_been_removed_still_leaves() {
    let relay = Relay::start();
    let mut laptop = Workstation::joined(&relay, "laptop");
    let worktree = laptop.home.join("src/feature");
    git(
        &laptop.checkout,
        &["worktree", "add", "--quiet", worktree.to_str().unwrap()],
    );
    let agent = laptop.bus.register("agent", "coder", &worktree);
    super::wait_for_workers(&laptop, 1);
    laptop.stop();
    agent.post_all([
        json!({"message": "done here", "expires_at": Utc::now() + TimeDelta::hours(12)}),
    ]);
    fs::remove_dir_all(&worktree).unwrap();
    laptop.resume();
    laptop.settle();
    assert_eq!(
        texts(&relay.machine("observer").log(), "body"),
        ["done here"]
    );
}

#[test]
fn eight_writers_race_the_connector_and_a_process_killed_holding_the_lock_blocks_nobody() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let desk = relay.machine("desk");
    let agents: Vec<_> = (0..8)
        .map(|n| {
            laptop
                .bus
                .register(&format!("agent-{n}"), "coder", &laptop.checkout)
        })
        .collect();
    super::wait_for_workers(&laptop, 8);
    let holds_the_lock = "use Fcntl ':flock'; open(my $f, '>>', $ARGV[0]); flock($f, LOCK_EX); $| \
        = 1; print qq(locked\\n); sleep";
    let mut holder = hive_tests::Daemon::spawn(
        laptop
            .program("perl")
            .args(["-e", holds_the_lock])
            .arg(laptop.bus.file("registry.lock")),
        laptop.home.join("holder"),
    );
    holder.wait_for("locked");

    std::thread::scope(|scope| {
        for agent in &agents {
            scope.spawn(move || {
                (0..12).for_each(|n| agent.post(None, &format!("{} {n}", agent.id)))
            });
        }
        (0..5).for_each(|n| drop(desk.say(&format!("inbound {n}"))));
        laptop.hive(&["send", "local work goes on"]).ok();
        holder.end(nix::sys::signal::Signal::SIGKILL);
        (5..30).for_each(|n| drop(desk.say(&format!("inbound {n}"))));
    });
    laptop.settle();

    let log = texts(&desk.log(), "body");
    let heard = agents[0].receive(7 * 12 + 31);
    assert_eq!((log.len(), heard.len()), (8 * 12 + 31, 7 * 12 + 31));
    for agent in &agents {
        let own: Vec<_> = log
            .iter()
            .filter(|body| body.starts_with(&agent.id))
            .cloned()
            .collect();
        assert_eq!(
            own,
            (0..12)
                .map(|n| format!("{} {n}", agent.id))
                .collect::<Vec<_>>()
        );
    }
}

#[test]
fn a_removed_worktree_keeps_its_own_links_choice_and_an_unseen_one_is_reported() {
    let relay = Relay::start();
    let mut laptop = Workstation::joined(&relay, "laptop");
    let [second, seen, unseen] = ["second", "seen", "unseen"].map(|name| laptop.home.join(name));
    git(
        &laptop.checkout,
        &["clone", "--quiet", ".", second.to_str().unwrap()],
    );
    laptop
        .hive(&[
            "link",
            VAULT,
            second.to_str().unwrap(),
            "--share",
            "addressed",
        ])
        .ok();
    git(
        &second,
        &["worktree", "add", "--quiet", seen.to_str().unwrap()],
    );
    laptop
        .bus
        .register("agent", "coder", &seen)
        .post(None, "meant to stay");
    super::wait_for_workers(&laptop, 1);
    laptop.stop();
    laptop
        .bus
        .register("brief", "coder", &unseen)
        .post(None, "from nowhere known");
    fs::remove_dir_all(&seen).unwrap();

    laptop.resume();
    laptop.settle();
    laptop.wait_for_problem("unseen, which was removed");
    assert_eq!(relay.machine("observer").log(), json!([]));
}

#[test]
fn a_post_from_after_a_link_was_narrowed_stays_although_the_connector_learns_of_both_at_once() {
    let relay = Relay::start();
    let observer = relay.machine("observer");
    let laptop = Workstation::joined(&relay, "laptop");
    let agent = laptop.bus.register("agent", "coder", &laptop.checkout);
    let settings = laptop.state.join("config.toml");
    // Two of the connector's threads race, so one round could pass by luck.
    for _ in 0..3 {
        laptop.hive(&["link", VAULT, "--share", "all"]).ok();
        laptop.settle();
        let connector = laptop.connector_pid().unwrap();
        kill(connector, Signal::SIGSTOP).unwrap();
        let text = fs::read_to_string(&settings).unwrap();
        fs::write(&settings, text.replace("\"all\"", "\"addressed\"")).unwrap();
        agent.post(None, "for this machine");
        kill(connector, Signal::SIGCONT).unwrap();
        laptop.settle();
    }
    assert_eq!(texts(&observer.log(), "body"), [""; 0]);
}
