//! Copies from a damaged state whatever can be read and cannot be fetched again.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use hive_protocol::names::Kind;
use rusqlite::{Connection, params_from_iter, types::Value};

use super::{
    Db,
    clock::Clock,
    journal,
    outbox::{self, HEALING_SPAN, OutboxRow, State},
    routing::Reader,
    vaults, workers,
};

/// Copied as they are, as far as each can be read.
const TABLES: [&str; 8] = [
    "workers",
    "conversations",
    "collected",
    "roots",
    "members",
    "revocations",
    "redactions",
    "abandoned_lease_requests",
];

#[derive(Default)]
pub struct Salvaged {
    /// Entries that were waiting to be sent.
    pub rescued: u64,
    /// `None` if even their number was lost.
    pub lost: Option<u64>,
}

pub fn copy(db: &Db, damaged_file: &Path) -> Result<Salvaged> {
    let Ok(connection) = Connection::open(damaged_file) else {
        return Ok(Salvaged::default());
    };
    // Otherwise SQLite refuses the whole of a file that is shorter than its header says.
    connection.execute_batch("pragma writable_schema = on").ok();
    let damaged = Db::new(&connection, db.clock);
    // The times that are copied are on the old state's clock.
    for name in ["boot", "clock_origin"] {
        damaged
            .setting::<Value>(name)
            .ok()
            .flatten()
            .map_or(Ok(()), |value| db.set(name, value))?;
    }
    TABLES
        .iter()
        .for_each(|table| drop(copy_table(db, &damaged, table)));
    db.run(
        "update workers set digested_through = 0, absent_through = null",
        [],
    )?;
    let db = &Db::new(db.connection, Clock::start(db)?);

    let queued = copy_outbox(db, &damaged)?;
    copy_unread(db, &damaged)?;
    let before = damaged
        .value::<u64>("select entries from outbox_size", [])
        .ok()
        .flatten();
    Ok(Salvaged {
        rescued: queued,
        lost: before.map(|before| before.saturating_sub(queued)),
    })
}

fn copy_table(db: &Db, damaged: &Db, table: &str) -> Result<Vec<usize>> {
    damaged.all(&format!("select * from {table} not indexed"), [], |row| {
        let values = (0..row.as_ref().column_count()).map(|column| row.get::<_, Value>(column));
        let values = values.collect::<Result<Vec<_>, _>>()?;
        let places = vec!["?"; values.len()].join(", ");
        db.run(
            &format!("insert into {table} values ({places})"),
            params_from_iter(values),
        )
    })
}

/// Returns how many entries are waiting. A message whose row is gone is taken from the journal,
/// which has a copy. If the relay has it already, sending it again does nothing.
fn copy_outbox(db: &Db, damaged: &Db) -> Result<u64> {
    let mut unnumbered = BTreeMap::new();
    for position in readable_positions(damaged, "entries", "seq is null and sender is not null") {
        let Ok(Some(copy)) = journal::whole_at(damaged, position) else {
            continue;
        };
        let entry = copy.row.entry;
        // What an earlier identity sent would be a new entry under this one.
        let identity = vaults::identity(damaged, copy.vault.relay()).ok().flatten();
        let may_be_waiting = identity.is_none_or(|machine| machine == entry.machine_id)
            && entry.sent.kind.as_str() == Kind::MESSAGE
            && entry.sent.to.as_ref().is_none_or(|to| !to.is_local())
            && db.now() - copy.arrived_at < HEALING_SPAN;
        if may_be_waiting {
            unnumbered.insert(
                entry.id,
                (
                    position,
                    OutboxRow::queued(copy.vault, entry.id, copy.arrived_at, entry.sent),
                ),
            );
        }
    }
    let mut order = Vec::new();
    let mut latest = 0;
    for position in readable_positions(damaged, "outbox", "true") {
        if let Ok(Some(row)) = outbox::at(damaged, position) {
            latest = unnumbered
                .remove(&row.id)
                .map_or(latest, |(in_journal, _)| in_journal);
            order.push((latest, position));
        }
    }
    // Each goes in after the entries that the journal has before it.
    let mut missing: Vec<_> = unnumbered.into_values().collect();
    missing.sort_by_key(|(in_journal, _)| std::cmp::Reverse(*in_journal));
    let mut waiting = 0;
    let mut insert = |row: &OutboxRow| {
        let is_saved = outbox::insert(db, row).is_ok();
        waiting += u64::from(is_saved && row.state == State::Queued);
    };
    for (in_journal, position) in order {
        while let Some((_, row)) = missing.pop_if(|(earlier, _)| *earlier < in_journal) {
            insert(&row);
        }
        outbox::at(damaged, position)?.iter().for_each(&mut insert);
    }
    missing.iter().rev().for_each(|(_, row)| insert(row));
    Ok(waiting)
}

/// Notices and entries from this machine that nobody has read. The relay does not have them.
fn copy_unread(db: &Db, damaged: &Db) -> Result<()> {
    for position in readable_positions(damaged, "entries", "seq is null and unclaimed") {
        if let Ok(Some(it)) = journal::whole_at(damaged, position) {
            let readers = Reader::all_live(&workers::as_recorded(db, &it.vault)?, db.now());
            journal::add(
                db,
                &it.vault,
                &it.row.entry,
                &it.envelope,
                it.row.expires_at,
                &readers,
            )?;
        }
    }
    Ok(())
}

/// The rows that meet a condition, on the pages of a table that can still be read. A scan ends at
/// a damaged page, so the next starts ever further on, and then looks back as far as it can.
fn readable_positions(damaged: &Db, table: &str, condition: &str) -> Vec<i64> {
    let mut seen = BTreeMap::new();
    let mut scan = |from: i64, to: i64, order: &str| {
        let sql = format!(
            "select position, {condition} from {table} not indexed where position between ? and ?
             order by position {order}"
        );
        let outcome = damaged.all(&sql, (from, to), |row| {
            Ok(seen.insert(row.get::<_, i64>(0)?, row.get::<_, bool>(1)?))
        });
        (
            outcome.is_ok(),
            seen.last_key_value().map_or(0, |(last, _)| *last),
        )
    };
    let mut reached = 0;
    let mut gap = 1;
    while gap < 1 << 40 {
        let start = reached + gap;
        let (is_at_end, last) = scan(start, i64::MAX, "asc");
        if gap > 1 {
            scan(reached + 1, start - 1, "desc");
        }
        if is_at_end {
            break;
        }
        (reached, gap) = if last >= start {
            (last, 1)
        } else {
            (reached, gap * 2)
        };
    }
    seen.into_iter()
        .filter_map(|(position, is_wanted)| is_wanted.then_some(position))
        .collect()
}
