//! Sizes and lifetimes that both sides enforce.

pub const KEY_BYTES: usize = 128;
pub const BODY_BYTES: usize = 64 * 1024;
pub const DATA_BYTES: usize = 64 * 1024;
pub const DATA_DEPTH: usize = 32;
pub const METADATA_PAIRS: usize = 32;
pub const METADATA_BYTES: usize = 8 * 1024;
pub const ADDRESS_BYTES: usize = 256;
pub const LABEL_BYTES: usize = 64;

/// Applies to one request and to one page alike.
pub const BATCH_ENTRIES: usize = 1_000;
pub const BATCH_BYTES: usize = 8 * 1024 * 1024;

pub const WAIT_SECONDS: u64 = 60;
pub const DEFAULT_TTL_SECONDS: u32 = 7 * 86_400;
pub const MAX_TTL_SECONDS: u32 = 3_650 * 86_400;
pub const MACHINE_TOKEN_SECONDS: u32 = 15 * 60;

pub const FRICTION_WINDOW_DAYS: i64 = 400;
/// Twice the longest window, so that every window has one before it to compare with.
pub const FRICTION_KEPT_DAYS: i64 = 2 * FRICTION_WINDOW_DAYS;
pub const FRICTION_ROWS_PER_REQUEST: usize = 10_000;
pub const FRICTION_ROWS_PER_MACHINE_HOUR: i64 = 5_000;
pub const FRICTION_COUNT: u64 = 1_000_000_000;

pub const SENDERS_PER_REQUEST: usize = 100;
pub const WORKERS_PER_MACHINE: usize = 1_000;
pub const STATUS_BYTES: usize = 256;

pub const WORKTREES_PER_MACHINE: usize = 100;
/// How long a worktree's summary is kept after its last change.
pub const SUMMARY_KEPT_DAYS: i64 = 7;
pub const SUMMARY_BYTES: usize = 256 * 1024;
pub const COMMITS_PER_SUMMARY: usize = 100;
pub const CONFLICTS_PER_SUMMARY: usize = 200;

pub const RESOURCE_BYTES: usize = 512;
pub const LEASES_PER_VAULT: usize = 2_000;
pub const LEASES_PER_REQUEST: usize = 100;
pub const DEFAULT_LEASE_SECONDS: u32 = 10 * 60;
pub const MAX_LEASE_SECONDS: u32 = 86_400;
pub const OPEN_HANDOFFS_PER_VAULT: i64 = 200;
pub const UNFINISHED_TASKS_PER_VAULT: i64 = 20_000;
pub const PREREQUISITES_PER_TASK: usize = 100;
pub const TASKS_PER_PAGE: u32 = 200;
pub const BLOB_BYTES: u64 = 32 * 1024 * 1024;
pub const ATTACHMENTS_PER_ENTRY: usize = 16;
pub const CHOICES_PER_QUESTION: usize = 10;
pub const CHOICE_BYTES: usize = 100;
pub const NOTES_PER_VAULT: i64 = 1_000;
pub const CONFLICTS_PER_NOTE: usize = 16;

/// A request's body that arrives more slowly than this is given up on.
pub const SLOWEST_BYTES_PER_SECOND: u64 = 256;
/// In one request that waits in several.
pub const VAULTS_PER_READ: usize = 1_000;

/// Machines, open invites and recovery keys together.
pub const HOLDERS_PER_VAULT: usize = 500;
pub const KEY_LOG_RECORDS: usize = 20_000;
/// Of one record, and of those in one request or page beyond the first.
pub const KEY_LOG_PAGE_BYTES: usize = 400 * 1024;
// What the relay takes in an encrypted vault: the largest of each that is valid, once it is sealed.
pub const SEALED_BODY_BYTES: usize = 800 * 1024;
pub const SEALED_STATUS_BYTES: usize = 2 * 1024;
pub const SEALED_SUMMARY_BYTES: usize = 3 * SUMMARY_BYTES;
