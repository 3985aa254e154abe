//! Hands out the connector. It is no secret, so these routes need no token.

use axum::{body::Body, extract::State, http::header, response::IntoResponse};
use hive_protocol::problem::Code;
use tokio_util::io::ReaderStream;

use super::request::PathValue;
use crate::{
    error::{Error, Result},
    state::App,
};

const CHUNK_BYTES: usize = 64 * 1024;

/// The script that installs the connector on Linux and macOS.
#[utoipa::path(
    get,
    path = "/install.sh",
    tag = "operations",
    security(()),
    responses((status = 200, description = "A POSIX shell script", body = String)),
)]
pub async fn show_shell_installer(State(app): State<App>) -> String {
    let script = fill(&app, include_str!("../../install/install.sh")).await;
    // As one block, no part of it runs if the rest is cut off.
    format!("{{\n{script}}}\n")
}

/// The script that installs the connector on Windows.
#[utoipa::path(
    get,
    path = "/install.ps1",
    tag = "operations",
    security(()),
    responses((status = 200, description = "A PowerShell script", body = String)),
)]
pub async fn show_powershell_installer(State(app): State<App>) -> String {
    let script = fill(&app, include_str!("../../install/install.ps1")).await;
    format!("& {{\n{script}}} @args\n")
}

async fn fill(app: &App, script: &str) -> String {
    let connectors = app.connectors.list().await;
    let lines = connectors.iter().map(|connector| {
        let form = if connector.is_archive {
            "archive"
        } else {
            "program"
        };
        format!("{} {form} {}\n", connector.platform, connector.sha256)
    });
    script
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CONNECTORS@", &lines.collect::<String>())
}

/// The connector for one platform. The scripts list its form and its checksum.
#[utoipa::path(
    get,
    path = "/install/{platform}",
    tag = "operations",
    security(()),
    params(("platform" = String, Path, example = "linux-x86_64")),
    responses((
        status = 200,
        description = "A release's archive, or the program itself",
        content_type = "application/octet-stream",
    )),
)]
pub async fn download_connector(
    State(app): State<App>,
    PathValue(platform): PathValue<String>,
) -> Result<impl IntoResponse> {
    let mut connectors = app.connectors.list().await.into_iter();
    let connector = connectors.find(|it| it.platform == platform).ok_or_else(|| {
        Error::new(
            Code::NotFound,
            "This relay has no connector for that platform; /install.sh lists those that it has",
        )
    })?;
    let file = tokio::fs::File::open(connector.file)
        .await
        .map_err(Error::internal)?;
    let length = file.metadata().await.map_err(Error::internal)?.len();
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_LENGTH, length.to_string()),
    ];
    Ok((
        headers,
        Body::from_stream(ReaderStream::with_capacity(file, CHUNK_BYTES)),
    ))
}
