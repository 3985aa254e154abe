//! After an ordinary mistake, the message names the true cause.

use hive_tests::{Relay, VAULT, Workstation};

#[test]
fn the_wrong_scheme_is_named_in_both_directions() {
    let plain = Relay::start();
    let encrypted = Relay::builder().args(&["--tls-self-signed"]).start();
    let laptop = Workstation::new("laptop");
    for (relay, scheme, advice) in [
        (&plain, "https", "answers without TLS"),
        (&encrypted, "http", "may start with https://"),
    ] {
        let url = format!("{scheme}://{}", relay.address());
        let code = plain.invite(VAULT, &[]);
        laptop.join_with_code(&url, &code).fails_with(advice);
    }
}

#[test]
fn a_question_says_when_its_machine_is_unknown_or_the_relay_is_away() {
    let mut relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    relay.machine("ben-desk");
    let mistyped = laptop.hive(&["ask", "@ben", "Why?", "--wait", "1s"]);
    assert!(!mistyped.stderr.contains("the entry waits"), "{mistyped:?}");
    mistyped.fails_with("no machine named ben");

    relay.stop();
    let unsent = laptop.hive(&["ask", "@ben-desk", "Why?", "--wait", "1s"]);
    let said = unsent.stdout + &unsent.stderr;
    assert!(said.contains("has not reached the relay"), "{said}");
}

#[test]
fn an_invite_says_when_it_has_made_a_further_vault() {
    let relay = Relay::start();
    let is_new = |vault| {
        let said = relay.cli(&["invite", "--vault", vault]).stderr;
        said.contains(&format!("The vault {vault} is new"))
    };
    assert_eq!([VAULT, "paymnets", VAULT].map(is_new), [false, true, false]);
}
