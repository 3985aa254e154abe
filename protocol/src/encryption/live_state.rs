//! Seals the state that a machine replaces: its workers' presence and its worktrees' summaries.

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{
    Flaw, Keyring,
    envelope::{self, Purpose},
    primitives::NONCE_BYTES,
};
use crate::{
    Invalid,
    lease::Resource,
    names::{MachineName, WorkerId},
    presence::{Present, Worker},
    worktree::{ChangeSummary, FileChange, FileStatus, Fingerprint, PredictedConflict},
};

const NAME: &[u8] = b"hive 1 name";
/// With more, a sealed path would be too long for a resource.
const PATH_BYTES: usize = 320;

/// A summary as the relay gets it. The outline has only what conflicts are counted by.
#[derive(Serialize)]
struct SealedSummary {
    #[serde(flatten)]
    outline: ChangeSummary,
    sealed: String,
}

impl Keyring {
    /// The status then holds the branch too.
    pub fn seal_presence(&self, present: &mut Present, now: DateTime<Utc>) -> Result<(), Invalid> {
        let content = json!([present.worker, present.status, present.branch.take()]).to_string();
        present.status = Some(self.seal(Purpose::Presence, &content, now, None)?);
        Ok(())
    }

    /// After a flaw, it has no status and no branch.
    pub fn open_presence(&self, worker: &mut Worker) -> Result<(), Flaw> {
        worker.branch = None;
        let opened = self.open(Purpose::Presence, &worker.status.take().unwrap_or_default())?;
        let (id, status, branch): (WorkerId, _, _) =
            serde_json::from_str(&opened.content).map_err(|_| Flaw::Unsigned)?;
        Flaw::Altered.unless(opened.signer.name == worker.machine && id == worker.worker)?;
        (worker.status, worker.branch) = (status, branch);
        Ok(())
    }

    pub fn seal_summary(
        &self,
        worktree: Uuid,
        json: &str,
        now: DateTime<Utc>,
    ) -> Result<String, Invalid> {
        let summary = ChangeSummary::parse(json)?;
        let digest =
            |name: &str| Ok::<_, Invalid>(hex::encode(Sha256::digest(self.seal_name(name)?)));
        let mut files = Vec::new();
        let mut conflicts = Vec::new();
        for conflict in &summary.conflicts {
            let path: Resource = self.seal_name(conflict.path.as_str())?.parse()?;
            let file = summary
                .files
                .iter()
                .find(|it| *it.old_path() == conflict.path);
            files.extend(file.map(|file| FileChange {
                worker: file.worker.clone(),
                ..FileChange::bare(path.clone(), FileStatus::Modified)
            }));
            conflicts.push(PredictedConflict {
                path,
                with: conflict.with.clone(),
            });
        }
        let outline = ChangeSummary {
            repository: Fingerprint::of_digest(&[]),
            is_shallow: false,
            base: digest(summary.base.as_str())?.parse()?,
            branch: summary.branch.as_deref().map(digest).transpose()?,
            commits: Vec::new(),
            worker: summary.worker,
            files,
            base_diffs: Vec::new(),
            since_commits: Vec::new(),
            merged: Vec::new(),
            conflicts,
        };
        let sealed = self.seal(Purpose::Summary, &format!("{worktree}\n{json}"), now, None)?;
        Ok(json!(SealedSummary { outline, sealed }).to_string())
    }

    /// Returns the summary as its machine made it.
    pub fn open_summary(
        &self,
        worktree: Uuid,
        machine: &MachineName,
        json: &str,
    ) -> Result<String, Flaw> {
        #[derive(serde::Deserialize)]
        struct Served {
            sealed: String,
        }
        let Served { sealed } = serde_json::from_str(json).map_err(|_| Flaw::Unsealed)?;
        let opened = self.open(Purpose::Summary, &sealed)?;
        let summary = opened.content.strip_prefix(&format!("{worktree}\n"));
        summary
            .filter(|_| opened.signer.name == *machine)
            .map(String::from)
            .ok_or(Flaw::Altered)
    }

    /// It is the same on every machine throughout an epoch, so the relay can tell that two
    /// worktrees report one conflict.
    fn seal_name(&self, name: &str) -> Result<String, Invalid> {
        let epoch = self.newest_epoch()?;
        let start = &name[..name.floor_char_boundary(PATH_BYTES)];
        Ok(envelope::encode(
            epoch,
            &epoch.key.encrypt([0; NONCE_BYTES], NAME, start.into()),
        ))
    }

    /// For a path in the relay's count of conflicts.
    pub fn open_path(&self, sealed: &Resource) -> Result<Resource, Flaw> {
        let (epoch, bytes) = self.decode(sealed.as_str())?;
        let name = epoch.key.decrypt([0; NONCE_BYTES], NAME, bytes);
        name.and_then(|it| String::from_utf8(it).ok()?.parse().ok())
            .ok_or(Flaw::Undecryptable)
    }
}
