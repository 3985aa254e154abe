//! What a hook, the MCP server or a command can tell about the agent that it works for.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::{
    hosts::{self, Host, event::Opening},
    platform::process::{self, Ancestor, Process},
    store::{conversations::ServerStart, tool_calls::ToolCall},
};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Channel {
    #[default]
    Command,
    Hook,
    Server,
}

#[derive(Debug, Clone, Default)]
pub struct Caller {
    pub channel: Channel,
    pub host: Option<&'static Host>,
    pub session: Option<String>,
    /// The host's process. A command in a sandbox cannot see it.
    pub process: Option<Process>,
    /// Set if the session has just started.
    pub opening: Option<Opening>,
    /// The terminal programs that may have started it, where the host's process is a shared daemon.
    pub terminals: Vec<Process>,
    pub is_subagent: bool,
    pub transcript: Option<PathBuf>,
    pub server: Option<ServerStart>,
    /// The tool call that this process serves.
    pub call: Option<ToolCall>,
}

impl Caller {
    /// For a command. `is_agent` says whether a process is known to run one, whatever its program
    /// is called.
    pub fn of_command(is_agent: impl Fn(Process) -> bool) -> Self {
        let is_host = |ancestor: &Ancestor| {
            is_agent(ancestor.process) || Host::running_as(ancestor).is_some()
        };
        let parent = process::ancestors(process::own_pid()).find(is_host);
        // One agent can start another, which then has the variables of both.
        let host = parent
            .as_ref()
            .and_then(Host::running_as)
            .or_else(Host::sandboxing)
            .or_else(host_in_environment);
        let session = host.and_then(Host::session_in_environment);
        let thread = host.and_then(|host| hosts::variable(host.conversations.thread_variable));
        Self {
            host,
            is_subagent: thread.is_some() && thread != session,
            session,
            process: parent.map(|parent| parent.process),
            call: Some(ToolCall::of_shell(None, true)),
            ..Self::default()
        }
    }

    /// For the MCP server, whose client has given its name.
    pub fn of_server(client_name: &str) -> Self {
        let parent = process::host_of(process::own_pid());
        let host = parent.as_ref().and_then(Host::running_as);
        let host = host
            .or_else(|| Host::of_mcp_client(client_name))
            .or_else(host_in_environment);
        let process = parent.map(|parent| parent.process);
        let own = process::describe(process::own_pid()).map(|own| own.process);
        Self {
            channel: Channel::Server,
            host,
            session: host
                .filter(|host| host.conversations.one_per_process)
                .and_then(Host::session_in_environment),
            process,
            server: process.zip(own).map(|(parent, own)| ServerStart {
                parent_pid: parent.pid,
                pid: own.pid,
                started: own.started,
            }),
            ..Self::default()
        }
    }

    /// The server's caller during one tool call.
    pub fn calling(&self, tool: &str, arguments: Value, meta: &Map<String, Value>) -> Self {
        let text = |key: Option<&str>| Some(meta.get(key?)?.as_str()?.to_owned());
        let named = hosts::ALL
            .iter()
            .find_map(|host| Some((*host, text(host.conversations.session_key)?)));
        let call_id = hosts::ALL
            .iter()
            .find_map(|host| text(host.conversations.call_key));
        let caller = Self {
            call: Some(ToolCall::of_hive_tool(tool, call_id, arguments)),
            ..self.clone()
        };
        let Some((host, session)) = named else {
            return caller;
        };
        let is_subagent =
            text(host.conversations.thread_key).is_some_and(|thread| thread != session);
        // Such a subagent has a server of its own.
        let server = self.server.filter(|_| !is_subagent);
        Self {
            host: Some(host),
            session: Some(session),
            is_subagent,
            server,
            ..caller
        }
    }

    /// Notes that the session has just started in `folder`.
    pub fn opened(mut self, opening: Opening, folder: &Path) -> Self {
        let find_terminals = self.host.and_then(|host| host.conversations.terminals);
        if let (Some(find), Some(parent), Some(session)) =
            (find_terminals, self.process, &self.session)
        {
            self.terminals = find(parent, session, folder);
        }
        Self {
            opening: Some(opening),
            ..self
        }
    }

    pub fn is_agent(&self) -> bool {
        self.channel != Channel::Command || self.session.is_some() || self.process.is_some()
    }

    /// A host that Hive does not know is taken to hold one conversation in a process.
    pub fn has_process_to_itself(&self) -> bool {
        self.host
            .is_none_or(|host| host.conversations.one_per_process)
    }
}

fn host_in_environment() -> Option<&'static Host> {
    hosts::ALL
        .iter()
        .copied()
        .find(|host| host.session_in_environment().is_some())
}

/// Whether a host has started this process for an agent, whatever worker it acts as.
pub fn is_inside_conversation() -> bool {
    host_in_environment().is_some()
}
