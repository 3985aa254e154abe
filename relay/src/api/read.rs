//! The routes that read entries.

use std::time::Duration;

use axum::{
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use chrono::Utc;
use hive_protocol::{
    access::EpochQuery,
    entry::Entry,
    limits,
    log::{Page, ReadQuery},
};
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    auth::Reader,
    request::{PathValue, Query},
    subscription::Subscription,
};
use crate::{
    error::Result,
    log::{Row, find_visible},
    people,
    state::App,
    tasks::restores,
};

/// Read a page of entries, waiting for one if asked to.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/entries",
    tag = "log",
    params(("vault" = String, Path), ReadQuery, EpochQuery),
    responses((status = 200, description = "A page", body = Page)),
)]
pub async fn read_entries(
    State(app): State<App>,
    reader: Reader,
    Query(query): Query<ReadQuery>,
    Query(EpochQuery {
        access_epoch,
        live_epoch,
    }): Query<EpochQuery>,
) -> Result<Response> {
    let wait = Duration::from_secs(query.wait.unwrap_or(0).min(limits::WAIT_SECONDS));
    let vault = reader.vault.id;
    let machine = reader.machine_id();
    let started = Subscription::start(app.clone(), reader, &query, !wait.is_zero()).await;
    let mut subscription = restores::watch(&app.pool, vault, machine, started).await?;
    let start = subscription.log_reader.position;
    let first = subscription.next(Instant::now()).await;
    let (mut rows, mut bounds) = restores::watch(&app.pool, vault, machine, first).await?;
    // Recorded once the cursor has proved good, and before the wait.
    if let Some(machine) = machine.filter(|_| query.ack == Some(true)) {
        app.last_seen.fetched(
            vault,
            machine,
            if rows.is_empty() {
                subscription.log_reader.position.seq
            } else {
                start.seq
            },
        );
    }
    let mut live_epochs = match live_epoch {
        Some(_) => Some(app.live_epochs.subscribe(vault).await?),
        None => None,
    };
    if rows.is_empty() && !wait.is_zero() {
        let live_change = async {
            live_epochs
                .as_mut()?
                .wait_for(|it| Some(*it) != live_epoch)
                .await
                .ok()
                .map(drop)
        };
        tokio::select! {
            biased;
            next = subscription.next(Instant::now() + wait) => {
                (rows, bounds) = restores::watch(&app.pool, vault, machine, next).await?;
            }
            () = app.authenticator.until_epoch_differs(access_epoch) => {}
            Some(()) = live_change => {}
        }
    }

    let mut page = Vec::with_capacity(
        rows.iter()
            .map(|row| row.new_row.payload.len() + 200)
            .sum::<usize>()
            + 200,
    );
    begin_page(&mut page, rows.iter().map(AsRef::as_ref))?;
    let cursor = subscription.log_reader.position;
    let now = Utc::now();
    let next = cursor.seq.max(subscription.log_reader.floor);
    let head = bounds.head.seq;
    let oldest = bounds.pruned.seq + 1;
    page.extend(format!(r#","next":{next},"cursor":"{cursor}","head":{head}"#).as_bytes());
    if let Some(known) = access_epoch {
        let epoch = app.authenticator.epoch().unwrap_or(known);
        page.extend(format!(r#","access_epoch":"{epoch}""#).as_bytes());
    }
    if let Some(epoch) = live_epochs.map(|epochs| *epochs.borrow()) {
        page.extend(format!(r#","live_epoch":"{epoch}""#).as_bytes());
    }
    page.extend(format!(r#","oldest":{oldest},"now":"{now:?}"}}"#).as_bytes());
    Ok(json(page))
}

/// Read one entry.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/entries/{id}",
    tag = "log",
    params(("vault" = String, Path), ("id" = Uuid, Path)),
    responses((status = 200, description = "The entry", body = Entry)),
)]
pub async fn show_entry(
    State(app): State<App>,
    reader: Reader,
    PathValue(id): PathValue<Uuid>,
) -> Result<Response> {
    let mut entry = Vec::new();
    find_visible(&app.pool, reader.vault.id, reader.machine_id(), id)
        .await?
        .write_json(&mut entry)?;
    Ok(json(entry))
}

#[derive(utoipa::ToSchema)]
#[expect(
    dead_code,
    reason = "it only describes JSON that is spliced from stored entries"
)]
struct Waiting {
    /// The oldest 100.
    entries: Vec<Entry>,
}

/// List the entries for the role `human` that no person has dealt with.
///
/// A machine's token sees those for its own people, and any other token all that are not private.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/questions",
    tag = "log",
    params(("vault" = String, Path)),
    responses((status = 200, description = "The entries", body = Waiting)),
)]
pub async fn list_questions(State(app): State<App>, reader: Reader) -> Result<Response> {
    let rows = people::waiting(&app.pool, reader.vault.id, reader.principal.machine()).await?;
    let mut page = Vec::new();
    begin_page(&mut page, rows.iter())?;
    page.push(b'}');
    Ok(json(page))
}

/// Leaves the object open for more members.
fn begin_page<'a>(page: &mut Vec<u8>, rows: impl Iterator<Item = &'a Row>) -> Result<()> {
    page.extend_from_slice(br#"{"entries":["#);
    for (index, row) in rows.enumerate() {
        if index > 0 {
            page.push(b',');
        }
        row.write_json(page)?;
    }
    page.push(b']');
    Ok(())
}

fn json(bytes: Vec<u8>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], bytes).into_response()
}
