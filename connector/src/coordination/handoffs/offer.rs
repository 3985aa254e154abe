//! Offers work, with the leases, files, changes and task that go with it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hive_protocol::{
    address::Address,
    blob::Files,
    capability,
    entry::{NewEntry, entry_id},
    handoff::{DEFAULT_DEADLINE_SECONDS, HandoffStep, LeftBehind, Offer},
    lease::Resource,
    names::{Key, Kind},
    task::{AsTask, Task, TaskState},
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Outcome, changes, find, worktree};
use crate::{
    coordination::{
        leases,
        tasks::{self, Ending},
    },
    outbound::{self, attachments, readers},
    platform::{checkout::Checkout, git::Git},
    radar,
    relay::LONG_TIMEOUT,
    store::{Db, outbox, uploads, workers},
    worker::session::Session,
};

pub struct NewOffer {
    pub to: Address,
    pub summary: String,
    /// The branch and commit default to the checkout's.
    pub terms: Offer,
    pub key: Option<Key>,
    pub attachments: Vec<PathBuf>,
    pub with_changes: bool,
    pub task: TaskChoice,
    /// Where the work is, if not in the usual place.
    pub worktree: Option<PathBuf>,
}

/// Which of the sender's tasks the handoff continues.
#[derive(Clone, Copy)]
pub enum TaskChoice {
    /// Its only one, if the changes go too: it could not finish that without them.
    Usual,
    Named(Uuid),
    None,
}

#[derive(Serialize, Deserialize)]
struct Data {
    #[serde(flatten)]
    step: HandoffStep,
    #[serde(flatten)]
    as_task: AsTask,
    #[serde(flatten)]
    files: Files,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    left_behind: Option<LeftBehind>,
}

pub async fn offer(session: &Session, new: NewOffer) -> Result<Outcome> {
    let workstation = &session.workstation;
    let vault = &session.scope.vault;
    let key = new
        .key
        .clone()
        .unwrap_or_else(|| session.message(String::new()).key);
    let id = entry_id(
        vault.name(),
        workstation.credentials(vault)?.machine_id,
        &session.worker.id,
        &key,
    );
    let task = continued_task(session, &new, id).await?;
    let root = place_of_work(session, new.worktree, task.as_ref()).await?;
    let terms = complete_terms(session, new.terms, task.as_ref(), root.as_deref()).await?;
    let (to, warning) = addressee(session, new.to)?;
    if new.with_changes || !new.attachments.is_empty() {
        workstation
            .routes(vault)?
            .require(capability::BLOBS)
            .await?;
    }
    let mut files = attachments::keep_all(&workstation.home, &new.attachments)?;
    // The files on disk may have changed since the same offer was made under this key.
    let earlier = workstation.store.read(|db| outbox::find(db, id))?;
    let left_behind;
    (files.changes, left_behind) = match (
        earlier.and_then(|it| it.entry.data_as::<Data>().ok()),
        &root,
    ) {
        (Some(earlier), _) if earlier.files.changes.is_some() == new.with_changes => {
            (earlier.files.changes, earlier.left_behind)
        }
        (_, root) if new.with_changes => {
            let root = root
                .as_ref()
                .context("not sent: changes come from a linked checkout; run this in one")?;
            let (changes, left_behind) = changes::pack(&workstation.home, root)
                .await
                .context("not sent")?;
            (Some(changes), left_behind)
        }
        (_, Some(root)) => (
            None,
            changes::only_here(root, terms.commit.as_deref())
                .await
                .unwrap_or(None),
        ),
        (_, None) => (None, None),
    };
    // An offer that can no longer be accepted is not worth delivering.
    let ttl_seconds = Some(terms.deadline_seconds.unwrap_or(DEFAULT_DEADLINE_SECONDS));
    let data = Data {
        step: HandoffStep::Offer(terms),
        as_task: AsTask {
            continues: task.map(|task| task.current_attempt()),
            attempt: None,
        },
        files,
        left_behind,
    };
    let entry = session.record(Kind::HANDOFF, &data, new.summary)?;
    let id = session
        .submit(NewEntry {
            to: Some(to),
            ttl_seconds,
            key,
            ..entry
        })
        .await?
        .id;
    let warnings = [
        warning,
        left_behind.map(|left| left_behind_warning(left, new.with_changes, id)),
        await_files(session, id).await?,
    ];
    let warning = warnings
        .into_iter()
        .flatten()
        .reduce(|all, next| all + "\n" + &next);
    let worktree = root.filter(|_| new.with_changes);
    if let Some(root) = &worktree {
        // At worst the two ends of the handoff are warned of each other.
        radar::watched::set_aside(workstation, root).await.ok();
    }
    Ok(Outcome {
        worktree,
        left_behind,
        warning,
        ..find(session, id).await?
    })
}

fn left_behind_warning(left: LeftBehind, with_changes: bool, id: Uuid) -> String {
    let next_step = match with_changes {
        true => "Commit and push the work inside each.".into(),
        false => format!(
            "To send that too, run `hive handoff cancel {id}` and offer again with --with-changes."
        ),
    };
    format!("Left on this machine: {left}. {next_step}")
}

/// A bare name means a worker on this machine. Also returns a warning if there is none.
fn addressee(session: &Session, to: Address) -> Result<(Address, Option<String>)> {
    let Address::LocalWorker(name) = &to else {
        return Ok((to, None));
    };
    let vault = &session.scope.vault;
    let is_here = |db: &Db| {
        let everyone = workers::all(db, vault)?;
        let has_role = |role: &Option<_>| *role == name.as_str().parse().ok() && role.is_some();
        anyhow::Ok(
            everyone
                .iter()
                .any(|it| it.id == *name || has_role(&it.role)),
        )
    };
    let warning = session.workstation.store.read(|db| {
        let advice = readers::advice_on_bare_name(db, vault, name)?;
        Ok((!is_here(db)?).then(|| {
            format!(
                "This machine has no worker named {name} yet, so the offer waits for one. {advice}"
            )
        }))
    })?;
    Ok((
        Address::Named(session.author().machine, name.clone()),
        warning,
    ))
}

async fn continued_task(session: &Session, new: &NewOffer, handoff: Uuid) -> Result<Option<Task>> {
    let named = match new.task {
        TaskChoice::Named(id) => Some(id),
        TaskChoice::Usual if new.with_changes => None,
        TaskChoice::Usual | TaskChoice::None => return Ok(None),
    };
    let mut own = tasks::own(session).await?;
    own.retain(|task| task.state == TaskState::Taken || task.handed_off_in == Some(handoff));
    if let Some(id) = named {
        own.retain(|task| task.id == id);
        ensure!(
            !own.is_empty(),
            "not sent: {} does not have task {id}; `hive task list` shows who has",
            session.author()
        );
    }
    ensure!(
        own.len() < 2,
        "not sent: you have {} tasks; name the one that goes with the changes with --task ID, or \
         keep them all with --keep-task",
        own.len()
    );
    Ok(own.pop())
}

/// Work that came as a handoff is in that handoff's worktree, though the agent's session is not.
async fn place_of_work(
    session: &Session,
    named: Option<PathBuf>,
    task: Option<&Task>,
) -> Result<Option<PathBuf>> {
    if let Some(folder) = named {
        let linked = session
            .workstation
            .linked(&folder)
            .filter(|it| it.vault == session.scope.vault);
        let linked = linked.with_context(|| {
            format!(
                "not sent: {} is not a worktree of this vault's project",
                folder.display()
            )
        })?;
        return Ok(linked.root);
    }
    let own = match session
        .scope
        .root
        .as_ref()
        .zip(task.filter(|it| it.handoff.is_some()))
    {
        Some((root, handoff)) => worktree::of_handoff(root, handoff.id).await?,
        None => None,
    };
    Ok(own.or_else(|| session.scope.root.clone()))
}

async fn complete_terms(
    session: &Session,
    mut terms: Offer,
    task: Option<&Task>,
    root: Option<&Path>,
) -> Result<Offer> {
    let me = session.author();
    // Asked even with no leases to check, so that nothing is queued while the relay is away.
    let leases = leases::list(&session.workstation, &session.scope.vault)
        .await?
        .leases;
    let is_held = |path: &Resource| {
        leases
            .iter()
            .any(|it| it.resource.is_same(path) && it.holder() == me)
    };
    if let Some(missing) = terms.leases.iter().find(|path| !is_held(path)) {
        bail!(
            "{me} holds no lease on {missing}, so it cannot hand that over; `hive lease list` shows the leases"
        );
    }
    for path in task.iter().flat_map(|task| &task.paths) {
        if is_held(path) && !terms.leases.iter().any(|named| named.is_same(path)) {
            terms.leases.push(path.clone());
        }
    }
    if let Some(root) = root {
        if terms.commit.is_none() {
            let commit = Git::checkout(root)
                .commit(terms.branch.as_deref().unwrap_or("HEAD"))
                .await;
            terms.commit = commit.ok().map(|commit| commit.to_string());
        }
        terms.branch = terms
            .branch
            .or_else(|| Checkout::containing(root)?.branch());
    }
    Ok(terms)
}

/// Its sender may be about to go, so it is told if the relay does not have the files yet. An offer
/// whose files are refused is withdrawn.
async fn await_files(session: &Session, id: Uuid) -> Result<Option<String>> {
    let workstation = &session.workstation;
    let vaults = std::slice::from_ref(&session.scope.vault);
    let is_sent = |db: &Db| Ok(!uploads::is_due(db, id)?);
    if !outbound::push_until(workstation, vaults, 2 * LONG_TIMEOUT, is_sent).await? {
        return Ok(Some("Its files are still on their way. Keep this machine online until `hive flush` succeeds.".into()));
    }
    let row = workstation.store.read(|db| outbox::find(db, id))?;
    if let Some(failure) = row
        .filter(|row| !Files::of(&row.entry).is_empty())
        .and_then(|row| row.failure)
    {
        tasks::end(
            session,
            id,
            Ending::Cancel,
            "Cancelled: its files could not be stored.",
        )
        .await?;
        bail!("the offer is withdrawn: {failure}");
    }
    Ok(None)
}
