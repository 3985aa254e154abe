//! The dashboard's files, compiled into the binary.

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use hive_protocol::{dashboard::PAGE_HEADERS, problem::Code};

use super::request::PathValue;
use crate::error::{Error, Result};

/// Relative, like every address in the pages, because a proxy may put the relay under a prefix.
pub const HOME: &str = "dashboard/";

#[derive(rust_embed::Embed)]
#[folder = "dashboard"]
struct Files;

pub async fn show_file(PathValue(name): PathValue<String>) -> Result<Response> {
    respond(&name)
}

pub fn respond(name: &str) -> Result<Response> {
    let file = Files::get(name)
        .ok_or_else(|| Error::new(Code::NotFound, "The dashboard has no such file"))?;
    let content_type = format!("{}; charset=utf-8", file.metadata.mimetype());
    Ok((
        PAGE_HEADERS,
        [(header::CONTENT_TYPE, content_type)],
        file.data,
    )
        .into_response())
}
