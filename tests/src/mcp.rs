//! Speaks MCP to a server on its standard input and output, as an agent's host does.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};

pub struct McpClient {
    /// The server's answer to `initialize`.
    pub info: Value,
    server: Child,
    answers: BufReader<ChildStdout>,
    last_id: u64,
}

impl McpClient {
    pub fn start(command: &mut Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let answers = BufReader::new(server.stdout.take().unwrap());
        let mut client = Self { info: Value::Null, server, answers, last_id: 0 };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "tests", "version": "1"}});
        client.info = client.request("initialize", hello);
        client.notify("notifications/initialized", json!({}));
        client
    }

    fn write(&mut self, message: Value) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    pub fn notify(&mut self, method: &str, parameters: Value) {
        self.write(json!({"jsonrpc": "2.0", "method": method, "params": parameters}));
    }

    /// Sends a request without waiting for its answer, and returns its id.
    pub fn begin(&mut self, method: &str, parameters: Value) -> u64 {
        self.last_id += 1;
        self.write(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": parameters}));
        self.last_id
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, parameters: Value) -> Value {
        let id = self.begin(method, parameters);
        let mut messages =
            (&mut self.answers).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let mut answer =
            messages.find(|message| message["id"] == id && message["method"].is_null()).expect("the server answers");
        assert!(answer["error"].is_null(), "{answer}");
        answer["result"].take()
    }

    /// The tool's text, as an error if the tool reported one.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        let result = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        let text = crate::texts(&result["content"], "text").join("\n");
        if result["isError"] == true { Err(text) } else { Ok(text) }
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
