//! What a host's hooks run. It touches only this machine's state, and never fails or stalls the
//! agent.

mod context;
mod edits;
mod mirror;

use std::{
    io::{Read, Write},
    path::PathBuf,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result};
use hive_protocol::presence::WorkerState;

use crate::{
    hosts::{
        self, Host, WakeMethod,
        event::{Event, Hook, HookInput, Opening, Payload, ToolUse},
    },
    platform::process::{self, Ancestor, Process},
    relay::token::Purpose,
    setup::installed::{self, Part},
    store::{
        conversations,
        tool_calls::{self, CallOwner, ToolCall},
        workers,
    },
    worker::{
        agent::{self, AgentOptions},
        caller::{Caller, Channel},
        identity,
        session::Session,
        wake::{self, Waker},
    },
    workstation::Workstation,
};

/// A hook that cannot get at the state in this time gives up; the entries stay unread.
const DEADLINE: Duration = Duration::from_secs(2);

/// Set once the hook must not be cut short: it is showing entries, or it runs in the background.
static IS_COMMITTED: Mutex<bool> = Mutex::new(false);

fn commit() {
    *IS_COMMITTED.lock().unwrap_or_else(PoisonError::into_inner) = true;
}

/// Gives the host the hook's answer.
fn print(answer: &serde_json::Value) -> Result<()> {
    commit();
    let mut stdout = std::io::stdout().lock();
    writeln!(stdout, "{answer}")?;
    Ok(stdout.flush()?)
}

fn exit_at_deadline() {
    std::thread::spawn(|| {
        std::thread::sleep(DEADLINE);
        let is_committed = IS_COMMITTED.lock().unwrap_or_else(PoisonError::into_inner);
        if !*is_committed {
            std::process::exit(0);
        }
    });
}

/// One run of a hook.
struct HookCall {
    host: &'static Host,
    hook: &'static Hook,
    input: HookInput,
    parent: Option<Process>,
}

impl HookCall {
    /// `None` for an event that is not Hive's business. `event` is for a host whose payload does
    /// not name it.
    fn read(
        host: &'static Host,
        event: Option<String>,
        options: &AgentOptions,
    ) -> Result<Option<Self>> {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let payload = Payload::parse(&text)?;
        let event = payload
            .text("hook_event_name")
            .or(event)
            .context("the hook's input names no event")?;
        let Some(hook) = host.hooks.iter().find(|hook| hook.name == event) else {
            return Ok(None);
        };
        let input = (host.read_input)(&payload);
        let parent = process::host_of(process::own_pid());
        let is_ours = !is_run_by_another_host(host, &input, parent.as_ref());
        let call = Self {
            host,
            hook,
            input,
            parent: parent.map(|parent| parent.process),
        };
        let is_doubled = options.is_from_plugin
            && installed::has_part(host, Part::Hook, &call.folder(), &options.home)?;
        Ok((is_ours && !is_doubled).then_some(call))
    }

    fn is_headless(&self) -> bool {
        self.host
            .waking
            .as_ref()
            .zip(self.parent)
            .is_some_and(|(waking, parent)| (waking.is_headless)(parent))
    }

    fn folder(&self) -> PathBuf {
        self.input
            .folder
            .clone()
            .or_else(|| std::env::current_dir().ok())
            .unwrap_or_default()
    }

    /// `None` outside a linked checkout, which is most places and no error.
    fn begin_session(&self, options: &AgentOptions) -> Result<Option<Session>> {
        let mut caller = Caller {
            channel: Channel::Hook,
            host: Some(self.host),
            session: self.input.session.clone(),
            process: self.parent,
            is_subagent: self.input.is_subagent,
            transcript: self.input.transcript.clone(),
            ..Caller::default()
        };
        if self.hook.event == Event::Start && !self.input.is_subagent {
            caller = caller.opened(
                if self.input.continues {
                    Opening::Cleared
                } else {
                    Opening::Fresh
                },
                &self.folder(),
            );
        }
        let mut options = options.with_caller(caller);
        options.identity.role = self.input.role.clone().or(options.identity.role);
        options
            .find_vault(&self.folder())
            .ok()
            .map(|vault| options.begin_session(vault))
            .transpose()
    }
}

/// Some hosts also run the hooks in Claude Code's settings. They would wait for the waker, and
/// ignore the context.
fn is_run_by_another_host(host: &Host, input: &HookInput, parent: Option<&Ancestor>) -> bool {
    if let Some(running) = parent.and_then(Host::running_as) {
        return running != host;
    }
    // An agent that was started from another one's shell has that one's variables too.
    let has_own_mark = hosts::variable(host.conversations.hook_variable).is_some()
        || (input.session.is_some() && host.session_in_environment() == input.session);
    !has_own_mark
        && hosts::ALL
            .iter()
            .any(|other| hosts::variable(other.conversations.hook_variable).is_some())
}

/// Deals with the event on standard input, and prints any context for the model.
pub fn run(host: &'static Host, event: Option<String>, options: &AgentOptions) -> Result<()> {
    exit_at_deadline();
    let Some(hook_call) = HookCall::read(host, event, options)? else {
        return Ok(());
    };
    let options = &options.in_folder(&hook_call.folder());
    if hook_call.hook.event == Event::End {
        return end(&hook_call, options);
    }
    let Some(mut session) = hook_call.begin_session(options)? else {
        return Ok(());
    };
    track_tool_calls(&mut session, &hook_call)?;
    match hook_call.hook.event {
        Event::BeforeTool => edits::guard(&session, &hook_call)?,
        Event::AfterTool => edits::record(&session, &hook_call)?,
        _ => {}
    }
    if let Some(message) = &hook_call.input.sent_message {
        mirror::copy_to_log(&session, message)?;
    }
    if session.is_subagent {
        return Ok(());
    }
    wake::start_waker(&session, host, hook_call.parent, false)?;
    if !matches!(hook_call.hook.event, Event::Start | Event::Stop) {
        record_turn(&session, false)?;
    }
    context::confirm_offers(&session, &hook_call)?;
    match hook_call.hook.event {
        Event::Prompt => {
            let prompt = hook_call.input.prompt.as_deref().unwrap_or_default();
            wake::record_prompt(&session, prompt)?;
            if !wake::is_from_hive(prompt) {
                find_terminal(&session, &hook_call)?;
            }
            context::show(&session, &hook_call)
        }
        // Context given here continues the turn, so it is a round like a wake. Broadcasts wait for
        // the next prompt.
        Event::Stop
            if !(context::is_taken(&hook_call)
                && session.has_important()?
                && wake::may_continue(&session)?) =>
        {
            record_turn(&session, true)?;
            wake::clear_pending(&session)
        }
        Event::Stop => {
            record_turn(&session, false)?;
            context::show(&session, &hook_call)
        }
        _ => context::show(&session, &hook_call),
    }
}

/// Most hooks come in the middle of a turn, and so write nothing.
fn record_turn(session: &Session, has_ended: bool) -> Result<()> {
    let store = &session.workstation.store;
    let state = store.read(|db| workers::state(db, &session.worker))?;
    if !has_ended && state == Some(WorkerState::Working) {
        return Ok(());
    }
    store.write_lazily(|db| workers::record_turn(db, &session.worker, has_ended))
}

/// It could not be told at the start if several were in use then.
fn find_terminal(session: &Session, hook_call: &HookCall) -> Result<()> {
    let daemon = hook_call
        .parent
        .filter(|parent| session.worker.process == Some(*parent));
    let (Some(find), Some(daemon), Some(id)) = (
        hook_call.host.conversations.terminals,
        daemon,
        &hook_call.input.session,
    ) else {
        return Ok(());
    };
    let terminals = find(daemon, id, &hook_call.folder());
    if terminals.is_empty() || terminals == [daemon] {
        return Ok(());
    }
    session
        .workstation
        .store
        .write_lazily(|db| identity::adopt_terminal(db, &session.worker, &terminals))
}

fn end(hook_call: &HookCall, options: &AgentOptions) -> Result<()> {
    let HookCall { host, input, .. } = hook_call;
    let Some(session) = input
        .session
        .as_ref()
        .filter(|_| !input.continues && !input.is_subagent)
    else {
        return Ok(());
    };
    let Ok(workstation) = Workstation::open(&options.home, Purpose::Command) else {
        return Ok(());
    };
    let Some(conversation) = workstation
        .store
        .read(|db| conversations::find(db, host.name, session))?
    else {
        return Ok(());
    };
    let Some(worker) = workstation
        .store
        .read(|db| workers::latest(db, &conversation.worker))?
    else {
        return Ok(());
    };
    // A headless run can resume a conversation that is also open in a terminal.
    let is_open_elsewhere = host.conversations.one_per_process
        && worker
            .process
            .is_some_and(|it| Some(it) != hook_call.parent && it.is_visible() && it.is_running());
    if is_open_elsewhere {
        Ok(())
    } else {
        agent::end_conversation(&workstation, conversation)
    }
}

/// Keeps `tool_calls` in step with the tools that the agent is running.
fn track_tool_calls(session: &mut Session, hook_call: &HookCall) -> Result<()> {
    let store = &session.workstation.store;
    let owner = CallOwner {
        worker: session.worker.id.clone(),
        is_subagent: hook_call.input.is_subagent,
    };
    let call = hook_call
        .input
        .tool
        .as_ref()
        .and_then(|tool| tool_call(hook_call, tool));
    if hook_call.hook.event == Event::BeforeTool {
        return call.map_or(Ok(()), |call| {
            store.write_lazily(|db| tool_calls::start(db, &owner, &call))
        });
    }
    if !store.read(|db| tool_calls::any(db, &owner.worker))? {
        return Ok(());
    }
    let goes_on = owner.is_subagent
        && hook_call
            .input
            .tool
            .as_ref()
            .is_some_and(ToolUse::runs_in_background);
    let is_delegating = store.write_lazily(|db| {
        match (hook_call.hook.event, &call) {
            (Event::AfterTool, Some(call)) if !goes_on => tool_calls::finish(db, &owner, call)?,
            (Event::AfterTool, _) => {}
            _ if owner.is_subagent => {}
            _ => tool_calls::finish_all(db, &owner.worker)?,
        }
        tool_calls::is_delegating(db, &owner.worker)
    })?;
    session.is_subagent = owner.is_subagent || is_delegating;
    Ok(())
}

/// `None` for a tool that does not bear on who is calling Hive.
fn tool_call(hook_call: &HookCall, tool: &ToolUse) -> Option<ToolCall> {
    let names = &hook_call.host.tools;
    let id = tool.id.clone();
    let mut prefixes = names.hive_prefixes.iter();
    if let Some(name) = prefixes.find_map(|prefix| tool.name.strip_prefix(prefix)) {
        return Some(ToolCall::of_hive_tool(name, id, tool.arguments.clone()));
    }
    if tool.name == names.shell {
        let names_hive = tool.arguments.to_string().contains("hive");
        let matters =
            names_hive || hook_call.input.is_subagent || hook_call.hook.event == Event::AfterTool;
        return matters.then(|| ToolCall::of_shell(id, names_hive));
    }
    (names.delegation == Some(&tool.name)).then(|| ToolCall::of_delegation(id))
}

/// Waits in the background. Returns whether the process should now end in the way that wakes its
/// host.
pub async fn wait_to_wake(host: &'static Host, options: &AgentOptions) -> Result<bool> {
    let Some(waking) = &host.waking else {
        return Ok(false);
    };
    match waking.method {
        WakeMethod::ExitCode => {
            exit_at_deadline();
            let Some(hook_call) = HookCall::read(host, None, options)? else {
                return Ok(false);
            };
            if hook_call.input.is_subagent || hook_call.is_headless() {
                return Ok(false);
            }
            let Some(session) = hook_call.begin_session(&options.in_folder(&hook_call.folder()))?
            else {
                return Ok(false);
            };
            commit();
            match Waker::take_over(
                session.workstation,
                session.worker,
                hook_call.hook.event == Event::Start,
            )
            .await?
            {
                Some(waker) => waker.wait(hook_call.parent, |_| false).await,
                None => Ok(false),
            }
        }
        WakeMethod::Request {
            is_busy,
            start_turn,
        } => {
            let id = options
                .identity
                .id
                .as_ref()
                .context("Hive starts this host's waker itself")?;
            let workstation = Workstation::open(&options.home, Purpose::Command)?;
            let vault = &workstation
                .scope(&options.choice, options.home.folder())?
                .vault;
            let worker = workstation
                .store
                .read(|db| workers::find(db, vault, id))?
                .context("there is no such worker")?;
            if let Some(waker) = Waker::take_over(workstation, worker, true).await? {
                waker.request_turns(is_busy, start_turn).await?;
            }
            Ok(false)
        }
    }
}
