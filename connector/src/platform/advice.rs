//! Next steps that differ between systems.

use std::io::{Error, ErrorKind};

const IS_MAC: bool = cfg!(target_os = "macos");

pub const SANDBOX: &str = if cfg!(target_os = "linux") {
    "install bubblewrap and allow user namespaces, or name a --wrapper"
} else {
    "Hive's own is available only on Linux, so name a --wrapper, such as a container's command"
};

pub const FOLDER_DENIED: &str = if IS_MAC {
    "macOS keeps a service out of Documents, Desktop and Downloads. Allow hive in System Settings, \
     under Privacy & Security, Full Disk Access, or move the checkout"
} else {
    "Give the connector's user the right to read it"
};

/// The likely cause of a connection's failure, where the system's own words mislead.
pub fn for_connection(error: &Error) -> Option<&'static str> {
    (IS_MAC && error.kind() == ErrorKind::HostUnreachable).then_some(
        "macOS says this when a program may not use the local network; allow hive in System \
         Settings, under Privacy & Security, Local Network",
    )
}
