//! Candidates' git bundles, stored by hash and never opened here.

use axum::{
    extract::{FromRequestParts, Path, Request, State},
    http::{StatusCode, header, request::Parts},
    response::IntoResponse,
};
use hive_protocol::{
    problem::Code,
    run::{BUNDLE_BYTES, BundleHash, SEATS},
};
use serde::Deserialize;
use uuid::Uuid;

use super::store;
use crate::{
    access::{Reader, Writer},
    app::App,
    error::{Error, Result},
    http::RawBody,
    log::Ledger,
};

/// Uploads kept for one machine and run before a step submits them: enough for every seat at once.
const UNSUBMITTED: i64 = SEATS as i64;

#[derive(Deserialize)]
pub struct BundlePath {
    id: Uuid,
    hash: BundleHash,
}

impl FromRequestParts<App> for BundlePath {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let path = Path::from_request_parts(parts, app).await;
        path.map(|path| path.0)
            .map_err(|_| Error::new(Code::NotFound, "The path does not hold a run's id and a SHA-256"))
    }
}

/// Upload a bundle of at most 16 MiB under its SHA-256, before the step that submits it.
#[utoipa::path(put, path = "/v1/vaults/{vault}/runs/{id}/bundles/{hash}", tag = "runs", params(("vault" = String, Path), ("id" = Uuid, Path), ("hash" = String, Path)), request_body(content_type = "application/octet-stream"), responses((status = 204, description = "Stored")))]
pub async fn upload_bundle(
    State(app): State<App>,
    writer: Writer,
    path: BundlePath,
    request: Request,
) -> Result<StatusCode> {
    app.limits.charge(writer.machine.id, 1)?;
    // Read before any refusal, so that a client that is still sending gets the answer.
    let body = RawBody::read(request, &app, BUNDLE_BYTES).await.map_err(|mut error| {
        if error.code() == Code::TooLarge {
            error.problem.next_step = "Take large files out of the candidate's commits.".into();
        }
        error
    })?;
    let run = store::load(&app.pool, writer.vault.id, path.id).await?;
    if !run.phase.is_open() || run.terms.implementers.iter().all(|seat| seat.machine() != Some(&writer.machine.name)) {
        return Err(Error::new(Code::IllegalStep, "Only the implementers of an open run upload bundles to it"));
    }
    if BundleHash::of(&body.bytes) != path.hash {
        return Err(Error::invalid("The body's SHA-256 is not the one in the path"));
    }
    sqlx::query(
        "with evicted as (
             delete from run_bundles where (vault_id, run_id, machine_id) = ($1, $2, $4) and not submitted and hash in (
                 select hash from run_bundles where (vault_id, run_id, machine_id) = ($1, $2, $4) and not submitted and hash <> $3
                 order by uploaded_at desc offset $6 - 1)
         )
         insert into run_bundles (vault_id, run_id, hash, machine_id, content) values ($1, $2, $3, $4, $5) on conflict do nothing",
    )
    .bind(writer.vault.id)
    .bind(run.id)
    .bind(path.hash.as_str())
    .bind(writer.machine.id)
    .bind(&body.bytes[..])
    .bind(UNSUBMITTED)
    .execute(&app.pool)
    .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Download a submitted bundle. While the run is sealed, only its uploader can.
#[utoipa::path(get, path = "/v1/vaults/{vault}/runs/{id}/bundles/{hash}", tag = "runs", params(("vault" = String, Path), ("id" = Uuid, Path), ("hash" = String, Path)), responses((status = 200, description = "The bundle", content_type = "application/octet-stream")))]
pub async fn download_bundle(State(app): State<App>, reader: Reader, path: BundlePath) -> Result<impl IntoResponse> {
    let run = store::load(&app.pool, reader.vault.id, path.id).await?;
    let content: Option<Vec<u8>> = sqlx::query_scalar(
        "select content from run_bundles
         where (vault_id, run_id, hash) = ($1, $2, $3) and (machine_id = $4 or submitted and not $5) limit 1",
    )
    .bind(reader.vault.id)
    .bind(run.id)
    .bind(path.hash.as_str())
    .bind(reader.machine_id())
    .bind(run.sealed)
    .fetch_optional(&app.pool)
    .await?;
    match content {
        Some(content) => Ok(([(header::CONTENT_TYPE, "application/octet-stream")], content)),
        None if run.submissions().any(|submission| submission.bundle == path.hash) => {
            let mut error = Error::new(Code::Forbidden, "The run's candidates are sealed");
            error.problem.next_step = "Wait until every implementer has submitted or the deadline has passed.".into();
            Err(error)
        }
        None => Err(Error::new(Code::NotFound, "The run has no such bundle")),
    }
}

/// Marks a machine's upload as submitted. Returns whether there is one.
pub async fn claim(ledger: &mut Ledger, run: Uuid, hash: &BundleHash, machine: Uuid) -> Result<bool> {
    let query = sqlx::query(
        "update run_bundles set submitted = true where (vault_id, run_id, hash, machine_id) = ($1, $2, $3, $4)",
    );
    let query = query.bind(ledger.vault.id).bind(run).bind(hash.as_str()).bind(machine);
    Ok(query.execute(ledger.connection()).await?.rows_affected() > 0)
}
