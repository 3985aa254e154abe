//! Names this machine, its user, and the container that this process is in.

use std::{fs::File, path::Path, sync::LazyLock};

pub use super::os::{host_name, user_name};
use super::{
    files::{self, FileVersion},
    os,
};

const HAS_CONTAINERS: bool = cfg!(target_os = "linux");

/// A pid means nothing outside its namespace. 0 on a system that has none.
pub static PID_NAMESPACE: LazyLock<u64> = LazyLock::new(|| namespace("pid"));

/// Tells apart the containers of one machine, in each of which a path means something else.
pub fn mount_namespace() -> u64 {
    namespace("mnt")
}

fn namespace(kind: &str) -> u64 {
    let link = HAS_CONTAINERS.then(|| FileVersion::of(format!("/proc/self/ns/{kind}").as_ref()));
    link.flatten().map_or(0, |link| link.inode)
}

/// Differs between two machines, also if one was copied from the other's disk and given a name of
/// its own.
pub fn fingerprint() -> &'static str {
    // Read once, since a laptop's host name can change with its network.
    static TEXT: LazyLock<String> = LazyLock::new(os::machine_identity);
    &TEXT
}

/// The same in all containers that mount this very folder, until the machine restarts. Linux only.
pub fn folder_fingerprint(folder: &Path) -> Option<String> {
    let boot = Some(os::boot_id()).filter(|id| HAS_CONTAINERS && !id.is_empty())?;
    let folder = File::open(folder).ok()?;
    let device = os::device_of(&folder.metadata().ok()?);
    Some(format!(
        "{boot}:{device}:{}",
        files::identity(&folder).ok()?
    ))
}
