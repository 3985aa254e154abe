//! Speaks MCP to a server on its standard input and output, as an agent's host does.

use std::{
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};

pub struct McpClient {
    /// The server's answer to `initialize`.
    pub info: Value,
    server: Child,
    answers: BufReader<ChildStdout>,
    last_id: u64,
    root: Option<PathBuf>,
}

impl McpClient {
    pub fn start(command: &mut Command) -> Self {
        Self::start_as(command, "tests", None)
    }

    /// With a client's name, and a folder that it offers as its root.
    pub fn start_as(command: &mut Command, name: &str, root: Option<&Path>) -> Self {
        let mut server = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let answers = BufReader::new(server.stdout.take().unwrap());
        let mut client = Self {
            info: Value::Null,
            server,
            answers,
            last_id: 0,
            root: root.map(Into::into),
        };
        let capabilities = if root.is_some() {
            json!({"roots": {}})
        } else {
            json!({})
        };
        let hello = json!({
            "protocolVersion": "2025-06-18", "capabilities": capabilities,
            "clientInfo": {"name": name, "version": "1"},
        });
        client.info = client.request("initialize", hello);
        client.notify("notifications/initialized", json!({}));
        client
    }

    pub fn pid(&self) -> nix::unistd::Pid {
        nix::unistd::Pid::from_raw(self.server.id().cast_signed())
    }

    /// Sends one line, which need not be JSON.
    pub fn write(&mut self, message: impl std::fmt::Display) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    pub fn notify(&mut self, method: &str, parameters: Value) {
        self.write(json!({"jsonrpc": "2.0", "method": method, "params": parameters}));
    }

    /// Sends a request without waiting for its answer, and returns its id.
    pub fn begin(&mut self, method: &str, parameters: Value) -> u64 {
        self.last_id += 1;
        self.write(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": parameters}),
        );
        self.last_id
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, parameters: Value) -> Value {
        let id = self.begin(method, parameters);
        let mut answer = self.answer_to(id);
        assert!(answer["error"].is_null(), "{answer}");
        answer["result"].take()
    }

    #[track_caller]
    pub fn answer_to(&mut self, id: u64) -> Value {
        loop {
            let line = (&mut self.answers)
                .lines()
                .next()
                .expect("the server answers")
                .unwrap();
            let message: Value = serde_json::from_str(&line).unwrap();
            match (&self.root, message["method"].as_str()) {
                (_, None) if message["id"] == id => return message,
                (Some(root), Some("roots/list")) => {
                    let roots = json!({"roots": [{"uri": format!("file://{}", root.display())}]});
                    self.write(json!({"jsonrpc": "2.0", "id": message["id"], "result": roots}));
                }
                _ => {}
            }
        }
    }

    /// The tool's text, as an error if the tool reported one.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        self.call_with(tool, arguments, json!({}))
    }

    /// The same, with what a host puts in the call's `_meta`.
    #[track_caller]
    pub fn call_with(
        &mut self,
        tool: &str,
        arguments: Value,
        meta: Value,
    ) -> Result<String, String> {
        let result = self.request(
            "tools/call",
            json!({"name": tool, "arguments": arguments, "_meta": meta}),
        );
        let text = crate::texts(&result["content"], "text").join("\n");
        if result["isError"] == true {
            Err(text)
        } else {
            Ok(text)
        }
    }

    /// Closes its input, as a host does, and waits for it to end.
    pub fn close(mut self) {
        drop(self.server.stdin.take());
        assert!(self.server.wait().unwrap().success());
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        self.server.kill().ok();
        self.server.wait().ok();
    }
}
