//! A transaction that holds a vault's turn to write, for appends that must look before they store.

use chrono::{DateTime, Utc};
use hive_protocol::{entry::NewEntry, problem::Code};
use sqlx::{PgConnection, Postgres, Transaction};
use uuid::Uuid;

use super::{
    cursor::Cursor,
    row::{NewRow, Slice},
    store,
};
use crate::{
    access::{MachineRef, VaultRef},
    error::{Error, Result},
};

/// Something in a vault whose time is up, for a job to deal with in a transaction of its own.
#[derive(sqlx::FromRow)]
pub struct Overdue {
    #[sqlx(flatten)]
    pub vault: VaultRef,
    /// Absent for work on the vault as a whole.
    pub item: Option<Uuid>,
}

pub struct VaultTransaction {
    pub vault: VaultRef,
    /// The database's clock when the turn began.
    pub now: DateTime<Utc>,
    transaction: Transaction<'static, Postgres>,
    head: Cursor,
    new_rows: Vec<NewRow>,
}

impl VaultTransaction {
    pub(super) async fn open(
        mut transaction: Transaction<'static, Postgres>,
        vault: &VaultRef,
    ) -> Result<Self> {
        let (seq, mark, now) = sqlx::query_as(
            "select head_seq, head_mark, clock_timestamp()
             from (select * from logs where vault_id = $1 for no key update) log",
        )
        .bind(vault.id)
        .fetch_optional(&mut *transaction)
        .await?
        .ok_or(Code::UnknownVault)?;
        Ok(Self {
            vault: vault.clone(),
            now,
            transaction,
            head: Cursor { seq, mark },
            new_rows: Vec::new(),
        })
    }

    pub fn connection(&mut self) -> &mut PgConnection {
        &mut self.transaction
    }

    pub fn next_seq(&self) -> i64 {
        self.head.seq + self.new_rows.len() as i64 + 1
    }

    /// Returns the entry's `seq`. The caller has checked that its id is new.
    pub(super) fn push(&mut self, new_row: NewRow) -> i64 {
        let seq = self.next_seq();
        self.new_rows.push(new_row);
        seq
    }

    pub fn new_rows(&self) -> &[NewRow] {
        &self.new_rows
    }

    /// An entry of the log, or of this transaction.
    pub async fn find(&mut self, id: Uuid) -> Result<Option<NewRow>> {
        if let Some(new_row) = self.new_rows.iter().find(|it| it.id == id) {
            return Ok(Some(new_row.clone()));
        }
        let stored = store::find(&mut *self.transaction, self.vault.id, &[id]).await?;
        Ok(stored.into_iter().next().map(|row| row.new_row))
    }

    /// Replaces an entry with its marker. Returns false if there is no such entry.
    pub async fn redact(&mut self, id: Uuid) -> Result<bool> {
        if let Some(new_row) = self.new_rows.iter_mut().find(|it| it.id == id) {
            return new_row.redact().map(|()| true);
        }
        let Some(mut stored) = self.find(id).await? else {
            return Ok(false);
        };
        stored.redact()?;
        let query = sqlx::query("update entries set payload = $2 where id = $1");
        query
            .bind(id)
            .bind(stored.payload)
            .execute(&mut *self.transaction)
            .await?;
        Ok(true)
    }

    /// Appends an entry written by Hive itself, unless its key has been used. Returns its id.
    pub async fn announce(&mut self, entry: &NewEntry) -> Result<Uuid> {
        let new_row = NewRow::new(&self.vault.name, &MachineRef::hive(), &entry.clone().into());
        let id = new_row.id;
        if self.find(id).await?.is_none() {
            self.push(new_row);
        }
        Ok(id)
    }

    /// Returns the new rows, for the caller to publish.
    pub(super) async fn commit(mut self) -> Result<Slice> {
        if self.new_rows.is_empty() {
            self.transaction.commit().await?;
            return Ok(Slice {
                after: self.head,
                rows: Vec::new(),
            });
        }
        let mark = rand::random();
        let new_rows = self.new_rows.iter().collect::<Vec<_>>();
        let nothing = store::Assumptions::default();
        let stored_at = store::insert(
            &mut *self.transaction,
            self.vault.id,
            self.head,
            mark,
            &new_rows,
            &nothing,
        )
        .await?;
        let stored_at = stored_at
            .ok_or_else(|| Error::internal("an append was refused while its vault was locked"))?;
        self.transaction.commit().await?;
        Ok(store::numbered(self.head, mark, stored_at, self.new_rows))
    }
}
