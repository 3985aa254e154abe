//! A disposable repository. Bundles are made and unpacked here, never in the user's.

use std::fs;

use anyhow::{Context, Result, ensure};
use hive_protocol::run::{BUNDLE_BYTES, CommitId};

use crate::platform::git::{Git, Scratch, fetch};

/// How much larger than the base a candidate's files may be.
const GROWTH_BYTES: u64 = 128 * 1024 * 1024;

pub struct ScratchRepo {
    pub git: Git,
    pub base: CommitId,
    _scratch: Scratch,
}

impl ScratchRepo {
    /// Holds a copy of the base and nothing else, so a bundle cannot refer to the user's other
    /// work. The checkout must hold the base with all its files.
    pub async fn at_base(checkout: &Git, base: &CommitId) -> Result<Self> {
        let scratch_repo = Self::borrowing(checkout, base).await?;
        scratch_repo.git.stop_borrowing().await?;
        Ok(scratch_repo)
    }

    async fn borrowing(checkout: &Git, base: &CommitId) -> Result<Self> {
        let scratch = Scratch::borrowing(checkout).await?;
        let git = scratch.git.clone();
        fs::write(git.folder().join("shallow"), format!("{base}\n"))?;
        git.text(&["update-ref", "refs/heads/base", base.as_str()])
            .await?;
        Ok(Self {
            git,
            base: base.clone(),
            _scratch: scratch,
        })
    }

    /// A bundle of the commits from `base` to `commit`.
    pub async fn pack(checkout: &Git, base: &CommitId, commit: &CommitId) -> Result<Vec<u8>> {
        ensure!(
            commit != base,
            "nothing is committed on top of the base; commit your change first"
        );
        let listed = checkout
            .text(&["rev-list", "--boundary", &format!("{base}..{commit}")])
            .await?;
        ensure!(
            listed
                .lines()
                .filter_map(|line| line.strip_prefix('-'))
                .eq([base.as_str()]),
            "{} does not build on the run's base alone; `git rebase {}` first",
            commit.short(),
            base.short()
        );
        fetch::files_since(checkout, base, commit).await?;
        let packer = Self::borrowing(checkout, base).await?;
        packer
            .git
            .text(&["update-ref", "refs/heads/candidate", commit.as_str()])
            .await?;
        let bundle = packer
            .git
            .bytes(
                &["bundle", "create", "--quiet", "-", "base..candidate"],
                &[],
            )
            .await?;
        ensure!(
            bundle.len() <= BUNDLE_BYTES,
            "the bundle is {} bytes and the limit is {BUNDLE_BYTES}; take large files out of \
             every commit since the base",
            bundle.len()
        );
        Ok(bundle)
    }

    /// Takes in a bundle's objects, and none of its refs or tags.
    ///
    /// `git bundle verify` reads only the header, and before git 2.46 a fetch from a bundle checks
    /// no objects. So the pack goes straight to `index-pack --strict`.
    pub async fn unpack(&self, bundle: &[u8], commit: &CommitId) -> Result<()> {
        let header_bytes = bundle
            .windows(2)
            .position(|pair| pair == b"\n\n")
            .context("it is not a git bundle")?;
        self.git
            .bytes(
                &["index-pack", "--stdin", "--fix-thin", "--strict"],
                &bundle[header_bytes + 2..],
            )
            .await?;
        ensure!(
            self.git
                .text(&["cat-file", "-t", commit.as_str()])
                .await
                .is_ok_and(|kind| kind == "commit"),
            "it does not hold the commit {}",
            commit.short()
        );
        ensure!(
            self.git.descends(commit, &self.base).await?,
            "its commit does not build on the run's base"
        );
        let total = async |commit: &CommitId| {
            anyhow::Ok(self.git.sizes(commit).await?.values().sum::<u64>())
        };
        ensure!(
            total(commit).await? <= total(&self.base).await? + GROWTH_BYTES,
            "it adds over {GROWTH_BYTES} bytes of files"
        );
        Ok(())
    }
}
