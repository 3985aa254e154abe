//! All that the relay does differently on different operating systems.

pub mod child;

use std::{fs::File, io, os::unix::fs::OpenOptionsExt, path::Path, time::Duration};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::{
    net::TcpStream,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

/// On macOS a plain sync leaves a commit in the drive's cache, where a power cut loses it.
pub const POSTGRES_SETTINGS: &[&str] = if cfg!(target_os = "macos") {
    &["wal_sync_method=fsync_writethrough"]
} else {
    &[]
};

/// Is cancelled when the process is asked to stop.
pub fn shutdown_signal() -> anyhow::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let shutdown = CancellationToken::new();
    let trigger = shutdown.clone();
    tokio::spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        trigger.cancel();
    });
    Ok(shutdown)
}

/// Returns the limit that it has afterwards, or `wanted` if that is lower.
pub fn raise_open_file_limit(wanted: u64) -> u64 {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((1_024, 1_024));
    let wanted = hard.min(wanted);
    if wanted <= soft || setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).is_ok() {
        wanted
    } else {
        soft
    }
}

/// Ends the connection if its client takes nothing of an answer for this long. Linux only.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn drop_if_unread_for(stream: &TcpStream, timeout: Duration) {
    #[cfg(target_os = "linux")]
    nix::sys::socket::setsockopt(
        stream,
        nix::sys::socket::sockopt::TcpUserTimeout,
        &(timeout.as_millis() as u32),
    )
    .ok();
}

pub fn create_private_file(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path)
}
