//! Offers work to another worker, and answers such offers.

mod answer;
mod changes;
mod offer;
mod status;
pub mod text;
mod worktree;

use std::path::PathBuf;

use anyhow::Result;
use hive_protocol::{
    handoff::LeftBehind,
    task::{HandoffDetail, HandoffDetails},
};
use serde::Serialize;
use uuid::Uuid;

pub use self::{
    answer::{WorkOutOfReach, accept, decline},
    offer::{NewOffer, TaskChoice, offer},
};
use super::tasks::{self, Ending};
use crate::{home::vault_id::VaultId, worker::session::Session, workstation::Workstation};

/// A handoff after a step that this worker has made.
#[derive(Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub detail: HandoffDetail,
    /// Where an offer has taken the changes from, or an acceptance has put them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_behind: Option<LeftBehind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

async fn find(session: &Session, id: Uuid) -> Result<Outcome> {
    let routes = session.workstation.routes(&session.scope.vault)?;
    Ok(Outcome {
        detail: routes.handoff(id).await?,
        worktree: None,
        left_behind: None,
        warning: None,
    })
}

pub async fn end(session: &Session, id: Uuid, ending: Ending, words: &str) -> Result<Outcome> {
    // So that a task's id is refused before anything is done to it.
    find(session, id).await?;
    tasks::end(session, id, ending, words).await?;
    find(session, id).await
}

pub async fn list(workstation: &Workstation, vault: &VaultId) -> Result<HandoffDetails> {
    Ok(workstation.routes(vault)?.handoffs().await?)
}
