//! Keeps the state bounded.

use anyhow::Result;

use super::{DAY, Db, Millis, now, outbox::HEALING_SPAN};

/// Entries are remembered for far longer than they can be offered again, so that none comes twice.
pub const MEMORY: Millis = 30 * DAY;
const ROWS_AT_ONCE: u32 = 5_000;

/// Returns whether there is more to remove.
pub fn prune(db: &Db) -> Result<bool> {
    let (now, long_ago) = (now(), now() - MEMORY);
    db.run("delete from pending where expires_at <= ?", [now])?;
    db.run(
        "update entries indexed by entries_unclaimed set unclaimed = false where unclaimed and expires_at <= ?",
        [now],
    )?;
    db.run("delete from receipts where read_at < ?", [long_ago])?;
    db.run("delete from roots where seen_at < ?", [long_ago])?;
    db.run("delete from problems where shown_until < ?", [now])?;
    db.run("delete from friction where hour < ? and (vault = '' or reported >= count)", [now - 3 * MEMORY])?;
    db.run(
        "delete from workers where seen_at < iif(finished, ?, ?) and (finished or pid is null)",
        (now - HEALING_SPAN, long_ago),
    )?;
    for table in ["pending", "note_views"] {
        db.run(&format!("delete from {table} where worker not in (select number from workers)"), [])?;
    }
    // Positions follow time, so the search can stop at the first row that is young enough to keep.
    let oldest = |table: &str, time: &str, removable: &str, before: Millis| {
        let young =
            format!("coalesce((select position from {table} where {time} >= ?1 order by position limit 1), 1 << 62)");
        db.run(&format!("delete from {table} where position in (select position from {table} where position < {young} and {removable} limit {ROWS_AT_ONCE})"), [before])
    };
    let entries = oldest("entries", "arrived_at", &format!("expires_at <= {now}"), long_ago)?;
    let sent = oldest(
        "outbox",
        "posted_at",
        "state not in ('queued', 'parked') and receipt_due is null and coalesce(stored_at, 0) < ?1",
        now - HEALING_SPAN - DAY,
    )?;
    Ok(entries.max(sent) == ROWS_AT_ONCE as usize)
}

/// Notes that something from outside Hive, such as a bus entry, has been dealt with.
pub fn collect(db: &Db, id: &str) -> Result<()> {
    db.run("insert or ignore into collected values (?, ?)", (id, now())).map(drop)
}

pub fn is_collected(db: &Db, id: &str) -> Result<bool> {
    Ok(db.count("select count(*) from collected where id = ?", [id])? > 0)
}

/// Forgets old ids, except those still on the bus.
pub fn forget_collected(db: &Db, on_bus: &[&str]) -> Result<()> {
    let sql = "delete from collected where at < ? and id not in (select value from json_each(?))";
    db.run(sql, (now() - HEALING_SPAN, serde_json::to_string(on_bus)?)).map(drop)
}

/// Drops what belongs to an identity that this machine no longer has. Counters are kept under the
/// machine's name, so they stay if that does.
pub fn forget_identity(db: &Db, keeps_name: bool) -> Result<()> {
    db.0.execute_batch("delete from outbox; delete from vaults; delete from notes; delete from note_views; delete from receipts; delete from problems; update entries set seq = null")?;
    if !keeps_name {
        db.run("delete from friction where vault <> ''", [])?;
    }
    Ok(())
}

pub fn remember_root(db: &Db, root: &str, link: &str) -> Result<()> {
    let sql = "insert into roots values (?1, ?2, ?3) on conflict do update set link = ?2, seen_at = ?3 where link <> ?2 or seen_at < ?3 - ?4";
    db.run(sql, (root, link, now(), DAY)).map(drop)
}

pub fn link_of_root(db: &Db, root: &str) -> Result<Option<String>> {
    db.value("select link from roots where root = ?", [root])
}
