//! An implementer's steps.

use std::path::PathBuf;

use anyhow::{Result, bail};
use hive_protocol::run::{BundleHash, RunStep};
use serde::Serialize;

use super::{
    bundles,
    holder::CandidateLock,
    obstacle,
    participant::{Participant, checkout},
    scratch_repo::ScratchRepo,
    short_id, worktree,
};
use crate::{
    home::WORKTREES_FOLDER,
    outbound::screening,
    platform::git::{Git, Version},
    worker::session::Session,
};

#[derive(Serialize)]
pub struct Taken {
    pub task: String,
    pub worktree: PathBuf,
    pub branch: String,
}

impl Participant<'_> {
    /// Numbered, because a worker's id need not be a valid name for a branch.
    fn work_name(&self) -> Result<String> {
        Ok(format!(
            "{}-{}",
            short_id(self.run.id),
            self.own_candidate()?.0 + 1
        ))
    }

    fn work_branch(&self) -> Result<String> {
        Ok(format!("hive/work/{}", self.work_name()?))
    }

    fn default_worktree(&self) -> Result<PathBuf> {
        let home = &self.session.workstation.home;
        Ok(home.subfolder(WORKTREES_FOLDER)?.join(self.work_name()?))
    }

    /// A successor may have started in another clone than the one that the worktree belongs to.
    async fn work_repository(&self) -> Result<Git> {
        let here = checkout(self.session)?;
        here.require_version(Version::FULL).await?;
        let worktree = self.default_worktree()?;
        let is_made = worktree::is_made_for(&worktree, &self.work_branch()?).await;
        Ok(if is_made {
            Git::checkout(&worktree)
        } else {
            here
        })
    }

    async fn require_base(&self, checkout: &Git) -> Result<()> {
        let Session {
            workstation, scope, ..
        } = self.session;
        obstacle::require_base(workstation, &scope.vault, &self.run, checkout).await
    }

    /// Waits until nobody else here is acting for this worker's candidate, and fails if it is
    /// another worker's by then.
    async fn lock_candidate(&mut self) -> Result<CandidateLock> {
        let home = &self.session.workstation.home;
        let lock = CandidateLock::acquire(home, self.run.id, self.own_candidate()?.0).await?;
        self.refresh().await?;
        lock.require_available(self.session, self.own_candidate()?.1)?;
        Ok(lock)
    }

    pub async fn take(&mut self, path: Option<PathBuf>) -> Result<Taken> {
        let lock = self.lock_candidate().await?;
        let branch = self.work_branch()?;
        let candidate = self.own_candidate()?.1.clone();
        let step = candidate.taken_by.is_none().then_some(RunStep::Take {
            candidate: candidate.implementer,
        });
        step.clone()
            .map_or(Ok(()), |step| self.try_step_locally(step))?;
        let path = path.map_or_else(|| self.default_worktree(), Ok)?;
        let repository = self.work_repository().await?;
        self.require_base(&repository).await?;
        let worktree = worktree::ensure(&repository, &branch, &self.run.terms.base, &path).await?;
        if let Some(step) = step {
            self.step(step, "Started work.").await?;
        }
        lock.record_holder(&self.session.worker.id)?;
        Ok(Taken {
            task: self.run.task.clone(),
            worktree,
            branch,
        })
    }

    /// Submitting the same commit again changes nothing, so a submission that was cut short can be
    /// repeated. Returns a line that says which it was.
    pub async fn submit(&mut self, revision: Option<&str>) -> Result<String> {
        let lock = self.lock_candidate().await?;
        // A revision means what it does where the command was run.
        let checkout = match revision {
            Some(_) => checkout(self.session)?,
            None => self.work_repository().await?,
        };
        let base = &self.run.terms.base;
        let own = self.own_candidate()?.1;
        let commit = match revision {
            Some(revision) => checkout.commit(revision).await?,
            None => worktree::finished_work(&checkout, &self.work_branch()?).await?,
        };
        if own.latest().is_some_and(|latest| latest.commit == commit) {
            return Ok(format!(
                "{} was already submitted, so nothing was sent.",
                commit.short()
            ));
        }
        checkout.require_version(Version::CHECKING).await?;
        self.require_base(&checkout).await?;
        let bundle = ScratchRepo::pack(&checkout, base, &commit).await?;
        let step = RunStep::Submit {
            candidate: own.implementer.clone(),
            commit: commit.clone(),
            bundle: BundleHash::of(&bundle),
        };
        self.try_step_locally(step.clone())?;

        // Unpacked as a verifier will, so that what is screened is what leaves.
        let scratch_repo = ScratchRepo::at_base(&checkout, base).await?;
        scratch_repo
            .unpack(&bundle, &commit)
            .await
            .map_err(|fault| fault.context("verifiers would refuse this bundle"))?;
        let range = format!("{base}..{commit}");
        if let Some(found) = screening::credential_in_commits(&scratch_repo.git, &[&range]).await? {
            bail!("not sent: {found}; take it out of every commit since the base");
        }
        bundles::upload(
            &self.session.workstation,
            &self.session.scope.vault,
            self.run.id,
            &bundle,
        )
        .await?;
        let done = format!("Submitted {}.", commit.short());
        self.step(step, &done).await?;
        lock.record_holder(&self.session.worker.id)?;
        Ok(done)
    }

    pub async fn withdraw(&mut self) -> Result<()> {
        let _lock = self.lock_candidate().await?;
        self.step(
            RunStep::Withdraw {
                candidate: self.own_candidate()?.1.implementer.clone(),
            },
            "Withdrew.",
        )
        .await
    }
}
