//! A user's service that starts at login.

#[cfg(unix)]
mod launchd;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
#[cfg(unix)]
mod systemd;

use std::path::PathBuf;

pub use self::os::{file, install, is_installed, start, uninstall};

/// It runs the connector of one home.
pub struct Service {
    pub name: String,
    pub program: PathBuf,
    pub home: PathBuf,
    /// For a manager that keeps no log itself.
    #[cfg_attr(windows, expect(dead_code))]
    pub log: PathBuf,
    #[cfg_attr(windows, expect(dead_code))]
    pub environment: Vec<(String, String)>,
}
