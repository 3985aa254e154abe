//! The connector's SQLite state. Every Hive process on the machine opens it directly.

pub mod access;
pub mod bus;
pub mod clock;
pub mod conversations;
pub mod edits;
pub mod encryption;
pub mod friction;
pub mod inbox;
pub mod journal;
pub mod lease_requests;
pub mod leases;
pub mod links;
pub mod memory;
pub mod notes;
pub mod notifications;
pub mod offers;
pub mod outbox;
pub mod problems;
pub mod questions;
pub mod reader_checks;
pub mod recovery;
pub mod redactions;
pub mod retention;
pub mod routing;
mod salvage;
pub mod shared_worktrees;
pub mod tool_calls;
pub mod unreadable;
pub mod uploads;
pub mod vaults;
pub mod workers;
pub mod worktrees;

use std::{
    cell::Cell,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use hive_protocol::Invalid;
use rusqlite::{
    Connection, OptionalExtension, Params, Row, ToSql, TransactionBehavior, types::FromSql,
};
use serde::de::DeserializeOwned;

use self::clock::Clock;
use crate::{
    home::{Home, control, wakeup::Wakeup},
    platform::clock::{DAY, HOUR, MINUTE, Millis},
};

pub const FILE: &str = "state.db";
/// Released migrations are never edited; a change is a new one at the end.
const MIGRATIONS: [&str; 9] = [
    include_str!("0001_first.sql"),
    include_str!("0002_conversations.sql"),
    include_str!("0003_unreadable_entries.sql"),
    include_str!("0004_attention_and_access.sql"),
    include_str!("0005_radar_and_guard.sql"),
    include_str!("0006_project_memory.sql"),
    include_str!("0007_questions_and_files.sql"),
    include_str!("0008_redactions.sql"),
    include_str!("0009_encryption.sql"),
];

/// SQL for whether a row's vault is on the relay whose suffix is `?1`.
const ON_RELAY: &str = "vault <> '' and substr(vault, instr(vault || '@', '@')) = ?1";

/// How long background work keeps the write lock at a time, and how long it then leaves it free.
const TURN: Duration = Duration::from_millis(25);
const PAUSE: Duration = Duration::from_millis(2);

pub struct Store {
    pub clock: Clock,
    connection: Mutex<Connection>,
    home: Home,
    /// Set in the connector, which needs no file to wake itself.
    wake_connector: Option<Box<dyn Fn() + Send + Sync>>,
}

/// The state, inside a transaction.
pub struct Db<'a> {
    pub clock: Clock,
    connection: &'a Connection,
    wakes_connector: Cell<bool>,
    wakes_readers: Cell<bool>,
}

#[derive(Debug, thiserror::Error)]
#[error("the state file holds a value that Hive did not write")]
pub struct Damaged;

impl Store {
    pub fn open(home: &Home) -> Result<Self> {
        home.subfolder("")?;
        let path = home.path(FILE);
        if !path.exists() {
            // Made here because SQLite would let others read it. Never opened otherwise: closing
            // any descriptor of a file drops the locks that SQLite holds on it.
            home.open(FILE)?;
        }
        let mut connection = Connection::open(&path)?;
        connection.busy_handler(Some(wait_for_turn))?;
        connection.set_prepared_statement_cache_capacity(64);
        // Otherwise SQLite compiles a statement again whenever a parameter that its plan looked at
        // is bound anew.
        connection.set_db_config(
            rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG,
            true,
        )?;
        let version =
            version(&connection).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            version <= MIGRATIONS.len(),
            "{} was written by a newer hive (format {version}); upgrade hive. Nothing was changed",
            path.display()
        );
        if version < MIGRATIONS.len() {
            // SQLite does not wait for others when it changes its journal mode.
            let lock = home.lock_file("migration")?;
            lock.lock()?;
            // A connector of the previous release would hold its place, yet be unable to open the
            // state again.
            if migrate(&mut connection, home)? && version > 0 {
                control::stop_other(home)?;
            }
        }
        // A page of entries touches up to a thousand pages of the id index, so the default would
        // sync after each.
        connection.execute_batch(
            "pragma wal_autocheckpoint = 8000; pragma journal_size_limit = 41943040; pragma \
             fullfsync = on",
        )?;
        inbox::define_is_for(&connection)?;
        Ok(Self {
            clock: clock_of(&mut connection)?,
            connection: Mutex::new(connection),
            home: home.clone(),
            wake_connector: None,
        })
    }

    /// With room in its cache for the index of some 300,000 ids.
    pub fn open_for_backlog(home: &Home) -> Result<Self> {
        let store = Self::open(home)?;
        store
            .connection()
            .execute_batch("pragma cache_size = -8000")?;
        Ok(store)
    }

    pub fn wake_connector_with(&mut self, wake: impl Fn() + Send + Sync + 'static) {
        self.wake_connector = Some(Box::new(wake));
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        // A panic rolls its transaction back, so the connection is still sound.
        self.connection
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        let mut connection = self.connection();
        let transaction = connection.transaction()?;
        work(&Db::new(&transaction, self.clock))
    }

    /// Returns once the change is on disk.
    pub fn write<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        self.commit("pragma synchronous = full", work)
    }

    /// For changes that would simply be made again if a power cut undid them.
    pub fn write_lazily<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        self.commit("pragma synchronous = normal", work)
    }

    /// Repeats `step` until it returns false, in transactions so short that no command waits long.
    /// It blocks between them.
    pub fn write_in_turns(&self, mut step: impl FnMut(&Db) -> Result<bool>) -> Result<()> {
        let mut turn = |db: &Db| {
            let started = Instant::now();
            while step(db)? {
                if started.elapsed() > TURN {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        while self.write_lazily(&mut turn)? {
            std::thread::sleep(PAUSE);
        }
        Ok(())
    }

    /// Writes the file afresh and empties its write-ahead log, so that neither holds what has been
    /// deleted. Other writers wait meanwhile.
    pub fn erase_deleted(&self) -> Result<()> {
        let connection = self.connection();
        connection.execute_batch("vacuum")?;
        let is_busy: bool =
            connection.query_row("pragma wal_checkpoint(truncate)", [], |row| row.get(0))?;
        ensure!(
            !is_busy,
            "another process keeps reading the state, so its log cannot be emptied yet"
        );
        Ok(())
    }

    fn commit<T>(&self, durability: &str, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        let mut connection = self.connection();
        connection.execute_batch(durability)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let db = Db::new(&transaction, self.clock);
        let outcome = work(&db)?;
        let Db {
            wakes_connector,
            wakes_readers,
            ..
        } = db;
        transaction.commit()?;
        drop(connection);
        if wakes_connector.get() {
            self.wake_connector
                .as_ref()
                .map_or_else(|| Wakeup::Connector.notify(&self.home), |wake| wake());
        }
        if wakes_readers.get() {
            Wakeup::Readers.notify(&self.home);
        }
        Ok(outcome)
    }
}

/// Waits some 20 seconds in all. SQLite's own pauses grow to 100 ms, and miss the gaps that a
/// catch-up leaves. Most transactions end well within a millisecond.
fn wait_for_turn(attempts: i32) -> bool {
    let micros = if attempts < 20 { 50 } else { 1_000 };
    std::thread::sleep(Duration::from_micros(micros));
    attempts < 18_000
}

fn version(connection: &Connection) -> Result<usize> {
    Ok(connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
}

fn clock_of(connection: &mut Connection) -> Result<Clock> {
    if let Some(clock) = Clock::load(&Db::new(connection, Clock::default()))? {
        return Ok(clock);
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let clock = Clock::start(&Db::new(&transaction, Clock::default()))?;
    transaction.commit()?;
    Ok(clock)
}

/// Returns false if another process has done it.
fn migrate(connection: &mut Connection, home: &Home) -> Result<bool> {
    connection.pragma_update(None, "journal_mode", "wal")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let applied = version(&transaction)?;
    for (migration, number) in MIGRATIONS.iter().zip(1..).skip(applied) {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", number)?;
    }
    if applied == 0 {
        let clock = Clock::start(&Db::new(&transaction, Clock::default()))?;
        recovery::resume(&Db::new(&transaction, clock), home)?;
    }
    transaction.commit()?;
    Ok(applied < MIGRATIONS.len())
}

impl<'a> Db<'a> {
    fn new(connection: &'a Connection, clock: Clock) -> Self {
        Self {
            clock,
            connection,
            wakes_connector: Cell::new(false),
            wakes_readers: Cell::new(false),
        }
    }

    pub fn now(&self) -> Millis {
        self.clock.now()
    }

    /// Once this transaction commits, the connector looks for something to send, report or put on
    /// the bus.
    fn wake_connector(&self) {
        self.wakes_connector.set(true);
    }

    /// Once this transaction commits, whoever waits for an entry or for the relay's answer looks
    /// again.
    fn wake_readers(&self) {
        self.wakes_readers.set(true);
    }

    /// Returns how many rows changed.
    fn run(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(parameters)?)
    }

    fn all<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.connection
            .prepare_cached(sql)?
            .query_and_then(parameters, read)?
            .collect()
    }

    fn first<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnOnce(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.connection
            .prepare_cached(sql)?
            .query(parameters)?
            .next()?
            .map(read)
            .transpose()
    }

    /// The first column of the first row; `None` if there is no row or it is null.
    fn value<T: FromSql>(&self, sql: &str, parameters: impl Params) -> Result<Option<T>> {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_row(parameters, |row| row.get(0))
            .optional()?
            .flatten())
    }

    fn count(&self, sql: &str, parameters: impl Params) -> Result<u64> {
        Ok(self
            .value::<i64>(sql, parameters)?
            .unwrap_or(0)
            .unsigned_abs())
    }

    pub fn setting<T: FromSql>(&self, name: &str) -> Result<Option<T>> {
        self.value("select value from settings where name = ?", [name])
    }

    pub fn unset(&self, name: &str) -> Result<()> {
        self.run("delete from settings where name = ?", [name])
            .map(drop)
    }

    pub fn set(&self, name: &str, value: impl ToSql) -> Result<()> {
        self.run(
            "insert into settings
             values (?1, ?2)
             on conflict
             do update set value = ?2
             where value is not ?2",
            (name, value),
        )
        .map(drop)
    }
}

/// An entry, which is stored as the JSON that it came as.
fn entry<T>(row: &Row, column: usize, parse: fn(&str) -> Result<T, Invalid>) -> Result<T> {
    // The cause could quote the entry, and entries stay out of logs.
    parse(row.get_ref(column)?.as_str()?).map_err(|_| Damaged.into())
}

fn json<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(|_| Damaged.into())
}

fn parsed<T: std::str::FromStr>(row: &Row, column: usize) -> Result<Option<T>> {
    row.get_ref(column)?
        .as_str_or_null()?
        .map(|text| text.parse().map_err(|_| Damaged.into()))
        .transpose()
}

fn required<T: std::str::FromStr>(row: &Row, column: usize) -> Result<T> {
    parsed(row, column)?.ok_or_else(|| Damaged.into())
}
