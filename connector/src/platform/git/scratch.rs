//! A disposable bare repository that reads the objects of the user's, and writes none there.

use std::fs;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::Git;

/// Outranks every `.gitattributes`, so that files keep their bytes and no diff is hidden.
const ATTRIBUTES: &str = "* -text -ident -filter -working-tree-encoding !eol !diff !merge\n";
const ALTERNATES: &str = "objects/info/alternates";

pub struct Scratch {
    pub git: Git,
    _folder: TempDir,
}

impl Scratch {
    pub async fn borrowing(checkout: &Git) -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("hive-run-")
            .tempdir()
            .context("cannot make a temporary folder")?;
        let git = Git::disposable(folder.path());
        let format = checkout
            .text(&["rev-parse", "--show-object-format"])
            .await?;
        let format = format!("--object-format={format}");
        git.text(&["init", "--quiet", "--bare", "--template=", &format])
            .await?;
        fs::create_dir_all(folder.path().join("info"))?;
        fs::write(folder.path().join("info/attributes"), ATTRIBUTES)?;
        git.borrow_history(checkout).await?;
        Ok(Self {
            git,
            _folder: folder,
        })
    }
}

impl Git {
    /// Lets a scratch repository read the user's whole history.
    pub async fn borrow_history(&self, checkout: &Git) -> Result<()> {
        let objects = checkout.path_of("objects").await?;
        fs::write(
            self.folder.join(ALTERNATES),
            objects.as_os_str().as_encoded_bytes(),
        )?;
        let theirs = checkout.path_of("shallow").await?;
        let ours = self.folder.join("shallow");
        if theirs.exists() {
            fs::copy(theirs, ours)?;
        } else if ours.exists() {
            fs::remove_file(ours)?;
        }
        Ok(())
    }

    /// Copies what a scratch repository's refs reach, after which it can read nothing else.
    pub async fn stop_borrowing(&self) -> Result<()> {
        self.text(&[
            "repack",
            "-a",
            "-d",
            "-q",
            "-n",
            "--window=0",
            "--no-write-bitmap-index",
        ])
        .await?;
        Ok(fs::remove_file(self.folder.join(ALTERNATES))?)
    }
}
