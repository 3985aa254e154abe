//! The key under which changed lines are hashed, since a short change could otherwise be guessed.

use hive_protocol::worktree::Fingerprint;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Every whole clone of a repository can work it out, and the relay cannot.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RepositoryKey([u8; 32]);

impl RepositoryKey {
    /// From the commit's text. Its id would not do, because a young repository shares it as a base.
    pub fn of_first_commit(text: &[u8]) -> Self {
        Self(
            Sha256::new_with_prefix("hive radar")
                .chain_update(text)
                .finalize()
                .into(),
        )
    }

    pub fn hasher(&self) -> Sha256 {
        Sha256::new_with_prefix(self.0)
    }

    pub fn fingerprint(&self, content: &[u8]) -> Fingerprint {
        Fingerprint::of_digest(&self.hasher().chain_update(content).finalize())
    }
}
