//! What is remembered about local buses: the posts that have been dealt with, and the link of each
//! root.

use anyhow::Result;

use super::{DAY, Db, outbox::HEALING_SPAN, retention::RETENTION};

/// Notes that something from outside Hive, such as a bus entry, has been dealt with.
pub fn record_import(db: &Db, id: &str) -> Result<()> {
    db.run(
        "insert or ignore into collected values (?, ?)",
        (id, db.now()),
    )
    .map(drop)
}

pub fn is_imported(db: &Db, id: &str) -> Result<bool> {
    Ok(db.count("select count(*) from collected where id = ?", [id])? > 0)
}

/// Forgets old ids, except those still `present`. A file that is missing from that list may come
/// back, so they last longer unless it `is_complete`.
pub fn forget_imported(db: &Db, present: &[&str], is_complete: bool) -> Result<()> {
    let sql = "delete from collected where at < ? and id not in (select value from json_each(?))";
    let before = db.now()
        - if is_complete {
            HEALING_SPAN
        } else {
            3 * RETENTION
        };
    db.run(sql, (before, serde_json::to_string(present)?))
        .map(drop)
}

pub fn remember_root(db: &Db, root: &str, link: &str) -> Result<()> {
    let sql = "insert into roots
        values (?1, ?2, ?3)
        on conflict
        do update set link = ?2, seen_at = ?3
        where link <> ?2 or seen_at < ?3 - ?4";
    db.run(sql, (root, link, db.now(), DAY)).map(drop)
}

pub fn link_of_root(db: &Db, root: &str) -> Result<Option<String>> {
    db.value("select link from roots where root = ?", [root])
}
