//! Runs: competing changes, reviewed, checked and selected. The relay runs neither git nor a candidate's code.

mod bundles;
mod routes;
mod steps;
mod store;

use utoipa_axum::{router::OpenApiRouter, routes};

pub use self::{
    steps::{pass_deadlines, rule},
    store::prune,
};
use crate::app::App;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(routes::list_runs))
        .routes(routes!(routes::show_run))
        .routes(routes!(routes::show_journal))
        .routes(routes!(bundles::upload_bundle, bundles::download_bundle))
}
