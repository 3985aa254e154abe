//! Agents that take part through MCP and hooks.

mod asking;
mod containers;
mod doctor;
mod guard;
mod homes;
mod hooks;
mod identity;
mod mcp;
mod protocols;
mod setup;
mod upgrade;
mod waking;

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, ChildStdout, Stdio},
};

use hive_protocol::terminal::shell_word;
use hive_tests::{Workstation, binary};
use serde_json::{Value, json};

/// A process of its own that runs shell commands as an agent's host does, so that it is their
/// agent.
struct Host<'a> {
    workstation: &'a Workstation,
    process: Child,
    output: BufReader<ChildStdout>,
    /// As in `hive hook NAME`.
    name: &'static str,
    session: String,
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
        let output = BufReader::new(process.stdout.take().unwrap());
        Self {
            workstation,
            output,
            process,
            name: "claude-code",
            session: new_session(),
        }
    }

    /// The worker behind its session, which a hook that shows nothing makes known.
    fn worker(&mut self) -> String {
        self.hook("PreToolUse", json!({}));
        let state = rusqlite::Connection::open(self.workstation.state.join("state.db")).unwrap();
        state
            .query_row(
                "select worker from conversations where session = ?",
                [&self.session],
                |row| row.get(0),
            )
            .unwrap()
    }

    fn address(&mut self) -> String {
        format!("@{}/{}", self.workstation.name, self.worker())
    }

    /// The output and exit code of one line of shell, in which `$HIVE` is the binary.
    fn shell(&mut self, line: &str) -> (String, u8) {
        writeln!(self.process.stdin.as_mut().unwrap(), "{line}").unwrap();
        let mut fields = (&mut self.output)
            .split(0)
            .map(|field| String::from_utf8(field.unwrap()).unwrap());
        (
            fields.next().unwrap(),
            fields.next().unwrap().parse().unwrap(),
        )
    }

    /// Starts a child that ends with this host, as its MCP servers do, and returns its pid.
    fn fork(&mut self) -> u32 {
        self.shell("fork").0.parse().unwrap()
    }

    /// The shell that runs the hook for an event.
    fn hook_line(&self, event: &str, fields: Value) -> String {
        let mut input = json!({
            "session_id": self.session, "cwd": self.workstation.checkout, "hook_event_name": event,
        });
        input
            .as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        format!(
            "printf %s {} | \"$HIVE\" hook {}",
            shell_word(&input.to_string()),
            self.name
        )
    }

    /// The context that the hook adds, if any.
    #[track_caller]
    fn hook(&mut self, event: &str, fields: Value) -> Option<String> {
        let (output, code) = self.shell(&self.hook_line(event, fields));
        assert_eq!(code, 0, "{output}");
        let output: Value = (!output.is_empty()).then(|| serde_json::from_str(&output).unwrap())?;
        assert_eq!(output["hookSpecificOutput"]["hookEventName"], event);
        Some(
            output["hookSpecificOutput"]["additionalContext"]
                .as_str()
                .unwrap()
                .into(),
        )
    }
}

/// The hosts that `hive hook` takes.
fn host_names(workstation: &Workstation) -> Vec<String> {
    let help = workstation.hive(&["hook", "--help"]).ok();
    let names = help
        .split_once("[possible values: ")
        .unwrap()
        .1
        .split_once(']')
        .unwrap()
        .0;
    names.split(", ").map(str::to_owned).collect()
}

fn new_session() -> String {
    uuid::Uuid::new_v4().to_string()
}

fn write(path: PathBuf, text: impl ToString) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text.to_string()).unwrap();
}

fn read_json(path: PathBuf) -> Value {
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

impl Drop for Host<'_> {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
