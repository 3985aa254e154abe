//! What the hooks do around an edit: the guard before it, and a note for the radar after it.

use std::path::PathBuf;

use anyhow::Result;
use hive_protocol::lease::Resource;

use super::{HookCall, print};
use crate::{
    coordination::guard::{self, Ruling},
    home::config::{Link, Radar},
    outbound::notice,
    platform::files,
    store::edits,
    worker::session::Session,
};

struct EditedFile<'a> {
    link: &'a Link,
    /// Of the file's own worktree, which need not be the one that the agent started in.
    root: PathBuf,
    path: Resource,
}

/// Those of the tool's files that are in the session's vault.
fn edited_files<'a>(session: &'a Session, hook_call: &HookCall) -> Vec<EditedFile<'a>> {
    let tool = hook_call.input.tool.as_ref();
    let tool = tool.filter(|tool| hook_call.host.editing.tools.contains(&tool.name.as_str()));
    let locate = |named: PathBuf| {
        let file = files::resolve(&hook_call.folder().join(named))?;
        let folder = file.ancestors().skip(1).find(|it| it.is_dir())?;
        let (link, checkout) = session.workstation.config.link_of(folder)?;
        let path = files::with_slashes(file.strip_prefix(&checkout.root).ok()?)?
            .parse()
            .ok()?;
        (link.vault == session.scope.vault).then_some(EditedFile {
            link,
            root: checkout.root,
            path,
        })
    };
    tool.iter()
        .flat_map(|tool| tool.edited_paths())
        .filter_map(locate)
        .collect()
}

/// It never answers "allow", which would skip the host's own question to the user.
pub fn guard(session: &Session, hook_call: &HookCall) -> Result<()> {
    let files = edited_files(session, hook_call);
    let files: Vec<_> = files.iter().map(|file| (file.link, &file.path)).collect();
    if files.is_empty() {
        return Ok(());
    }
    let HookCall { host, hook, .. } = hook_call;
    match guard::check(session, &files)? {
        Some(Ruling::Deny(reason)) => print(&(host.editing.deny)(hook, &reason)),
        Some(Ruling::Warn(text)) if host.editing.takes_context => {
            print(&(host.add_context)(hook, &text))
        }
        // The hook after the edit shows it, with the tool's result.
        Some(Ruling::Warn(text)) => session.workstation.store.write_lazily(|db| {
            notice::send(
                db,
                &session.scope.vault,
                Some(&session.worker.id),
                None,
                text,
            )
        }),
        None => Ok(()),
    }
}

pub fn record(session: &Session, hook_call: &HookCall) -> Result<()> {
    let mut files = edited_files(session, hook_call);
    files.retain(|file| file.link.radar == Radar::On);
    if files.is_empty() {
        return Ok(());
    }
    session.workstation.store.write_lazily(|db| {
        files
            .iter()
            .try_for_each(|file| edits::record(db, &session.worker, &file.root, &file.path))
    })
}
