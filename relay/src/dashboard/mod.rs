//! The pages that people open in a browser. They are static, and read the same routes as any other client.

mod pages;
mod send;
mod sign_in;

use axum::{response::Redirect, routing::get};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::app::App;

/// Relative, like every address in the pages, because a proxy may put the relay under a prefix.
const HOME: &str = "dashboard/";

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(sign_in::create_sign_in_link))
        .routes(routes!(sign_in::sign_in))
        .routes(routes!(sign_in::sign_out))
        .routes(routes!(sign_in::show_session))
        .routes(routes!(send::send_as_admin))
        .route("/", get(Redirect::to(HOME)))
        .route("/dashboard", get(Redirect::to(HOME)))
        .route("/dashboard/", get(async || pages::respond("index.html")))
        .route("/dashboard/{*file}", get(pages::show_file))
}
