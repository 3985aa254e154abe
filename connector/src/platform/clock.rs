//! This machine's clocks.

pub use super::os::{boot_id, processor_time, uptime};

pub type Millis = i64;

pub const MINUTE: Millis = 60_000;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;

/// Since 1970. It can be set forward or back at any moment, so it only labels things.
pub fn wall() -> Millis {
    chrono::Utc::now().timestamp_millis()
}

pub fn date_time(wall: Millis) -> chrono::DateTime<chrono::Utc> {
    chrono::DateTime::from_timestamp_millis(wall).unwrap_or_default()
}
