//! Says whose machine sent an entry, and tells it from a later machine of the same name.

use std::collections::{BTreeSet, HashMap};

use hive_protocol::{limits, names::Person, raw::LogEntry, senders::Sender, time::stamp};
use serde::Serialize;
use uuid::Uuid;

use crate::{home::vault_id::VaultId, relay::SHORT_TIMEOUT, workstation::Workstation};

/// The senders that have been looked up. It is written as an object with their ids for keys.
#[derive(Default, Serialize)]
pub struct KnownSenders(HashMap<Uuid, Sender>);

impl KnownSenders {
    /// Entries are still shown if the relay is away or too old to say.
    pub async fn learn(
        &mut self,
        workstation: &Workstation,
        vault: &VaultId,
        entries: &[LogEntry],
    ) {
        let Ok(routes) = workstation.routes(vault) else {
            return;
        };
        let ids = entries.iter().map(|entry| entry.machine_id);
        let unknown: BTreeSet<_> = ids
            .filter(|id| !id.is_nil() && !self.0.contains_key(id))
            .collect();
        for ids in Vec::from_iter(unknown).chunks(limits::SENDERS_PER_REQUEST) {
            let Ok(found) = routes.within(SHORT_TIMEOUT).senders(ids).await else {
                return;
            };
            self.0
                .extend(found.senders.into_iter().map(|sender| (sender.id, sender)));
        }
    }

    /// Words to follow the entry's heading. They are empty for a current machine of nobody's.
    pub fn describe(&self, entry: &LogEntry) -> String {
        let Some(Sender {
            id,
            name,
            person,
            ended_at,
        }) = self.0.get(&entry.machine_id)
        else {
            return String::new();
        };
        let person = person
            .iter()
            .map(|person| format!(", from {}", plain_name(person)));
        let ending = ended_at.iter().map(|time| {
            format!(
                ", on a former @{name} ({}) that ended {}",
                &id.to_string()[..8],
                stamp(*time)
            )
        });
        person.chain(ending).collect()
    }
}

/// It stands outside the fence, so only what a name needs is kept.
fn plain_name(person: &Person) -> String {
    let is_kept = |c: char| c.is_alphanumeric() || " .'-_@".contains(c);
    person
        .as_str()
        .chars()
        .map(|c| if is_kept(c) { c } else { '_' })
        .collect()
}
