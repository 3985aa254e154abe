//! Walks every route in the OpenAPI document, so that a new one cannot be forgotten.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use hive_tests::{Answer, Api, Relay, VAULT, until};
use jsonwebtoken::EncodingKey;
use reqwest::Method;
use serde_json::{Value, json};

/// A route that needs no token must be added here on purpose.
const PUBLIC: [&str; 8] = [
    "GET /healthz",
    "GET /install.ps1",
    "GET /install.sh",
    "GET /install/{platform}",
    "GET /readyz",
    "GET /sign-in",
    "POST /v1/machines",
    "POST /v1/tokens",
];

/// Routes outside any vault that every valid token may call.
const ABOUT_THE_CALLER: [&str; 5] = [
    "POST /v1/reads",
    "GET /v1/vaults",
    "GET /v1/session",
    "POST /v1/sign-in-links",
    "POST /sign-out",
];

struct Route {
    method: Method,
    template: String,
    is_public: bool,
}

impl Route {
    fn name(&self) -> String {
        format!("{} {}", self.method, self.template)
    }

    fn call(&self, api: &Api, vault: &str) -> Answer {
        let values = [
            ("{vault}", vault),
            ("{machine}", "laptop"),
            ("{person}", "nobody"),
            ("{id}", &uuid::Uuid::nil().to_string()),
            ("{hash}", &"0".repeat(64)),
        ];
        let path = values
            .iter()
            .fold(self.template.clone(), |path, (name, value)| {
                path.replace(name, value)
            });
        assert!(
            !path.contains('{'),
            "teach this test the parameter in {path}"
        );
        Answer::of(api.request(self.method.clone(), &path).json(&json!({})))
    }
}

fn routes(relay: &Relay) -> Vec<Route> {
    let document = relay.anonymous().get("/openapi.json").ok();
    let mut routes = Vec::new();
    for (template, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let is_public = operation["security"]
                .as_array()
                .is_some_and(|choices| choices.contains(&json!({})));
            routes.push(Route {
                method: method.to_uppercase().parse().unwrap(),
                template: template.clone(),
                is_public,
            });
        }
    }
    routes
}

/// The same claims and key id under a guessed key, under no signature, and changed under the real
/// one.
fn forgeries(token: &str, other_subject: &Value) -> [String; 3] {
    let header = jsonwebtoken::decode_header(token).unwrap();
    let parts = token.split('.').collect::<Vec<_>>();
    let mut claims: Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(parts[1]).unwrap()).unwrap();
    let guessed = jsonwebtoken::encode(
        &header,
        &claims,
        &EncodingKey::from_secret(&[0; 32]).unwrap(),
    )
    .unwrap();
    let encode = |value: &Value| BASE64_URL_SAFE_NO_PAD.encode(value.to_string());
    let unsigned = format!(
        "{}.{}.",
        encode(&json!({"alg": "none", "kid": header.kid})),
        parts[1]
    );
    claims["sub"] = other_subject.clone();
    [
        guessed,
        unsigned,
        format!("{}.{}.{}", parts[0], encode(&claims), parts[2]),
    ]
}

#[test]
fn every_route_refuses_missing_expired_forged_and_revoked_tokens() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let stolen = relay.machine("stolen");
    let anonymous = relay.anonymous();
    let expired = anonymous.with_token(
        relay
            .cli(&["token", "--admin", "--expires", "1s"])
            .ok()
            .trim(),
    );
    let script = relay.cli(&["token", "--admin", "--json"]).json();
    let revoked_script = anonymous.with_token(script["token"].as_str().unwrap());
    [&stolen.api, &revoked_script]
        .iter()
        .for_each(|api| drop(api.get(&laptop.path("entries")).ok()));
    relay.cli(&["revoke", "stolen"]).ok();
    relay
        .cli(&["revoke-token", script["id"].as_str().unwrap()])
        .ok();
    until("all three have ended", || {
        [&expired, &stolen.api, &revoked_script]
            .iter()
            .all(|api| api.get(&laptop.path("entries")).status == 401)
    });

    let mut callers = vec![
        (expired, "token_expired"),
        (stolen.api.clone(), "machine_revoked"),
        (revoked_script, "token_revoked"),
    ];
    callers.extend(
        forgeries(
            stolen.token.as_ref().unwrap(),
            &laptop.enrolment["machine_id"],
        )
        .map(|token| (anonymous.with_token(&token), "unauthenticated")),
    );
    callers.push((anonymous, "unauthenticated"));
    let (public, guarded): (Vec<_>, Vec<_>) = routes(&relay)
        .into_iter()
        .partition(|route| route.is_public);
    assert_eq!(public.iter().map(Route::name).collect::<Vec<_>>(), PUBLIC);
    assert!(guarded.len() > 30);
    for route in &guarded {
        for (api, code) in &callers {
            let answer = route.call(api, VAULT);
            assert_eq!(
                (answer.status, answer.json()["code"].as_str()),
                (401, Some(*code)),
                "{}",
                route.name()
            );
        }
    }
}

#[test]
fn every_route_keeps_other_vaults_out_and_lets_a_read_only_token_change_nothing() {
    let relay = Relay::start();
    let member = relay.machine("laptop");
    let outsider = relay.machine_in("search", "outsider");
    let read_only = relay.read_only(VAULT);
    let other_read_only = relay.read_only("search");
    for route in routes(&relay).iter().filter(|route| !route.is_public) {
        let name = route.name();
        if route.template.starts_with("/v1/vaults/{vault}") {
            for api in [&outsider.api, &other_read_only] {
                let hidden = route.call(api, VAULT);
                assert_eq!(
                    (hidden.status, &hidden.text),
                    (404, &route.call(api, "missing").text),
                    "{name}"
                );
                assert_eq!(hidden.json()["code"], "unknown_vault", "{name}");
            }
            assert!(
                route.method == Method::GET || route.call(&read_only, VAULT).status == 403,
                "{name}"
            );
        } else if !ABOUT_THE_CALLER.contains(&name.as_str()) {
            assert_eq!(route.call(&read_only, VAULT).status, 403, "{name}");
            assert!(
                name == "DELETE /v1/machines/self" || route.call(&member, VAULT).status == 403,
                "{name}"
            );
        }
    }
    assert_eq!(member.log(), json!([]));
}

#[test]
fn a_token_that_posts_is_refused_by_every_other_route() {
    let relay = Relay::start();
    relay.machine("laptop");
    let token = relay
        .cli(&["token", "--vault", VAULT, "--post-as", "ci"])
        .ok();
    let poster = relay.anonymous().with_token(token.trim());
    for route in routes(&relay).iter().filter(|route| !route.is_public) {
        let status = route.call(&poster, VAULT).status;
        let expected: &[u16] = if route.name() == "POST /v1/vaults/{vault}/entries" {
            &[400]
        } else {
            &[403, 404]
        };
        assert!(expected.contains(&status), "{}: {status}", route.name());
    }
    for path in ["entries", "workers", "notes"] {
        poster
            .get(&format!("/v1/vaults/{VAULT}/{path}"))
            .problem(404, "unknown_vault");
    }
}
