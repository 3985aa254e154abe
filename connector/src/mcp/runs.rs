//! The `run` tool.

use anyhow::Result;
use rmcp::model::{JsonObject, Tool};

use crate::session::Session;

pub fn tools() -> Vec<Tool> {
    Vec::new()
}

pub async fn call(_: &Session, _: JsonObject) -> Result<String> {
    anyhow::bail!("this build has no run tool")
}
