//! Which worker has edited which file, and which conflicts it has been told of.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hive_protocol::lease::Resource;

use super::{Db, Millis, required, workers::Worker};

pub fn record(db: &Db, worker: &Worker, root: &Path, path: &Resource) -> Result<()> {
    db.wake_connector();
    let sql = "insert or replace into edits values (?, ?, ?, ?)";
    db.run(
        sql,
        (
            root.to_string_lossy(),
            path.as_str(),
            worker.number,
            db.now(),
        ),
    )
    .map(drop)
}

/// Each path with the number of a worker that edited it, oldest first.
pub fn in_worktree(db: &Db, root: &Path) -> Result<Vec<(Resource, i64)>> {
    let sql = "select path, worker from edits where root = ? order by edited_at";
    db.all(sql, [root.to_string_lossy()], |row| {
        Ok((required(row, 0)?, row.get(1)?))
    })
}

/// The time of the latest edit in each worktree.
pub fn latest(db: &Db) -> Result<Vec<(PathBuf, Millis)>> {
    let sql = "select root, max(edited_at) from edits group by root";
    db.all(sql, [], |row| Ok((required(row, 0)?, row.get(1)?)))
}

pub fn was_warned(db: &Db, worker: &Worker, conflict: &str) -> Result<bool> {
    let sql = "select count(*) from conflict_warnings where worker = ? and conflict = ?";
    Ok(db.count(sql, (worker.number, conflict))? > 0)
}

pub fn record_warning(db: &Db, worker: &Worker, conflict: &str) -> Result<()> {
    let sql = "insert or ignore into conflict_warnings values (?, ?, ?)";
    db.run(sql, (worker.number, conflict, db.now())).map(drop)
}
