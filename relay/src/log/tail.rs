//! The newest rows of a log, kept in memory so that all waiting readers share one read.

use std::{collections::VecDeque, sync::Arc};

use super::{
    cursor::{Cursor, Extent},
    row::{Row, Slice},
};

const MOST_ROWS: usize = 1_024;
const MOST_BYTES: usize = 256 * 1024;

pub struct Tail {
    pub extent: Extent,
    /// Where `rows` begin.
    after: Cursor,
    rows: VecDeque<Arc<Row>>,
    bytes: usize,
}

impl Tail {
    pub fn empty(extent: Extent) -> Self {
        Self { extent, after: extent.head, rows: VecDeque::new(), bytes: 0 }
    }

    /// Returns false, changing nothing, unless the slice begins where the tail ends.
    pub fn extend(&mut self, slice: &Slice) -> bool {
        if slice.after != self.extent.head {
            return false;
        }
        self.extent.head = slice.end();
        self.bytes += slice.rows.iter().map(|row| row.draft.payload.len()).sum::<usize>();
        self.rows.extend(slice.rows.iter().cloned());
        while (self.rows.len() > MOST_ROWS || self.bytes > MOST_BYTES)
            && let Some(oldest) = self.rows.pop_front()
        {
            self.bytes -= oldest.draft.payload.len();
            self.after = oldest.cursor();
        }
        true
    }

    /// The cursor at `seq`, if the tail reaches it.
    pub fn cursor_at(&self, seq: i64) -> Option<Cursor> {
        match usize::try_from(seq - self.after.seq).ok().filter(|_| seq >= self.extent.pruned.seq)? {
            0 => Some(self.after),
            rows => Some(self.rows.get(rows - 1)?.cursor()),
        }
    }

    /// `None` if the tail cannot vouch for `after`.
    pub fn read(&self, after: Cursor, limit: usize) -> Option<(Slice, Extent)> {
        self.cursor_at(after.seq).filter(|found| *found == after)?;
        let skipped = usize::try_from(after.seq - self.after.seq).ok()?;
        Some((Slice { after, rows: self.rows.range(skipped..).take(limit).cloned().collect() }, self.extent))
    }
}
