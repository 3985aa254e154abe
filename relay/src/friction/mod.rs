//! Per-hour counters of agents obstructing each other.

mod advice;
pub mod contention;
mod spreadsheet;
mod summary;
mod table;
mod unusual;
mod upload;
mod window;

use utoipa_axum::{router::OpenApiRouter, routes};

pub use self::upload::{observe, prune};
use crate::app::App;

/// The signal under which the tables hold seconds of presence.
const PRESENCE: &str = "";

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(upload::report_friction, table::show_friction))
        .routes(routes!(summary::show_summary))
}
