//! Machines that have one name in turn. Each is revoked, and its successor is sent a private entry.

use hive_tests::{Api, Relay, VAULT, Workstation, eventually, until};
use serde_json::{Value, json};

use super::{
    checker::{Reading, Sent, Worker, label},
    plan::Progress,
};

const NAME: &str = "visitor";

pub struct Visitors {
    /// Each one, and what it has been able to read of its own.
    all: Vec<(Visitor, Vec<String>)>,
}

enum Visitor {
    /// Its enrolment.
    Program(Value),
    /// In an encrypted vault. Its connector does not run.
    Workstation(Box<Workstation>),
}

impl Visitor {
    fn join(relay: &Relay, inviter: &Workstation) -> Self {
        if relay.recovery_key.is_none() {
            return Self::Program(relay.machine(NAME).enrolment);
        }
        let mut machine = Workstation::new(NAME);
        machine.env.push(("HIVE_NO_AUTOSTART".into(), "1".into()));
        // The inviter's link may not have got over the last fault.
        let invite = relay.invite(VAULT, &[]);
        let code = eventually("it is invited", || {
            let ran = inviter.hive(&["--json", "invite", &invite]);
            (ran.code == Some(0)).then(|| ran.json()["code"].take())
        });
        machine
            .hive(&["join", &relay.url, code.as_str().unwrap(), "--name", NAME])
            .ok();
        Self::Workstation(machine.into())
    }

    fn machine_id(&self) -> Value {
        match self {
            Self::Program(enrolment) => enrolment["machine_id"].clone(),
            Self::Workstation(machine) => machine.json(&["status"])["machine_id"].take(),
        }
    }

    fn try_joining_again(&self, relay: &Relay, invite: &str) -> bool {
        match self {
            Self::Program(enrolment) => {
                let request =
                    json!({"invite": invite, "name": NAME, "secret": enrolment["secret"]});
                relay.anonymous().post("/v1/machines", request).status < 300
            }
            Self::Workstation(machine) => {
                machine.hive(&["join", &relay.url, invite]).code == Some(0)
            }
        }
    }

    /// With keys it is given the relay's whole database, and not only what the relay would serve it.
    fn private_entries(&self, relay: &Relay) -> Vec<String> {
        match self {
            Self::Program(enrolment) => private_entries(relay, enrolment),
            Self::Workstation(machine) => {
                let mut opened =
                    relay.messages_opened_by(&[machine.keyring_with(relay.key_log())], "0");
                opened.retain(|text| text.starts_with("for-"));
                opened
            }
        }
    }
}

fn name(number: usize) -> String {
    format!("{NAME}{number}")
}

/// The private entries that a machine can fetch, if the relay lets it in.
fn private_entries(relay: &Relay, enrolment: &Value) -> Vec<String> {
    let api: Api = relay.anonymous();
    let Some(token) = api.post("/v1/tokens", enrolment.clone()).json()["token"]
        .as_str()
        .map(String::from)
    else {
        return Vec::new();
    };
    let fetch = |id: &String| {
        api.with_token(&token)
            .get(&format!("/v1/vaults/{VAULT}/entries/{id}"))
            .json()
    };
    let ids = relay.sql(&format!(
        "select id from entries where position('\"@{NAME}\"' in payload) > 0 order by seq"
    ));
    ids.iter()
        .filter_map(|id| Some(fetch(id)["body"].as_str()?.to_owned()))
        .collect()
}

impl Visitors {
    pub fn new(relay: &Relay, inviter: &Workstation) -> Self {
        Self {
            all: vec![(Visitor::join(relay, inviter), Vec::new())],
        }
    }

    pub fn replace(&mut self, relay: &Relay, sender: &Workstation, progress: &Progress) {
        relay.cli(&["revoke", NAME]).ok();
        let successor = Visitor::join(relay, sender);
        let id = successor
            .machine_id()
            .as_str()
            .unwrap()
            .replace('-', "")
            .to_uppercase();
        // A sender that has not heard of the revocation would bind its entry to the earlier
        // machine.
        until("the sender has heard", || {
            let sql = "select count(*) from members where name = ? and hex(id) <> ?";
            crate::faults::state(sender).query_row(sql, [NAME, &id], |row| row.get(0)) == Ok(0)
        });
        let machine = name(self.all.len());
        let text = format!("for-{machine} only");
        sender
            .hive(&[
                "send",
                "--as",
                "script",
                "--private",
                "--to",
                &format!("@{NAME}"),
                &text,
            ])
            .ok();
        progress.sent.lock().unwrap().push(Sent {
            text,
            sender: Worker {
                machine: sender.name.clone(),
                name: "script",
            },
            readers: vec![Worker {
                machine: machine.clone(),
                name: NAME,
            }],
            is_directed: true,
            private_to: Some(machine),
        });
        let read = eventually("the successor has its entry", || {
            Some(successor.private_entries(relay)).filter(|it| !it.is_empty())
        });
        self.all.push((successor, read));
    }

    /// The newest joins again, which it can once the connectors have had its predecessor revoked.
    pub fn after_restore(&self, relay: &Relay) -> Vec<(String, String)> {
        let mut held = self.holdings(relay);
        let (newest, read) = self.all.last().unwrap();
        let invite = relay.invite(VAULT, &[]);
        until("the name is free again", || {
            held.extend(self.holdings(relay));
            newest.try_joining_again(relay, &invite)
        });
        until("its entry is back", || {
            newest.private_entries(relay) == *read
        });
        held
    }

    pub fn holdings(&self, relay: &Relay) -> Vec<(String, String)> {
        let of_visitor = |(number, (visitor, _)): (usize, &(Visitor, _))| {
            let texts = visitor.private_entries(relay).into_iter();
            texts.map(move |text| (name(number), label(&text).to_owned()))
        };
        self.all.iter().enumerate().flat_map(of_visitor).collect()
    }

    pub fn readings(&self) -> impl Iterator<Item = Reading> {
        self.all
            .iter()
            .enumerate()
            .map(|(number, (_, read))| Reading {
                reader: Worker {
                    machine: name(number),
                    name: NAME,
                },
                texts: read.clone(),
                reads_broadcasts_in_order: true,
            })
    }
}
