//! Replaces a damaged state file, keeping the file and whatever can be read from it.

use std::{collections::BTreeMap, fs};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use hive_protocol::terminal::pluralize;
use rusqlite::ErrorCode;

use super::{
    Damaged, Db, FILE, Store, problems,
    salvage::{self, Salvaged},
};
use crate::{
    home::{Home, vault_id::VaultId},
    platform::files::FileVersion,
};

/// Kept beside the state, to say where a rebuilt one should start reading.
pub const RESUME_FILE: &str = "resume.json";
const UNTOLD_LOSS: &str = "untold_loss";

pub type ResumePoints = BTreeMap<String, DateTime<Utc>>;

fn sqlite_code(error: &anyhow::Error) -> Option<ErrorCode> {
    error
        .chain()
        .find_map(|cause| cause.downcast_ref::<rusqlite::Error>()?.sqlite_error_code())
}

pub fn is_damage(error: &anyhow::Error) -> bool {
    error.is::<Damaged>()
        || matches!(
            sqlite_code(error),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
        )
}

/// The error as one line, with the next step if the disk is at fault.
pub fn explain(error: &anyhow::Error, home: &Home) -> String {
    let is_full = error.chain().any(|cause| {
        cause.downcast_ref::<std::io::Error>().is_some_and(|io| {
            matches!(
                io.kind(),
                std::io::ErrorKind::StorageFull | std::io::ErrorKind::QuotaExceeded
            )
        })
    });
    let is_read_only = matches!(
        sqlite_code(error),
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen)
    ) || error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
        .any(|io| {
            matches!(
                io.kind(),
                std::io::ErrorKind::ReadOnlyFilesystem | std::io::ErrorKind::PermissionDenied
            )
        });
    if is_read_only && home.is_read_only() {
        format!(
            "{} cannot be written from here, which is usual in an agent's sandbox. Use Hive's MCP \
             tools (send, inbox, lease and the others), which run outside the sandbox, or make \
             that folder writable",
            home.folder().display()
        )
    } else if is_full
        || matches!(
            sqlite_code(error),
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure | ErrorCode::CannotOpen)
        )
    {
        format!(
            "{error:#}. The disk that holds {} may be full; free some space. Nothing that Hive \
             has accepted is lost",
            home.folder().display()
        )
    } else {
        format!("{error:#}")
    }
}

/// `damaged` is the file as it was when the damage was met. Returns what to tell the user.
pub fn rebuild(home: &Home, damaged: Option<FileVersion>) -> Result<String> {
    let lock = home.lock_file("recovery")?;
    lock.lock()?;
    if FileVersion::of(&home.path(FILE)).map(|now| now.inode) != damaged.map(|then| then.inode) {
        return Ok("The state file was damaged, and has been rebuilt.".into());
    }
    let aside = format!("damaged-{}.db", Utc::now().format("%Y%m%dT%H%M%S%3f"));
    for suffix in ["-wal", "-shm"] {
        fs::rename(
            home.path(format!("{FILE}{suffix}")),
            home.path(format!("{aside}{suffix}")),
        )
        .ok();
    }
    fs::rename(home.path(FILE), home.path(&aside))
        .context("the damaged state cannot be moved aside; run `hive stop` and close the agents")?;
    Store::open(home)?.write(|db| {
        let Salvaged { rescued, lost } = salvage::copy(db, &home.path(&aside))?;
        let loss = match lost {
            Some(0) => None,
            Some(lost) => Some(format!(
                "{} lost",
                pluralize(
                    lost,
                    "entry that was waiting to be sent is",
                    "entries that were waiting to be sent are"
                )
            )),
            None => Some("entries that were waiting to be sent may be lost".to_owned()),
        };
        let loss = loss.map(|loss| {
            format!(
                "Hive's state on this machine was damaged, and {loss}. See in `hive log` whether \
             yours got through, and send again any that did not."
            )
        });
        // With no sign that anything was waiting, it is not worth every agent's attention.
        db.set(
            UNTOLD_LOSS,
            loss.as_ref().filter(|_| lost.is_some() || rescued > 0),
        )?;
        let message = format!(
            "The state file was damaged, so it was moved to {} and rebuilt. {} could be rescued \
             from its outbox. Unread entries are fetched again, and a few read ones may be shown \
             twice. {}",
            home.path(&aside).display(),
            pluralize(rescued, "entry", "entries"),
            loss.unwrap_or_default()
        );
        let message = message.trim_end().to_owned();
        problems::event(db, "state", &message)?;
        Ok(message)
    })
}

/// Prepares a new state file to go on from where a lost one had got to.
pub(super) fn resume(db: &Db, home: &Home) -> Result<()> {
    let Some(points) = home.read_json::<ResumePoints>(RESUME_FILE) else {
        return Ok(());
    };
    points
        .iter()
        .try_for_each(|(vault, point)| db.set(&resume_setting(vault), point.timestamp_micros()))?;
    let message = "The state file was missing, so it was made again. Entries that had not been \
        sent must be sent again. Unread entries are fetched again, and a few read ones may be \
        shown twice.";
    problems::event(db, "state", message)
}

fn resume_setting(vault: &str) -> String {
    format!("resume:{vault}")
}

/// Entries stored before this were dealt with by the state that was lost.
pub fn resumed_at(db: &Db, vault: &VaultId) -> Result<Option<DateTime<Utc>>> {
    Ok(db
        .setting(&resume_setting(vault.as_str()))?
        .and_then(DateTime::from_timestamp_micros))
}

/// What a rebuild has lost, if the workers have still to be told. It is returned once.
pub fn take_untold_loss(db: &Db) -> Result<Option<String>> {
    let loss = db.setting(UNTOLD_LOSS)?;
    db.unset(UNTOLD_LOSS)?;
    Ok(loss)
}
