//! Merges a candidate in a scratch repository. The user's repository changes once, at the end, or not
//! at all.

use std::ffi::OsStr;

use anyhow::{Context, Result, bail, ensure};
use hive_protocol::{
    address::Address,
    run::{CommitId, Journal, Run, Submission},
    terminal::one_line,
};

use super::{base, scratch_repo::ScratchRepo, short_id};
use crate::platform::{
    git::{Git, fetch, fields},
    runner::Ending,
};

pub struct Merge<'a> {
    pub commit: CommitId,
    target: CommitId,
    /// The trailer that says which candidate it merges.
    candidate_trailer: String,
    checkout: &'a Git,
    scratch: &'a Git,
}

impl<'a> Merge<'a> {
    /// `scratch_repo` holds the candidate, unpacked.
    pub async fn prepare(
        checkout: &'a Git,
        scratch_repo: &'a ScratchRepo,
        run: &Run,
        candidate: &Address,
        submission: &Submission,
        target: &CommitId,
    ) -> Result<Self> {
        let scratch = &scratch_repo.git;
        base::fetch_history(checkout, &run.terms.base, target).await?;
        scratch_repo.git.borrow_history(checkout).await?;
        ensure!(
            scratch.descends(target, &run.terms.base).await?,
            "the target does not contain the run's base, {}; pull, or name another with --onto",
            run.terms.base.short()
        );
        ensure!(
            !scratch.descends(target, &submission.commit).await?,
            "the target already contains the candidate; apply it from another checkout than the \
             candidate's, or name a target with --onto"
        );
        fetch::files(checkout, target).await?;
        let arguments = [
            "merge-tree",
            "--write-tree",
            "-z",
            "--name-only",
            "--no-messages",
            target.as_str(),
            submission.commit.as_str(),
        ];
        let merged = scratch.attempt(&arguments, &[]).await?;
        let names: Vec<_> = fields(&merged.stdout)
            .map(|field| one_line(&String::from_utf8_lossy(field)))
            .collect();
        let tree = match (merged.ending, names.split_first()) {
            (Ending::Exited(Some(0)), Some((tree, _))) => tree,
            (Ending::Exited(Some(1)), Some((_, paths))) => bail!(
                "the candidate conflicts with the target in {}. Nothing was changed; apply it with \
                 `--onto {}` and merge that branch yourself",
                paths.join(", "),
                run.terms.base.short()
            ),
            _ => bail!("git merge-tree failed: {}", merged.complaint()),
        };
        let commit = commit(
            checkout,
            scratch,
            tree,
            &[target, &submission.commit],
            &message(run, candidate, submission),
        )
        .await?;
        Ok(Self {
            commit,
            target: target.clone(),
            candidate_trailer: candidate_trailer(submission),
            checkout,
            scratch,
        })
    }

    /// Creates the branch and the journal's ref together.
    pub async fn publish(&self, run: &Run, journal: &Journal, branch: &str) -> Result<()> {
        let blob = self
            .scratch
            .feed(
                &["hash-object", "-w", "--stdin"],
                &serde_json::to_vec_pretty(journal)?,
            )
            .await?;
        let tree = self
            .scratch
            .feed(
                &["mktree"],
                format!("100644 blob {blob}\tjournal.json\n").as_bytes(),
            )
            .await?;
        let record = commit(
            self.checkout,
            self.scratch,
            &tree,
            &[],
            &format!("Journal of run {}\n\n{}\n", run.id, self.candidate_trailer),
        )
        .await?;
        self.scratch
            .text(&["update-ref", "refs/heads/merge", self.commit.as_str()])
            .await?;
        self.scratch
            .text(&["update-ref", "refs/heads/journal", record.as_str()])
            .await?;

        let refs = [
            format!("refs/heads/merge:refs/heads/{branch}"),
            format!("+refs/heads/journal:{}", journal_ref(run)),
        ];
        let fetch = [
            "fetch",
            "--quiet",
            "--atomic",
            "--no-tags",
            "--no-prune",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            // No ref need lead to the target, and a partial clone could not send its history.
            &format!("--negotiation-tip={}", self.target),
        ];
        let source = self.scratch.folder().as_os_str();
        let arguments: Vec<_> = fetch
            .iter()
            .map(OsStr::new)
            .chain([source])
            .chain(refs.iter().map(OsStr::new))
            .collect();
        self.checkout.bytes(&arguments, &[]).await.map(drop)
    }
}

pub fn journal_ref(run: &Run) -> String {
    format!("refs/hive/runs/{}", run.id)
}

/// Writes a commit in `scratch`, under the identity that the user has in `checkout`.
async fn commit(
    checkout: &Git,
    scratch: &Git,
    tree: &str,
    parents: &[&CommitId],
    message: &str,
) -> Result<CommitId> {
    let identity = checkout
        .text(&["var", "GIT_COMMITTER_IDENT"])
        .await
        .context("set git's user.name and user.email")?;
    let parents: String = parents
        .iter()
        .map(|parent| format!("parent {parent}\n"))
        .collect();
    let object =
        format!("tree {tree}\n{parents}author {identity}\ncommitter {identity}\n\n{message}");
    Ok(scratch
        .feed(
            &["hash-object", "-w", "-t", "commit", "--stdin"],
            object.as_bytes(),
        )
        .await?
        .parse()?)
}

fn candidate_trailer(submission: &Submission) -> String {
    format!("Hive-Candidate: {} by {}", submission.commit, submission.by)
}

fn message(run: &Run, candidate: &Address, submission: &Submission) -> String {
    let mut lines = vec![
        format!("Apply run {}: {}", short_id(run.id), run.summary().title),
        String::new(),
    ];
    if run.winner().is_none_or(|(winner, _)| winner != candidate) {
        lines.push(format!(
            "This applies {candidate}, which did not win. The verdict was:"
        ));
    }
    lines.extend(
        run.verdict
            .iter()
            .flat_map(|verdict| &verdict.placings)
            .map(|it| format!("{}: {}.", it.candidate, it.reason)),
    );
    lines.extend([
        String::new(),
        format!("Hive-Run: {}", run.id),
        candidate_trailer(submission),
    ]);
    lines.extend(submission.counted_reviews().map(|it| {
        format!(
            "Hive-Review: {} {} ({})",
            it.by,
            it.judgement(&run.terms),
            it.id
        )
    }));
    let name = &run.terms.check;
    lines.extend(submission.counted_checks().map(|it| {
        format!(
            "Hive-Check: {name} {} on {} ({})",
            it.report.outcome, it.by.machine, it.id
        )
    }));
    lines.push(format!("Hive-Journal: {}", journal_ref(run)));
    lines.iter().map(|line| one_line(line) + "\n").collect()
}
