//! Shows unread entries as a hook's context, and finds out whether the model was given them.

use anyhow::Result;

use super::{HookCall, print};
use crate::{
    coordination::notes,
    hosts::event::Event,
    platform::files,
    store::offers::{self, Offer},
    worker::{
        agent,
        inbox_page::{PageSize, ReadMode},
        selection::Selection,
        session::Session,
    },
};

/// Hosts cut or drop context at 10,000 characters.
const CONTEXT_BYTES: usize = 9_600;
const PAGE_ENTRIES: usize = 20;
const TRANSCRIPT_TAIL_BYTES: u64 = 2 * 1024 * 1024;

/// Whether the host passes this hook's context on to the model.
pub fn is_taken(hook_call: &HookCall) -> bool {
    hook_call.hook.takes_context && !hook_call.input.drops_context
}

pub fn show(session: &Session, hook_call: &HookCall) -> Result<()> {
    let event = hook_call.hook.event;
    if is_taken(hook_call) {
        print_page(session, hook_call)?;
    }
    let store = &session.workstation.store;
    if !matches!(event, Event::Start | Event::BeforeTool)
        && !store
            .read(|db| offers::of_worker(db, &session.worker))?
            .is_empty()
    {
        store.write_lazily(|db| offers::mark_prompted(db, &session.worker))?;
    }
    Ok(())
}

fn print_page(session: &Session, hook_call: &HookCall) -> Result<()> {
    let event = hook_call.hook.event;
    let is_start = event == Event::Start;
    let digest = if is_start {
        notes::digest(&session.workstation, &session.scope.vault)?
    } else {
        None
    };
    let preface: Vec<String> = is_start
        .then(|| agent::welcome(Some(session)))
        .into_iter()
        .chain(digest.clone())
        .collect();
    let size = PageSize {
        entries: PAGE_ENTRIES,
        bytes: CONTEXT_BYTES.saturating_sub(preface.concat().len()),
    };
    let selection = Selection::Unasked {
        is_new_context: is_start,
    };
    // A headless run can reach its limit of turns at any step.
    let may_be_dropped = is_start
        || event == Event::Prompt
        || (session.has_unread(selection)? && hook_call.is_headless());
    let mode = if may_be_dropped {
        ReadMode::OfferUnlessBusy
    } else {
        ReadMode::ReadUnlessBusy
    };
    session.read_page(selection, size, mode, |page| {
        if page.is_empty() && digest.is_none() {
            return Ok(());
        }
        let entries = (!page.is_empty())
            .then(|| page.text("they come with your next step, or run `hive inbox`."));
        let context = preface
            .iter()
            .cloned()
            .chain(entries)
            .collect::<Vec<_>>()
            .join("\n\n");
        print(&(hook_call.host.add_context)(hook_call.hook, &context))
    })
}

/// A tool or a stop proves that the model ran. A prompt or a start with neither before it means
/// that the last prompt was blocked or interrupted, and then only the transcript can say what
/// became of its context.
pub fn confirm_offers(session: &Session, hook_call: &HookCall) -> Result<()> {
    let store = &session.workstation.store;
    let mut open = store.read(|db| offers::of_worker(db, &session.worker))?;
    let event = hook_call.hook.event;
    // Context from the start is still waiting for this prompt.
    open.retain(|offer| offer.is_prompted || event != Event::Prompt);
    if open.is_empty() {
        return Ok(());
    }
    let has_model_run = !matches!(event, Event::Start | Event::Prompt);
    let transcript = hook_call
        .input
        .transcript
        .as_ref()
        .filter(|_| !has_model_run);
    let transcript = transcript
        .map(|path| files::tail(path, TRANSCRIPT_TAIL_BYTES))
        .unwrap_or_default();
    let was_kept = |offer: &Offer| {
        let since = transcript
            .rfind(&format!(", id {}", offer.entry_id))
            .map(|start| &transcript[start..]);
        offer.is_prompted
            && since
                .zip(hook_call.host.context_kept_mark)
                .is_some_and(|(text, mark)| text.contains(mark))
    };
    store.write(|db| {
        open.iter().try_for_each(|offer| {
            offers::close(db, &session.worker, offer, has_model_run || was_kept(offer))
        })
    })?;
    Ok(())
}
