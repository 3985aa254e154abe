//! The routes that read entries.

use std::collections::HashSet;

use axum::{
    Extension,
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use hive_protocol::{
    access::EpochQuery,
    entry::Entry,
    limits,
    log::{Page, ReadQuery, ReadResults, Reads, VaultRead},
    names::VaultName,
};
use uuid::Uuid;

use super::{
    auth::{Reader, Visitor},
    long_poll::{LongPoll, begin_page, wait_for_any},
    request::{Body, PathValue, Query},
    subscription::open_read,
};
use crate::{
    error::{Error, Result},
    log::find_visible,
    people,
    server::Parking,
    state::App,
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
    mut parking: Option<Extension<Parking>>,
    Query(query): Query<ReadQuery>,
    Query(known): Query<EpochQuery>,
) -> Result<Response> {
    let _permit = open_read(&app, &reader.principal)?;
    let mut poll = [Box::pin(LongPoll::start(&app, reader, query, known)).await?];
    loop {
        if let Some(page) = Box::pin(poll[0].page_if_due(&app)).await? {
            return Ok(json(page));
        }
        wait_for_any(&app, &mut poll, parking.take()).await;
    }
}

/// Wait for entries in several vaults at once.
///
/// It answers as soon as one of the reads would have, with the results that are ready.
#[utoipa::path(
    post,
    path = "/v1/reads",
    tag = "log",
    request_body = Reads,
    responses((status = 200, description = "At least one result", body = ReadResults)),
)]
pub async fn read_vaults(
    State(app): State<App>,
    visitor: Visitor,
    mut parking: Option<Extension<Parking>>,
    Body(Reads { reads }): Body<Reads>,
) -> Result<Response> {
    let _permit = open_read(&app, &visitor.principal)?;
    let mut results = Vec::new();
    let mut polls = Box::pin(start_all(&app, &visitor, reads, &mut results)).await?;
    loop {
        Box::pin(add_due_pages(&app, &mut polls, &mut results)).await?;
        if !results.is_empty() {
            return Ok(json([br#"{"results":["#, &results[..], b"]}"].concat()));
        }
        wait_for_any(&app, &mut polls, parking.take()).await;
    }
}

/// It stops at the first read that is refused, since each refusal costs a query.
async fn start_all(
    app: &App,
    visitor: &Visitor,
    reads: Vec<VaultRead>,
    results: &mut Vec<u8>,
) -> Result<Vec<LongPoll>> {
    let vaults: HashSet<_> = reads.iter().map(|read| &read.vault).collect();
    if vaults.len() < reads.len() || !(1..=limits::VAULTS_PER_READ).contains(&reads.len()) {
        let most = limits::VAULTS_PER_READ;
        let detail = format!("`reads` names 1 to {most} vaults, each of them once");
        return Err(Error::invalid(detail));
    }
    let mut polls = Vec::with_capacity(reads.len());
    for read in reads {
        let start = async {
            let reader = visitor.reader_of(app, &read.vault).await?;
            LongPoll::start(app, reader, read.query, read.epochs).await
        };
        match start.await {
            Ok(poll) => polls.push(poll),
            Err(error) => {
                add_result(results, &read.vault, Err(error))?;
                break;
            }
        }
    }
    Ok(polls)
}

async fn add_due_pages(app: &App, polls: &mut [LongPoll], results: &mut Vec<u8>) -> Result<()> {
    for poll in polls {
        if results.len() > limits::BATCH_BYTES / 2 {
            break;
        }
        if let Some(page) = poll.page_if_due(app).await.transpose() {
            add_result(results, &poll.subscription.reader.vault.name, page)?;
        }
    }
    Ok(())
}

/// A failure of the token or of the relay is not one vault's, and fails the whole request.
fn add_result(results: &mut Vec<u8>, vault: &VaultName, page: Result<Vec<u8>>) -> Result<()> {
    let (member, json) = match page {
        Ok(page) => ("page", page),
        Err(error) if matches!(error.problem.status, 401 | 500..) => return Err(error),
        Err(error) => ("problem", serde_json::to_vec(&error.problem)?),
    };
    let comma = if results.is_empty() { "" } else { "," };
    // A vault's name needs no escaping.
    results.extend(format!(r#"{comma}{{"vault":"{vault}","{member}":"#).as_bytes());
    results.extend(json);
    results.push(b'}');
    Ok(())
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

fn json(bytes: Vec<u8>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], bytes).into_response()
}
