//! The dashboard's files, compiled into the binary.

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use hive_protocol::problem::Code;

use crate::{
    error::{Error, Result},
    http::PathValue,
};

/// Only the relay's own files run or load, and Trusted Types make the browser refuse to parse a string as markup.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embed {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_str!(concat!("assets/", $name)))),+]
    };
}

const FILES: &[(&str, &str)] = embed![
    "app.js",
    "friction/bars.js",
    "friction/drilldown.js",
    "friction/heatmap.js",
    "friction/hours.js",
    "friction/insight.js",
    "friction/signals.js",
    "friction/view.js",
    "friction/window.js",
    "header.js",
    "icon.svg",
    "index.html",
    "lib/api.js",
    "lib/dom.js",
    "lib/format.js",
    "lib/live.js",
    "lib/parts.js",
    "lib/route.js",
    "link-spent.html",
    "log/composer.js",
    "log/entry.js",
    "log/feed.js",
    "log/list.js",
    "log/threads.js",
    "log/view.js",
    "styles/base.css",
    "styles/friction.css",
    "styles/layout.css",
    "styles/log.css",
    "styles/parts.css",
    "views/access.js",
    "views/notes.js",
    "views/runs.js",
    "views/vaults.js",
    "views/work.js",
    "views/workers.js",
];

pub async fn show_file(PathValue(name): PathValue<String>) -> Result<Response> {
    respond(&name)
}

pub fn respond(name: &str) -> Result<Response> {
    let (_, text) = (FILES.iter().find(|(known, _)| *known == name))
        .ok_or_else(|| Error::new(Code::NotFound, "The dashboard has no such file"))?;
    let content_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ];
    Ok((headers, *text).into_response())
}
