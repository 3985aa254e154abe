//! Entries whose payload is kept as the sender's bytes.
//!
//! An entry is one JSON object. Its *header* says who sent it and where it goes, and is written in
//! one standard form. Every other member is *payload*: `body`, `data`, `metadata` and whatever this
//! version does not know. That is copied and never written afresh, so it costs memory by its size
//! alone and reaches each reader as it was sent.

use std::{borrow::Cow, cell::Cell, fmt, ops::Deref};

use chrono::{DateTime, Utc};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, MapAccess, Visitor, value::MapDeserializer},
    ser::Error as _,
};
use serde_json::{Value, value::RawValue};
use uuid::Uuid;

use crate::{
    Invalid,
    address::{Address, Author},
    entry::{NewEntry, Priority, Privacy},
    limits,
    names::{Key, Kind, MachineName, VaultName, WorkerId},
    portable_json, require,
};

/// What the log adds. A sender's members with these names are dropped.
const LOG_MEMBERS: [&str; 6] = [
    "id",
    "seq",
    "machine",
    "machine_id",
    "stored_at",
    "expires_at",
];
const HEADER_MEMBERS: [&str; 11] = [
    "key",
    "worker",
    "kind",
    "to",
    "role",
    "category",
    "priority",
    "privacy",
    "reply_to",
    "sent_at",
    "ttl_seconds",
];
const KNOWN_PAYLOAD_MEMBERS: [&str; 3] = ["body", "data", "metadata"];
/// serde quotes the offending value, which can be very long.
const MAX_ERROR_CHARS: usize = 300;

#[derive(Serialize)]
struct Header<'a> {
    key: &'a Key,
    worker: &'a WorkerId,
    kind: &'a Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: &'a Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    role: &'a Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    category: &'a Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    priority: &'a Option<Priority>,
    #[serde(skip_serializing_if = "Option::is_none")]
    privacy: &'a Option<Privacy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_to: &'a Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sent_at: &'a Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl_seconds: &'a Option<u32>,
}

/// An entry as it was sent. It reads like a [`NewEntry`], except that `data` is only reached by
/// [`Self::data_as`].
#[derive(Debug, Clone)]
pub struct RawEntry {
    fields: NewEntry,
    recipient_id: Option<Uuid>,
    /// It has neither `data` nor unknown members, which spares measuring them.
    is_plain: bool,
    json: String,
}

impl RawEntry {
    /// The error names the member at fault.
    pub fn parse(json: &str) -> Result<Self, Invalid> {
        Self::of_members(&Members::parse(&splittable(json))?)
    }

    fn of_members(members: &Members) -> Result<Self, Invalid> {
        #[derive(Deserialize)]
        struct Shorthand {
            private: Option<bool>,
        }
        #[derive(Deserialize)]
        struct Binding {
            recipient_id: Option<Uuid>,
        }
        let is_field = |name: &str| name != "data" && !LOG_MEMBERS.contains(&name);
        let mut fields: NewEntry = members.read(is_field)?;
        if members.read::<Shorthand>(|name| name == "private")?.private == Some(true) {
            fields.privacy = Some(Privacy::Private);
        }
        let Binding { recipient_id } =
            members.read(|name| name == "recipient_id" && fields.is_private())?;
        let NewEntry {
            key,
            worker,
            kind,
            to,
            role,
            category,
            priority,
            privacy,
            reply_to,
            sent_at,
            ttl_seconds,
            ..
        } = &fields;
        let header = Header {
            key,
            worker,
            kind,
            to,
            role,
            category,
            priority,
            privacy,
            reply_to,
            sent_at,
            ttl_seconds,
        };
        let mut json = serde_json::to_string(&header).map_err(invalid)?;
        json.pop();
        json.reserve(
            members
                .payload()
                .map(|(name, value)| name.len() + value.len() + 4)
                .sum::<usize>()
                + 1,
        );
        for (name, value) in members.payload() {
            if KNOWN_PAYLOAD_MEMBERS.contains(&name) {
                json.extend([",\"", name, "\":"]);
            } else {
                json.extend([",", &Value::from(name).to_string(), ":"]);
            }
            json += &on_one_line(value);
        }
        json.push('}');
        let is_plain = members
            .payload()
            .all(|(name, _)| matches!(name, "body" | "metadata"));
        Ok(Self {
            fields,
            recipient_id,
            is_plain,
            json,
        })
    }

    /// One JSON object, on one line.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// The only machine that a private entry may be stored for, whoever has the name in `to`.
    pub fn recipient_id(&self) -> Option<Uuid> {
        self.recipient_id
    }

    /// Whether it is private to another machine, and has no `recipient_id` yet.
    pub fn is_unbound(&self) -> bool {
        let names_machine = self.to.as_ref().is_some_and(|to| to.machine().is_some());
        self.is_private() && names_machine && self.recipient_id.is_none()
    }

    /// Gives a `recipient_id` to an entry that [is unbound](Self::is_unbound).
    pub fn bind_to(&mut self, machine: Uuid) {
        if self.is_unbound() {
            self.json.pop();
            self.json += &format!(r#","recipient_id":"{machine}"}}"#);
            self.recipient_id = Some(machine);
        }
    }

    fn data(&self) -> &str {
        if self.is_plain {
            return "null";
        }
        let members = Members::parse(&self.json)
            .map(|members| members.0)
            .unwrap_or_default();
        members
            .iter()
            .rfind(|(name, _)| name.0 == "data")
            .map_or("null", |(_, value)| value.get())
    }

    /// Reads `data` as the structure that the entry's kind calls for.
    pub fn data_as<T: DeserializeOwned>(&self) -> Result<T, Invalid> {
        serde_json::from_str(self.data()).map_err(|error| {
            Invalid(format!(
                "the data of a {} entry is not valid: {}",
                self.kind,
                invalid(error)
            ))
        })
    }

    /// With `data`, and without the members that this version does not know.
    pub fn parsed(&self) -> Result<NewEntry, Invalid> {
        Ok(NewEntry {
            data: self.data_as()?,
            ..self.fields.clone()
        })
    }

    /// Whether two entries under one key say the same. Times, lifetimes and unknown members are not
    /// content.
    pub fn has_content_of(&self, other: &Self) -> bool {
        // The first release's relay stored roles in lower case.
        let content = |entry: &Self| NewEntry {
            role: entry
                .declared_role()
                .map(|role| role.to_string())
                .or_else(|| entry.role.clone()),
            ..entry.fields.clone()
        };
        let has_same_data = || {
            self.data() == other.data()
                || self
                    .data_as::<Value>()
                    .is_ok_and(|data| Ok(data) == other.data_as())
        };
        self.json == other.json
            || (content(self).has_content_of(&content(other)) && has_same_data())
    }

    /// Checks the limits, that the address makes sense in `vault`, and that every reader can parse
    /// the payload.
    pub fn validate(&self, vault: &VaultName) -> Result<(), Invalid> {
        self.validate_within(vault, limits::BODY_BYTES)
    }

    /// As [`Self::validate`], with another limit for the body.
    pub fn validate_within(&self, vault: &VaultName, body_bytes: usize) -> Result<(), Invalid> {
        self.fields.validate_within(vault, body_bytes)?;
        if self.is_plain {
            return Ok(());
        }
        let mut unknown_bytes = 0;
        for (name, value) in Members::parse(&self.json)?.payload() {
            if name == "data" {
                let bytes = portable_json::measure(name, value)?;
                require!(
                    bytes <= limits::DATA_BYTES,
                    "data holds at most {} bytes",
                    limits::DATA_BYTES
                );
            } else if !KNOWN_PAYLOAD_MEMBERS.contains(&name) {
                unknown_bytes += name.len() + portable_json::measure(name, value)?;
            }
        }
        require!(
            unknown_bytes <= limits::DATA_BYTES,
            "fields that Hive does not know hold at most {} bytes together",
            limits::DATA_BYTES
        );
        Ok(())
    }
}

impl From<NewEntry> for RawEntry {
    fn from(entry: NewEntry) -> Self {
        let json = serde_json::to_string(&entry).expect("an entry has only text for keys");
        Self {
            is_plain: entry.data.is_none(),
            fields: NewEntry {
                data: None,
                ..entry
            },
            recipient_id: None,
            json,
        }
    }
}

impl Deref for RawEntry {
    type Target = NewEntry;

    fn deref(&self) -> &NewEntry {
        &self.fields
    }
}

impl Serialize for RawEntry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let members = Members::parse(&self.json).map_err(S::Error::custom)?;
        serializer.collect_map(members.0.iter().map(|(name, value)| (&name.0, value)))
    }
}

/// An entry as a log holds it. In JSON it is the same as [`crate::entry::Entry`].
#[derive(Debug, Clone, Serialize)]
pub struct LogEntry {
    pub id: Uuid,
    /// Null only on a workstation, for an entry that the relay has not numbered.
    pub seq: Option<u64>,
    pub machine: MachineName,
    pub machine_id: Uuid,
    pub stored_at: DateTime<Utc>,
    pub expires_at: DateTime<Utc>,
    #[serde(flatten)]
    pub sent: RawEntry,
}

#[derive(Serialize, Deserialize)]
struct Place {
    id: Uuid,
    seq: Option<u64>,
    machine: MachineName,
    machine_id: Uuid,
    stored_at: DateTime<Utc>,
    expires_at: DateTime<Utc>,
}

impl LogEntry {
    pub fn parse(json: &str) -> Result<Self, Invalid> {
        let json = splittable(json);
        let members = Members::parse(&json)?;
        let Place {
            id,
            seq,
            machine,
            machine_id,
            stored_at,
            expires_at,
        } = members.read(|name| LOG_MEMBERS.contains(&name))?;
        Ok(Self {
            id,
            seq,
            machine,
            machine_id,
            stored_at,
            expires_at,
            sent: RawEntry::of_members(&members)?,
        })
    }

    /// The same as serialising it, without taking the payload apart.
    pub fn json(&self) -> String {
        let Self {
            id,
            seq,
            machine_id,
            stored_at,
            expires_at,
            ..
        } = *self;
        let place = Place {
            id,
            seq,
            machine: self.machine.clone(),
            machine_id,
            stored_at,
            expires_at,
        };
        let place = serde_json::to_string(&place).expect("it has only text for keys");
        [&place[..place.len() - 1], ",", &self.sent.json[1..]].concat()
    }

    pub fn author(&self) -> Author {
        Author {
            machine: self.machine.clone(),
            worker: self.sent.worker.clone(),
        }
    }
}

/// A [`crate::log::Page`] whose entries are parsed one at a time, so that one which cannot be costs
/// no other.
#[derive(Debug, Deserialize)]
pub struct RawPage {
    pub entries: Vec<Box<RawValue>>,
    pub next: u64,
    pub cursor: String,
    pub head: u64,
    pub oldest: u64,
    pub now: DateTime<Utc>,
    /// See [`crate::access::EpochQuery`].
    pub access_epoch: Option<Uuid>,
    pub live_epoch: Option<Uuid>,
}

/// serde_json refuses even to skip an object whose first key is one that it uses itself, so that
/// key gets a `_` after it. The relay refuses both spellings, but the first release's stored such
/// entries.
pub fn splittable(json: &str) -> Cow<'_, str> {
    const KEY: &str = r#""$serde_json::private::RawValue""#;
    if !json.contains(KEY) {
        return json.into();
    }
    let mut renamed = String::with_capacity(json.len());
    for part in json.split_inclusive(KEY) {
        renamed.push_str(part);
        if part
            .strip_suffix(KEY)
            .is_some_and(|before| before.trim_end().ends_with('{'))
        {
            renamed.insert(renamed.len() - 1, '_');
        }
    }
    renamed.into()
}

/// JSON has these only between its tokens, and readers of event streams and of `hive log -f` take
/// an entry a line.
fn on_one_line(json: &str) -> Cow<'_, str> {
    let breaks = ['\n', '\r', '\t'];
    if !json.starts_with('"') && json.contains(breaks) {
        json.replace(breaks, " ").into()
    } else {
        json.into()
    }
}

fn invalid(error: impl fmt::Display) -> Invalid {
    Invalid(error.to_string().chars().take(MAX_ERROR_CHARS).collect())
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members, in order and unparsed.
struct Members<'a>(Vec<(Name<'a>, &'a RawValue)>);

impl<'a> Members<'a> {
    fn parse(json: &'a str) -> Result<Self, Invalid> {
        serde_json::Deserializer::from_str(json)
            .deserialize_map(Members(Vec::with_capacity(16)))
            .map_err(invalid)
    }

    /// Parses the members that are wanted into a structure.
    fn read<T: DeserializeOwned>(&self, is_wanted: impl Fn(&str) -> bool) -> Result<T, Invalid> {
        let current = Cell::new(None);
        let mut wanted = self
            .0
            .iter()
            .map(|(name, value)| (&*name.0, *value))
            .filter(|(name, _)| is_wanted(name));
        let tracked = std::iter::from_fn(|| {
            let member = wanted.next();
            current.set(member.map(|(name, _)| name));
            member
        });
        T::deserialize(MapDeserializer::new(tracked)).map_err(|error: serde_json::Error| {
            match current.get() {
                Some(name) => invalid(format_args!("{name}: {error}")),
                None => invalid(error),
            }
        })
    }

    fn payload(&self) -> impl Iterator<Item = (&str, &'a str)> {
        let members = self.0.iter().map(|(name, value)| (&*name.0, value.get()));
        members.filter(|(name, value)| {
            let is_absent = KNOWN_PAYLOAD_MEMBERS.contains(name) && *value == "null";
            !is_absent && !HEADER_MEMBERS.contains(name) && !LOG_MEMBERS.contains(name)
        })
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an entry, as a JSON object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(member) = object.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(members: &str) -> Result<RawEntry, Invalid> {
        let entry = RawEntry::parse(&format!(r#"{{"key":"k","worker":"w",{members}}}"#))?;
        entry.validate(&"payments".parse()?).map(|()| entry)
    }

    #[test]
    fn the_header_is_made_standard_and_the_payload_is_copied() {
        let sent = "\"data\": {\"b\":1.0,\n\"a\":1e2}, \"seq\":7, \"priority\":\"High\", \
            \"body\":\"\\u00e9\", \"to\":null, \"x\":[ ]";
        assert_eq!(
            entry(sent).unwrap().json(),
            r#"{"key":"k","worker":"w","kind":"message","priority":"high","data":{"b":1.0, "a":1e2},"body":"\u00e9","x":[ ]}"#
        );
    }

    #[test]
    fn private_is_honoured_or_refused_and_never_ignored() {
        assert!(
            entry(r#""body":"","to":"@desk","private":true,"privacy":"team""#)
                .unwrap()
                .is_private()
        );
        assert!(
            entry(r#""body":"","private":true"#)
                .unwrap_err()
                .0
                .contains("names one machine")
        );
        assert!(
            entry(r#""body":"","to":"@desk","private":"yes""#)
                .unwrap_err()
                .0
                .starts_with("private: ")
        );
    }

    #[test]
    fn spelling_is_not_content() {
        let first = entry(r#""body":"é","role":"reviewer","data":{"a":1,"b":2}"#).unwrap();
        let is_same = |members| entry(members).unwrap().has_content_of(&first);
        assert!(is_same(
            r#""body":"\u00e9","role":"Reviewer","data":{"b":2, "a":1},"attempt":2"#
        ));
        assert!(!is_same(
            r#""body":"é","role":"reviewer","data":{"a":1,"b":3}"#
        ));
    }
}
