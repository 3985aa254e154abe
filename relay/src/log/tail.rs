//! The newest rows of a log, kept in memory so that all waiting readers share one read.

use std::{collections::VecDeque, sync::Arc};

use super::{
    cursor::{Cursor, LogBounds},
    row::{Row, Slice},
};

const MAX_MARKS: usize = 1_024;
const MAX_BYTES: usize = 256 * 1024;

pub struct Tail {
    pub bounds: LogBounds,
    /// Both end at the head. Marks are small and reach further back, which vouches for readers'
    /// witnesses.
    marks: VecDeque<i64>,
    rows: VecDeque<Arc<Row>>,
    bytes: usize,
    /// The head when old rows were last dropped.
    old_through: i64,
}

impl Tail {
    pub fn empty(bounds: LogBounds) -> Self {
        Self {
            bounds,
            marks: [bounds.head.mark].into(),
            rows: VecDeque::new(),
            bytes: 0,
            old_through: 0,
        }
    }

    /// Returns false, changing nothing, unless the slice begins where the tail ends.
    pub fn extend(&mut self, slice: &Slice) -> bool {
        if slice.after != self.bounds.head {
            return false;
        }
        self.bounds.head = slice.end();
        self.marks.extend(slice.rows.iter().map(|row| row.mark));
        self.marks
            .drain(..self.marks.len().saturating_sub(MAX_MARKS));
        self.bytes += slice
            .rows
            .iter()
            .map(|row| row.new_row.payload.len())
            .sum::<usize>();
        self.rows.extend(slice.rows.iter().cloned());
        self.drop_rows_through(self.bounds.head.seq - MAX_MARKS as i64);
        if slice
            .rows
            .iter()
            .any(|row| row.new_row.announces_redaction())
        {
            self.drop_rows_through(self.bounds.head.seq);
        }
        true
    }

    /// Drops the rows that were already here at the previous call, so that memory follows traffic
    /// and not the number of vaults. A reader that is still behind them reads from the database.
    pub fn drop_old_rows(&mut self) {
        self.drop_rows_through(self.old_through);
        self.old_through = self.bounds.head.seq;
    }

    fn drop_rows_through(&mut self, seq: i64) {
        while let Some(oldest) = self
            .rows
            .pop_front_if(|row| row.seq <= seq || self.bytes > MAX_BYTES)
        {
            self.bytes -= oldest.new_row.payload.len();
        }
    }

    /// Where the entry after `seq` stands in a list of `length` items that ends at the head.
    fn place_after(&self, seq: i64, length: usize) -> Option<usize> {
        length.checked_sub(usize::try_from(self.bounds.head.seq.checked_sub(seq)?).ok()?)
    }

    /// The cursor at `seq`, if the tail reaches it.
    pub fn cursor_at(&self, seq: i64) -> Option<Cursor> {
        let place = self
            .place_after(seq, self.marks.len())
            .filter(|_| seq >= self.bounds.pruned.seq)?;
        Some(Cursor {
            seq,
            mark: *self.marks.get(place.checked_sub(1)?)?,
        })
    }

    /// `None` if the tail cannot vouch for `after`, or no longer has the rows that follow it.
    pub fn read(&self, after: Cursor, limit: usize) -> Option<(Slice, LogBounds)> {
        self.cursor_at(after.seq).filter(|found| *found == after)?;
        let first = self.place_after(after.seq, self.rows.len())?;
        Some((
            Slice {
                after,
                rows: self.rows.range(first..).take(limit).cloned().collect(),
            },
            self.bounds,
        ))
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::log::{row::NewRow, store::numbered};

    fn append(tail: &mut Tail, mark: i64, rows: usize) -> Cursor {
        let new_row = NewRow {
            id: Uuid::nil(),
            machine_id: Uuid::nil(),
            private_to: None,
            ttl_seconds: 1,
            payload: vec![0],
        };
        assert!(tail.extend(&numbered(
            tail.bounds.head,
            mark,
            chrono::Utc::now(),
            vec![new_row; rows]
        )));
        tail.bounds.head
    }

    #[test]
    fn a_trimmed_tail_gives_the_rows_that_follow_a_cursor_or_none_at_all() {
        let start = Cursor { seq: 0, mark: 7 };
        let mut tail = Tail::empty(LogBounds {
            pruned: start,
            head: start,
        });
        let seqs = |tail: &Tail, after| {
            Some(
                tail.read(after, 3)?
                    .0
                    .rows
                    .iter()
                    .map(|row| row.seq)
                    .collect::<Vec<_>>(),
            )
        };
        let first = append(&mut tail, 8, 2);
        tail.drop_old_rows();
        let second = append(&mut tail, 9, 2);
        assert_eq!(seqs(&tail, start), Some(vec![1, 2, 3]));

        tail.drop_old_rows();
        assert_eq!(
            [start, first, second].map(|after| seqs(&tail, after)),
            [None, Some(vec![3, 4]), Some(vec![])]
        );
        assert_eq!(
            [0, 5, i64::MIN].map(|seq| tail.cursor_at(seq)),
            [Some(start), None, None]
        );
        assert_eq!(seqs(&tail, Cursor { mark: 9, ..first }), None);

        append(&mut tail, 10, MAX_MARKS - 1);
        assert_eq!(
            (tail.cursor_at(3), seqs(&tail, second)),
            (None, Some(vec![5, 6, 7]))
        );
    }
}
