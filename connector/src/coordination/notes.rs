//! Shared notes. Reading is local; an edit goes through the outbox like any entry.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use hive_protocol::{
    address::Author,
    entry::NewEntry,
    names::{Key, Kind, NoteName},
    note::{Note, NoteEdit, NoteType, Revision},
    redaction::MARKER,
    terminal::{one_line, pluralize},
    time::stamp,
};
use serde::Serialize;

use crate::{
    home::vault_id::VaultId,
    inbound::{self, fence},
    relay::SHORT_TIMEOUT,
    store::{
        Db,
        notes::{self, View},
        outbox::{self, State},
        vaults,
    },
    worker::session::Session,
    workstation::Workstation,
};

const DIGEST_NOTES: usize = 12;
const DIGEST_LINE_CHARACTERS: usize = 110;

/// The notes that this machine has edited since they were last fetched, with those edits.
fn locally_edited(
    workstation: &Workstation,
    db: &Db,
    vault: &VaultId,
) -> Result<BTreeMap<NoteName, Note>> {
    let mut edited = BTreeMap::<NoteName, Note>::new();
    let fetched_seq = vaults::progress(db, vault)?.notes_seq.unwrap_or(0);
    for row in outbox::of_kind_after(db, vault, Kind::NOTE, fetched_seq)? {
        let edit: NoteEdit = row.entry.data_as()?;
        let author = Author {
            machine: workstation.credentials(vault)?.name.clone(),
            worker: row.entry.worker.clone(),
        };
        let revision = Revision {
            id: row.id,
            note_type: edit.note_type,
            body: row.entry.body.clone(),
            removed: edit.remove,
            author,
            written_at: db.clock.on_wall(row.posted_at),
        };
        let before = match edited.get(&edit.name) {
            Some(note) => Some(note.clone()),
            None => notes::find(db, vault, &edit.name)?,
        };
        let is_known = before
            .iter()
            .flat_map(|note| note.conflicts.iter().chain([&note.current]))
            .any(|known| known.id == row.id);
        if let (false, Ok(note)) = (is_known, Note::edited(before, &edit, revision)) {
            edited.insert(edit.name, note);
        }
    }
    Ok(edited)
}

fn current(workstation: &Workstation, vault: &VaultId, name: &NoteName) -> Result<Option<Note>> {
    workstation.store.read(
        |db| match locally_edited(workstation, db, vault)?.remove(name) {
            None => notes::find(db, vault, name),
            edited => Ok(edited),
        },
    )
}

/// Waits briefly for the notes on a machine that has never fetched them.
pub async fn ensure_fetched(workstation: &Workstation, vault: &VaultId) {
    tokio::time::timeout(
        SHORT_TIMEOUT,
        inbound::notes::fetch(workstation, vault, false),
    )
    .await
    .ok();
}

pub fn list(workstation: &Workstation, vault: &VaultId) -> Result<Vec<Note>> {
    workstation.store.read(|db| {
        let mut all = notes::all(db, vault)?;
        all.extend(locally_edited(workstation, db, vault)?);
        Ok(all.into_values().filter(Note::is_visible).collect())
    })
}

/// The worker's next edit of the note counts as made from what this returns.
pub fn get(session: &Session, name: &NoteName) -> Result<Note> {
    let note = current(&session.workstation, &session.scope.vault, name)?;
    let view = note.as_ref().map(whole_view).unwrap_or_default();
    session
        .workstation
        .store
        .write_lazily(|db| notes::set_view(db, &session.worker, name, &view))?;
    note.filter(Note::is_visible)
        .with_context(|| format!("there is no note named {name}; `hive note list` lists them"))
}

fn whole_view(note: &Note) -> View {
    View {
        version: note.version,
        id: Some(note.current.id),
        conflicts: note.conflicts.iter().map(|conflict| conflict.id).collect(),
    }
}

pub struct Change {
    pub name: NoteName,
    /// `None` removes the note.
    pub body: Option<String>,
    pub note_type: Option<NoteType>,
    /// The version that was edited, if not the one that this worker last saw.
    pub base: Option<u64>,
    pub key: Option<Key>,
}

#[derive(Serialize)]
pub struct Changed {
    #[serde(flatten)]
    pub note: Note,
    /// The edit was made from an older version, and is kept beside the current one.
    pub conflict: bool,
    /// The relay has not ruled yet, so it may still turn out to be a conflict.
    pub queued: bool,
}

pub async fn change(session: &Session, change: Change) -> Result<Changed> {
    let workstation = &session.workstation;
    let vault = &session.scope.vault;
    let name = change.name;
    let before = current(workstation, vault, &name)?;
    let missing = || format!("there is no note named {name}; `hive note list` lists them");
    anyhow::ensure!(
        change.body.is_some() || before.as_ref().is_some_and(Note::is_visible),
        missing()
    );
    let seen = workstation
        .store
        .read(|db| notes::view(db, &session.worker, &name))?;
    let view = match (change.base, seen, &before) {
        (Some(version), seen, _) => seen.filter(|seen| seen.version == version).unwrap_or(View {
            version,
            ..View::default()
        }),
        (None, Some(seen), Some(_)) => seen,
        // A worker that has not read the note settles none of its conflicts.
        (None, _, note) => View {
            conflicts: Vec::new(),
            ..note.as_ref().map(whole_view).unwrap_or_default()
        },
    };
    let note_type = change
        .note_type
        .or(before.map(|note| note.current.note_type))
        .unwrap_or_default();
    let edit = NoteEdit {
        name: name.clone(),
        note_type,
        base_version: view.version,
        base_id: view.id,
        remove: change.body.is_none(),
        resolves: view.conflicts,
    };
    let mut entry = session.record(Kind::NOTE, &edit, change.body.unwrap_or_default())?;
    if let Some(key) = change.key {
        // A repeat must not be taken for a second edit, made from the first one's result.
        let id = hive_protocol::entry::entry_id(
            vault.name(),
            workstation.credentials(vault)?.machine_id,
            &entry.worker,
            &key,
        );
        let first = workstation
            .store
            .read(|db| outbox::find(db, id))?
            .filter(|first| {
                first
                    .entry
                    .data_as()
                    .is_ok_and(|first: NoteEdit| first.name == name)
            });
        entry = NewEntry {
            key,
            data: first
                .and_then(|first| first.entry.data_as().ok())
                .or(entry.data),
            ..entry
        };
    }
    let row = session.submit_within(entry, SHORT_TIMEOUT / 2).await?;
    if row.state == State::Stored {
        ensure_fetched(workstation, vault).await;
    }
    let note = current(workstation, vault, &name)?.with_context(missing)?;
    let conflict = note.conflicts.iter().any(|conflict| conflict.id == row.id);
    let view = View {
        version: view.version + u64::from(!conflict),
        id: Some(row.id),
        conflicts: Vec::new(),
    };
    let view = if note.current.id == row.id {
        View {
            version: note.version,
            ..view
        }
    } else {
        view
    };
    workstation
        .store
        .write_lazily(|db| notes::set_view(db, &session.worker, &name, &view))?;
    Ok(Changed {
        note,
        conflict,
        queued: row.state != State::Stored,
    })
}

impl Changed {
    pub fn text(&self) -> String {
        let name = &self.note.name;
        let version = self.note.version;
        let outcome = match (self.conflict, self.note.current.removed) {
            (true, _) => format!(
                "Conflict: {} changed {name} first, so yours is kept beside version {version}. \
                 Get the note, merge the two, and set it again.",
                self.note.current.author
            ),
            (false, true) => format!("Removed {name}."),
            (false, false) => format!("{name} is at version {version}."),
        };
        outcome
            + if self.queued {
                " The relay has not seen this yet; it is queued."
            } else {
                ""
            }
    }
}

/// The note and its conflicts, each fenced and cut to its share of `max_bytes`.
pub fn text(note: &Note, max_bytes: usize) -> String {
    let share = max_bytes / (note.conflicts.len() + 1);
    let fenced = |what: String, revision: &Revision| {
        let origin = format!(
            "{what} of note {} ({}), from {}, written {}",
            note.name,
            revision.note_type.as_str(),
            revision.author,
            stamp(revision.written_at)
        );
        fence::preview(
            &revision.body,
            &origin,
            if revision.removed {
                "; this removes the note"
            } else {
                ""
            },
            share,
            &format!("hive note get {}", note.name),
        )
    };
    let mut parts = vec![fenced(format!("version {}", note.version), &note.current)];
    parts.extend(
        note.conflicts
            .iter()
            .map(|conflict| fenced("a conflicting edit".into(), conflict)),
    );
    parts.extend(
        (!note.conflicts.is_empty()).then(|| "Set the note again to settle the conflict.".into()),
    );
    parts.join("\n\n")
}

/// One line a note, blockers and decisions first. `notes` are the foremost of `total`.
pub fn overview(notes: &[Note], total: usize, most: usize) -> String {
    let mut sorted: Vec<&Note> = notes.iter().collect();
    sorted.sort_by_key(|note| {
        (
            note.current.note_type,
            std::cmp::Reverse(note.current.written_at),
        )
    });
    let line = |note: &&Note| {
        let start: String = note
            .current
            .body
            .lines()
            .next()
            .unwrap_or_default()
            .chars()
            .take(DIGEST_LINE_CHARACTERS)
            .collect();
        let conflicts = if note.conflicts.is_empty() {
            String::new()
        } else {
            format!(
                ", {}",
                pluralize(note.conflicts.len() as u64, "conflict", "conflicts")
            )
        };
        format!(
            "{} ({}, v{}{conflicts}): {}",
            note.name,
            note.current.note_type.as_str(),
            note.version,
            one_line(&start)
        )
    };
    let lines: Vec<String> = sorted.iter().take(most).map(line).collect();
    let rest = if total > most {
        format!("; {} more: hive note list", total - most)
    } else {
        String::new()
    };
    fence::preview(
        &lines.join("\n"),
        "the first lines of the vault's notes",
        &rest,
        most.saturating_mul(200),
        "hive note list",
    )
}

/// What a newly started agent is told. `None` if the vault has no notes.
pub fn digest(workstation: &Workstation, vault: &VaultId) -> Result<Option<String>> {
    workstation.store.read(|db| {
        let edited = locally_edited(workstation, db, vault)?;
        let mut total = notes::count_visible(db, vault)? as usize;
        let mut foremost = notes::foremost(db, vault, DIGEST_NOTES + edited.len())?;
        foremost.retain(|note| !edited.contains_key(&note.name));
        for note in edited.into_values() {
            let was_visible = notes::find(db, vault, &note.name)?.is_some_and(|it| it.is_visible());
            total = total + usize::from(note.is_visible()) - usize::from(was_visible);
            foremost.extend(Some(note).filter(Note::is_visible));
        }
        // In an encrypted vault, nobody has signed such a note's name.
        foremost.retain(|note| note.current.body != MARKER);
        Ok((total > 0).then(|| overview(&foremost, total, DIGEST_NOTES)))
    })
}
