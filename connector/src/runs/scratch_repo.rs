//! A disposable repository. Bundles are made and unpacked here, never in the user's.

use std::fs;

use anyhow::{Context, Result, ensure};
use hive_protocol::run::{BUNDLE_BYTES, CommitId};
use tempfile::TempDir;

use super::{changes, fetch};
use crate::platform::git::Git;

/// How much larger than the base a candidate's files may be.
const GROWTH_BYTES: u64 = 128 * 1024 * 1024;
/// Outranks every `.gitattributes`, with which a candidate could hide its diff or re-encode a
/// protected file.
const ATTRIBUTES: &str = "* -text -ident -filter -working-tree-encoding !eol !diff !merge\n";
const ALTERNATES: &str = "objects/info/alternates";

pub struct ScratchRepo {
    pub git: Git,
    pub base: CommitId,
    _folder: TempDir,
}

impl ScratchRepo {
    /// Holds a copy of the base and nothing else, so a bundle cannot refer to the user's other
    /// work. The checkout must hold the base with all its files.
    pub async fn at_base(checkout: &Git, base: &CommitId) -> Result<Self> {
        let scratch_repo = Self::borrowing(checkout, base).await?;
        scratch_repo
            .git
            .text(&[
                "repack",
                "-a",
                "-d",
                "-q",
                "-n",
                "--window=0",
                "--no-write-bitmap-index",
            ])
            .await?;
        fs::remove_file(scratch_repo.git.folder().join(ALTERNATES))?;
        Ok(scratch_repo)
    }

    async fn borrowing(checkout: &Git, base: &CommitId) -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("hive-run-")
            .tempdir()
            .context("cannot make a temporary folder")?;
        let git = Git::disposable(folder.path());
        let format = format!(
            "--object-format={}",
            checkout
                .text(&["rev-parse", "--show-object-format"])
                .await?
        );
        git.text(&["init", "--quiet", "--bare", "--template=", &format])
            .await?;
        fs::create_dir_all(folder.path().join("info"))?;
        fs::write(folder.path().join("info/attributes"), ATTRIBUTES)?;
        let scratch_repo = Self {
            git,
            base: base.clone(),
            _folder: folder,
        };
        scratch_repo.borrow_history(checkout).await?;
        fs::write(
            scratch_repo.git.folder().join("shallow"),
            format!("{base}\n"),
        )?;
        scratch_repo
            .git
            .text(&["update-ref", "refs/heads/base", base.as_str()])
            .await?;
        Ok(scratch_repo)
    }

    /// Lets it read the user's whole history, for a merge.
    pub async fn borrow_history(&self, checkout: &Git) -> Result<()> {
        fs::write(
            self.git.folder().join(ALTERNATES),
            checkout
                .path_of("objects")
                .await?
                .as_os_str()
                .as_encoded_bytes(),
        )?;
        let theirs = checkout.path_of("shallow").await?;
        let ours = self.git.folder().join("shallow");
        if theirs.exists() {
            fs::copy(theirs, ours)?;
        } else if ours.exists() {
            fs::remove_file(ours)?;
        }
        Ok(())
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
            anyhow::Ok(
                changes::sizes(&self.git, commit)
                    .await?
                    .values()
                    .sum::<u64>(),
            )
        };
        ensure!(
            total(commit).await? <= total(&self.base).await? + GROWTH_BYTES,
            "it adds over {GROWTH_BYTES} bytes of files"
        );
        Ok(())
    }
}
