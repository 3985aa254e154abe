//! The routes that upload and download blobs: entries' files and runs' bundles.

use axum::{
    Json,
    body::{Body, HttpBody},
    extract::{FromRequestParts, Path, Request, State},
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use hive_protocol::{
    blob::{Blob, BlobHash, DownloadQuery, Files, UploadProgress, UploadQuery},
    encryption::files::sealed_size,
    limits,
    problem::Code,
    run::BUNDLE_BYTES,
};
use serde::Deserialize;
use uuid::Uuid;

use super::{
    auth::{Reader, Writer},
    request::{BodyReader, Query},
};
use crate::{
    access::Member,
    blobs::{self, NewBlob, StoredBlob, Upload},
    error::{Error, Result},
    log::find_visible,
    runs::bundles,
    state::App,
    tasks,
};

/// Small, since each database connection keeps buffers of the largest size that it has carried.
const PART_BYTES: usize = 60 * 1024;

#[derive(Deserialize)]
pub struct BlobPath {
    /// The entry's or the run's.
    id: Uuid,
    hash: BlobHash,
}

impl FromRequestParts<App> for BlobPath {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let path = Path::from_request_parts(parts, app).await;
        path.map(|path| path.0)
            .map_err(|_| Error::new(Code::NotFound, "The path does not hold an id and a SHA-256"))
    }
}

/// Upload a file of at most 32 MiB that one of this machine's entries names, whole or in parts.
#[utoipa::path(
    put,
    path = "/v1/vaults/{vault}/entries/{id}/blobs/{hash}",
    tag = "log",
    params(("vault" = String, Path), ("id" = Uuid, Path), ("hash" = String, Path), UploadQuery),
    request_body(content_type = "application/octet-stream"),
    responses(
        (status = 204, description = "Stored"),
        (status = 200, description = "Not yet whole", body = UploadProgress),
    ),
)]
pub async fn upload_file(
    State(app): State<App>,
    Writer(member): Writer,
    path: BlobPath,
    Query(query): Query<UploadQuery>,
    request: Request,
) -> Result<Response> {
    let max_bytes = limit_in(&member, limits::BLOB_BYTES);
    let body = open_body(&app, &member, request, max_bytes)?;
    let named = async {
        let row =
            find_visible(&app.pool, member.vault.id, Some(member.machine.id), path.id).await?;
        if row.new_row.machine_id != member.machine.id {
            return Err(Error::new(
                Code::IllegalStep,
                "Only an entry's sender uploads its files",
            ));
        }
        let blob = named_in(&Files::of(&row.new_row.entry()?), &path.hash)?;
        check_size(blob.size, max_bytes).map(|()| blob)
    };
    receive(&app, &member, path.id, named.await, query, body).await
}

/// Download a file that an entry names. Whoever may read the entry may.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/entries/{id}/blobs/{hash}",
    tag = "log",
    params(("vault" = String, Path), ("id" = Uuid, Path), ("hash" = String, Path), DownloadQuery),
    responses((status = 200, description = "The file", content_type = "application/octet-stream")),
)]
pub async fn download_file(
    State(app): State<App>,
    reader: Reader,
    path: BlobPath,
    Query(query): Query<DownloadQuery>,
) -> Result<Response> {
    let vault = reader.vault.id;
    let files = match find_visible(&app.pool, vault, reader.machine_id(), path.id).await {
        // A task outlasts its entry.
        Err(missing) if missing.code() == Code::NotFound => {
            let task = tasks::store::find(&app.pool, vault, path.id).await?;
            task.ok_or(missing)?.files
        }
        row => Files::of(&row?.new_row.entry()?),
    };
    let size = named_in(&files, &path.hash)?.size;
    match blobs::of_owner(&app.pool, vault, path.id, &path.hash).await? {
        Some(stored) if stored.is_whole => Ok(send(&app, stored, query)),
        partial => {
            let received = partial.map_or(0, |stored| stored.received);
            let detail = format!("Its sender has uploaded {received} of the file's {size} bytes");
            Err(Error::new(Code::OutOfTurn, detail)
                .then("Try again once the sender's machine has been online, or ask the sender."))
        }
    }
}

/// Upload a bundle of at most 16 MiB under its SHA-256, before the step that submits it.
#[utoipa::path(
    put,
    path = "/v1/vaults/{vault}/runs/{id}/bundles/{hash}",
    tag = "runs",
    params(("vault" = String, Path), ("id" = Uuid, Path), ("hash" = String, Path), UploadQuery),
    request_body(content_type = "application/octet-stream"),
    responses(
        (status = 204, description = "Stored"),
        (status = 200, description = "Not yet whole", body = UploadProgress),
    ),
)]
pub async fn upload_bundle(
    State(app): State<App>,
    Writer(member): Writer,
    path: BlobPath,
    Query(query): Query<UploadQuery>,
    request: Request,
) -> Result<Response> {
    let max_bytes = limit_in(&member, BUNDLE_BYTES as u64);
    let mut body = open_body(&app, &member, request, max_bytes)?;
    let size = match query.size.or(body.length()) {
        Some(size) => size,
        // The quota is charged before the first part is kept.
        None => body.buffer().await?,
    };
    let allowed = async {
        check_size(size, max_bytes)?;
        bundles::prepare_upload(&app.pool, &member, path.id, &path.hash).await?;
        Ok(Blob {
            sha256: path.hash.clone(),
            size,
        })
    };
    receive(&app, &member, path.id, allowed.await, query, body).await
}

/// Download a submitted bundle. While the run is sealed, only its uploader can.
#[utoipa::path(
    get,
    path = "/v1/vaults/{vault}/runs/{id}/bundles/{hash}",
    tag = "runs",
    params(("vault" = String, Path), ("id" = Uuid, Path), ("hash" = String, Path), DownloadQuery),
    responses(
        (status = 200, description = "The bundle", content_type = "application/octet-stream"),
    ),
)]
pub async fn download_bundle(
    State(app): State<App>,
    reader: Reader,
    path: BlobPath,
    Query(query): Query<DownloadQuery>,
) -> Result<Response> {
    let machine = reader.machine_id();
    let stored = bundles::find(&app.pool, reader.vault.id, machine, path.id, &path.hash).await?;
    Ok(send(&app, stored, query))
}

fn named_in(files: &Files, hash: &BlobHash) -> Result<Blob> {
    let named = files.blobs().find(|blob| blob.sha256 == *hash).cloned();
    named.ok_or_else(|| Error::new(Code::NotFound, "The entry names no file with that SHA-256"))
}

/// A limit is on what a file holds, and sealing adds to that.
fn limit_in(member: &Member, plain_bytes: u64) -> u64 {
    match member.vault.is_encrypted {
        true => sealed_size(plain_bytes),
        false => plain_bytes,
    }
}

fn check_size(size: u64, max_bytes: u64) -> Result<()> {
    if size <= max_bytes {
        return Ok(());
    }
    let detail = format!("It is {size} bytes, over this route's limit of {max_bytes}");
    Err(Error::new(Code::TooLarge, detail).then("Compress it, or take large files out."))
}

fn open_body(app: &App, member: &Member, request: Request, max_bytes: u64) -> Result<BodyReader> {
    app.limits.charge(member.machine.id, 1)?;
    let length = request.body().size_hint().exact();
    check_size(length.unwrap_or(0), max_bytes)?;
    let held_bytes = length.map_or(max_bytes as usize, |_| 8 * PART_BYTES);
    BodyReader::open(request, app, max_bytes as usize, held_bytes)
}

async fn receive(
    app: &App,
    uploader: &Member,
    owner: Uuid,
    allowed: Result<Blob>,
    query: UploadQuery,
    mut body: BodyReader,
) -> Result<Response> {
    let opening = async {
        let blob = allowed?;
        let new = NewBlob {
            uploader,
            owner,
            blob,
        };
        Upload::open(&app.pool, new, app.settings.file_quota).await
    };
    let mut upload = opening.await;
    let mut offset = query.offset.unwrap_or(0);
    // Read even after a refusal, so that a client that is still sending gets the answer.
    loop {
        let bytes = body.read(PART_BYTES).await?;
        if bytes.is_empty() {
            break;
        }
        for part in bytes.chunks(PART_BYTES) {
            if let Ok(open) = &mut upload
                && let Err(error) = open.write(offset, part).await
            {
                upload = Err(error);
            }
            offset = offset.saturating_add(part.len() as u64);
        }
    }
    let StoredBlob {
        is_whole, received, ..
    } = upload?.close().await?;
    Ok(match is_whole {
        true => StatusCode::NO_CONTENT.into_response(),
        false => Json(UploadProgress { received }).into_response(),
    })
}

fn send(app: &App, stored: StoredBlob, query: DownloadQuery) -> Response {
    let offset = query.offset.unwrap_or(0).min(stored.size);
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_LENGTH, (stored.size - offset).to_string()),
    ];
    (
        headers,
        Body::from_stream(stored.read(app.pool.clone(), offset)),
    )
        .into_response()
}
