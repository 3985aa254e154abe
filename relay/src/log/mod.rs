//! One ordered log per vault.

mod admission;
mod append_pool;
mod cursor;
mod projection;
mod reader;
pub mod receipts;
pub mod retention;
mod row;
mod service;
mod store;
mod submission;
mod tail;
mod tails;
mod transaction;
mod writer;

#[cfg(fuzzing)]
pub use self::cursor::check_cursor_parser;
pub(crate) use self::projection::or_refuse;
pub use self::{
    cursor::LogBounds,
    projection::{Applied, PendingAppend, Projection},
    reader::{LogReader, find_visible},
    row::{NewRow, Row},
    service::{LogService, ParseResult},
    transaction::{Overdue, VaultTransaction},
};
