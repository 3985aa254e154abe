//! The submissions that one commit stores.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use tokio::sync::mpsc;

use super::{
    admission::Recipients,
    cursor::Cursor,
    projection::Projection,
    row::{NewRow, Slice},
    store::{self, Assumptions, Placement},
    submission::{Outcome, Receipt, Submission},
};
use crate::error::{Error, Result};

/// Fewer entries than this cost less than the commit around them.
const WORTH_A_COMMIT: usize = 16;
const MAX_ENTRIES: usize = 2_000;
const MAX_BYTES: usize = 8 * 1024 * 1024;

/// For each submission, its entries' outcomes or why it was refused whole.
pub type Outcomes = Vec<Result<Vec<Outcome>>>;

pub struct Group {
    pub submissions: Vec<Submission>,
}

impl Group {
    /// Takes up to `share` of the waiting submissions, or more if they are too small for a commit.
    pub fn gather(first: Submission, queue: &mut mpsc::Receiver<Submission>, share: usize) -> Self {
        let mut submissions = Vec::new();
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
            submissions.push(submission);
            let has_its_share = submissions.len() >= share && entries >= WORTH_A_COMMIT;
            next = if !has_its_share && entries < MAX_ENTRIES && bytes < MAX_BYTES {
                queue.try_recv().ok()
            } else {
                None
            };
        }
        Self { submissions }
    }

    pub fn entries(&self) -> usize {
        self.submissions.iter().map(|it| it.appends.len()).sum()
    }

    pub fn new_rows(&self) -> Vec<&NewRow> {
        let appends = self.submissions.iter().flat_map(|it| &it.appends);
        appends.map(|append| &append.new_row).collect()
    }

    /// What must hold for every entry to be stored as it is. `None` if some entry cannot be stored
    /// without looking.
    pub fn assume(
        &mut self,
        head: Cursor,
        projection: &dyn Projection,
        recipients: &Recipients,
    ) -> Option<Assumptions> {
        let mut members = Vec::new();
        let mut answered = Vec::new();
        let mut private = HashSet::new();
        for append in self.submissions.iter_mut().flat_map(|it| &mut it.appends) {
            if projection.applies_to(&append.entry) {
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
        if self.entries() == 0 || answered.iter().any(|id| private.contains(id)) {
            return None;
        }
        members.sort_unstable();
        members.dedup();
        let witnesses = self.submissions.iter().filter_map(|it| it.witness);
        Some(Assumptions {
            witnesses: witnesses.filter(|witness| *witness != head).collect(),
            members,
            answered,
        })
    }

    /// For when the assumptions have held. It takes the rows out of the group.
    pub fn all_stored(
        &mut self,
        placement: Placement,
        stored_at: DateTime<Utc>,
    ) -> (Outcomes, Slice) {
        let mut seqs = placement.after.seq + 1..;
        let stored = |submission: &Submission| {
            let numbered = submission.appends.iter().zip(&mut seqs);
            let outcomes = numbered.map(|(append, seq)| Outcome::Stored {
                id: append.new_row.id,
                seq,
            });
            Ok(outcomes.collect())
        };
        let outcomes = self.submissions.iter().map(stored).collect();
        let appends = self
            .submissions
            .iter_mut()
            .flat_map(|it| it.appends.drain(..));
        let new_rows = appends.map(|append| append.new_row);
        (outcomes, store::numbered(placement, stored_at, new_rows))
    }

    pub fn answer(self, outcomes: Outcomes, head: Cursor) {
        for (submission, outcomes) in self.submissions.into_iter().zip(outcomes) {
            let receipt = outcomes.map(|outcomes| Receipt { outcomes, head });
            submission.reply.send(receipt).ok();
        }
    }

    pub fn fail(self, error: &Error) {
        for submission in self.submissions {
            submission.reply.send(Err(error.clone())).ok();
        }
    }
}
