//! The part of the relay's API that the pages call, answered with what this machine has opened.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, Query, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post, put},
};
use chrono::Utc;
use hive_protocol::{
    blob::BlobHash,
    friction::{Format, FrictionQuery},
    lease::LeaseRequest,
    log::{AppendRequest, ReadQuery},
    problem::{Code, Rejection},
    receipt::ReadReport,
    senders::SenderQuery,
    task::TaskQuery,
};
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};
use tokio_util::io::ReaderStream;
use uuid::Uuid;

use super::{Refusal, Served};
use crate::{
    encryption::{Fetched, Routes},
    home::vault_id::VaultId,
    inbound::files,
    outbound::{
        self,
        post::{self as posting, Origin, Outcome},
    },
    relay::{BlobOwner, LONG_TIMEOUT},
    runs,
    store::outbox::State as OutboxState,
};

type App = State<Arc<Served>>;
type Answer = Result<Response, Refusal>;

#[derive(Deserialize)]
struct After<T> {
    after: Option<T>,
}

pub(super) fn router(vault: &VaultId) -> Router<Arc<Served>> {
    let in_vault = Router::new()
        .route("/entries", get(read_entries).post(append_entries))
        .route("/entries/{id}", get(show_entry))
        .route("/entries/{id}/receipts", get(show_receipts))
        .route("/entries/{id}/blobs/{hash}", get(download_file))
        .route("/questions", get(list_questions))
        .route("/receipts", put(report_reads))
        .route("/senders", get(list_senders))
        .route(
            "/workers",
            get(async |app: App| answer(app.routes()?.detailed_roster().await?)),
        )
        .route("/worktrees", get(list_worktrees))
        .route(
            "/leases",
            get(async |app: App| answer(app.routes()?.leases().await?)),
        )
        .route("/leases/force-release", post(force_release))
        .route(
            "/handoffs",
            get(async |app: App| answer(app.routes()?.handoffs().await?)),
        )
        .route("/tasks", get(list_tasks))
        .route("/notes", get(list_notes))
        .route(
            "/runs",
            get(async |app: App| answer(app.routes()?.runs().await?)),
        )
        .route("/runs/{id}", get(show_run))
        .route("/friction", get(show_friction))
        .route("/friction/summary", get(show_summary));
    Router::new()
        .nest(&format!("/v1/vaults/{vault}"), in_vault)
        .route("/v1/vaults", get(list_vaults))
        .route("/v1/session", get(show_session))
        .route("/sign-out", post(sign_out))
}

impl Served {
    fn routes(&self) -> anyhow::Result<Routes<'_>> {
        self.workstation.routes(&self.vault)
    }

    async fn open(
        &self,
        served: Vec<Box<RawValue>>,
    ) -> anyhow::Result<Vec<impl Serialize + use<>>> {
        let opened = self.routes()?.open(served).await?;
        Ok(opened.into_iter().filter_map(Fetched::entry).collect())
    }
}

fn answer(value: impl Serialize) -> Answer {
    Ok(Json(value).into_response())
}

async fn show_session(app: App) -> Answer {
    let machine = &app.workstation.credentials(&app.vault)?.name;
    answer(
        json!({"rights": "machine", "machine": machine, "expires_at": app.expires_at, "now": Utc::now()}),
    )
}

async fn sign_out(app: App) -> StatusCode {
    app.signed_out.cancel();
    StatusCode::NO_CONTENT
}

async fn list_vaults(app: App) -> Answer {
    let client = app.workstation.remote(app.vault.relay())?.client()?;
    let mut listed = client.vaults(LONG_TIMEOUT).await?;
    listed.vaults.retain(|it| it.name == *app.vault.name());
    answer(listed)
}

async fn read_entries(app: App, Query(mut query): Query<ReadQuery>) -> Answer {
    // A longer silence would be taken for a broken link.
    query.wait = query
        .wait
        .min(Some(app.workstation.config.poll().as_secs()));
    let page = app.routes()?.without_timeout().read(&query).await?;
    answer(json!({
        "entries": app.open(page.entries).await?, "next": page.next, "cursor": page.cursor,
        "head": page.head, "oldest": page.oldest, "now": page.now,
    }))
}

/// They go through the outbox, like any other entry of this machine's.
async fn append_entries(app: App, Json(request): Json<AppendRequest>) -> Answer {
    let Served {
        workstation, vault, ..
    } = &**app;
    let refused =
        |reason: String| json!({"error": Rejection::new(Code::InvalidEntry, reason).then("")});
    let mut results = Vec::new();
    for entry in request.entries {
        let origin = Origin {
            is_answered: true,
            awaited_until: Some(workstation.store.clock.now() + LONG_TIMEOUT.as_millis() as i64),
            ..Origin::default()
        };
        let row = match workstation
            .store
            .write(|db| posting::post(workstation, db, vault, entry, origin))?
        {
            Outcome::Accepted(row) | Outcome::Duplicate(row) => row,
            Outcome::Refused(reason) => {
                results.push(refused(format!("Not sent: {reason}")));
                continue;
            }
        };
        let row = outbound::await_ruling(workstation, row, LONG_TIMEOUT).await?;
        results.push(match row.state {
            OutboxState::Queued => return Err(Refusal::of(Code::Unavailable)),
            OutboxState::Refused => refused(row.failure.unwrap_or_default()),
            _ => json!({"id": row.id, "seq": row.seq}),
        });
    }
    answer(json!({"results": results}))
}

async fn show_entry(app: App, Path(id): Path<Uuid>) -> Answer {
    answer(app.routes()?.entry(id).await?)
}

async fn show_receipts(app: App, Path(id): Path<Uuid>) -> Answer {
    answer(app.routes()?.receipts(id).await?)
}

async fn download_file(app: App, Path((id, hash)): Path<(Uuid, BlobHash)>) -> Answer {
    let path = files::download(&app.workstation, &app.vault, BlobOwner::Entry(id), &hash).await?;
    let bytes = Body::from_stream(ReaderStream::new(tokio::fs::File::open(path).await?));
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], bytes).into_response())
}

async fn list_questions(app: App) -> Answer {
    answer(json!({"entries": app.open(app.routes()?.questions().await?).await?}))
}

async fn report_reads(app: App, Json(report): Json<ReadReport>) -> Answer {
    app.routes()?.report_reads(&report).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

async fn list_senders(app: App, Query(SenderQuery { ids }): Query<SenderQuery>) -> Answer {
    let ids: Result<Vec<Uuid>, _> = ids.split_terminator(',').map(str::parse).collect();
    answer(app.routes()?.senders(&ids?).await?)
}

async fn list_worktrees(app: App, Query(After { after }): Query<After<i64>>) -> Answer {
    let mut page = app.routes()?.worktrees(after).await?;
    page.worktrees
        .retain(|it| it.summary.get() != RawValue::NULL.get());
    answer(page)
}

async fn force_release(app: App, Json(request): Json<LeaseRequest>) -> Answer {
    answer(app.routes()?.force_release(&request).await?)
}

async fn list_tasks(app: App, Query(query): Query<TaskQuery>) -> Answer {
    answer(app.routes()?.tasks(&query).await?.0)
}

async fn list_notes(app: App, Query(After { after }): Query<After<u64>>) -> Answer {
    answer(app.routes()?.notes(after.unwrap_or(0)).await?)
}

async fn show_run(app: App, Path(id): Path<Uuid>) -> Answer {
    answer(runs::load(&app.workstation, &app.vault, id).await?.0)
}

async fn show_friction(app: App, Query(query): Query<FrictionQuery>) -> Answer {
    if query.format != Some(Format::Csv) {
        return answer(app.routes()?.friction(&query).await?);
    }
    let csv = app.routes()?.friction_csv(query).await?;
    Ok(([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], csv).into_response())
}

async fn show_summary(app: App, Query(query): Query<FrictionQuery>) -> Answer {
    answer(app.routes()?.friction_summary(&query).await?)
}
