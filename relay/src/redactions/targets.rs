//! Finds the entries that a request means, and checks that its asker may redact them.

use chrono::{DateTime, Utc};
use futures_util::TryStreamExt;
use hive_protocol::{
    address::Author,
    names::{Kind, NoteName},
    note::{Note, NoteEdit, Revision},
    problem::{Code, Rejection},
    redaction::{self, Request},
};
use uuid::Uuid;

use crate::{
    access::MachineRef,
    error::Result,
    log::{NewRow, VaultTransaction},
    notes, tasks,
};

const ASK_OPERATOR: &str = "The operator can redact any machine's, with `hive-relay redact`.";

type Targets = Result<Result<Vec<Uuid>, Rejection>>;

/// Hive's own machine stands for the operator.
pub async fn of(
    transaction: &mut VaultTransaction,
    asker: &MachineRef,
    request: &Request,
) -> Targets {
    match request {
        Request::Entry(id) => entry(transaction, asker, *id).await,
        Request::Note(name) => versions(transaction, asker, name).await,
    }
}

fn refuse(code: Code, detail: String, next_step: &str) -> Targets {
    Ok(Err(Rejection::new(code, detail).then(next_step)))
}

impl MachineRef {
    fn may_redact(&self, row: &NewRow) -> bool {
        self.id.is_nil() || self.id == row.machine_id
    }
}

/// A task or a note outlasts its entry, and knows its machine only by a name that can change hands.
struct Work {
    author: Author,
    done_at: DateTime<Utc>,
}

impl Work {
    fn of_note(version: Revision) -> Self {
        Self {
            author: version.author,
            done_at: version.written_at,
        }
    }

    async fn may_be_redacted_by(
        &self,
        asker: &MachineRef,
        transaction: &mut VaultTransaction,
    ) -> Result<bool> {
        if asker.id.is_nil() || asker.name != self.author.machine {
            return Ok(asker.id.is_nil());
        }
        let query = sqlx::query_scalar(
            "select not exists (select from machines where name = $1 and revoked_at >= $2)",
        );
        let query = query.bind(asker.name.as_str()).bind(self.done_at);
        Ok(query.fetch_one(transaction.connection()).await?)
    }
}

async fn entry(transaction: &mut VaultTransaction, asker: &MachineRef, id: Uuid) -> Targets {
    let is_allowed = match transaction.find(id).await? {
        Some(row) => {
            if let Some(obstacle) = redaction::obstacle(&row.entry()?.kind) {
                return refuse(
                    Code::IllegalStep,
                    obstacle.into(),
                    "If it holds a secret, replace that.",
                );
            }
            asker.may_redact(&row)
        }
        None => match find_work(transaction, id).await? {
            Some(work) => work.may_be_redacted_by(asker, transaction).await?,
            None => {
                return refuse(
                    Code::OutOfTurn,
                    format!("The vault has no entry {id}"),
                    "`hive log` shows the ids.",
                );
            }
        },
    };
    match is_allowed {
        true => Ok(Ok(vec![id])),
        false => refuse(
            Code::IllegalStep,
            "Another machine sent that entry".into(),
            ASK_OPERATOR,
        ),
    }
}

fn revisions(note: Note) -> impl Iterator<Item = Revision> {
    note.conflicts.into_iter().chain([note.current])
}

async fn find_work(transaction: &mut VaultTransaction, id: Uuid) -> Result<Option<Work>> {
    let vault = transaction.vault.id;
    let task = tasks::store::find(transaction.connection(), vault, id).await?;
    let notes = notes::mentioning(transaction, &id.to_string()).await?;
    let version = notes.into_iter().flat_map(revisions).find(|it| it.id == id);
    let task = task.map(|it| Work {
        author: it.from,
        done_at: it.added_at,
    });
    Ok(task.or(version.map(Work::of_note)))
}

async fn versions(
    transaction: &mut VaultTransaction,
    asker: &MachineRef,
    name: &NoteName,
) -> Targets {
    let is_version = |row: &NewRow| {
        let edit = row.entry().ok().filter(|it| it.kind.as_str() == Kind::NOTE);
        edit.is_some_and(|it| it.data_as().is_ok_and(|edit: NoteEdit| edit.name == *name))
    };
    let mut ids: Vec<_> = transaction
        .new_rows()
        .iter()
        .filter(|it| asker.may_redact(it) && is_version(it))
        .map(|it| it.id)
        .collect();
    // A header is always written in this form.
    let query = sqlx::query_as::<_, NewRow>(
        r#"select * from entries where vault_id = $1 and position('"kind":"note"'::bytea in payload) > 0"#,
    );
    let mut edits = query
        .bind(transaction.vault.id)
        .fetch(transaction.connection());
    while let Some(row) = edits.try_next().await? {
        ids.extend((asker.may_redact(&row) && is_version(&row)).then_some(row.id));
    }
    drop(edits);
    let notes = notes::mentioning(transaction, name.as_str()).await?;
    let held = notes
        .into_iter()
        .filter(|it| it.name == *name)
        .flat_map(revisions);
    for version in held {
        let id = version.id;
        let work = Work::of_note(version);
        ids.extend(
            work.may_be_redacted_by(asker, transaction)
                .await?
                .then_some(id),
        );
    }
    ids.sort_unstable();
    ids.dedup();
    match (ids.is_empty(), asker.id.is_nil()) {
        (false, _) => Ok(Ok(ids)),
        (true, true) => refuse(
            Code::OutOfTurn,
            format!("The vault has no note {name}"),
            "`hive note list` shows them.",
        ),
        (true, false) => refuse(
            Code::OutOfTurn,
            format!("This machine wrote no version of {name}"),
            ASK_OPERATOR,
        ),
    }
}
