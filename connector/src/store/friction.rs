//! This machine's friction counters.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use hive_protocol::{
    friction::{Activity, Counter, FrictionReport},
    limits,
    names::{Role, WorkerId},
};

use super::{
    DAY, Db, HOUR, MINUTE, Millis, clock,
    outbox::HEALING_SPAN,
    parsed, required,
    workers::{self, Worker},
};
use crate::{
    home::vault_id::{RelayNumber, VaultId},
    platform::clock::{date_time, wall},
};

const PRESENCE: &str = "";
/// A longer gap between looks means that the machine slept or the connector was stopped.
const MAX_CREDITED_GAP: Millis = 5 * MINUTE;
const MAX_SKEW: Millis = 5 * MINUTE;
const ROWS_PER_REPORT: u32 = 2_000;

/// Where a signal is counted.
pub enum Place<'a> {
    Vault(&'a VaultId),
    /// Kept here until its root, which may be unknown, is linked.
    Unlinked(&'a str),
}

/// What to add to the wall clock to count in the relay's hours. A small skew is left alone, so that
/// counting the same lines again gives the same hours.
fn clock_correction(db: &Db, relay: RelayNumber) -> Result<Millis> {
    let skew = clock::relay_now(db, relay)?.timestamp_millis() - wall();
    Ok(if skew.abs() > MAX_SKEW { skew } else { 0 })
}

/// `at` is on the wall clock.
pub fn add(
    db: &Db,
    place: Place,
    at: Millis,
    worker: &WorkerId,
    role: Option<&Role>,
    signal: &str,
    count: i64,
) -> Result<()> {
    let (vault, root, relay) = match place {
        Place::Vault(vault) => (vault.as_str(), "", vault.relay()),
        Place::Unlinked(root) => ("", root, RelayNumber::FIRST),
    };
    if signal != PRESENCE {
        db.wake_connector();
    }
    // A line that was written before the clock was set back would lie in the future.
    let at = at.min(wall()) + clock_correction(db, relay)?;
    let hour = at.div_euclid(HOUR) * HOUR;
    db.run(
        "insert into friction (vault, root, hour, worker, signal, role, count)
         values (?, ?, ?, ?, ?, ?, ?)
         on conflict
         do update set count = count + excluded.count, role = coalesce(excluded.role, role)",
        (
            vault,
            root,
            hour,
            worker.as_str(),
            signal,
            role.map(Role::as_str),
            count,
        ),
    )
    .map(drop)
}

/// Counts one signal for a worker, now.
pub fn count(db: &Db, worker: &Worker, signal: &str) -> Result<()> {
    add(
        db,
        Place::Vault(&worker.vault),
        wall(),
        &worker.id,
        worker.role.as_ref(),
        signal,
        1,
    )
}

/// Adds the time from `from` to `to` to a worker's presence, hour by hour.
pub fn credit(db: &Db, worker: &Worker, from: Millis, to: Millis) -> Result<()> {
    let length = to - from;
    let mut from = db.clock.on_wall(from).timestamp_millis();
    let to = from + length;
    let correction = clock_correction(db, worker.vault.relay())?;
    while from < to {
        let until = to.min(from + HOUR - (from + correction).rem_euclid(HOUR));
        add(
            db,
            Place::Vault(&worker.vault),
            from,
            &worker.id,
            worker.role.as_ref(),
            PRESENCE,
            until - from,
        )?;
        from = until;
    }
    Ok(())
}

/// Credits each live worker with the time since the last call.
pub fn credit_presence(db: &Db, vault: &VaultId) -> Result<()> {
    let now = db.now();
    for worker in workers::as_recorded(db, vault)?
        .into_iter()
        .filter(|worker| worker.is_live(db.now()) && worker.alias_of.is_none())
    {
        let from = worker.credited_through.unwrap_or(worker.seen_at);
        if now - from <= MAX_CREDITED_GAP {
            credit(db, &worker, from, now)?;
        }
        workers::save(
            db,
            &Worker {
                credited_through: Some(now),
                ..worker
            },
        )?;
    }
    Ok(())
}

pub fn has_unreported(db: &Db, vault: &VaultId) -> Result<bool> {
    Ok(db.count(
        "select exists (
             select 1 from friction where vault = ? and reported < count and signal <> ''
         )",
        [vault.as_str()],
    )? > 0)
}

/// A report of the rows that the relay lacks, and what [`reported`] needs to tick them off.
pub struct Unreported {
    pub report: FrictionReport,
    /// No rows are left for another report.
    pub is_complete: bool,
    rows: Vec<(Millis, WorkerId, String, i64)>,
}

pub fn unreported(db: &Db, vault: &VaultId) -> Result<Unreported> {
    let relay_now = clock::relay_now(db, vault.relay())?.timestamp_millis();
    // One row that the relay must refuse would sink its whole report.
    let acceptable = relay_now - (limits::FRICTION_KEPT_DAYS - 2) * DAY..relay_now + DAY / 2;
    let sql = "select hour, worker, signal, count, role
        from friction
        where vault = ? and reported < count
        order by hour desc limit ?";
    let mut report = FrictionReport::default();
    let rows = db.all(sql, (vault.as_str(), ROWS_PER_REPORT), |row| {
        let (at, worker, signal, count): (Millis, WorkerId, String, i64) =
            (row.get(0)?, required(row, 1)?, row.get(2)?, row.get(3)?);
        let hour = date_time(at);
        let role = parsed(row, 4)?;
        let figure = count.unsigned_abs();
        match signal.as_str() {
            _ if !acceptable.contains(&at) => {}
            PRESENCE => report.activity.push(Activity {
                hour,
                worker: worker.clone(),
                role,
                seconds: figure / 1_000,
            }),
            _ => report.counters.push(Counter {
                hour,
                worker: worker.clone(),
                role,
                signal: required(row, 2)?,
                count: figure,
            }),
        }
        Ok((at, worker, signal, count))
    })?;
    // A report that more rows will follow vouches for no time. Naming none would mean now.
    let is_complete = rows.len() < ROWS_PER_REPORT as usize;
    report.reported_through = Some(date_time(if is_complete { relay_now } else { 0 }));
    Ok(Unreported {
        report,
        is_complete,
        rows,
    })
}

pub fn reported(db: &Db, vault: &VaultId, sent: &Unreported) -> Result<()> {
    for (hour, worker, signal, count) in &sent.rows {
        let sql = "update friction
            set reported = ?
            where vault = ? and root = '' and hour = ? and worker = ? and signal = ?";
        db.run(sql, (count, vault.as_str(), hour, worker.as_str(), signal))?;
    }
    Ok(())
}

/// A restore that loses only counters shows in no cursor, so this also runs after any outage.
pub fn report_recent_again(db: &Db, vault: &VaultId) -> Result<()> {
    db.wake_connector();
    db.run(
        "update friction set reported = 0 where vault = ? and hour > ?",
        (
            vault.as_str(),
            clock::relay_now(db, vault.relay())?.timestamp_millis() - HEALING_SPAN - DAY,
        ),
    )
    .map(drop)
}

pub fn unlinked_roots(db: &Db) -> Result<Vec<PathBuf>> {
    db.all(
        "select distinct root from friction where vault = '' and root <> ''",
        [],
        |row| required(row, 0),
    )
}

/// Moves what was counted for a root before it was linked into its vault.
pub fn adopt(db: &Db, root: &str, vault: &VaultId) -> Result<()> {
    db.run(
        "insert into friction (vault, root, hour, worker, signal, role, count)
         select ?2, '', hour, worker, signal, role, count
         from friction
         where vault = '' and root = ?1
         on conflict
         do update set count = count + excluded.count",
        (root, vault.as_str()),
    )?;
    db.run("delete from friction where vault = '' and root = ?", [root])
        .map(drop)
}

/// Totals by signal of what belongs to no vault.
pub fn unplaced(db: &Db) -> Result<BTreeMap<String, u64>> {
    let totals = db.all(
        "select signal, sum(count) from friction where vault = '' group by 1",
        [],
        |row| Ok((row.get(0)?, row.get(1)?)),
    )?;
    Ok(totals.into_iter().collect())
}
