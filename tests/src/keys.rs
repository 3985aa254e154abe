//! Encrypted vaults, from outside: how machines enter one, and what their keys can open.

use std::fs;

use hive_protocol::encryption::{
    Keyring,
    key_log::{KeyLog, Record},
};
use serde_json::Value;

use crate::{Relay, VAULT, Workstation};

impl Workstation {
    /// A code with the key, for a new invite that is made with these options.
    #[track_caller]
    pub fn invite(&self, relay: &Relay, options: &[&str]) -> String {
        self.json(&["invite", &relay.invite(VAULT, options)])["code"]
            .as_str()
            .unwrap()
            .into()
    }

    /// Joins by a code from `member`.
    #[track_caller]
    pub fn join_invited(self, member: &Self, relay: &Relay, url: &str) -> Self {
        self.join_with_code(url, &member.invite(relay, &[])).ok();
        self
    }

    /// What a thief would have: this machine's seed, and whatever key log is given.
    pub fn keyring_with(&self, records: Vec<Record>) -> Keyring {
        let seed = serde_json::from_value(self.key_file()["seed"].take()).unwrap();
        Keyring::new(
            seed,
            KeyLog::of_stored(VAULT.parse().unwrap(), records).unwrap(),
        )
    }

    pub fn keyring(&self) -> Keyring {
        self.keyring_with(serde_json::from_value(self.key_file()["records"].take()).unwrap())
    }

    pub fn key_file(&self) -> Value {
        let file = self.state.join(format!("keys/{VAULT}.json"));
        serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
    }
}

impl Relay {
    pub fn key_log(&self) -> Vec<Record> {
        let rows = self.sql("select row_to_json(key_log)::text from key_log order by number");
        rows.iter()
            .map(|row| serde_json::from_str(row).unwrap())
            .collect()
    }

    /// The messages after `seq` that any of the keyrings opens, in the order of the log.
    pub fn messages_opened_by(&self, keyrings: &[Keyring], seq: &str) -> Vec<String> {
        let bodies = self.sql(&format!(
            "select entry ->> 'body'
             from entries, lateral (select convert_from(payload, 'UTF8')::json) as stored (entry)
             where seq > {seq} and entry ->> 'kind' = 'message' order by seq"
        ));
        let open = |body: &String| keyrings.iter().find_map(|it| it.open_body(body).ok());
        bodies
            .iter()
            .filter_map(open)
            .map(|it| it.sent.body.clone())
            .collect()
    }
}
