//! Puts a handoff's work in a new worktree, on a new branch. The checkout that it is added to keeps
//! its files, its index and its branch.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use hive_protocol::{blob::Changes, handoff::Handoff, run::CommitId};
use uuid::Uuid;

use super::{
    changes::{UNPACKED_BYTES, touched_paths},
    status::Paths,
};
use crate::{
    home::WORKTREES_FOLDER,
    inbound,
    platform::{
        files::RealPath,
        git::{self, Git, Scratch, Version, fetch},
    },
    worker::session::Session,
};

const FOLDER_IN_PROJECT: &str = ".hive-worktrees";

/// A worktree for which the repository has everything.
pub struct NewWorktree {
    checkout: Git,
    branch: String,
    path: PathBuf,
    /// An earlier acceptance has added it to the repository.
    is_added: bool,
    head: CommitId,
    index: CommitId,
    working_files: CommitId,
    /// Written without git's conversions.
    exact_paths: Paths,
}

impl NewWorktree {
    /// `None` if the handoff has no changes, and no worktree is asked for.
    pub async fn prepare(
        session: &Session,
        handoff: &Handoff,
        changes: Option<&Changes>,
        path: Option<&Path>,
    ) -> Result<Option<Self>> {
        if changes.is_none() && path.is_none() {
            return Ok(None);
        }
        let root = session.scope.root.as_ref();
        let checkout = Git::checkout(
            root.context("the work goes into a worktree; run this in a linked checkout")?,
        );
        checkout.require_version(Version::FULL).await?;
        let (name, branch) = names(handoff.id);
        let added = find(&checkout, &branch).await?;
        let path = match (&added, path) {
            (Some(added), _) => added.clone(),
            (None, Some(path)) => std::path::absolute(path)?,
            (None, None) => usual_folder(session, checkout.folder())?.join(name),
        };
        let is_free = !path.exists() || fs::read_dir(&path).is_ok_and(|mut it| it.next().is_none());
        ensure!(
            is_free || added.is_some(),
            "{} is not empty; name a new folder with --worktree",
            path.display()
        );
        let (working_files, exact_paths) = match changes {
            Some(changes) => (
                changes.snapshot.clone(),
                unpack(session, &checkout, handoff, changes).await?,
            ),
            None => (fetch_named_commit(&checkout, handoff).await?, Paths::new()),
        };
        let below = async |steps| match changes {
            Some(_) => checkout.commit(&format!("{working_files}~{steps}")).await,
            None => Ok(working_files.clone()),
        };
        let (index, head) = (below(1).await?, below(2).await?);
        ensure!(
            added.is_some()
                || !checkout.has_branch(&branch).await?
                || checkout.commit(&branch).await? == head,
            "the branch {branch} has later work on this handoff; check it out with `git worktree \
             add PATH {branch}`, or delete it"
        );
        Ok(Some(Self {
            is_added: added.is_some(),
            checkout,
            branch,
            path,
            head,
            index,
            working_files,
            exact_paths,
        }))
    }

    /// One that was made whole before is left as it is.
    pub async fn create(self) -> Result<PathBuf> {
        if !self.is_added {
            let add = ["worktree", "add", "--no-checkout", "-B", &self.branch].map(AsRef::as_ref);
            let place = [self.path.as_os_str(), self.head.as_str().as_ref()];
            self.checkout
                .bytes(&[&add[..], &place].concat(), &[])
                .await?;
        }
        let worktree = Git::checkout(&self.path);
        // The index is written last, and so shows that the files are there.
        if !worktree.path_of("index").await?.exists() {
            self.write_files(&worktree).await?;
            worktree.text(&["read-tree", self.index.as_str()]).await?;
            worktree.holds(&["update-index", "-q", "--refresh"]).await?;
        }
        Ok(self.path.real_path()?)
    }

    async fn write_files(&self, worktree: &Git) -> Result<()> {
        let scratch = Scratch::borrowing(&self.checkout).await?;
        let exact = scratch.git.with_work_tree(&self.path);
        let converting = worktree.with_index(&scratch.git.folder().join("index"));
        exact
            .text(&["read-tree", self.working_files.as_str()])
            .await?;
        let listing = exact.bytes(&["ls-files", "-z"], &[]).await?;
        let (exact_paths, others): (Vec<_>, Vec<_>) =
            git::fields(&listing).partition(|path| self.exact_paths.contains(*path));
        for (git, paths) in [(converting, others), (exact, exact_paths)] {
            git.bytes(
                &["checkout-index", "--force", "-z", "--stdin"],
                &git::terminated(paths),
            )
            .await?;
        }
        Ok(())
    }
}

/// Those of a handoff's folder and its branch.
fn names(handoff: Uuid) -> (String, String) {
    let name = format!("handoff-{}", &handoff.to_string()[..8]);
    (name.clone(), format!("hive/{name}"))
}

/// An agent's host lets it write only inside its project, so its worktrees go there, ignored by git.
fn usual_folder(session: &Session, root: &Path) -> Result<PathBuf> {
    if session.worker.via.is_command_line() {
        return session.workstation.home.subfolder(WORKTREES_FOLDER);
    }
    let folder = root.join(FOLDER_IN_PROJECT);
    fs::create_dir_all(&folder)?;
    ensure!(
        folder.real_path()? == folder,
        "{} is a link; name a folder with --worktree",
        folder.display()
    );
    if let Ok(mut rules) = fs::File::create_new(folder.join(".gitignore")) {
        rules.write_all(b"*\n")?;
    }
    Ok(folder)
}

/// The one that accepting this handoff has made.
pub async fn of_handoff(root: &Path, handoff: Uuid) -> Result<Option<PathBuf>> {
    find(&Git::checkout(root), &names(handoff).1).await
}

/// The worktree that has `branch`, unless its folder has been deleted.
async fn find(checkout: &Git, branch: &str) -> Result<Option<PathBuf>> {
    let mut worktrees = checkout.worktrees().await?.into_iter();
    match worktrees.find(|(_, it)| it.as_deref() == Some(branch)) {
        Some((deleted, _)) if !deleted.is_dir() => {
            checkout
                .bytes(
                    &["worktree".as_ref(), "remove".as_ref(), deleted.as_os_str()],
                    &[],
                )
                .await?;
            Ok(None)
        }
        found => Ok(found.map(|(path, _)| path)),
    }
}

async fn fetch_named_commit(checkout: &Git, handoff: &Handoff) -> Result<CommitId> {
    let commit = handoff.commit.as_ref().and_then(|it| it.parse().ok());
    let commit =
        commit.context("the offer names no commit to check out; accept it without --worktree")?;
    fetch_pushed(checkout, &commit).await?;
    Ok(commit)
}

async fn fetch_pushed(checkout: &Git, commit: &CommitId) -> Result<()> {
    fetch::commit(checkout, commit).await.with_context(|| {
        format!(
            "this checkout lacks the commit {} and could not fetch it; have the sender push it, or \
             `git fetch` it by hand",
            commit.short()
        )
    })?;
    fetch::files(checkout, commit).await
}

/// Brings the pack's objects into the repository, and returns the paths that differ from the sender's
/// `HEAD`.
async fn unpack(
    session: &Session,
    checkout: &Git,
    handoff: &Handoff,
    changes: &Changes,
) -> Result<Paths> {
    let Changes {
        snapshot,
        bases,
        blob,
    } = changes;
    let pack =
        inbound::files::fetch(&session.workstation, &session.scope.vault, handoff.id, blob).await?;
    for base in bases {
        fetch_pushed(checkout, base).await?;
    }
    let take_in = async |git: &Git| {
        let pack = tokio::fs::File::open(&pack).await?;
        git.stream(
            &["index-pack", "--stdin", "--fix-thin", "--strict"],
            pack,
            tokio::io::sink(),
        )
        .await
    };
    // It is a stranger's pack, and so is tried where it can do no harm.
    let scratch = Scratch::borrowing(checkout).await?;
    let tried = async {
        take_in(&scratch.git).await?;
        scratch.git.text(&["read-tree", snapshot.as_str()]).await?;
        let touched = touched_paths(&scratch.git, snapshot, bases).await?;
        let sizes = scratch.git.sizes(snapshot).await?;
        let total: u64 = touched.iter().filter_map(|path| sizes.get(path)).sum();
        ensure!(
            total <= UNPACKED_BYTES,
            "their files come to over {UNPACKED_BYTES} bytes"
        );
        let head = scratch.git.commit(&format!("{snapshot}~2")).await?;
        touched_paths(&scratch.git, snapshot, &[head]).await
    };
    let uncommitted = tried
        .await
        .context("its changes cannot be used, so decline it")?;
    take_in(checkout).await?;
    Ok(uncommitted)
}
