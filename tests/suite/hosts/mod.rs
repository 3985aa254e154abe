//! Agents that take part through MCP and hooks.

mod hooks;
mod mcp;
mod setup;
mod waking;

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};

use hive_tests::{Workstation, binary};
use serde_json::{Value, json};

/// A process of its own that runs shell commands as an agent's host does, so that it is their agent.
struct Host<'a> {
    workstation: &'a Workstation,
    process: Child,
    output: BufReader<ChildStdout>,
}

impl<'a> Host<'a> {
    fn start(workstation: &'a Workstation) -> Self {
        let runs_lines = r#"$| = 1; while (<STDIN>) {
            if (/^fork/) { my $pid = fork // die; if (!$pid) { my $host = getppid; sleep 1 while getppid == $host; exit } print $pid }
            else { print scalar qx($_) }
            print "\0", $? >> 8, "\0" }"#;
        let mut command = workstation.program("perl");
        let mut process = command
            .args(["-e", runs_lines])
            .env("HIVE", binary("hive"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { workstation, output: BufReader::new(process.stdout.take().unwrap()), process }
    }

    fn worker(&self) -> String {
        format!("agent-{}", self.process.id())
    }

    fn address(&self) -> String {
        format!("@{}/{}", self.workstation.name, self.worker())
    }

    /// The output and exit code of one line of shell, in which `$HIVE` is the binary.
    fn shell(&mut self, line: &str) -> (String, u8) {
        writeln!(self.process.stdin.as_mut().unwrap(), "{line}").unwrap();
        let mut fields = (&mut self.output).split(0).map(|field| String::from_utf8(field.unwrap()).unwrap());
        (fields.next().unwrap(), fields.next().unwrap().parse().unwrap())
    }

    /// Starts a child that ends with this host, as its MCP servers do, and returns its pid.
    fn fork(&mut self) -> u32 {
        self.shell("fork").0.parse().unwrap()
    }

    /// The shell that runs the hook for an event. Each has a new session id, as after `/clear`.
    fn hook_line(&self, event: &str, fields: Value) -> String {
        let mut input =
            json!({"session_id": uuid::Uuid::new_v4(), "cwd": self.workstation.checkout, "hook_event_name": event});
        input.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        format!("printf %s {} | \"$HIVE\" hook claude-code", hive_protocol::terminal::shell_word(&input.to_string()))
    }

    /// The context that the hook adds, if any.
    #[track_caller]
    fn hook(&mut self, event: &str, fields: Value) -> Option<String> {
        let (output, code) = self.shell(&self.hook_line(event, fields));
        assert_eq!(code, 0, "{output}");
        let output: Value = (!output.is_empty()).then(|| serde_json::from_str(&output).unwrap())?;
        assert_eq!(output["hookSpecificOutput"]["hookEventName"], event);
        Some(output["hookSpecificOutput"]["additionalContext"].as_str().unwrap().into())
    }
}

impl Drop for Host<'_> {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
