//! An implementer's steps.

use std::path::PathBuf;

use anyhow::{Result, bail};
use hive_protocol::run::{BundleHash, RunStep};
use serde::Serialize;

use super::{
    bundles, changes,
    participant::{Participant, checkout},
    scratch_repo::ScratchRepo,
    short_id, worktree,
};
use crate::outbound::screening;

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

    pub async fn take(&mut self, path: Option<PathBuf>) -> Result<Taken> {
        let branch = self.work_branch()?;
        let candidate = self.own_candidate()?.1.clone();
        let step = candidate.taken_by.is_none().then_some(RunStep::Take {
            candidate: candidate.implementer,
        });
        step.clone()
            .map_or(Ok(()), |step| self.try_step_locally(step))?;
        let path = path.unwrap_or(
            self.session
                .workstation
                .home
                .subfolder(super::WORKTREES_FOLDER)?
                .join(self.work_name()?),
        );
        let worktree = worktree::ensure(
            &checkout(self.session)?,
            &branch,
            &self.run.terms.base,
            &path,
        )
        .await?;
        if let Some(step) = step {
            self.step(step, "Started work.").await?;
        }
        Ok(Taken {
            task: self.run.task.clone(),
            worktree,
            branch,
        })
    }

    /// Submitting the same commit again changes nothing, so a submission that was cut short can be
    /// repeated. Returns a line that says which it was.
    pub async fn submit(&mut self, revision: Option<&str>) -> Result<String> {
        let checkout = checkout(self.session)?;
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
        for (place, text) in changes::additions(&scratch_repo.git, base, &commit).await? {
            if let Some(credential) = screening::credential_in(text.as_bytes()) {
                bail!(
                    "not sent: {place} holds what looks like {credential}; take it out of every \
                     commit since the base"
                );
            }
        }
        bundles::upload(
            &self.session.workstation,
            &self.session.scope.vault,
            self.run.id,
            &bundle,
        )
        .await?;
        let done = format!("Submitted {}.", commit.short());
        self.step(step, &done).await.map(|()| done)
    }

    pub async fn withdraw(&mut self) -> Result<()> {
        self.step(
            RunStep::Withdraw {
                candidate: self.own_candidate()?.1.implementer.clone(),
            },
            "Withdrew.",
        )
        .await
    }
}
