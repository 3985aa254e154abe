//! This machine's clocks.

use std::time::Duration;

use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use rustix::time::{ClockId, clock_gettime};

pub type Millis = i64;

pub const MINUTE: Millis = 60_000;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;

/// Since 1970. It can be set forward or back at any moment, so it only labels things.
pub fn wall() -> Millis {
    chrono::Utc::now().timestamp_millis()
}

/// Since the machine started, sleep included. Nobody can set it.
pub fn uptime() -> Millis {
    #[cfg(target_os = "linux")]
    let time = clock_gettime(ClockId::Boottime);
    #[cfg(not(target_os = "linux"))]
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec * 1_000 + time.tv_nsec / 1_000_000
}

/// Used so far by this thread, and by the programs that this process has run.
pub fn processor_time() -> Duration {
    let own = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let children = getrusage(UsageWho::RUSAGE_CHILDREN).map(|it| it.user_time() + it.system_time());
    own + Duration::from_micros(children.map_or(0, |it| it.num_microseconds().unsigned_abs()))
}

/// Changes when the machine restarts. Outside Linux it may also change when the wall clock is set.
pub fn boot_id() -> String {
    if cfg!(target_os = "linux") {
        std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
            .unwrap_or_default()
            .trim()
            .into()
    } else {
        sysinfo::System::boot_time().unwrap_or_default().to_string()
    }
}

pub fn date_time(wall: Millis) -> chrono::DateTime<chrono::Utc> {
    chrono::DateTime::from_timestamp_millis(wall).unwrap_or_default()
}
