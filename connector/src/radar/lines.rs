//! Carries line numbers from one version of a file to another. It is pure.

use hive_protocol::worktree::Hunk;

/// The diff that undoes `diff`. Only its places mean anything.
pub fn inverted(diff: &[Hunk]) -> Vec<Hunk> {
    let mut growth = 0;
    let undo = |hunk: &Hunk| {
        let start = shifted(hunk.start, growth);
        growth += i64::from(hunk.added) - i64::from(hunk.removed);
        Hunk {
            start,
            removed: hunk.added,
            added: hunk.removed,
            ..*hunk
        }
    };
    diff.iter().map(undo).collect()
}

/// Where the lines that `hunks` replace are once `diff` has been applied. A hunk grows to cover the
/// changes that it touches.
pub fn moved(hunks: &[Hunk], diff: &[Hunk]) -> Vec<Hunk> {
    let applied = inverted(diff);
    let growth_after = |count: usize| {
        let last = count.checked_sub(1);
        last.map_or(0, |last| {
            i64::from(applied[last].end()) - i64::from(diff[last].end())
        })
    };
    let place = |hunk: &Hunk| {
        let before = diff.partition_point(|it| it.end() < hunk.start);
        let through = diff.partition_point(|it| it.start <= hunk.end());
        let touched = diff.get(before..through).unwrap_or_default();
        let start = touched
            .first()
            .map_or(hunk.start, |it| it.start.min(hunk.start));
        let end = touched
            .last()
            .map_or(hunk.end(), |it| it.end().max(hunk.end()));
        let start = shifted(start, growth_after(before));
        let removed = shifted(end, growth_after(through)).saturating_sub(start);
        Hunk {
            start,
            removed,
            ..*hunk
        }
    };
    hunks.iter().map(place).collect()
}

/// The hunks of an ordered list that `hunk` touches.
pub fn touching<'a>(hunks: &'a [Hunk], hunk: &'a Hunk) -> impl Iterator<Item = &'a Hunk> {
    let before = hunks.partition_point(|it| it.end() < hunk.start);
    hunks[before..].iter().take_while(|it| it.touches(hunk))
}

/// False if there are no `hunks`, or they are not known.
pub fn are_among(hunks: Option<&[Hunk]>, others: &[Hunk]) -> bool {
    let is_among = |hunk| touching(others, hunk).any(|other| other == hunk);
    hunks.is_some_and(|hunks| !hunks.is_empty() && hunks.iter().all(is_among))
}

/// The first and last line of each of `hunks`, counted from 1, in the file as `own` leaves it.
pub fn numbers(hunks: &[Hunk], own: &[Hunk]) -> Vec<[u32; 2]> {
    let range = |hunk: Hunk| {
        let first = hunk.start.saturating_add(1);
        [first, hunk.end().max(first)]
    };
    let mut ranges: Vec<_> = moved(hunks, own).into_iter().map(range).collect();
    ranges.dedup();
    ranges
}

fn shifted(line: u32, by: i64) -> u32 {
    u32::try_from((i64::from(line) + by).max(0)).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use hive_protocol::worktree::Fingerprint;

    use super::*;

    fn hunks(list: &[(u32, u32, u32)]) -> Vec<Hunk> {
        let content = Fingerprint::of_digest(b"x");
        list.iter()
            .map(|&(start, removed, added)| Hunk {
                start,
                removed,
                added,
                content,
            })
            .collect()
    }

    #[test]
    fn a_hunk_moves_by_what_was_added_and_removed_above_it_and_can_be_moved_back() {
        let diff = hunks(&[(0, 0, 5), (10, 2, 0), (40, 1, 9)]);
        let before = hunks(&[(4, 1, 1), (20, 3, 1)]);
        let after = hunks(&[(9, 1, 1), (23, 3, 1)]);
        assert_eq!(moved(&before, &diff), after);
        assert_eq!(moved(&after, &inverted(&diff)), before);
    }

    #[test]
    fn a_hunk_grows_over_the_changes_that_it_touches() {
        assert_eq!(
            moved(&hunks(&[(11, 1, 1)]), &hunks(&[(9, 2, 6)])),
            hunks(&[(9, 7, 1)])
        );
    }

    #[test]
    fn lines_are_numbered_as_in_the_edited_file() {
        let own = hunks(&[(0, 0, 2), (9, 1, 3), (20, 4, 0)]);
        assert_eq!(numbers(&own, &own), [[1, 2], [12, 14], [25, 25]]);
    }
}
