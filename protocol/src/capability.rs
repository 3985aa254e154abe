//! What a relay can do. A client asks before it relies on anything that the first release lacked.

use serde::Deserialize;

use crate::names::Kind;

/// Payloads come back as they were sent, and `private` is honoured.
pub const RAW_ENTRIES: &str = "raw-entries";
pub const ACQUIRE_ALL: &str = "leases:acquire-all";
pub const FORCE_RELEASE: &str = "leases:force-release";
pub const WITHDRAW: &str = "leases:withdraw";
/// It binds a private entry to its `recipient_id`, and takes back the proofs of its revocations.
pub const ACCESS: &str = "access";
/// An answer to a handoff may name the worker that its author stands in for.
pub const ANSWERS_AS: &str = "handoffs:answers-as";
/// It keeps worktrees' summaries, and ends a wait when they or the leases change.
pub const WORKTREES: &str = "worktrees";
/// It keeps entries' files, and takes them and runs' bundles in parts.
pub const BLOBS: &str = "blobs";
/// It keeps encrypted vaults and their key logs.
pub const ENCRYPTION: &str = "encryption";
/// One request can wait in several vaults.
pub const READS: &str = "reads";

/// The relay applies entries of this kind to shared state. Any relay stores any kind, so `stored`
/// alone does not say so.
pub fn for_kind(kind: &str) -> String {
    format!("kind:{kind}")
}

/// The part of `/healthz` that lists them.
#[derive(Debug, Clone, Deserialize)]
pub struct Capabilities {
    #[serde(default = "of_first_release")]
    capabilities: Vec<String>,
}

impl Capabilities {
    pub fn has(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|listed| listed == capability)
    }
}

/// It listed none.
fn of_first_release() -> Vec<String> {
    [Kind::NOTE, Kind::HANDOFF, Kind::RUN].map(for_kind).into()
}
