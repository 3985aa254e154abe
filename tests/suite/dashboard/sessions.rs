//! Sign-in links and what their sessions may do.

use chrono::{TimeDelta, Utc};
use hive_tests::{Answer, Relay, VAULT, until};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Browser, admin_link, ends_at, machine_link};

fn path(link: &Value) -> &str {
    link["path"].as_str().unwrap()
}

fn message() -> Value {
    json!({"entries": [{"key": "k", "worker": "dashboard", "body": "hello"}]})
}

#[test]
fn a_link_works_once_and_is_stored_only_as_a_hash() {
    let relay = Relay::start();
    let link = admin_link(&relay);
    assert_eq!(link["url"], format!("{}{}", relay.url, path(&link)));
    let code = path(&link).rsplit('=').next().unwrap();
    assert_eq!(
        relay.sql(&format!(
            "select count(*)::text from sessions where code_hash = sha256('{code}')"
        )),
        ["1"]
    );
    assert!(
        !Answer::of(relay.anonymous().request(Method::HEAD, path(&link)))
            .headers
            .contains_key("set-cookie")
    );

    let answers: Vec<Answer> = std::thread::scope(|scope| {
        let racers = [(); 6].map(|()| scope.spawn(|| relay.anonymous().get(path(&link))));
        racers
            .into_iter()
            .map(|racer| racer.join().unwrap())
            .collect()
    });
    let (won, lost): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status == 303);
    assert_eq!(won.len(), 1);
    lost.iter()
        .for_each(|answer| drop(answer.problem(401, "unauthenticated")));
    assert!(
        won[0].headers["set-cookie"]
            .to_str()
            .unwrap()
            .ends_with("; HttpOnly; SameSite=Strict")
    );
    assert!(!relay.process.log().contains(code));
}

#[test]
fn an_expired_or_invented_link_signs_nobody_in() {
    let relay = Relay::start();
    let link = admin_link(&relay);
    relay.sql("update sessions set link_expires_at = now()");
    for path in [path(&link), "/sign-in?code=%00%ff", "/sign-in"] {
        let problem = relay.anonymous().get(path).problem(401, "unauthenticated");
        assert!(
            problem["next_step"]
                .as_str()
                .unwrap()
                .contains("hive dashboard")
        );
    }
}

#[test]
fn the_cookie_is_secure_over_https() {
    let is_secure = |answer: Answer| {
        answer.headers["set-cookie"]
            .to_str()
            .unwrap()
            .ends_with("; Secure")
    };
    let direct = Relay::builder().args(&["--tls-self-signed"]).start();
    assert!(is_secure(
        direct.anonymous().get(path(&admin_link(&direct)))
    ));
    let proxied = Relay::start();
    let request = proxied
        .anonymous()
        .request(Method::GET, path(&admin_link(&proxied)));
    assert!(is_secure(Answer::of(
        request.header("x-forwarded-proto", "https")
    )));
}

#[test]
fn a_session_has_the_rights_of_its_maker_and_no_more() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    relay.machine_in("other", "desk");
    let machine = Browser::open(&relay, &machine_link(&laptop));
    let reader = Browser::open(
        &relay,
        &relay.cli(&["dashboard", "--vault", VAULT, "--json"]).json(),
    );
    let admin = Browser::open(&relay, &admin_link(&relay));
    let as_admin = "/v1/admin/vaults/payments/messages";
    let body = json!({"key": "k", "body": "hi", "to": "@laptop"});

    for (browser, rights) in [(&machine, "machine"), (&reader, "read_only")] {
        assert_eq!(browser.get("/v1/session").ok()["rights"], rights);
        browser.get(&laptop.path("entries")).ok();
        browser
            .get("/v1/vaults/other/entries")
            .problem(404, "unknown_vault");
        browser.get("/v1/admin/machines").problem(403, "forbidden");
        browser
            .post(as_admin, body.clone())
            .problem(403, "forbidden");
    }
    reader
        .post(&laptop.path("entries"), message())
        .problem(403, "forbidden");
    machine.post(&laptop.path("entries"), message()).ok();
    for status in ["stored", "duplicate"] {
        assert_eq!(
            admin.post(as_admin, body.clone()).ok()["results"][0]["status"],
            status
        );
    }
    assert_eq!(
        hive_tests::texts(&laptop.log(), "machine"),
        ["laptop", "hive"]
    );
    assert_eq!(
        hive_tests::texts(&laptop.log(), "worker"),
        ["dashboard", "admin"]
    );
    admin
        .post(
            as_admin,
            json!({"key": "n", "body": "hi", "kind": "notice"}),
        )
        .problem(400, "invalid_request");
}

#[test]
fn the_cookie_alone_cannot_write_and_other_origins_cannot_use_it() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let browser = Browser::open(&relay, &machine_link(&laptop));
    let entries = laptop.path("entries");
    Answer::of(browser.request(Method::POST, &entries).json(&message()))
        .problem(403, "cross_site_request");
    Answer::of(browser.request(Method::DELETE, "/v1/machines/self"))
        .problem(403, "cross_site_request");
    for site in ["cross-site", "same-site"] {
        let request = browser
            .request(Method::GET, &entries)
            .header("sec-fetch-site", site);
        Answer::of(request).problem(403, "cross_site_request");
    }
    assert_eq!(laptop.log(), json!([]));
}

#[test]
fn a_session_cannot_prolong_the_credential_that_made_it() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let by_token = Browser::open(
        &relay,
        &Answer::of(laptop.request(Method::POST, "/v1/sign-in-links")).ok(),
    );
    assert_eq!(
        ends_at(by_token.get("/v1/session").ok()),
        ends_at(laptop.get("/v1/session").ok())
    );
    let by_secret = Browser::open(&relay, &machine_link(&laptop));
    assert!(ends_at(by_secret.get("/v1/session").ok()) > Utc::now() + TimeDelta::hours(11));
    laptop
        .post("/v1/sign-in-links", json!({"secret": "a guess"}))
        .problem(401, "unknown_credential");

    let by_long_token = Browser::open(
        &relay,
        &relay.admin().post("/v1/sign-in-links", json!({})).ok(),
    );
    assert!(ends_at(by_long_token.get("/v1/session").ok()) <= Utc::now() + TimeDelta::hours(12));
    by_long_token
        .post("/v1/sign-in-links", json!({}))
        .problem(403, "forbidden");
    by_long_token
        .post("/v1/admin/tokens", json!({"admin": true}))
        .problem(403, "forbidden");
    let as_bearer = relay
        .anonymous()
        .with_token(by_secret.cookie.split_once('=').unwrap().1);
    as_bearer
        .post("/v1/sign-in-links", json!({}))
        .problem(403, "forbidden");
}

#[test]
fn revoking_the_maker_or_the_key_ends_sessions_and_unused_links() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let browser = Browser::open(&relay, &machine_link(&laptop));
    let unused = machine_link(&laptop);
    browser.get(&laptop.path("entries")).ok();
    relay.admin().delete("/v1/admin/machines/laptop").ok();
    browser
        .get(&laptop.path("entries"))
        .problem(401, "machine_revoked");
    relay
        .anonymous()
        .get(path(&unused))
        .problem(401, "machine_revoked");

    let browser = Browser::open(&relay, &admin_link(&relay));
    let unused = admin_link(&relay);
    relay.cli(&["rotate-key", "--grace", "0"]).ok();
    browser.get("/v1/session").problem(401, "unauthenticated");
    relay
        .anonymous()
        .get(path(&unused))
        .problem(401, "unauthenticated");
}

#[test]
fn signing_out_ends_that_session_on_every_relay() {
    let relay = Relay::start();
    let sibling = relay.sibling();
    let laptop = relay.machine("laptop");
    let [browser, other] = [(); 2].map(|()| Browser::open(&relay, &machine_link(&laptop)));
    let copy = Browser {
        api: sibling.anonymous(),
        cookie: browser.cookie.clone(),
    };
    copy.get(&laptop.path("entries")).ok();
    assert!(
        browser.post("/sign-out", json!({})).headers["set-cookie"]
            .to_str()
            .unwrap()
            .contains("=; Max-Age=0")
    );
    browser
        .get(&laptop.path("entries"))
        .problem(401, "token_revoked");
    until("the sibling refuses the cookie", || {
        copy.get(&laptop.path("entries")).status == 401
    });
    other.get(&laptop.path("entries")).ok();
}

#[test]
fn an_open_tab_does_not_keep_an_ephemeral_machine_enrolled() {
    let relay = Relay::start();
    let browser = Browser::open(&relay, &machine_link(&relay.machine("runner")));
    relay.sql("update machines set ephemeral_seconds = 2");
    until("the machine retires", || {
        browser.get("/v1/vaults/payments/entries?wait=20").json()["code"] == "machine_revoked"
    });
}

#[test]
fn one_maker_has_a_bounded_number_of_links() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    (0..100).for_each(|_| drop(machine_link(&laptop)));
    laptop
        .post("/v1/sign-in-links", json!({}))
        .problem(422, "limit_reached");
    relay.sql("update sessions set link_expires_at = now()");
    Browser::open(&relay, &machine_link(&laptop));
}
