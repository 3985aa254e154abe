//! How much memory the private database may keep for its cache.

use std::{fs, path::Path};

const MIB: u64 = 1024 * 1024;

/// Appends stay quick while the index of entry ids fits here, at about 40 MB for a million entries.
/// Postgres takes the memory only as data arrives to fill it.
pub fn shared_buffers_mib() -> u64 {
    usable_bytes().map_or(256, |bytes| (bytes / 8 / MIB).clamp(64, 1_024))
}

/// The machine's memory, or a container's or a service's lower limit. Known only on Linux.
fn usable_bytes() -> Option<u64> {
    let meminfo = fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes: u64 = meminfo.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse().ok()?;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own_group = Path::new(groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default());
    let root = Path::new("/sys/fs/cgroup");
    let files = own_group.ancestors().map(|group| root.join(group).join("memory.max"));
    let limits = files
        .chain([root.join("memory/memory.limit_in_bytes")])
        .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    limits.chain([kibibytes * 1024]).min()
}
