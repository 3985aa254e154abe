//! Finds and wakes a conversation in Codex's daemon.
//!
//! Apart from `codex queue`, this leans on files and a socket that Codex does not promise to keep.
//! Where one is missing, Hive knows less: a conversation is met at its first prompt, and ends when
//! the daemon says so.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{HOST, is_headless, user_folder};
use crate::{
    hosts::IdleAgent,
    platform::{
        files::{self, LocalSocket, RealPath},
        process::{self, Process},
        runner::{self, Limits},
    },
};

/// Codex starts a conversation's MCP servers within this time of opening it.
const JUST_NOW: Duration = Duration::from_secs(3);
const TRANSCRIPT_TAIL_BYTES: u64 = 512 * 1024;
const QUEUE_LIMITS: Limits = Limits {
    time: Duration::from_secs(30),
    output_bytes: 1024 * 1024,
};
const SOCKET_TIMEOUT: Duration = Duration::from_secs(5);

fn codex_home() -> PathBuf {
    user_folder(&std::env::home_dir().unwrap_or_default())
}

/// Each open thread has a file here.
fn thread_locks() -> PathBuf {
    codex_home().join("thread-writer-locks")
}

/// A terminal marks its own thread a moment after opening it, which a subagent's never is.
pub fn opened_session(has_server: &dyn Fn(&str) -> bool) -> Option<String> {
    let since = SystemTime::now() - JUST_NOW;
    let locks = fs::read_dir(thread_locks()).ok()?.flatten();
    let recent = locks.filter(|lock| {
        lock.metadata()
            .and_then(|it| it.modified())
            .is_ok_and(|at| at > since)
    });
    let threads: Vec<String> = recent
        .filter_map(|lock| Some(lock.file_name().to_str()?.strip_suffix(".lock")?.to_owned()))
        .filter(|thread| !thread.starts_with('.') && !has_server(thread))
        .collect();
    // With two, there is no telling which this server is for.
    let [thread] = threads.as_slice() else {
        return None;
    };
    let is_marked = (0..100).any(|_| {
        std::thread::sleep(Duration::from_millis(20));
        is_opened_by_terminal(thread)
    });
    is_marked.then(|| thread.clone())
}

fn is_opened_by_terminal(thread: &str) -> bool {
    codex_home()
        .join("tui-thread-reference-capabilities")
        .join(thread)
        .exists()
}

/// The daemon keeps a conversation for a minute after its terminal has quit, and does not say whose
/// a cleared one was. The terminal that opened one is among those in its folder that were typed at
/// last.
pub fn terminals(parent: Process, session: &str, folder: &Path) -> Vec<Process> {
    let is_daemon = |process: Process| process.has_argument(&["app-server"]);
    if !is_opened_by_terminal(session) {
        return Vec::new();
    }
    if !is_daemon(parent) {
        return vec![parent];
    }
    let terminals: Vec<(u64, Process)> = process::named(HOST.program)
        .into_iter()
        .filter(|process| project_of(*process).as_deref() == Some(folder))
        .filter(|process| {
            !is_daemon(*process)
                && !is_headless(*process)
                && !process.has_argument(&["--no-daemon"])
        })
        .filter_map(|process| Some((process.last_typed_in()?, process)))
        .collect();
    let last = terminals.iter().map(|(period, _)| *period).max();
    terminals
        .into_iter()
        .filter(|(period, _)| Some(*period) == last)
        .map(|(_, process)| process)
        .collect()
}

fn project_of(terminal: Process) -> Option<PathBuf> {
    let chosen = terminal.option("-C").or_else(|| terminal.option("--cd"));
    terminal
        .folder()?
        .join(chosen.unwrap_or_default())
        .real_path()
        .ok()
}

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    Running,
    Complete,
    Interrupted,
}

/// No hook fires for a turn that fails, so the transcript is asked.
fn last_turn(idle_agent: &IdleAgent) -> Option<Turn> {
    let tail = files::tail(idle_agent.transcript.as_ref()?, TRANSCRIPT_TAIL_BYTES);
    let marks = [
        (r#""type":"task_started""#, Turn::Running),
        (r#""type":"task_complete""#, Turn::Complete),
        (r#""type":"turn_aborted""#, Turn::Interrupted),
    ];
    let found = marks
        .into_iter()
        .filter_map(|(mark, turn)| Some((tail.rfind(mark)?, turn)));
    found
        .max_by_key(|(offset, _)| *offset)
        .map(|(_, turn)| turn)
}

/// A turn that was killed never ends in the transcript, but the thread has been opened again since.
pub fn is_busy(idle_agent: &IdleAgent) -> bool {
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let opened_at = modified(&thread_locks().join(format!("{}.lock", idle_agent.session)));
    last_turn(idle_agent) == Some(Turn::Running)
        && idle_agent.transcript.as_deref().and_then(modified) >= opened_at
}

/// An interruption pauses the queue until a person types again, and only the daemon's socket gets
/// past that.
pub async fn start_turn(idle_agent: &IdleAgent, hint: &str) -> Result<()> {
    if last_turn(idle_agent) == Some(Turn::Interrupted)
        && start_turn_over_socket(&idle_agent.session, hint).is_ok()
    {
        return Ok(());
    }
    let running = idle_agent
        .process
        .and_then(Process::program)
        .filter(|program| program.file_stem() == Some(HOST.program.as_ref()));
    let mut queue = Command::new(running.unwrap_or_else(|| HOST.program.into()));
    queue.args(["queue", "--thread", &idle_agent.session, "--message", hint]);
    let queued = runner::run(queue, &[], QUEUE_LIMITS)
        .await
        .context("cannot run `codex queue`; put codex on the PATH")?;
    ensure!(
        queued.succeeded(),
        "`codex queue` failed: {}",
        queued.complaint()
    );
    Ok(())
}

fn start_turn_over_socket(thread: &str, hint: &str) -> Result<()> {
    // The link's own path can be too long for a socket's address.
    let stream = LocalSocket::connect(
        codex_home()
            .join("app-server-control/app-server-control.sock")
            .real_path()?,
    )?;
    stream.set_read_timeout(Some(SOCKET_TIMEOUT))?;
    let (mut socket, _) =
        tungstenite::client("ws://localhost/", stream).map_err(|error| anyhow!("{error}"))?;
    let requests = [
        (
            "initialize",
            json!({"clientInfo": {"name": "hive", "version": env!("CARGO_PKG_VERSION")}}),
        ),
        (
            "turn/start",
            json!({"threadId": thread, "input": [{"type": "text", "text": hint}]}),
        ),
    ];
    for (method, parameters) in requests {
        socket.send(
            json!({"id": method, "method": method, "params": parameters})
                .to_string()
                .into(),
        )?;
        loop {
            let message: Value =
                serde_json::from_slice(&socket.read()?.into_data()).unwrap_or_default();
            match message.get("error") {
                _ if message["id"] != method => {}
                Some(error) => bail!("Codex refused {method}: {error}"),
                None => break,
            }
        }
    }
    Ok(())
}
