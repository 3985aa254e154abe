//! Overlaps the commits of a busy vault, so that more than one Postgres backend works for it.
//!
//! Most of a large commit's time goes into writing its rows. So a group is sent while the one before
//! it is still under way, numbered as if that had committed. Postgres stores it only if that comes
//! true, so a wrong guess costs nothing but the work: the group then goes the usual way, and so do
//! all that follow it.

use std::{sync::Arc, time::Instant};

use chrono::{DateTime, Utc};
use tokio::{
    sync::{Semaphore, mpsc},
    task::JoinHandle,
};

use super::{
    admission::Recipients,
    append_pool::AppendConnection,
    context::{Context, Head, within_deadline},
    cursor::Cursor,
    group::Group,
    store::{self, Assumptions, Placement},
    submission::Submission,
};
use crate::db::VaultId;

const GROUPS_AT_ONCE: usize = 2;
/// Smaller groups gain more from being put together than from overlapping.
const MIN_ENTRIES: usize = 64;

/// How things stand after a group's turn.
#[derive(Default)]
pub struct End {
    /// `None` if the group was not stored.
    pub head: Option<Head>,
    /// The groups that are still to be stored, in their order.
    pub left: Vec<Group>,
}

pub fn is_worthwhile(group: &Group) -> bool {
    group.entries() >= MIN_ENTRIES
}

/// Commits `group` and those that follow, until the queue runs dry or a group has to go the usual
/// way.
pub async fn run(
    context: &Arc<Context>,
    vault: VaultId,
    start: Head,
    recipients: &Recipients,
    mut group: Group,
    queue: &mut mpsc::Receiver<Submission>,
) -> End {
    let slots = Arc::new(Semaphore::new(GROUPS_AT_ONCE));
    let mut slot = slots.clone().acquire_owned().await;
    let mut after = start.cursor;
    let mut last = tokio::spawn(std::future::ready(End {
        head: Some(start),
        left: Vec::new(),
    }));
    while let Ok(own_slot) = slot
        && is_worthwhile(&group)
        && let Some(assumed) = group.assume(after, context.projection, recipients)
        // It could answer a private entry that is not committed yet, and so cannot be seen.
        && assumed.answered.is_empty()
        // Each statement reading the clock itself could give a later group an earlier time.
        && let Some(stored_at) = start.time_now()
        && let Ok(pooled) = context.append_pool.take().await
    {
        let turn = Turn {
            context: context.clone(),
            placement: Placement::after(vault, after),
            stored_at,
            assumed,
        };
        after = Cursor {
            seq: after.seq + group.entries() as i64,
            mark: turn.placement.mark,
        };
        last = tokio::spawn(async move {
            let end = turn.take(pooled, group, last).await;
            if end.head.is_none() {
                own_slot.semaphore().close();
            }
            end
        });
        slot = slots.clone().acquire_owned().await;
        group = tokio::select! {
            biased;
            Some(first) = queue.recv() => Group::gather(first, queue, usize::MAX),
            end = &mut last => return end.unwrap_or_default(),
        };
    }
    let mut end = last.await.unwrap_or_default();
    end.left.push(group);
    end
}

struct Turn {
    context: Arc<Context>,
    placement: Placement,
    stored_at: DateTime<Utc>,
    assumed: Assumptions,
}

impl Turn {
    async fn take(
        self,
        mut pooled: AppendConnection,
        mut group: Group,
        before: JoinHandle<End>,
    ) -> End {
        let Self {
            context,
            placement,
            stored_at,
            assumed,
        } = self;
        let started = Instant::now();
        let is_stored = within_deadline(async {
            let connection = &mut pooled.connection;
            let rows = group.new_rows();
            let is_stored =
                store::insert_early(connection, placement, &rows, &assumed, stored_at).await?;
            pooled.give_back();
            Ok(is_stored)
        });
        let is_stored = is_stored.await;
        let mut left = before.await.unwrap_or_default().left;
        let head = match is_stored {
            Ok(false) => {
                left.push(group);
                None
            }
            outcome => {
                let stored = outcome.map(|_| group.all_stored(placement, stored_at));
                context.finish(placement.vault, group, stored, started)
            }
        };
        End { head, left }
    }
}
