//! Fetches a candidate into a scratch repository, measures it and runs the check on it.

use anyhow::{Result, anyhow};
use hive_protocol::run::{
    CheckOutcome, CheckReport, DiffSize, PATH_BYTES, PROTECTED_PATHS, Run, Submission,
};

use super::{
    bundles, changes,
    definitions::{Definition, Definitions},
    obstacle,
    sandbox::{CheckOutput, Sandbox},
    scratch_repo::ScratchRepo,
};
use crate::{
    home::vault_id::VaultId,
    inbound::fence,
    outbound::screening,
    platform::git::{Git, Version},
    workstation::Workstation,
};

pub struct Verifier<'a> {
    pub workstation: &'a Workstation,
    pub vault: &'a VaultId,
    /// Supplies the base. Its refs and files are left alone.
    pub checkout: Git,
    pub run: &'a Run,
}

pub fn unusable_bundle() -> CheckReport {
    CheckReport {
        outcome: CheckOutcome::BadBundle,
        diff: DiffSize::default(),
        protected_edits: Vec::new(),
    }
}

impl Verifier<'_> {
    /// The inner error is the bundle's fault, and the outer one is not.
    async fn try_unpack(&self, submission: &Submission) -> Result<Result<ScratchRepo>> {
        self.checkout.require_version(Version::CHECKING).await?;
        obstacle::require_base(self.workstation, self.vault, self.run, &self.checkout).await?;
        let scratch_repo = ScratchRepo::at_base(&self.checkout, &self.run.terms.base).await?;
        let bundle = bundles::download(
            self.workstation,
            self.vault,
            self.run.id,
            &submission.bundle,
        )
        .await?;
        Ok(scratch_repo
            .unpack(&bundle, &submission.commit)
            .await
            .map(|()| scratch_repo))
    }

    pub async fn unpack(&self, submission: &Submission) -> Result<ScratchRepo> {
        let origin = format!("about the bundle from {}", submission.by);
        let unusable = |fault| {
            anyhow!(
                "the bundle is unusable:\n{}",
                fence::around(&format!("{fault:#}"), &origin, "")
            )
        };
        self.try_unpack(submission).await?.map_err(unusable)
    }

    pub fn definition(&self) -> Result<Definition> {
        Definitions::load(&self.workstation.home)?
            .get(self.vault, &self.run.terms.check)
            .cloned()
    }

    pub fn protected(&self, definition: &Definition) -> Vec<String> {
        [&self.run.terms.protect[..], &definition.protect].concat()
    }

    /// The report and the output, ready to leave this machine.
    pub async fn run_check(&self, submission: &Submission) -> Result<(CheckReport, String)> {
        let definition = self.definition()?;
        let sandbox = Sandbox::prove(&definition, &self.workstation.home).await?;
        let scratch_repo = match self.try_unpack(submission).await? {
            Ok(scratch_repo) => scratch_repo,
            Err(fault) => return Ok((unusable_bundle(), screened(&format!("{fault:#}")))),
        };
        let git = &scratch_repo.git;
        let base = &scratch_repo.base;
        let commit = &submission.commit;
        let diff = changes::measure(git, base, commit).await?;
        let CheckOutput {
            outcome,
            output,
            edited,
        } = sandbox
            .try_commit(git, commit, base, &self.protected(&definition))
            .await?;
        let listed = edited
            .iter()
            .take(PROTECTED_PATHS)
            .map(|path| screened(&path[..path.floor_char_boundary(PATH_BYTES)]));
        Ok((
            CheckReport {
                outcome,
                diff,
                protected_edits: listed.collect(),
            },
            screened(&output),
        ))
    }
}

/// Otherwise screening would hold back the whole result, and a candidate could avoid a failure that
/// way.
fn screened(text: &str) -> String {
    screening::credential_in(text.as_bytes()).map_or_else(
        || text.into(),
        |credential| format!("(withheld: it holds what looks like {credential})"),
    )
}
