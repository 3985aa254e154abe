//! Asks for a redaction, and removes what the state's tables do not hold: files, LeanCTX's copies,
//! and the state's own free space.

use std::{fs, io::ErrorKind};

use anyhow::{Context, Result, bail, ensure};
use hive_protocol::{
    capability,
    names::{Kind, NoteName},
    note::NoteEdit,
    redaction::{self, Request},
};
use uuid::Uuid;

use crate::{
    home::{blobs, pidfile, wakeup::Wakeup},
    inbound::files::RECEIVED_FOLDER,
    leanctx::Adapter,
    outbound::post::Origin,
    relay::{LONG_TIMEOUT, SHORT_TIMEOUT},
    store::{
        Db, journal,
        outbox::{self, State},
        redactions, uploads,
    },
    worker::session::{NotApplied, Session},
    workstation::Workstation,
};

/// This machine's own copies go at once, and the request waits in the outbox if the relay is away.
pub async fn redact(session: &Session, request: Request) -> Result<()> {
    let workstation = &session.workstation;
    let vault = &session.scope.vault;
    let (own, stays_here) = workstation.store.read(|db| match &request {
        Request::Entry(id) => own_entry(session, db, *id),
        Request::Note(name) => Ok((own_versions(session, db, name)?, false)),
    })?;
    let routes = workstation.routes(vault)?.within(SHORT_TIMEOUT);
    let is_reachable = match routes.require(&capability::for_kind(Kind::REDACTION)).await {
        Err(failure) if failure.is_outage() || stays_here => false,
        outcome => outcome.map(|()| true)?,
    };
    let entry = session.record(Kind::REDACTION, &request, "Asked for a redaction.")?;
    let remove_own = || {
        workstation.store.write(|db| {
            own.iter()
                .try_for_each(|id| redactions::apply(db, vault, *id, None))
        })
    };
    let ruling = if stays_here {
        remove_own()
    } else if is_reachable {
        remove_own()?;
        session.submit(entry).await.map(drop)
    } else {
        session.post(entry, Origin::default())?;
        remove_own().and(Err(NotApplied::NoRuling.into()))
    };
    await_erasure(workstation).await?;
    ruling
}

/// Its id if this machine holds it, and whether it has never left.
fn own_entry(session: &Session, db: &Db, id: Uuid) -> Result<(Vec<Uuid>, bool)> {
    let row = outbox::find(db, id)?;
    let held = journal::find(db, id)?.map(|it| it.entry);
    let kind = row
        .as_ref()
        .map(|it| &it.entry.kind)
        .or(held.as_ref().map(|it| &it.sent.kind));
    if let Some(obstacle) = kind.and_then(redaction::obstacle) {
        bail!(NotApplied::Refused(format!(
            "{obstacle}. If it holds a secret, replace that."
        )));
    }
    let me = session
        .workstation
        .credentials(&session.scope.vault)?
        .machine_id;
    if let Some(entry) = held.as_ref().filter(|it| it.machine_id != me) {
        bail!(NotApplied::Refused(format!(
            "{} sent that entry. Redact it on that machine, or have the operator run `hive-relay \
             redact --vault {} {id}`.",
            entry.author(),
            session.scope.vault.name()
        )));
    }
    if let Some(row) = &row {
        ensure!(
            row.vault == session.scope.vault,
            "that entry is in {}; name that with --vault",
            row.vault
        );
    }
    let stays_here = match &row {
        Some(row) => matches!(row.state, State::Local | State::Refused),
        None => held
            .as_ref()
            .is_some_and(|it| it.sent.to.as_ref().is_some_and(|to| to.is_local())),
    };
    Ok((Vec::from_iter(kind.map(|_| id)), stays_here))
}

/// Those that are still in the outbox. The relay finds the others, and announces them all.
fn own_versions(session: &Session, db: &Db, name: &NoteName) -> Result<Vec<Uuid>> {
    let mut edits = outbox::of_kind_after(db, &session.scope.vault, Kind::NOTE, 0)?;
    edits.retain(|row| {
        row.entry
            .data_as()
            .is_ok_and(|edit: NoteEdit| edit.name == *name)
    });
    Ok(edits.into_iter().map(|row| row.id).collect())
}

/// The connector does it if it runs, since it may be about to write to the bus.
async fn await_erasure(workstation: &Workstation) -> Result<()> {
    if pidfile::running(&workstation.home).is_none() {
        return erase_traces(workstation, &mut Adapter::new(workstation));
    }
    let mut news = Wakeup::Readers.listen(&workstation.home);
    let waiting = async {
        while !workstation.store.read(redactions::unfinished)?.is_empty() {
            news.wait().await;
        }
        Ok(())
    };
    let outcome = tokio::time::timeout(4 * LONG_TIMEOUT, waiting).await;
    outcome
        .context("the connector has not erased this machine's copies yet; `hive status` says why")?
}

pub fn erase_traces(workstation: &Workstation, adapter: &mut Adapter) -> Result<()> {
    let Workstation { home, store, .. } = workstation;
    let unfinished = store.read(redactions::unfinished)?;
    if unfinished.is_empty() {
        return Ok(());
    }
    let still_sent = store.read(uploads::hashes)?;
    let unless_missing = |outcome: std::io::Result<()>| match outcome {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).context("cannot remove a redacted entry's files")
        }
        _ => Ok(()),
    };
    for (id, traces) in &unfinished {
        unless_missing(fs::remove_dir_all(
            home.path(RECEIVED_FOLDER).join(id.to_string()),
        ))?;
        for hash in traces
            .blobs
            .iter()
            .filter(|hash| !still_sent.contains(hash.as_str()))
        {
            let whole = blobs::path(home, hash);
            unless_missing(fs::remove_file(whole.with_extension("partial")))?;
            unless_missing(fs::remove_file(whole))?;
        }
    }
    adapter.remove_redacted(workstation, &unfinished)?;
    store.erase_deleted()?;
    store.write(|db| {
        unfinished
            .iter()
            .try_for_each(|(id, _)| redactions::record_finished(db, *id))
    })
}
