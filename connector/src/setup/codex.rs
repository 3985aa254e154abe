//! Edits Codex's `config.toml`, keeping its comments and layout.

use anyhow::{Context, Result};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, value};

use super::{Launch, SERVER};

const SERVERS: &str = "mcp_servers";

pub fn server(text: &str, launch: Option<&Launch>) -> Result<String> {
    let mut document: DocumentMut = text.parse().context("it is not valid TOML; correct it first")?;
    let before = document.to_string();
    match launch {
        Some(Launch { program, home }) => {
            let mut implicit = Table::new();
            implicit.set_implicit(true);
            let server = table(table(document.as_table_mut(), SERVERS, implicit.into())?, SERVER, Table::new().into())?;
            set(server, "command", program);
            server.entry("args").or_insert(value(Array::from_iter(["mcp"])));
            set(table(server, "env", value(InlineTable::new()))?, "HIVE_HOME", home);
        }
        None => {
            _ = document.get_mut(SERVERS).and_then(Item::as_table_like_mut).and_then(|servers| servers.remove(SERVER))
        }
    }
    Ok(match document.to_string() {
        after if after == before => text.into(),
        // The library writes bare line feeds.
        after if text.contains("\r\n") => after.replace("\r\n", "\n").replace('\n', "\r\n"),
        after => after,
    })
}

fn table<'a>(parent: &'a mut dyn TableLike, name: &str, empty: Item) -> Result<&'a mut dyn TableLike> {
    if !parent.contains_key(name) {
        parent.insert(name, empty);
    }
    parent.get_mut(name).and_then(Item::as_table_like_mut).with_context(|| format!("its `{name}` is not a table"))
}

fn set(table: &mut dyn TableLike, name: &str, text: &str) {
    if table.get(name).and_then(Item::as_str) != Some(text) {
        table.insert(name, value(text));
    }
}
