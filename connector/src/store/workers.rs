//! The workers that this machine has seen.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hive_protocol::{
    names::{Role, WorkerId},
    presence::WorkerState,
};
use rusqlite::Row;

use super::{DAY, Damaged, Db, MINUTE, Millis, parsed, required};
use crate::{
    home::vault_id::VaultId,
    platform::{machine::PID_NAMESPACE, process::Process},
};

/// The state holds a process's start in hundredths of a second.
const STORED_PER_SECOND: i64 = 100;

/// How long a worker with no process of its own counts as live after a command.
const LIVE_AFTER_LAST_COMMAND: Millis = 15 * MINUTE;
/// Spares a hook that has nothing to show from writing each time.
const SEEN_PRECISION: Millis = 20_000;
/// How long a finished worker keeps its leases, so that a conversation which is resumed at once
/// still has them.
const LEASE_GRACE: Millis = 10_000;
/// How long a worker is shown as waiting after the last sign of that.
const WAITING_SPAN: Millis = 6_000;
/// How long a finished worker's entries also go to the next with its role.
const SUCCESSION: Millis = 7 * DAY;

/// How a worker takes part.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Via {
    Command,
    /// Commands under the login name, or with the role `human`.
    Person,
    /// Hive's MCP server or hooks.
    Agent,
    /// A local bus that Hive places entries on.
    Bus,
}

impl Via {
    pub fn is_command_line(self) -> bool {
        matches!(self, Self::Command | Self::Person)
    }
}

const VIAS: [(Via, &str); 4] = [
    (Via::Command, "command"),
    (Via::Person, "person"),
    (Via::Agent, "agent"),
    (Via::Bus, "bus"),
];

#[derive(Debug, Clone, PartialEq)]
pub struct Worker {
    pub number: i64,
    pub vault: VaultId,
    pub id: WorkerId,
    pub role: Option<Role>,
    pub via: Via,
    pub root: Option<PathBuf>,
    pub status: Option<String>,
    pub process: Option<Process>,
    pub finished: bool,
    pub alias_of: Option<i64>,
    pub hooked: bool,
    pub seen_at: Millis,
    pub read_at: Option<Millis>,
    pub credited_through: Option<Millis>,
    /// Whether it is still to be told how many entries came while it was away.
    pub was_absent: bool,
}

impl Worker {
    /// A worker that only runs commands never finishes, because its id can always come back.
    pub fn has_finished(&self) -> bool {
        self.finished || self.process.is_some_and(|process| !process.is_running())
    }

    /// Call on a worker whose `finished` is up to date, as those from [`all`] are.
    pub fn is_live(&self, now: Millis) -> bool {
        !self.finished && (self.process.is_some() || now - self.seen_at < LIVE_AFTER_LAST_COMMAND)
    }

    /// The worker whose inbox it uses.
    pub fn reader(&self) -> i64 {
        self.alias_of.unwrap_or(self.number)
    }

    #[cfg(test)]
    pub fn sample(number: i64, id: &str) -> Self {
        Self {
            number,
            vault: "payments".parse().unwrap(),
            id: id.parse().unwrap(),
            role: None,
            via: Via::Agent,
            root: None,
            status: None,
            process: None,
            finished: false,
            alias_of: None,
            hooked: false,
            seen_at: 0,
            read_at: None,
            credited_through: None,
            was_absent: false,
        }
    }
}

const SELECT: &str =
    "select number, vault, id, role, via, root, status, pid, pid_started, finished, twin, hooked,
         seen_at, read_at, credited_through, absent_through is not null, pid_namespace
     from workers";

fn worker(row: &Row) -> Result<Worker> {
    let via = row.get_ref(4)?.as_str()?;
    let namespace = row.get::<_, Option<u64>>(16)?.unwrap_or(*PID_NAMESPACE);
    let pid = row.get::<_, Option<i32>>(7)?;
    Ok(Worker {
        number: row.get(0)?,
        vault: required(row, 1)?,
        id: required(row, 2)?,
        role: parsed(row, 3)?,
        via: VIAS
            .into_iter()
            .find(|(_, name)| *name == via)
            .ok_or(Damaged)?
            .0,
        root: parsed(row, 5)?,
        status: row.get(6)?,
        process: pid
            .zip(row.get(8)?)
            .map(|(pid, started): (i32, i64)| Process {
                pid,
                started: started / STORED_PER_SECOND,
                namespace,
            }),
        finished: row.get(9)?,
        alias_of: row.get(10)?,
        hooked: row.get(11)?,
        seen_at: row.get(12)?,
        read_at: row.get(13)?,
        credited_through: row.get(14)?,
        was_absent: row.get(15)?,
    })
}

/// The vault's workers, less those that have finished without a role for anyone to succeed to.
pub fn all(db: &Db, vault: &VaultId) -> Result<Vec<Worker>> {
    let mut workers = as_recorded(db, vault)?;
    workers
        .iter_mut()
        .for_each(|worker| worker.finished = worker.has_finished());
    Ok(workers)
}

/// As [`all`], without looking for each one's process. That is quick however many there are, and
/// misses an end in the seconds before the connector records it.
pub fn as_recorded(db: &Db, vault: &VaultId) -> Result<Vec<Worker>> {
    let sql = format!(
        "{SELECT}
         where vault = ? and (not finished or (role is not null and seen_at > ?))
         order by number"
    );
    db.all(&sql, (vault.as_str(), db.now() - SUCCESSION), worker)
}

pub fn numbers(db: &Db) -> Result<Vec<i64>> {
    db.all("select number from workers", [], |row| Ok(row.get(0)?))
}

/// Those not yet recorded as finished, in every vault.
pub fn unfinished(db: &Db) -> Result<Vec<Worker>> {
    db.all(
        &format!("{SELECT} where not finished order by number"),
        [],
        worker,
    )
}

pub fn find(db: &Db, vault: &VaultId, id: &WorkerId) -> Result<Option<Worker>> {
    db.first(
        &format!("{SELECT} where vault = ? and id = ?"),
        (vault.as_str(), id.as_str()),
        worker,
    )
}

pub fn by_number(db: &Db, number: i64) -> Result<Option<Worker>> {
    db.first(&format!("{SELECT} where number = ?"), [number], worker)
}

/// The newest record of an id, in any vault.
pub fn latest(db: &Db, id: &WorkerId) -> Result<Option<Worker>> {
    db.first(
        &format!("{SELECT} where id = ? order by seen_at desc"),
        [id.as_str()],
        worker,
    )
}

/// The checkout in which an id was first seen.
pub fn first_root(db: &Db, id: &WorkerId) -> Result<Option<PathBuf>> {
    let sql = "select root from workers where id = ? and root is not null order by number";
    db.first(sql, [id.as_str()], |row| required(row, 0))
}

/// Records that an id has finished, in every vault.
pub fn finish(db: &Db, id: &WorkerId) -> Result<()> {
    let own = db.all(
        &format!("{SELECT} where id = ? and not finished"),
        [id.as_str()],
        worker,
    )?;
    own.into_iter().try_for_each(|worker| {
        save(
            db,
            &Worker {
                finished: true,
                alias_of: None,
                seen_at: db.now(),
                ..worker
            },
        )
    })
}

/// The finished workers whose leases are due to be freed.
pub fn with_leases_to_free(db: &Db, vault: &VaultId) -> Result<Vec<Worker>> {
    let sql =
        format!("{SELECT} indexed by workers_freeing where free_leases_at <= ? and vault = ?");
    db.all(&sql, (db.now(), vault.as_str()), worker)
}

/// With `is_again`, the worker's leases are looked at once more after a while.
pub fn record_leases_freed(db: &Db, worker: &Worker, is_again: bool) -> Result<()> {
    let sql = "update workers set free_leases_at = ? where number = ? and free_leases_at <= ?";
    db.run(
        sql,
        (
            is_again.then(|| db.now() + LEASE_GRACE),
            worker.number,
            db.now(),
        ),
    )
    .map(drop)
}

/// What is known of a worker that has just shown itself. `None` keeps what was known before.
pub struct WorkerUpdate<'a> {
    pub vault: &'a VaultId,
    pub id: &'a WorkerId,
    pub role: Option<Role>,
    pub via: Via,
    pub root: Option<&'a Path>,
    pub status: Option<String>,
    pub process: Option<Process>,
    pub hooked: bool,
    pub at: Millis,
}

impl WorkerUpdate<'_> {
    /// The worker as this update leaves it.
    pub fn applied_to(&self, known: &Worker) -> Worker {
        // A command run in a live agent's name leaves it the agent that it is.
        let stays = self.via.is_command_line() && !known.has_finished();
        Worker {
            role: self
                .role
                .clone()
                .or_else(|| known.role.clone().filter(|_| self.via != Via::Bus)),
            via: if stays && !known.via.is_command_line() {
                known.via
            } else {
                self.via
            },
            root: self
                .root
                .filter(|_| !stays || known.via != Via::Bus)
                .map(Path::to_owned)
                .or_else(|| known.root.clone()),
            status: self.status.clone().or_else(|| known.status.clone()),
            process: if stays { known.process } else { self.process },
            hooked: self.hooked || (known.hooked && (stays || known.process == self.process)),
            seen_at: if (self.at - known.seen_at).abs() < SEEN_PRECISION {
                known.seen_at
            } else {
                self.at
            },
            finished: false,
            ..known.clone()
        }
    }
}

pub fn record(db: &Db, update: &WorkerUpdate) -> Result<Worker> {
    let vault = update.vault.as_str();
    let id = update.id.as_str();
    db.run(
        "insert into workers (vault, id, via, finished, seen_at)
         select ?1, ?2, 'command', true, 0
         where not exists (select 1 from workers where vault = ?1 and id = ?2)",
        (vault, id),
    )?;
    let known = find(db, update.vault, update.id)?.ok_or(Damaged)?;
    let mut worker = update.applied_to(&known);
    if known.has_finished() || !known.is_live(db.now()) {
        worker.was_absent = true;
        let absent_since = match known.process {
            Some(_) => known.seen_at,
            None => known.seen_at + LIVE_AFTER_LAST_COMMAND,
        };
        db.run(
            "update workers
             set absent_since = coalesce(absent_since, ?2),
                 absent_through = (select coalesce(max(position), 0) from entries),
                 wake_pending = false, wake_rounds = 0
             where number = ?1",
            (worker.number, absent_since),
        )?;
    }
    if worker != known {
        save(db, &worker)?;
    }
    Ok(worker)
}

/// Call it every second while a worker waits, since it then runs no command that would show it.
pub fn record_waiting(db: &Db, worker: &Worker) -> Result<()> {
    let sql = "update workers set seen_at = ?1, waiting_until = ?1 + ?3
        where number = ?2 and waiting_until < ?1 + ?3 / 2";
    db.run(sql, (db.now(), worker.number, WAITING_SPAN))
        .map(drop)
}

/// `None` for a worker of which that cannot be told: one that has no hooks and is not waiting.
pub fn state(db: &Db, worker: &Worker) -> Result<Option<WorkerState>> {
    let sql = "select waiting_until > ?, idle_since is not null from workers where number = ?";
    let found = db.first(sql, (db.now(), worker.number), |row| {
        Ok((row.get(0)?, row.get(1)?))
    })?;
    Ok(match found.unwrap_or_default() {
        (true, _) => Some(WorkerState::Waiting),
        _ if !worker.hooked => None,
        (_, true) => Some(WorkerState::Idle),
        (_, false) => Some(WorkerState::Working),
    })
}

pub fn record_turn(db: &Db, worker: &Worker, has_ended: bool) -> Result<()> {
    db.wake_connector();
    let sql = "update workers set idle_since = ?, waiting_until = 0 where number = ?";
    db.run(sql, (has_ended.then(|| db.now()), worker.number))
        .map(drop)
}

pub fn save(db: &Db, worker: &Worker) -> Result<()> {
    db.wake_connector();
    if worker.finished {
        db.wake_readers();
    }
    db.run(
        "update workers
         set role = ?1, via = ?2, root = ?3, status = ?4, pid = ?5, pid_started = ?6,
             finished = ?7, twin = ?8, hooked = ?9, seen_at = ?10, credited_through = ?11,
             pid_namespace = ?13,
             free_leases_at = iif(?7, iif(finished, free_leases_at, ?14), null)
         where number = ?12",
        (
            worker.role.as_ref().map(Role::as_str),
            VIAS[worker.via as usize].1,
            worker.root.as_deref().map(Path::to_string_lossy),
            &worker.status,
            worker.process.map(|process| process.pid),
            worker
                .process
                .map(|process| process.started * STORED_PER_SECOND),
            worker.finished,
            worker.alias_of,
            worker.hooked,
            worker.seen_at,
            worker.credited_through,
            worker.number,
            worker.process.map(|process| process.namespace),
            db.now() + LEASE_GRACE,
        ),
    )
    .map(drop)
}

/// How often an agent has been woken since a person last spoke to it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Wakes {
    /// It was woken and has not read since.
    pub pending: bool,
    pub rounds: u32,
    pub last_at: Option<Millis>,
}

pub fn wakes(db: &Db, worker: &Worker) -> Result<Wakes> {
    let sql = "select wake_pending, wake_rounds, woken_at from workers where number = ?";
    Ok(db
        .first(sql, [worker.number], |row| {
            Ok(Wakes {
                pending: row.get(0)?,
                rounds: row.get(1)?,
                last_at: row.get(2)?,
            })
        })?
        .unwrap_or_default())
}

pub fn set_wakes(db: &Db, worker: &Worker, wakes: Wakes) -> Result<()> {
    let sql = "update workers set wake_pending = ?, wake_rounds = ?, woken_at = ? where number = ?";
    db.run(
        sql,
        (wakes.pending, wakes.rounds, wakes.last_at, worker.number),
    )
    .map(drop)
}
