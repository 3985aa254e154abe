//! Claude Code's hooks. They touch only this machine's state, and never fail or stall the agent.

mod mirror;
mod wake;

use std::{
    io::Write,
    path::PathBuf,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use crate::{
    coordination::notes,
    worker::{
        reading::{Manner, PageSize},
        seat::{self, Seat},
        session::Session,
    },
};

/// The host cuts added context at 10,000 characters.
const CONTEXT_BYTES: usize = 9_600;
const PAGE_ENTRIES: usize = 20;
/// A hook that cannot get at the state in this time gives up; the entries stay unread.
const DEADLINE: Duration = Duration::from_secs(2);

/// Set once the hook must not be cut short: it is showing entries, or it runs in the background.
static IS_COMMITTED: Mutex<bool> = Mutex::new(false);

#[derive(Deserialize)]
struct Input<'a> {
    hook_event_name: String,
    cwd: Option<PathBuf>,
    prompt: Option<String>,
    /// Present when a subagent, and not the agent itself, used the tool.
    agent_id: Option<String>,
    tool_name: Option<String>,
    tool_use_id: Option<String>,
    #[serde(borrow)]
    tool_input: Option<&'a RawValue>,
    #[serde(borrow)]
    tool_response: Option<&'a RawValue>,
}

fn commit() {
    *IS_COMMITTED.lock().unwrap_or_else(PoisonError::into_inner) = true;
}

/// Returns the reason to wake the agent, if `wakes` and there is one.
pub async fn run(mut seat: Seat, wakes: bool) -> Result<Option<String>> {
    std::thread::spawn(|| {
        std::thread::sleep(DEADLINE);
        let is_committed = IS_COMMITTED.lock().unwrap_or_else(PoisonError::into_inner);
        if !*is_committed {
            std::process::exit(0);
        }
    });
    let text = std::io::read_to_string(std::io::stdin())?;
    let input: Input = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .context("the hook's input is not what Claude Code sends")?;
    // Most folders are linked to no vault, and that is no error.
    let Ok(place) = seat.find(&input.cwd.clone().map_or_else(std::env::current_dir, Ok)?) else { return Ok(None) };
    seat.identity.hooked = true;
    if input.hook_event_name == "SessionStart" && seat.identity.role.is_none() {
        // A teammate's name, which is what the host's own messages are addressed to.
        seat.identity.role = seat.identity.host.as_ref().and_then(|host| host.process.option("--agent-name"));
    }
    if wakes {
        commit();
        return wake::wait(&seat.take(place)?).await;
    }
    let session = seat.take(place)?;
    match input.hook_event_name.as_str() {
        "SessionStart" => show(&session, &input, notes::digest(&session.station, &session.scope.vault)?)?,
        "UserPromptSubmit" => {
            wake::prompted(&session, input.prompt.as_deref().unwrap_or_default())?;
            show(&session, &input, None)?;
        }
        "PostToolUse" => {
            mirror::send_message(&session, &input)?;
            if input.agent_id.is_none() {
                show(&session, &input, None)?;
            }
        }
        // Context given here continues the turn, so it is a round like a wake.
        "Stop" if session.has_unread()? && wake::may_continue(&session)? => show(&session, &input, None)?,
        "Stop" => wake::settled(&session)?,
        _ => {}
    }
    Ok(None)
}

fn show(session: &Session, input: &Input, digest: Option<String>) -> Result<()> {
    let welcome = (input.hook_event_name == "SessionStart").then(|| seat::welcome(session));
    let preface: Vec<String> = welcome.into_iter().chain(digest.clone()).collect();
    let size = PageSize { entries: PAGE_ENTRIES, bytes: CONTEXT_BYTES.saturating_sub(preface.concat().len()) };
    session.read_page(size, Manner::ReadUnlessBusy, |page| {
        if page.is_empty() && digest.is_none() {
            return Ok(());
        }
        let entries = (!page.is_empty()).then(|| page.text("they come with your next step, or run `hive inbox`."));
        let context = preface.iter().cloned().chain(entries).collect::<Vec<_>>().join("\n\n");
        let output =
            json!({"hookSpecificOutput": {"hookEventName": input.hook_event_name, "additionalContext": context}});
        commit();
        let mut stdout = std::io::stdout().lock();
        writeln!(stdout, "{output}")?;
        Ok(stdout.flush()?)
    })
}
