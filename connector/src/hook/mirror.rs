//! Copies the host's own `SendMessage` traffic onto this machine's bus.

use anyhow::Result;
use hive_protocol::{
    address::Address,
    entry::NewEntry,
    names::{Key, Role, WorkerId},
};
use serde_json::{Value, value::RawValue};

use super::Input;
use crate::{
    delivery::post::{self, Origin},
    home::bell::Bell,
    store::{bus, routing, workers},
    worker::session::Session,
};

const CATEGORY: &str = "mirrored";

/// The tool has no published schema, so both recorded shapes are read and anything else is skipped.
pub fn send_message(session: &Session, input: &Input) -> Result<()> {
    let (Some("SendMessage"), Some(tool_use_id)) = (input.tool_name.as_deref(), &input.tool_use_id) else {
        return Ok(());
    };
    let parse =
        |raw: Option<&RawValue>| raw.and_then(|raw| serde_json::from_str::<Value>(raw.get()).ok()).unwrap_or_default();
    let (arguments, response) = (parse(input.tool_input), parse(input.tool_response));
    let either = |new: &str, old: &str| arguments.get(new).or(arguments.get(old)).filter(|value| !value.is_null());
    let Some(message) = either("message", "content").filter(|_| response["success"] != false) else { return Ok(()) };

    let recipient =
        either("to", "recipient").and_then(Value::as_str).filter(|name| *name != "*").map(WorkerId::nearest);
    let is_shared = session.scope.link.as_ref().is_some_and(|link| link.share_mirrored);
    let entry = NewEntry {
        key: Key::nearest(&format!("claude-code:{tool_use_id}")),
        to: (!is_shared).then_some(Address::Local),
        category: Some(CATEGORY.into()),
        metadata: recipient.iter().map(|name| ("recipient".into(), name.to_string())).collect(),
        ..session.message(message.as_str().map_or_else(|| message.to_string(), str::to_owned))
    };
    let station = &session.station;
    station.store.write(|db| {
        if bus::is_collected(db, entry.key.as_str())? {
            return Ok(());
        }
        bus::collect(db, entry.key.as_str())?;
        let shown_to = match recipient {
            // The host has shown a broadcast to the whole team, which is every agent that has hooks here.
            None => Some(routing::HOOKED.into()),
            Some(name) if workers::find(db, &session.scope.vault, &name)?.is_some() => Some(name.to_string()),
            Some(name) => Some(name.as_str().parse::<Role>().map_or(name.to_string(), |role| role.to_string())),
        };
        post::post(station, db, &session.scope.vault, entry, Origin { shown_to, ..Origin::default() }).map(drop)
    })?;
    Bell::Work.ring(&station.home);
    Bell::News.ring(&station.home);
    Ok(())
}
