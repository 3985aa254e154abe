//! Accepts or declines an offer.

use std::path::Path;

use anyhow::{Context, Result};
use hive_protocol::{
    address::Address,
    capability,
    entry::NewEntry,
    handoff::{AnswersAs, Handoff, HandoffState, HandoffStep},
    names::Kind,
    task::AsTask,
};
use serde::Serialize;
use uuid::Uuid;

use super::{Outcome, find, worktree::NewWorktree};
use crate::{
    coordination::roster,
    store::{inbox, routing::Alias},
    worker::session::Session,
};

#[derive(Debug, thiserror::Error)]
#[error("cannot get at the work of handoff {0}, which stays as it was")]
pub struct WorkOutOfReach(Uuid);

/// Changes that come with it are put in a new worktree, at `path` if there is one. Accepting again
/// only makes the worktree, if that is missing.
pub async fn accept(
    session: &Session,
    id: Uuid,
    words: &str,
    path: Option<&Path>,
) -> Result<Outcome> {
    let detail = find(session, id).await?.detail;
    let handoff = &detail.handoff;
    let routes = session.workstation.routes(&session.scope.vault)?;
    let task = match detail.task_state {
        Some(_) => Some(routes.task(id).await?),
        None => None,
    };
    let is_repeat = has_answered(session, handoff, HandoffState::Accepted);
    // All that can fail is done first, so that nobody holds work that it cannot get at.
    let mut worktree = None;
    if is_repeat || handoff.state == HandoffState::Offered {
        let changes = task.as_ref().and_then(|task| task.files.changes.as_ref());
        let prepared = NewWorktree::prepare(session, handoff, changes, path).await;
        worktree = prepared.context(WorkOutOfReach(id))?;
    }
    if !is_repeat {
        let as_task = AsTask {
            attempt: task.map(|task| task.next_attempt().attempt),
            continues: None,
        };
        let words = if words.is_empty() {
            "Handoff accepted."
        } else {
            words
        };
        submit(
            session,
            handoff,
            HandoffStep::Accept { handoff: id },
            as_task,
            words,
        )
        .await?;
    }
    let worktree = match worktree {
        Some(new) => Some(new.create().await.with_context(|| {
            format!(
                "the handoff is yours, but its worktree could not be made; try again with `hive \
                 handoff accept {id} --worktree PATH`"
            )
        })?),
        None => None,
    };
    Ok(Outcome {
        worktree,
        ..find(session, id).await?
    })
}

pub async fn decline(session: &Session, id: Uuid, words: &str) -> Result<Outcome> {
    let handoff = find(session, id).await?.detail.handoff;
    if !has_answered(session, &handoff, HandoffState::Declined) {
        let words = if words.is_empty() {
            "Handoff declined."
        } else {
            words
        };
        submit(
            session,
            &handoff,
            HandoffStep::Decline { handoff: id },
            AsTask::default(),
            words,
        )
        .await?;
    }
    find(session, id).await
}

fn has_answered(session: &Session, handoff: &Handoff, state: HandoffState) -> bool {
    handoff.state == state && handoff.answered_by == Some(session.author())
}

async fn submit(
    session: &Session,
    handoff: &Handoff,
    step: HandoffStep,
    as_task: AsTask,
    words: &str,
) -> Result<()> {
    #[derive(Serialize)]
    struct Data {
        #[serde(flatten)]
        step: HandoffStep,
        #[serde(flatten)]
        standing_in: AnswersAs,
        #[serde(flatten)]
        as_task: AsTask,
    }
    let workstation = &session.workstation;
    let vault = &session.scope.vault;
    let alias = addressed_as(session, handoff)?;
    let answers_as = Some(alias.id).filter(|id| *id != session.worker.id);
    if answers_as
        .as_ref()
        .is_some_and(|id| handoff.to == Address::Named(session.author().machine, id.clone()))
    {
        workstation
            .routes(vault)?
            .require(capability::ANSWERS_AS)
            .await?;
    }
    let data = Data {
        step,
        standing_in: AnswersAs { answers_as },
        as_task,
    };
    let entry = NewEntry {
        to: roster::address_of(workstation, vault, &handoff.from).await?,
        role: alias.role.map(|role| role.to_string()),
        reply_to: Some(handoff.id),
        ..session.record(Kind::HANDOFF, &data, words)?
    };
    session.submit(entry).await.map(drop)
}

/// A worker that was shown an offer may answer it, even if the address has since come to mean
/// another.
fn addressed_as(session: &Session, handoff: &Handoff) -> Result<Alias> {
    let own = Alias {
        id: session.worker.id.clone(),
        role: session.worker.role.clone(),
    };
    let was_shown = session
        .workstation
        .store
        .read(|db| inbox::was_given(db, &session.worker, handoff.id))?;
    Ok(match (session.alias_for(&handoff.to)?, &handoff.to) {
        (Some(alias), _) => alias,
        (None, Address::Named(_, name)) if was_shown => Alias {
            id: name.clone(),
            ..own
        },
        (None, Address::Role(role)) if was_shown => Alias {
            role: Some(role.clone()),
            ..own
        },
        // The relay says why not.
        (None, _) => own,
    })
}
