//! What Hive asks of the machine that it runs on. No other module has code for one operating
//! system.

pub mod advice;
pub mod checkout;
pub mod clock;
pub mod desktop;
pub mod environment;
pub mod files;
pub mod git;
pub mod machine;
pub mod process;
pub mod program;
pub mod runner;
pub mod service;
pub mod shell;
pub mod signals;
pub mod watch;

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
