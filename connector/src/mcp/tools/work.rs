//! The tools for tasks and handoffs.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hive_protocol::{
    address::Address,
    entry::Priority,
    handoff::Offer,
    names::{Key, Role},
    task::NewTask,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, needed, paths, table, wait, with_warning};
use crate::{
    coordination::{
        handoffs::{self, NewOffer, TaskChoice},
        leases,
        tasks::{self, Addition, Ending},
    },
    history,
    worker::session::Session,
};

const LISTED_TASKS: u32 = 40;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    action: TaskAction,
    id: Option<String>,
    text: Option<String>,
    #[schemars(with = "Option<String>")]
    role: Option<Role>,
    #[serde(default)]
    paths: Vec<String>,
    #[serde(default)]
    after: Vec<String>,
    #[serde(default)]
    wait_seconds: u64,
    #[schemars(with = "Option<String>", extend("enum" = ["low", "normal", "high", "critical"]))]
    priority: Option<Priority>,
    #[serde(default)]
    #[schemars(skip)]
    attach: Vec<PathBuf>,
    #[schemars(skip)]
    key: Option<Key>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum TaskAction {
    Add,
    Next,
    Done,
    Release,
    Cancel,
    List,
}

impl Tool for Task {
    const NAME: &str = "task";
    const DESCRIPTION: &str = "The shared work queue. next gives you a task and leases its paths; end it with done or release. after: ids of tasks to finish first.";

    async fn call(self, session: &Session, folder: &Path) -> Result<String> {
        let resolve = |id: &String| history::resolve_id(&session.workstation, id);
        let ending = match self.action {
            TaskAction::Done => Ending::Done,
            TaskAction::Release => Ending::Release,
            TaskAction::Cancel => Ending::Cancel,
            TaskAction::Add => {
                let addition = Addition {
                    text: needed(self.text, "text")?,
                    terms: NewTask {
                        role: self.role,
                        paths: leases::resources(session, folder, &self.paths)?,
                        after: self.after.iter().map(resolve).collect::<Result<_>>()?,
                    },
                    priority: self.priority,
                    attachments: paths::within_reach(session, folder, &self.attach)?,
                    key: self.key,
                };
                return Ok(tasks::text::state(&tasks::add(session, addition).await?));
            }
            TaskAction::Next => {
                return Ok(tasks::text::next(
                    &tasks::next(session, wait(self.wait_seconds)).await?,
                ));
            }
            TaskAction::List => {
                let list =
                    tasks::list(&session.workstation, &session.scope.vault, LISTED_TASKS).await?;
                return Ok(table(&tasks::text::list(&list), "tasks", "hive task list"));
            }
        };
        let id = resolve(&needed(self.id, "id")?)?;
        let task = tasks::end(session, id, ending, &self.text.unwrap_or_default()).await?;
        Ok(tasks::text::state(&task))
    }
}

impl Task {
    /// As on the command line, the role in a `next` is the worker's own.
    pub fn declared_role(self) -> Option<String> {
        let role = self
            .role
            .filter(|_| matches!(self.action, TaskAction::Next));
        role.map(|role| role.to_string())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Handoff {
    action: HandoffAction,
    #[schemars(with = "Option<String>")]
    to: Option<Address>,
    text: Option<String>,
    #[serde(default)]
    leases: Vec<String>,
    id: Option<String>,
    #[serde(default)]
    with_changes: bool,
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    attach: Vec<PathBuf>,
    #[schemars(with = "Option<String>")]
    worktree: Option<PathBuf>,
    task: Option<String>,
    #[serde(default)]
    keep_task: bool,
    #[schemars(skip)]
    key: Option<Key>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum HandoffAction {
    Offer,
    Accept,
    Decline,
    Done,
    Cancel,
    List,
}

impl Tool for Handoff {
    const NAME: &str = "handoff";
    const DESCRIPTION: &str = "Offer work (to, text as summary, your leases) or answer an offer by id. One worker gets it. with_changes: your unpushed work and your task go too, into a new worktree.";

    async fn call(self, session: &Session, folder: &Path) -> Result<String> {
        let resolve = |id: &String| history::resolve_id(&session.workstation, id);
        let id = || resolve(needed(self.id.as_ref(), "id")?);
        let words = self.text.as_deref().unwrap_or_default();
        let worktree = paths::within_reach(session, folder, self.worktree.as_slice())?.pop();
        let outcome = match self.action {
            HandoffAction::Offer => {
                let new = NewOffer {
                    to: needed(self.to, "to")?,
                    summary: needed(self.text, "text")?,
                    terms: Offer {
                        leases: leases::resources(session, folder, &self.leases)?,
                        ..Offer::default()
                    },
                    key: self.key,
                    attachments: paths::within_reach(session, folder, &self.attach)?,
                    with_changes: self.with_changes,
                    worktree,
                    task: match &self.task {
                        Some(id) => TaskChoice::Named(resolve(id)?),
                        None if self.keep_task => TaskChoice::None,
                        None => TaskChoice::Usual,
                    },
                };
                handoffs::offer(session, new).await?
            }
            HandoffAction::Accept => {
                handoffs::accept(session, id()?, words, worktree.as_deref()).await?
            }
            HandoffAction::Decline => handoffs::decline(session, id()?, words).await?,
            HandoffAction::Done => handoffs::end(session, id()?, Ending::Done, words).await?,
            HandoffAction::Cancel => handoffs::end(session, id()?, Ending::Cancel, words).await?,
            HandoffAction::List => {
                let list = handoffs::list(&session.workstation, &session.scope.vault).await?;
                return Ok(table(
                    &handoffs::text::list(&list.handoffs),
                    "handoffs",
                    "hive handoff list",
                ));
            }
        };
        Ok(with_warning(
            handoffs::text::outcome(&outcome),
            outcome.warning,
        ))
    }
}
