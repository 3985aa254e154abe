//! Files that travel beside an entry. The entry names them by hash, and the relay keeps the bytes.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{raw::RawEntry, run::CommitId};

/// A run's bundle is one kind of blob.
pub type BlobHash = crate::run::BundleHash;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Blob {
    #[schema(value_type = String)]
    pub sha256: BlobHash,
    pub size: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attachment {
    /// The sender's text. It is not safe as a path.
    pub name: String,
    #[serde(flatten)]
    pub blob: Blob,
}

/// A worktree's unpushed work, as a git pack.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Changes {
    /// A commit of the working files. Its parent is a commit of the index, and that one's is `HEAD`.
    pub snapshot: CommitId,
    /// The pushed commits that the pack builds on.
    pub bases: Vec<CommitId>,
    #[serde(flatten)]
    pub blob: Blob,
}

/// The part of an entry's `data` that names its blobs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Files {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
}

impl Files {
    /// Empty if `data` has another shape, which a program is free to give it.
    pub fn of(entry: &RawEntry) -> Self {
        entry
            .data_as::<Option<Self>>()
            .unwrap_or_default()
            .unwrap_or_default()
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let attached = self.attachments.iter().map(|it| &it.blob);
        attached.chain(self.changes.iter().map(|it| &it.blob))
    }

    pub fn is_empty(&self) -> bool {
        self.blobs().next().is_none()
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UploadQuery {
    /// Where in the blob the body starts; 0 if absent.
    pub offset: Option<u64>,
    /// The whole blob's size, if the body is only a part of it.
    pub size: Option<u64>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct UploadProgress {
    /// The `offset` to go on from.
    pub received: u64,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DownloadQuery {
    /// How many bytes to leave out at the start.
    pub offset: Option<u64>,
}
