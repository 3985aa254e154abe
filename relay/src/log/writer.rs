//! One task per vault commits the appends that are waiting, in groups.
//!
//! It first assumes that it knows the head and the recipients and that every key is new, which
//! takes one round trip. If Postgres says otherwise it takes the vault's lock and looks.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use hive_protocol::problem::Code;
use tokio::sync::mpsc;

use super::{
    admission::{Admission, Recipients},
    append_pool::AppendPool,
    cursor::Cursor,
    projection::Projection,
    row::NewRow,
    store::{self, Assumptions},
    submission::{Outcome, Receipt, Submission},
    tails::Tails,
    transaction::VaultTransaction,
};
use crate::{
    access::VaultRef,
    error::{Error, Result},
};

/// Fewer entries than this cost less than the commit around them.
const WORTH_A_COMMIT: usize = 16;
const GROUP_ENTRIES: usize = 2_000;
const GROUP_BYTES: usize = 8 * 1024 * 1024;

const COMMIT_DEADLINE: Duration = Duration::from_secs(20);

/// What the writers of all vaults share.
pub struct Context {
    pub pool: sqlx::PgPool,
    pub append_pool: AppendPool,
    pub projection: &'static dyn Projection,
    pub tails: Tails,
}

pub async fn run(context: Arc<Context>, vault: VaultRef, mut queue: mpsc::Receiver<Submission>) {
    let mut head = None;
    let mut recipients = Recipients::new();
    let mut answered = 0;
    while let Some(first) = queue.recv().await {
        let mut group = gather_group(first, &mut queue, answered);
        answered = group.len();
        let started = Instant::now();
        let attempt = commit(&context, &vault, head.take(), &mut recipients, &mut group);
        let committed = tokio::time::timeout(COMMIT_DEADLINE, attempt).await;
        metrics::histogram!("hive_commit_duration_seconds").record(started.elapsed());
        match committed.unwrap_or_else(|_| Err(Error::busy("The database did not answer in time")))
        {
            Ok((outcomes, new_head)) => {
                head = Some(new_head);
                for (submission, outcomes) in group.into_iter().zip(outcomes) {
                    submission
                        .reply
                        .send(outcomes.map(|outcomes| Receipt {
                            outcomes,
                            head: new_head,
                        }))
                        .ok();
                }
            }
            Err(error) => {
                context.append_pool.forget();
                group
                    .into_iter()
                    .for_each(|submission| drop(submission.reply.send(Err(error.clone()))));
            }
        }
    }
}

/// Takes about half of the writers, counting those just `answered`, who are likely to write again.
/// The relay then serves one half while Postgres commits the other; if all moved as one, each would
/// stand idle in turn.
fn gather_group(
    first: Submission,
    queue: &mut mpsc::Receiver<Submission>,
    answered: usize,
) -> Vec<Submission> {
    let half = (1 + queue.len() + answered).div_ceil(2);
    let mut group = Vec::new();
    let mut entries = 0;
    let mut bytes = 0;
    let mut next = Some(first);
    while let Some(submission) = next {
        entries += submission.appends.len();
        bytes += submission
            .appends
            .iter()
            .map(|append| append.new_row.payload.len())
            .sum::<usize>();
        group.push(submission);
        let has_its_share = group.len() >= half && entries >= WORTH_A_COMMIT;
        next = if !has_its_share && entries < GROUP_ENTRIES && bytes < GROUP_BYTES {
            queue.try_recv().ok()
        } else {
            None
        };
    }
    group
}

type Committed = (Vec<Result<Vec<Outcome>>>, Cursor);

async fn commit(
    context: &Context,
    vault: &VaultRef,
    head: Option<Cursor>,
    recipients: &mut Recipients,
    group: &mut [Submission],
) -> Result<Committed> {
    if let Some(head) = head
        && let Some(committed) =
            commit_optimistically(context, vault, head, recipients, group).await?
    {
        return Ok(committed);
    }
    let mut transaction = VaultTransaction::open(context.pool.begin().await?, vault).await?;
    let mut admission =
        Admission::prepare(&mut transaction, context.projection, recipients, group).await?;
    let mut all = Vec::new();
    for submission in group {
        match admission.admit_all(submission).await {
            Err(error) if error.code() != Code::CursorDiverged => return Err(error),
            outcomes => all.push(outcomes),
        }
    }
    Ok((
        all,
        context.tails.publish(vault.id, transaction.commit().await?),
    ))
}

async fn commit_optimistically(
    context: &Context,
    vault: &VaultRef,
    head: Cursor,
    recipients: &Recipients,
    group: &mut [Submission],
) -> Result<Option<Committed>> {
    let Some(assumed) = collect_assumptions(context, head, recipients, group) else {
        return Ok(None);
    };
    let new_rows: Vec<&NewRow> = group
        .iter()
        .flat_map(|submission| &submission.appends)
        .map(|append| &append.new_row)
        .collect();
    if new_rows.is_empty() {
        return Ok(None);
    }
    let mark = rand::random();
    let mut pooled = context.append_pool.take().await?;
    let stored_at = store::insert(
        &mut pooled.connection,
        vault.id,
        head,
        mark,
        &new_rows,
        &assumed,
    )
    .await?;
    pooled.give_back();
    let Some(stored_at) = stored_at else {
        return Ok(None);
    };
    let mut seqs = head.seq + 1..;
    let stored = |submission: &Submission| {
        Ok(submission
            .appends
            .iter()
            .zip(&mut seqs)
            .map(|(append, seq)| Outcome::Stored {
                id: append.new_row.id,
                seq,
            })
            .collect())
    };
    let outcomes = group.iter().map(stored).collect();
    let new_rows = group
        .iter_mut()
        .flat_map(|submission| submission.appends.drain(..))
        .map(|append| append.new_row);
    Ok(Some((
        outcomes,
        context
            .tails
            .publish(vault.id, store::numbered(head, mark, stored_at, new_rows)),
    )))
}

/// `None` if some entry cannot be stored without looking.
fn collect_assumptions(
    context: &Context,
    head: Cursor,
    recipients: &Recipients,
    group: &mut [Submission],
) -> Option<Assumptions> {
    let mut members = Vec::new();
    let mut answered = Vec::new();
    let mut private = HashSet::new();
    for append in group
        .iter_mut()
        .flat_map(|submission| &mut submission.appends)
    {
        if context.projection.applies_to(&append.entry) {
            return None;
        }
        answered.extend(append.openly_answered());
        if append.entry.is_private() {
            private.insert(append.new_row.id);
        }
        if let Some(name) = append.recipient() {
            let recipient = *recipients
                .get(name)
                .filter(|id| append.is_meant_for(**id))?;
            append.new_row.bind_to(recipient);
            members.push(recipient);
        }
    }
    if answered.iter().any(|id| private.contains(id)) {
        return None;
    }
    members.sort_unstable();
    members.dedup();
    let witnesses = group
        .iter()
        .filter_map(|submission| submission.witness)
        .filter(|witness| *witness != head);
    Some(Assumptions {
        witnesses: witnesses.collect(),
        members,
        answered,
    })
}
