//! This machine's copy of the relay's leases, and the edits that were made or tried under them.

use anyhow::Result;
use hive_protocol::lease::{Lease, Resource};
use serde::{Deserialize, Serialize};

use super::{Db, Millis, clock, json, workers::Worker};
use crate::home::vault_id::VaultId;

fn copied_setting(vault: &VaultId) -> String {
    format!("leases_copied_at:{}", vault.as_str())
}

pub fn replace(db: &Db, vault: &VaultId, leases: &[Lease]) -> Result<()> {
    db.run("delete from leases where vault = ?", [vault.as_str()])?;
    for lease in leases {
        db.run(
            "insert into leases values (?, ?)",
            (vault.as_str(), serde_json::to_string(lease)?),
        )?;
    }
    db.set(&copied_setting(vault), db.now())
}

pub fn copied_at(db: &Db, vault: &VaultId) -> Result<Option<Millis>> {
    db.setting(&copied_setting(vault))
}

/// Those that have not run out by the relay's clock.
pub fn in_force(db: &Db, vault: &VaultId) -> Result<Vec<Lease>> {
    let sql = "select lease from leases where vault = ?";
    let mut leases: Vec<Lease> = db.all(sql, [vault.as_str()], |row| json(row, 0))?;
    let now = clock::relay_now(db, vault.relay())?;
    leases.retain(|lease| lease.expires_at > now);
    Ok(leases)
}

#[derive(Serialize, Deserialize)]
pub struct EditUnderLease {
    pub lease: Lease,
    pub path: Resource,
    pub was_stopped: bool,
    /// Whether the lease's holder may be told the path.
    pub shares_path: bool,
}

/// Returns false if this worker has met this lease at this path before.
pub fn record_edit(db: &Db, worker: &Worker, edit: &EditUnderLease) -> Result<bool> {
    db.wake_connector();
    let report = serde_json::to_string(edit)?;
    let sql = "insert or ignore into edits_under_lease values (?, ?, ?, ?, ?)";
    Ok(db.run(
        sql,
        (
            worker.number,
            edit.lease.token,
            edit.path.as_str(),
            report,
            db.now(),
        ),
    )? > 0)
}

/// The edits of which the leases' holders have not been told, each with its worker's number.
pub fn unreported_edits(db: &Db, vault: &VaultId) -> Result<Vec<(i64, EditUnderLease)>> {
    let sql = "select worker, report
        from edits_under_lease cross join workers on number = worker
        where report is not null and vault = ?
        order by worker, token, path";
    db.all(sql, [vault.as_str()], |row| {
        Ok((row.get(0)?, json(row, 1)?))
    })
}

pub fn mark_reported(db: &Db, worker: i64, edit: &EditUnderLease) -> Result<()> {
    let sql = "update edits_under_lease set report = null where (worker, token, path) = (?, ?, ?)";
    db.run(sql, (worker, edit.lease.token, edit.path.as_str()))
        .map(drop)
}
