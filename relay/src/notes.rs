//! Notes are written as entries and kept here, where retention does not reach them.

use hive_protocol::{
    limits,
    note::{Note, NoteEdit, NotePage, Revision},
    problem::{Code, Rejection},
    redaction,
};
use sqlx::{PgPool, types::Json as Document};
use uuid::Uuid;

use crate::{
    db::VaultId,
    error::Result,
    log::{Applied, PendingAppend, VaultTransaction, or_refuse},
};

const PAGE_NOTES: i64 = 200;
const PAGE_BYTES: i64 = 1024 * 1024;

pub async fn apply(
    transaction: &mut VaultTransaction,
    pending: &PendingAppend<'_>,
) -> Result<Applied> {
    let vault = transaction.vault.id;
    let edit: NoteEdit = or_refuse!(pending.entry.data_as());
    let stored = sqlx::query_scalar("select document from notes where vault_id = $1 and name = $2")
        .bind(vault)
        .bind(edit.name.as_str());
    let before: Option<Note> = stored
        .fetch_optional(transaction.connection())
        .await?
        .map(|Document(note)| note);
    if !before.as_ref().is_some_and(Note::is_visible) {
        let count = sqlx::query_scalar::<_, i64>(
            "select count(*) from notes where vault_id = $1 and visible",
        )
        .bind(vault);
        if count.fetch_one(transaction.connection()).await? >= limits::NOTES_PER_VAULT {
            return Ok(Err(Rejection::new(
                Code::LimitReached,
                format!("A vault holds at most {} notes", limits::NOTES_PER_VAULT),
            )));
        }
    }
    let revision = Revision {
        id: pending.id,
        note_type: edit.note_type,
        body: pending.entry.body.clone(),
        removed: edit.remove,
        author: pending.author.clone(),
        written_at: transaction.now,
    };
    let note = or_refuse!(Note::edited(before, &edit, revision));
    sqlx::query(
        "insert into notes
         values ($1, $2, $3, $4, $5::json)
         on conflict (vault_id, name)
         do update set seq = excluded.seq, visible = excluded.visible,
             document = excluded.document",
    )
    .bind(vault)
    .bind(edit.name.as_str())
    .bind(pending.seq)
    .bind(note.is_visible())
    .bind(serde_json::to_string(&note)?)
    .execute(transaction.connection())
    .await?;
    Ok(Ok(Vec::new()))
}

/// The notes whose current version or conflicts mention `text`, such as an entry's id.
pub async fn mentioning(transaction: &mut VaultTransaction, text: &str) -> Result<Vec<Note>> {
    let query = sqlx::query_scalar::<_, Document<Note>>(
        "select document from notes where vault_id = $1 and strpos(document::text, $2) > 0",
    );
    let found = query
        .bind(transaction.vault.id)
        .bind(text)
        .fetch_all(transaction.connection())
        .await?;
    Ok(found.into_iter().map(|note| note.0).collect())
}

pub async fn redact(transaction: &mut VaultTransaction, id: Uuid) -> Result<()> {
    for mut note in mentioning(transaction, &id.to_string()).await? {
        if redaction::redact_version(&mut note, id) {
            let query = sqlx::query(
                "update notes set document = $3::json where vault_id = $1 and name = $2",
            );
            let query = query.bind(transaction.vault.id).bind(note.name.as_str());
            query
                .bind(serde_json::to_string(&note)?)
                .execute(transaction.connection())
                .await?;
        }
    }
    Ok(())
}

pub async fn page(pool: &PgPool, vault: VaultId, after: i64) -> Result<NotePage> {
    let rows: Vec<(i64, Document<Note>)> = sqlx::query_as(
        "select seq, document
         from (
             select seq, document, sum(bytes) over (order by seq) - bytes as bytes_before
             from notes, octet_length(document::text) bytes
             where vault_id = $1 and seq > $2
             order by seq limit $3
         ) page
         where bytes_before < $4
         order by seq",
    )
    .bind(vault)
    .bind(after)
    .bind(PAGE_NOTES)
    .bind(PAGE_BYTES)
    .fetch_all(pool)
    .await?;
    let next = rows.last().map_or(after, |(seq, _)| *seq).unsigned_abs();
    Ok(NotePage {
        notes: rows.into_iter().map(|(_, note)| note.0).collect(),
        next,
    })
}
