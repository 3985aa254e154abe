//! Decides when a worktree is next captured. It is pure.

use std::time::{Duration, Instant};

/// Gathers the writes of one edit, or of one command, into one capture.
const DEBOUNCE: Duration = Duration::from_millis(150);
/// Captures that find nothing new may take one part in this many of the time...
const FRUITLESS_SHARE: u32 = 200;
/// ...and this much of it at once.
const FRUITLESS_BURST: Duration = Duration::from_secs(2);
/// The same for the captures that back up file events, where those cover the whole worktree.
const BACKUP_SHARE: u32 = 1_000;
const SHORTEST_BACKUP: Duration = Duration::from_secs(2);

pub struct Schedule {
    /// When a capture is made even if nothing calls for it.
    backup_at: Instant,
    wanted_at: Option<Instant>,
    /// No capture begins before this, so that a busy worktree leaves time for the others.
    rested_at: Instant,
    /// Until then, a file event alone starts no capture.
    muted_until: Instant,
    /// When the fruitless captures since the last change will have been made up for.
    repaid_at: Instant,
}

pub struct Captured {
    /// In processor time, so that a machine which is busy with a build does not hold captures back.
    pub cost: Duration,
    pub has_changed: bool,
    pub is_watched: bool,
    /// How many worktrees share the time for backups.
    pub worktrees: u32,
}

impl Schedule {
    pub fn new(now: Instant) -> Self {
        Self {
            backup_at: now,
            wanted_at: None,
            rested_at: now,
            muted_until: now,
            repaid_at: now,
        }
    }

    pub fn due_at(&self) -> Instant {
        self.wanted_at
            .map_or(self.backup_at, |at| at.min(self.backup_at))
            .max(self.rested_at)
    }

    /// The event may be about a file that git ignores.
    pub fn note_file_event(&mut self, now: Instant) {
        self.want((now + DEBOUNCE).max(self.muted_until));
    }

    /// An agent has edited a file here, or has just come.
    pub fn note_agent(&mut self, now: Instant) {
        self.want(now + DEBOUNCE);
    }

    pub fn postpone(&mut self, now: Instant) {
        self.rested_at = now + DEBOUNCE;
    }

    pub fn note_capture(&mut self, now: Instant, capture: &Captured) {
        let share = if capture.is_watched {
            BACKUP_SHARE
        } else {
            FRUITLESS_SHARE
        };
        self.backup_at = now + (capture.cost * share * capture.worktrees).max(SHORTEST_BACKUP);
        self.wanted_at = None;
        self.rested_at = now + capture.cost;
        self.repaid_at = if capture.has_changed {
            now
        } else {
            self.repaid_at.max(now) + capture.cost * FRUITLESS_SHARE
        };
        let debt = self.repaid_at - now;
        self.muted_until = now + debt.saturating_sub(FRUITLESS_BURST * FRUITLESS_SHARE);
    }

    fn want(&mut self, at: Instant) {
        self.wanted_at = Some(self.wanted_at.map_or(at, |wanted| wanted.min(at)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRUITLESS: Captured = Captured {
        cost: Duration::from_millis(200),
        has_changed: false,
        is_watched: true,
        worktrees: 1,
    };

    #[test]
    fn an_ignored_file_that_changes_all_day_costs_under_a_hundredth_and_holds_up_no_agent() {
        let start = Instant::now();
        let day = Duration::from_secs(86_400);
        let mut schedule = Schedule::new(start);
        let mut now = start;
        let mut busy = Duration::ZERO;
        while now < start + day {
            now = schedule.due_at() + FRUITLESS.cost;
            busy += FRUITLESS.cost;
            schedule.note_capture(now, &FRUITLESS);
            schedule.note_file_event(now);
        }
        assert!(busy < day / 150, "{busy:?}");
        assert!(schedule.due_at() > now + Duration::from_secs(10));
        schedule.note_agent(now);
        assert_eq!(schedule.due_at(), now + FRUITLESS.cost);
    }
}
