//! The log as server-sent events.

use std::{convert::Infallible, time::Duration};

use axum::{
    extract::State,
    http::HeaderMap,
    response::{IntoResponse, Sse, sse::Event},
};
use futures_util::{StreamExt, stream};
use hive_protocol::log::ReadQuery;
use tokio::time::Instant;

use super::{
    auth::Reader,
    request::Query,
    subscription::{Subscription, open_read},
};
use crate::{error::Result, log::Row, state::App};

/// Keeps proxies from closing a quiet stream.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// Follow the log. Each event's data is an entry and its id is a cursor.
///
/// A stream that cannot go on ends with a `problem` event.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/events",
    tag = "log",
    params(
        ("vault" = String, Path),
        (
            "Last-Event-ID" = Option<String>,
            Header,
            description = "A cursor; it overrides the query",
        ),
        ReadQuery,
    ),
    responses(
        (
            status = 200,
            description = "The stream",
            content_type = "text/event-stream",
            body = String,
        ),
    ),
)]
pub async fn stream_entries(
    State(app): State<App>,
    reader: Reader,
    headers: HeaderMap,
    Query(mut query): Query<ReadQuery>,
) -> Result<impl IntoResponse> {
    if let Some(cursor) = headers
        .get("last-event-id")
        .filter(|cursor| !cursor.is_empty())
    {
        query = ReadQuery {
            cursor: Some(String::from_utf8_lossy(cursor.as_bytes()).into()),
            ..ReadQuery::default()
        };
    }
    let permit = open_read(&app, &reader.principal)?;
    let mut subscription = Subscription::start(&app, reader, &query, true).await?;
    // Read before answering, so that a bad cursor is an HTTP error.
    let first = next_events(&app, &mut subscription, Instant::now()).await?;
    let rest = stream::unfold(Some((app, subscription, permit)), async |open| {
        let mut open = open.filter(|(app, ..)| !app.shutdown.is_cancelled())?;
        let (app, subscription, _) = &mut open;
        match next_events(app, subscription, Instant::now() + HEARTBEAT).await {
            Ok(events) => Some((events, Some(open))),
            Err(error) => {
                let last = Event::default().event("problem").json_data(&error.problem);
                Some((Vec::from_iter(last), None))
            }
        }
    });
    let events = stream::iter(first)
        .chain(rest.flat_map(stream::iter))
        .map(Ok::<_, Infallible>);
    Ok(([("x-accel-buffering", "no")], Sse::new(events)))
}

async fn next_events(
    app: &App,
    subscription: &mut Subscription,
    deadline: Instant,
) -> Result<Vec<Event>> {
    loop {
        let (rows, bounds) = subscription.read(app).await?;
        if !rows.is_empty() {
            return rows.iter().map(|row| event(row)).collect();
        }
        if subscription.log_reader.position.seq < bounds.head.seq
            || deadline <= Instant::now()
            || app.shutdown.is_cancelled()
        {
            return Ok(vec![Event::default().comment("waiting")]);
        }
        tokio::select! {
            () = tokio::time::sleep_until(subscription.wake_time(deadline)) => {}
            () = app.shutdown.cancelled() => {}
            () = subscription.changed() => {}
        }
    }
}

fn event(row: &Row) -> Result<Event> {
    let mut json = Vec::new();
    row.write_json(&mut json)?;
    Ok(Event::default()
        .id(row.cursor().to_string())
        .data(String::from_utf8_lossy(&json)))
}
