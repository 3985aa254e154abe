//! One task per vault commits the appends that are waiting, in groups.
//!
//! It first assumes that it knows the head and the recipients and that every key is new, which
//! takes one round trip. If Postgres says otherwise it takes the vault's lock and looks. While large
//! groups keep coming and the assumptions keep holding, they go through the [`pipeline`].

use std::{sync::Arc, time::Instant};

use hive_protocol::problem::Code;
use tokio::sync::mpsc;

use super::{
    admission::{Admission, Recipients},
    context::{Context, Head, within_deadline},
    group::{Group, Outcomes},
    pipeline,
    row::Slice,
    store::{self, Placement},
    submission::Submission,
    transaction::VaultTransaction,
};
use crate::{access::VaultRef, error::Result};

struct Writer {
    context: Arc<Context>,
    vault: VaultRef,
    /// Where the log ended after this writer's last commit.
    head: Option<Head>,
    /// That commit took one statement and its time from the database. So no other relay seems to be
    /// writing, and the time is known.
    can_pipeline: bool,
    recipients: Recipients,
}

pub async fn run(context: Arc<Context>, vault: VaultRef, mut queue: mpsc::Receiver<Submission>) {
    let mut writer = Writer {
        context,
        vault,
        head: None,
        can_pipeline: false,
        recipients: Recipients::new(),
    };
    let mut answered = 0;
    let mut is_busy = false;
    while let Some(first) = queue.recv().await {
        // Half of the writers, counting those just answered, who are likely to write again. The
        // relay then serves one half while Postgres commits the other; if all moved as one, each
        // would stand idle in turn.
        let half = (1 + queue.len() + answered).div_ceil(2);
        let group = Group::gather(first, &mut queue, half);
        answered = group.submissions.len();
        match writer.head {
            Some(head) if is_busy && writer.can_pipeline && pipeline::is_worthwhile(&group) => {
                let Writer {
                    context,
                    vault,
                    recipients,
                    ..
                } = &writer;
                let end =
                    pipeline::run(context, vault.id, head, recipients, group, &mut queue).await;
                writer.head = end.head;
                writer.can_pipeline = false;
                for group in end.left {
                    writer.commit(group).await;
                }
            }
            _ => writer.commit(group).await,
        }
        is_busy = !queue.is_empty();
    }
}

impl Writer {
    async fn commit(&mut self, mut group: Group) {
        let started = Instant::now();
        let stored = within_deadline(self.store(&mut group)).await;
        self.head = self.context.finish(self.vault.id, group, stored, started);
    }

    async fn store(&mut self, group: &mut Group) -> Result<(Outcomes, Slice)> {
        let stored = self.store_optimistically(group).await?;
        self.can_pipeline = stored.is_some();
        match stored {
            Some(stored) => Ok(stored),
            None => self.store_under_lock(group).await,
        }
    }

    async fn store_optimistically(&self, group: &mut Group) -> Result<Option<(Outcomes, Slice)>> {
        let Some(Head { cursor: head, .. }) = self.head else {
            return Ok(None);
        };
        let Some(assumed) = group.assume(head, self.context.projection, &self.recipients) else {
            return Ok(None);
        };
        let placement = Placement::after(self.vault.id, head);
        let mut pooled = self.context.append_pool.take().await?;
        let stored_at = store::insert(
            &mut pooled.connection,
            placement,
            &group.new_rows(),
            &assumed,
        )
        .await?;
        pooled.give_back();
        Ok(stored_at.map(|stored_at| group.all_stored(placement, stored_at)))
    }

    async fn store_under_lock(&mut self, group: &mut Group) -> Result<(Outcomes, Slice)> {
        let transaction = self.context.pool.begin().await?;
        let mut transaction = VaultTransaction::open(transaction, &self.vault).await?;
        let mut admission = Admission::prepare(
            &mut transaction,
            self.context.projection,
            &mut self.recipients,
            &group.submissions,
        )
        .await?;
        let mut all = Vec::new();
        for submission in &mut group.submissions {
            match admission.admit_all(submission).await {
                Err(error) if error.code() != Code::CursorDiverged => return Err(error),
                outcomes => all.push(outcomes),
            }
        }
        Ok((all, transaction.commit().await?))
    }
}
