//! The tools. Each is a struct of its arguments, and answers in text that is short and fenced.

mod coordination;
mod entries;
mod overlap;
mod paths;
mod questions;
mod run;
mod work;

use std::{path::Path, pin::Pin, time::Duration};

use anyhow::{Context, Result};
use rmcp::model::{self, JsonObject};
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::coordination::Who;
use crate::{inbound::fence, worker::session::Session};

/// Under the 60 seconds after which hosts give up on a tool.
const MAX_WAIT_SECONDS: u64 = 50;
const TABLE_BYTES: usize = 6_000;

const ALL: [Handler; 13] = [
    Handler::of::<entries::Send>(),
    Handler::of::<entries::Inbox>(),
    Handler::of::<questions::Ask>(),
    Handler::of::<questions::Reply>(),
    Handler::of::<entries::Log>(),
    Handler::of::<coordination::Who>(),
    Handler::of::<coordination::Lease>(),
    Handler::of::<work::Task>(),
    Handler::of::<work::Handoff>(),
    Handler::of::<coordination::Note>(),
    Handler::of::<coordination::Friction>(),
    Handler::of::<overlap::Overlap>(),
    Handler::of::<run::Run>(),
];

/// Most refuse an argument that they do not know, since ignoring a misspelt `to` would send to
/// everyone.
pub trait Tool: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    /// Claude Code otherwise hides a tool until the model searches for it, and a woken agent needs
    /// some at once.
    const IS_ALWAYS_LOADED: bool = false;

    /// Relative paths start from `folder`.
    fn call(self, session: &Session, folder: &Path) -> impl Future<Output = Result<String>> + Send;
}

type Call<'a> = Pin<Box<dyn Future<Output = Result<String>> + Send + 'a>>;

struct Handler {
    name: &'static str,
    definition: fn() -> model::Tool,
    call: for<'a> fn(JsonObject, &'a Session, &'a Path) -> Call<'a>,
}

impl Handler {
    const fn of<T: Tool>() -> Self {
        Self {
            name: T::NAME,
            definition: definition::<T>,
            call: |arguments, session, folder| {
                Box::pin(async move { parse::<T>(arguments)?.call(session, folder).await })
            },
        }
    }
}

pub fn definitions() -> Vec<model::Tool> {
    ALL.iter().map(|tool| (tool.definition)()).collect()
}

pub async fn call(
    name: &str,
    arguments: JsonObject,
    session: &Session,
    folder: &Path,
) -> Result<String> {
    let tool = ALL
        .iter()
        .find(|tool| tool.name == name)
        .context("there is no such tool")?;
    (tool.call)(arguments, session, folder).await
}

/// The role and status that a call gives its worker.
pub fn declared_in(name: &str, arguments: &JsonObject) -> Result<Who> {
    Ok(match name {
        Who::NAME => parse(arguments.clone())?,
        work::Task::NAME => Who {
            role: parse::<work::Task>(arguments.clone())?.declared_role(),
            status: None,
        },
        _ => Who::default(),
    })
}

fn parse<T: Tool>(mut arguments: JsonObject) -> Result<T> {
    // Models fill in arguments that they do not need.
    arguments.retain(|name, value| !value.is_null() && (name == "text" || value != ""));
    serde_json::from_value(arguments.into()).context("the arguments are not valid")
}

fn definition<T: Tool>() -> model::Tool {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let schema = settings
        .with_transform(RecursiveTransform(shorten))
        .into_generator()
        .into_root_schema_for::<T>();
    let tool = model::Tool::new(T::NAME, T::DESCRIPTION, model::object(schema.to_value()));
    let always_load = model::object(json!({"anthropic/alwaysLoad": true}));
    if T::IS_ALWAYS_LOADED {
        tool.with_meta(always_load.into())
    } else {
        tool
    }
}

/// Every agent pays for each word on every turn, and some hosts refuse a list of types.
fn shorten(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    keywords.retain(|keyword, _| {
        ["type", "properties", "required", "items", "enum"].contains(&keyword.as_str())
    });
    if let Some(Value::Array(types)) = keywords.get("type") {
        let not_null = types.iter().find(|name| *name != "null").cloned();
        keywords.insert("type".into(), not_null.unwrap_or_default());
    }
}

fn needed<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.with_context(|| format!("this needs the argument `{name}`"))
}

fn table(text: &str, what: &str, command: &str) -> String {
    fence::preview(
        text,
        &format!("the vault's {what}"),
        "",
        TABLE_BYTES,
        command,
    )
}

fn wait(seconds: u64) -> Duration {
    Duration::from_secs(seconds.min(MAX_WAIT_SECONDS))
}

fn with_warning(text: String, warning: Option<String>) -> String {
    warning
        .into_iter()
        .fold(text, |text, warning| text + " " + &warning)
}
