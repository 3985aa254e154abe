//! The route that appends a batch of entries.

use std::fmt;

use axum::{Json, extract::State};
use hive_protocol::{
    limits,
    log::{AppendRequest, AppendResponse},
    names::is_plain,
    problem::Code,
    raw::{self, RawEntry},
};
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{
    auth::Appender,
    request::{RawBody, parse_json},
};
use crate::{
    error::{Error, Result},
    log::ParseResult,
    posting,
    state::App,
    tasks::restores,
};

/// A valid entry with every character escaped. Anything longer is refused before it is parsed.
const ENTRY_JSON_BYTES: usize =
    6 * (limits::BODY_BYTES + limits::DATA_BYTES + limits::METADATA_BYTES) + 8 * 1024;

/// Append entries. Each gets its own result, and a bad one does not hold up the others.
#[utoipa::path(
    post,
    path = "/v1/vaults/{vault}/entries",
    tag = "log",
    params(("vault" = String, Path)),
    request_body = AppendRequest,
    responses((status = 200, description = "Committed", body = AppendResponse)),
)]
pub async fn append_entries(
    State(app): State<App>,
    appender: Appender,
    body: RawBody,
) -> Result<Json<AppendResponse>> {
    let (Appender::Machine(sender) | Appender::Poster(sender)) = &appender;
    let text = str::from_utf8(&body.bytes)
        .map_err(|_| Error::invalid("The body is not valid JSON: it is not UTF-8"))?;
    let text = raw::splittable(text);
    let batch: Batch = parse_json(text.as_bytes()).map_err(Error::invalid)?;
    let raw = batch
        .entries
        .0
        .ok_or_else(|| Error::new(Code::TooLarge, "The request holds more than 1,000 entries"))?;
    app.limits.charge(sender.machine.id, raw.len())?;
    let parsed = raw.into_iter().map(parse_entry).collect();
    if let Appender::Poster(_) = appender {
        return posting::append(&app, sender, parsed).await.map(Json);
    }
    let appended = app
        .log
        .append(sender, parsed, batch.witness.as_deref())
        .await;
    restores::watch(
        &app.pool,
        sender.vault.id,
        Some(sender.machine.id),
        appended,
    )
    .await
    .map(Json)
}

fn parse_entry(raw: &RawValue) -> ParseResult {
    #[derive(Deserialize)]
    struct OnlyKey {
        key: String,
    }
    let parsed = match raw.get().len() {
        ..=ENTRY_JSON_BYTES => RawEntry::parse(raw.get()).map_err(|invalid| invalid.0),
        _ => Err(format!(
            "the entry is too large; a body holds at most {} bytes, and so does data",
            limits::BODY_BYTES
        )),
    };
    parsed.map_err(|fault| {
        let key = serde_json::from_str::<OnlyKey>(raw.get())
            .map(|only| only.key)
            .ok();
        (
            key.filter(|key| is_plain(key, 8 * limits::KEY_BYTES))
                .unwrap_or_default(),
            fault,
        )
    })
}

#[derive(Deserialize)]
struct Batch<'a> {
    #[serde(borrow)]
    entries: Bounded<'a>,
    witness: Option<String>,
}

/// Unparsed entries, or `None` if there are too many. It never holds more than the limit.
struct Bounded<'a>(Option<Vec<&'a RawValue>>);

impl<'de: 'a, 'a> Deserialize<'de> for Bounded<'a> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_seq(Bounded(None))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Bounded<'a> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of entries")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = list.next_element()? {
            if entries.len() == limits::BATCH_ENTRIES {
                while list.next_element::<IgnoredAny>()?.is_some() {}
                return Ok(Self(None));
            }
            entries.push(entry);
        }
        Ok(Self(Some(entries)))
    }
}
