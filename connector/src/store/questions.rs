//! The questions that this machine's workers have been asked, and have not answered.

use anyhow::Result;
use hive_protocol::{
    names::Kind,
    question::{Question, Unanswered},
    raw::LogEntry,
};

use super::Db;
use crate::home::vault_id::VaultId;

/// Call it for each entry that the journal takes.
pub(super) fn track(db: &Db, position: i64, entry: &LogEntry, is_due_here: bool) -> Result<()> {
    let is_message = entry.sent.kind.as_str() == Kind::MESSAGE;
    if let Some(question) = entry.sent.reply_to.filter(|_| is_message) {
        let sql = "delete from open_questions where id = ? and asker <> ?";
        db.run(sql, (question.as_bytes(), entry.author().to_string()))?;
    }
    if is_due_here && Question::of(&entry.sent).is_some() {
        let values = (position, entry.id.as_bytes(), entry.author().to_string());
        db.run("insert into open_questions values (?, ?, ?)", values)?;
    }
    Ok(())
}

pub struct Abandoned {
    pub position: i64,
    pub worker: i64,
    pub reason: Unanswered,
}

/// Questions that a worker read before its turn ended, or that it was given before it finished.
pub fn abandoned(db: &Db, vault: &VaultId) -> Result<Vec<Abandoned>> {
    let sql = "select * from (
            select q.position, number, finished
            from open_questions q
                cross join receipts r on r.id = q.id
                cross join workers w on (w.vault, w.id) = (r.vault, r.worker)
            where w.vault = ?1 and (finished or (hooked and idle_since >= r.read_at))
            union
            select q.position, number, finished
            from open_questions q
                cross join workers w on w.vault = ?1 and finished
                cross join pending p on (p.worker, p.position) = (number, q.position)
        )
        where (position, number) not in (select position, worker from unanswered)";
    db.all(sql, [vault.as_str()], |row| {
        Ok(Abandoned {
            position: row.get(0)?,
            worker: row.get(1)?,
            reason: if row.get(2)? {
                Unanswered::Finished
            } else {
                Unanswered::Idle
            },
        })
    })
}

pub fn record_told(db: &Db, abandoned: &Abandoned) -> Result<()> {
    let values = (abandoned.position, abandoned.worker);
    db.run("insert or ignore into unanswered values (?, ?)", values)
        .map(drop)
}

pub(super) fn prune(db: &Db) -> Result<()> {
    let sql = "delete from open_questions
        where not exists (
            select 1 from entries where position = open_questions.position and expires_at > ?
        )";
    db.run(sql, [db.now()])?;
    let sql = "delete from unanswered where position not in (select position from open_questions)";
    db.run(sql, []).map(drop)
}
