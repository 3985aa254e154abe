//! A reviewer's and a verifier's steps.

use anyhow::{Result, ensure};
use hive_protocol::{
    address::Author,
    run::{CheckReport, CommitId, Decision, Duty, Review, RunStep, Submission},
};
use serde::Serialize;

use super::{changes, participant::Participant, verifier::unusable_bundle};

#[derive(Serialize)]
pub struct Checked {
    pub commit: CommitId,
    pub by: Author,
    #[serde(flatten)]
    pub report: CheckReport,
    pub output: String,
}

impl Participant<'_> {
    pub async fn diff(&self, commit: &str) -> Result<(Submission, String)> {
        let (_, submission) = self.submission(commit, Duty::Review)?;
        let scratch_repo = self.verifier()?.unpack(&submission).await?;
        let patch =
            changes::describe(&scratch_repo.git, &scratch_repo.base, &submission.commit).await?;
        Ok((submission, patch))
    }

    pub async fn review(&mut self, commit: &str, decision: Decision, comment: &str) -> Result<()> {
        let (candidate, Submission { commit, .. }) = self.submission(commit, Duty::Review)?;
        self.step(
            RunStep::Review {
                candidate,
                commit,
                decision,
            },
            comment,
        )
        .await
    }

    /// Approves the commit, and prefers it to the other candidates.
    pub async fn prefer(&mut self, commit: &str, comment: &str) -> Result<()> {
        let (candidate, submission) = self.submission(commit, Duty::Review)?;
        let step = RunStep::Review {
            candidate,
            commit: submission.commit,
            decision: Decision::Approve,
        };
        let body = Review::preferring(comment);
        self.try_choice_locally(step.clone(), &body)?;
        self.allow_choices().await?;
        self.step(step, body).await
    }

    /// Checks one commit, or else all that are due from this machine.
    pub async fn check(&mut self, commit: Option<&str>) -> Result<Vec<Checked>> {
        let due = self
            .run
            .turns
            .iter()
            .filter(|turn| turn.duty == Duty::Check && self.is_among(&turn.to));
        let commits: Vec<String> = commit.map_or_else(
            || due.map(|turn| turn.commit.to_string()).collect(),
            |commit| vec![commit.into()],
        );
        ensure!(
            !commits.is_empty(),
            "no check is due from this machine; name a commit to check it again"
        );
        let mut checks = Vec::new();
        for digits in commits {
            let (candidate, submission) = self.submission(&digits, Duty::Check)?;
            let step = |report| RunStep::Check {
                candidate: candidate.clone(),
                commit: submission.commit.clone(),
                report,
            };
            self.try_step_locally(step(unusable_bundle()))?;
            let (report, output) = self.verifier()?.run_check(&submission).await?;
            self.step(step(report.clone()), &output).await?;
            checks.push(Checked {
                commit: submission.commit,
                by: self.session.author(),
                report,
                output,
            });
        }
        Ok(checks)
    }
}
