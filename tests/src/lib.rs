//! Starts real relays, databases and workstations for tests and benchmarks. Failures panic.

mod api;
mod bus;
mod clock;
mod dishonest;
mod disk;
mod keys;
mod mcp;
mod postgres;
mod process;
mod project;
mod proxy;
mod relay;
mod wait;
mod webhook;
mod workstation;

pub use self::{
    api::{Answer, Api, Machine},
    bus::{Agent, Bus},
    clock::WallClock,
    dishonest::{DishonestRelay, Served},
    disk::SmallDisk,
    mcp::McpClient,
    postgres::{create_database, sql},
    process::{Daemon, Ran, Run, binary, peak_memory, scratch},
    project::{Project, commit_all, numbered_lines, replace_line, write_file},
    proxy::{Fault, Proxy},
    relay::{Relay, RelayBuilder},
    wait::{eventually, until},
    webhook::{Post, WebhookServer},
    workstation::{Workstation, git},
};

/// The vault that machines join unless a test names another.
pub const VAULT: &str = "payments";

/// One text field of each item in a JSON list.
pub fn texts(list: &serde_json::Value, field: &str) -> Vec<String> {
    let items = list
        .as_array()
        .unwrap_or_else(|| panic!("not a list: {list}"));
    items
        .iter()
        .map(|item| {
            item[field]
                .as_str()
                .unwrap_or_else(|| panic!("no text in {field}: {item}"))
                .to_owned()
        })
        .collect()
}
