//! One ordered log per vault.

pub mod append;
mod cursor;
mod events;
mod follower;
mod hub;
mod lanes;
mod ledger;
mod read;
mod receipts;
pub mod retention;
mod row;
mod rules;
mod store;
mod tail;
mod writer;

use utoipa_axum::{router::OpenApiRouter, routes};

pub(crate) use self::rules::or_refuse;
pub use self::{
    hub::Hub,
    ledger::Ledger,
    rules::{Proposal, Rules, Ruling},
};
use crate::app::App;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(append::append_entries, read::read_entries))
        .routes(routes!(read::show_entry))
        .routes(routes!(events::stream_entries))
        .routes(routes!(receipts::report_reads))
        .routes(routes!(receipts::show_receipts))
}
