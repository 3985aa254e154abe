use std::process::Command;

use hive_tests::{Fault, Proxy, Relay, Run, VAULT, Workstation, texts, until};

#[test]
fn a_502_page_and_a_reply_dropped_after_the_commit_are_retried_and_stored_once() {
    let relay = Relay::start();
    let proxy = Proxy::to(&[relay.address()]);
    let desk = relay.machine("desk");
    let laptop = Workstation::joined_via(&relay, &proxy.url, "laptop");
    proxy.set(Fault::BadGateway);
    laptop.hive(&["send", "one"]).ok();
    assert!(!laptop.wait_for_problem("502").contains("<h1>"));

    proxy.set(Fault::DropAppendReplies);
    until("it is stored", || desk.log()[0].is_object());
    let spoiled = proxy.spoiled();
    laptop.hive(&["send", "two"]).ok();
    until("more replies are lost", || proxy.spoiled() > spoiled + 1);
    assert_eq!(laptop.json(&["status"])["queued"], 2);

    proxy.set(Fault::None);
    laptop.settle();
    assert_eq!(texts(&desk.log(), "body"), ["one", "two"]);
    until("the problems have cleared", || laptop.problems().is_empty());
}

#[test]
fn a_link_that_goes_silent_is_noticed_and_caught_up() {
    let relay = Relay::start();
    let proxy = Proxy::to(&[relay.address()]);
    let laptop = relay.machine("laptop");
    let desk = Workstation::new("desk");
    std::fs::create_dir(&desk.state).unwrap();
    std::fs::write(desk.state.join("config.toml"), "poll_seconds = 4").unwrap();
    desk.join_with_code(&proxy.url, &relay.invite(VAULT, &[]))
        .ok();
    crate::relay::reading::wait_for_open_reads(&relay, 1);
    // Connections that were open stay dead without closing, as after a laptop's sleep.
    proxy.set(Fault::Stall);
    proxy.set(Fault::None);
    laptop.say("while it slept");
    assert_eq!(desk.receive("bob", 1), ["while it slept"]);
    assert!(desk.connector_log().contains("gone silent"));
}

#[test]
fn order_holds_across_a_rolling_restart_of_two_relays() {
    let first = Relay::start();
    let mut relays = [first.sibling(), first];
    let proxy = Proxy::to(&[relays[0].address(), relays[1].address()]);
    let [laptop, desk] =
        ["laptop", "desk"].map(|name| Workstation::joined_via(&relays[0], &proxy.url, name));
    for round in 0..4 {
        let bodies = [0, 1, 2].map(|n| format!("{round}.{n}"));
        laptop.hive(&["send", &bodies[0]]).ok();
        relays[round % 2].stop();
        laptop.hive(&["send", &bodies[1]]).ok();
        assert_eq!(desk.receive("bob", 2), bodies[..2], "one relay is enough");
        relays[round % 2].resume();
        laptop.hive(&["send", &bodies[2]]).ok();
        assert_eq!(desk.receive("bob", 1), bodies[2..]);
    }
}

#[test]
fn a_cloned_machine_is_noticed_and_given_its_own_identity() {
    let relay = Relay::start();
    let mut original = Workstation::joined(&relay, "vm");
    let clone = Workstation::new("copy");
    let observer = relay.machine("observer");
    until("it has claimed its identity", || {
        relay.sql("select count(claim_host) from machines") == ["1"]
    });
    original.stop();
    original.hive(&["send", "queued in the image"]).ok();
    Command::new("cp")
        .arg("-Rp")
        .arg(&original.state)
        .arg(&clone.state)
        .run()
        .ok();
    original.resume();

    assert!(
        clone
            .wait_for_problem("Another copy")
            .contains("--new-identity")
    );
    clone
        .hive(&["send", "--vault", VAULT, "from the clone"])
        .ok();
    original.hive(&["send", "from the original"]).ok();
    original.settle();
    clone
        .hive(&[
            "join",
            &relay.url,
            &relay.invite(VAULT, &[]),
            "--new-identity",
            "--name",
            "copy",
        ])
        .ok();
    clone.settle();
    assert_eq!(
        (texts(&observer.log(), "machine"), original.problems()),
        (["vm", "vm", "copy"].map(String::from).to_vec(), vec![])
    );
}
