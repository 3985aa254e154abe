//! How large each measure is.

use std::{path::PathBuf, time::Duration};

pub struct Plan {
    pub runs: usize,
    /// More, since the ratio of two rates swings further than either.
    pub throughput_runs: usize,
    /// One run of a throughput measure.
    pub run_time: Duration,
    /// Operations in one run of a latency measure.
    pub samples: usize,
    /// Machines that wait on one relay.
    pub fleet: usize,
    pub large_fleet: usize,
    /// The same with TLS, if the limit on open files allows.
    pub waiting_machines: usize,
    /// Entries in the relay's log and on a workstation, and days of counters, after each has grown
    /// tenfold.
    pub history: u64,
    pub friction_days: i64,
    /// Tasks in a long queue.
    pub open_tasks: usize,
    /// Entries that a connector catches up on.
    pub backlog: u64,
    /// Live agents on one bus.
    pub agents: usize,
    pub idle_time: Duration,
    /// Files in a large checkout.
    pub checkout_files: usize,
    /// Worktrees that are compared, after they have grown tenfold.
    pub worktrees: usize,
    /// The repositories whose merges are replayed, and the most merges from each.
    pub repositories: Vec<PathBuf>,
    pub merges: usize,
    /// Whether a made-up history may stand in for those repositories.
    pub is_smoke: bool,
    /// A folder with the programs of a release, which some measures run in turn with today's.
    pub release: Option<PathBuf>,
}

impl Plan {
    pub const FULL: Self = Self {
        runs: 5,
        throughput_runs: 15,
        run_time: Duration::from_secs(2),
        samples: 200,
        fleet: 1_000,
        large_fleet: 10_000,
        waiting_machines: 20_000,
        history: 5_000_000,
        friction_days: 370,
        open_tasks: 10_000,
        backlog: 100_000,
        agents: 500,
        idle_time: Duration::from_secs(60),
        checkout_files: 50_000,
        worktrees: 500,
        repositories: Vec::new(),
        merges: 300,
        is_smoke: false,
        release: None,
    };

    pub const SMOKE: Self = Self {
        runs: 1,
        throughput_runs: 1,
        run_time: Duration::from_millis(200),
        samples: 10,
        fleet: 20,
        large_fleet: 50,
        waiting_machines: 50,
        history: 20_000,
        friction_days: 20,
        open_tasks: 400,
        backlog: 2_000,
        agents: 10,
        idle_time: Duration::from_secs(1),
        checkout_files: 200,
        worktrees: 10,
        repositories: Vec::new(),
        merges: 4,
        is_smoke: true,
        release: None,
    };

    /// The folder of today's programs, and then the release's.
    pub fn builds(&self) -> Vec<PathBuf> {
        let today = hive_tests::binary("");
        std::iter::once(today).chain(self.release.clone()).collect()
    }

    /// The result of each run.
    pub fn repeat<T>(&self, run: impl FnMut() -> anyhow::Result<T>) -> anyhow::Result<Vec<T>> {
        std::iter::repeat_with(run).take(self.runs).collect()
    }
}
