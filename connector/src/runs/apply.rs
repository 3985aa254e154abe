//! A person's step: the winner, or another candidate that passed, becomes a local branch.

use anyhow::{Context, Result, ensure};
use hive_protocol::{
    address::Address,
    run::{CheckOutcome, CommitId, Duty, Run, RunStep, Submission},
    terminal::one_line,
};
use serde::Serialize;

use super::{
    merge::{Merge, journal_ref},
    participant::Participant,
    sandbox::{CheckOutput, Sandbox},
    short_id,
};
use crate::{inbound::fence, platform::git::Version};

#[derive(Serialize)]
pub struct Applied {
    pub candidate: Address,
    pub branch: String,
    pub commit: CommitId,
    pub journal: String,
    /// Protected files that the merge changes.
    pub protected_edits: Vec<String>,
}

impl Participant<'_> {
    /// The candidate that a person has named by its address or its commit, or else the winner.
    fn chosen(&self, choice: Option<&str>) -> Result<(Address, Submission)> {
        let id = self.run.id;
        ensure!(
            !self.run.phase.is_open(),
            "the run is not decided yet; `hive run show {id}` says who it waits for"
        );
        ensure!(
            self.run.verdict.is_some(),
            "the run was cancelled, so it has nothing to apply"
        );
        let Some(choice) = choice else {
            let (address, winner) = self.run.winner().with_context(|| {
                format!(
                    "the run has no winner; `hive run show {id}` says why. If a candidate passed \
                     its check, you can name it: `hive run apply {id} COMMIT`"
                )
            })?;
            return Ok((address.clone(), winner.clone()));
        };
        // Rivals may have submitted the same commit, so the best placed comes first.
        let named = self
            .run
            .verdict
            .iter()
            .flat_map(|verdict| &verdict.placings)
            .filter_map(|placing| self.run.candidate(&placing.candidate))
            .filter(|it| !choice.starts_with('@') || it.implementer.to_string() == choice);
        let commit = if choice.starts_with('@') {
            None
        } else {
            Some(self.submission(choice, Duty::Apply)?.1.commit)
        };
        named
            .filter_map(|it| Some((it.implementer.clone(), it.passing()?.clone())))
            .find(|(_, latest)| {
                commit
                    .as_ref()
                    .is_none_or(|commit| *commit == latest.commit)
            })
            .with_context(|| {
                format!(
                    "{} is not a candidate, or a candidate's last commit, that passed its check; \
                     `hive run show {id}` lists them",
                    one_line(choice)
                )
            })
    }

    pub async fn apply(
        &mut self,
        choice: Option<&str>,
        onto: &str,
        branch: Option<String>,
    ) -> Result<Applied> {
        let (candidate, chosen) = self.chosen(choice)?;
        let is_winner = self.run.winner().is_some_and(|(it, _)| *it == candidate);
        let body = if is_winner {
            "Applied the winner.".into()
        } else {
            Run::applying(&candidate)
        };
        let step = |merge: &CommitId| RunStep::Apply {
            merge: merge.clone(),
        };
        self.try_choice_locally(step(&chosen.commit), &body)?;
        let verifier = self.verifier()?;
        let checkout = &verifier.checkout.clone();
        checkout.require_version(Version::FULL).await?;
        let definition = verifier.definition()?;
        let branch = branch.unwrap_or_else(|| format!("hive/run-{}", short_id(self.run.id)));
        ensure!(
            checkout
                .holds(&["check-ref-format", &format!("refs/heads/{branch}")])
                .await?,
            "{} cannot name a branch",
            one_line(&branch)
        );
        ensure!(
            !checkout.has_branch(&branch).await?,
            "the branch {branch} already exists; delete it, or name another with --branch"
        );
        let sandbox = Sandbox::prove(&definition, &self.session.workstation.home).await?;

        let scratch_repo = verifier.unpack(&chosen).await?;
        // Only now, since it may be the base, which unpacking fetches.
        let target = checkout.commit(onto).await?;
        let merge = Merge::prepare(
            checkout,
            &scratch_repo,
            &self.run,
            &candidate,
            &chosen,
            &target,
        )
        .await?;
        let must_pass = async |protected: &[String], what: &str| {
            let CheckOutput {
                outcome,
                output,
                edited,
            } = sandbox
                .try_commit(&scratch_repo.git, &merge.commit, &target, protected)
                .await?;
            let output = fence::around(&output, "printed by the check", "");
            ensure!(
                outcome == CheckOutcome::Passed,
                "the check {outcome} on {what}, so nothing was changed:\n{output}"
            );
            Ok(edited)
        };
        let protected_edits = must_pass(&verifier.protected(&definition), "the merge").await?;
        if !protected_edits.is_empty() {
            must_pass(
                &[],
                "the merge with the candidate's edits to protected paths",
            )
            .await?;
        }
        if !is_winner {
            self.allow_choices().await?;
        }
        let published = merge.publish(&self.run, &self.journal, &branch).await;
        published.with_context(|| {
            format!("cannot create the branch {branch}; name another with --branch")
        })?;

        let commit = merge.commit;
        let recorded = self.step(step(&commit), body).await;
        recorded.with_context(|| {
            format!("the branch {branch} is ready, but telling the vault failed")
        })?;
        Ok(Applied {
            candidate,
            branch,
            commit,
            journal: journal_ref(&self.run),
            protected_edits,
        })
    }
}
