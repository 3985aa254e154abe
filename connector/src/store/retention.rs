//! Keeps the state bounded.

use anyhow::Result;
use hive_protocol::access::REVOCATIONS_KEPT_DAYS;

use super::{
    DAY, Db, HOUR, Millis, ON_RELAY, clock, notifications, outbox::HEALING_SPAN, questions,
    redactions,
};
use crate::home::vault_id::{RelayNumber, VaultId};

/// Entries are remembered for far longer than they can be offered again, so that none comes twice.
pub const RETENTION: Millis = 30 * DAY;
/// How long a conversation that has ended keeps its name and role.
const RESUMABLE: Millis = 90 * DAY;
const ROWS_AT_ONCE: u32 = 1_000;

/// Returns whether there is more to remove.
pub fn prune(db: &Db) -> Result<bool> {
    let now = db.now();
    let long_ago = now - RETENTION;
    db.run("delete from pending where expires_at <= ?", [now])?;
    db.run(
        "update entries indexed by entries_unclaimed
         set unclaimed = false
         where unclaimed and expires_at <= ?",
        [now],
    )?;
    db.run(
        "delete from unreadable_entries where arrived_at < ?",
        [long_ago],
    )?;
    db.run("delete from forgeries where seen_at < ?", [now - RESUMABLE])?;
    db.run("delete from receipts where read_at < ?", [long_ago])?;
    db.run("delete from roots where seen_at < ?", [long_ago])?;
    db.run("delete from problems where shown_until < ?", [now])?;
    // Hours are the relay's.
    if let Some(reached) = clock::relay_reached(db, RelayNumber::FIRST)? {
        let sql = "delete from friction where hour < ? and (vault = '' or reported >= count)";
        db.run(sql, [reached.timestamp_millis() - 3 * RETENTION])?;
    }
    db.run(
        "delete from revocations where learnt_at < ?",
        [now - REVOCATIONS_KEPT_DAYS * DAY],
    )?;
    db.run(
        "delete from workers
         where (finished or pid is null)
             and seen_at < iif(id in (select worker from conversations), ?, iif(finished, ?, ?))",
        (now - RESUMABLE, now - HEALING_SPAN, long_ago),
    )?;
    db.run(
        "delete from conversations where worker not in (select id from workers)",
        [],
    )?;
    db.run(
        "delete from offers where (worker, position) not in (select worker, position from pending)",
        [],
    )?;
    db.run(
        "delete from reader_checks where id not in (select id from outbox)",
        [],
    )?;
    db.run(
        "delete from uploads where entry not in (select id from outbox)",
        [],
    )?;
    questions::prune(db)?;
    redactions::prune(db)?;
    notifications::prune(db)?;
    db.run("delete from tool_calls where started_at < ?", [now - HOUR])?;
    db.run("delete from edits where edited_at < ?", [long_ago])?;
    db.run(
        "delete from conflict_warnings where told_at < ?",
        [long_ago],
    )?;
    db.run(
        "delete from edits_under_lease where edited_at < ?",
        [long_ago],
    )?;
    for table in ["pending", "note_views"] {
        db.run(
            &format!("delete from {table} where worker not in (select number from workers)"),
            [],
        )?;
    }
    // Positions follow time, so the search can stop at the first row that is young enough to keep.
    let oldest = |table: &str, time: &str, removable: &str, before: Millis| {
        let young = format!(
            "coalesce((select position from {table} where {time} >= ?1 order by position limit \
             1), 1 << 62)"
        );
        db.run(
            &format!(
                "delete from {table}
                 where position in (
                     select position
                     from {table}
                     where position < {young} and {removable} limit {ROWS_AT_ONCE}
                 )"
            ),
            [before],
        )
    };
    let entries = oldest(
        "entries",
        "arrived_at",
        &format!("expires_at <= {now}"),
        long_ago,
    )?;
    let sent = oldest(
        "outbox",
        "posted_at",
        "state not in ('queued', 'parked') and receipt_due is null and coalesce(stored_at, 0) < ?1",
        now - HEALING_SPAN - DAY,
    )?;
    Ok(entries.max(sent) == ROWS_AT_ONCE as usize)
}

/// Drops what belongs to an identity that this machine no longer has. Counters are kept under the
/// machine's name, so they stay if that does.
pub fn forget_identity(db: &Db, relay: RelayNumber, keeps_name: bool) -> Result<()> {
    forget(db, ON_RELAY, &relay.suffix(), keeps_name)?;
    db.run("delete from problems", []).map(drop)
}

/// Drops what belongs to this machine's membership of a vault. Its entries stay readable.
pub fn forget_vault(db: &Db, vault: &VaultId) -> Result<()> {
    forget(db, "vault = ?1", vault.as_str(), true)
}

/// `is_meant` is SQL about a row's `vault`, with `value` for `?1`.
fn forget(db: &Db, is_meant: &str, value: &str, keeps_counters: bool) -> Result<()> {
    let tables = [
        "outbox",
        "uploads",
        "notes",
        "receipts",
        "reader_checks",
        "unreadable_entries",
        "members",
        "abandoned_lease_requests",
        "worktrees",
        "shared_worktrees",
        "leases",
    ];
    let deletions = tables
        .into_iter()
        .chain((!keeps_counters).then_some("friction"))
        .map(|it| format!("delete from {it} where {is_meant}"));
    let others = [
        format!(
            "delete from vaults
             where name in (select vault from (select name as vault from vaults) where {is_meant})"
        ),
        format!(
            "delete from note_views where worker in (select number from workers where {is_meant})"
        ),
        format!("update entries set seq = null where {is_meant}"),
    ];
    for sql in deletions.chain(others) {
        db.run(&sql, [value])?;
    }
    Ok(())
}
