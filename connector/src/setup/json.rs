//! Edits hosts' JSON settings, keeping their comments and layout.

use anyhow::{Context, Result};
use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstNode, CstObject, CstRootNode},
    json,
};

use super::{Launch, SERVER};

const HOOK: &str = "hook claude-code";
/// Each event, and whether the agent may be idle after it.
const EVENTS: [(&str, bool); 4] =
    [("SessionStart", true), ("UserPromptSubmit", false), ("PostToolUse", false), ("Stop", true)];
const HOOK_SECONDS: u32 = 10;
const WAKER_SECONDS: u32 = 7 * 86_400;

fn edit_section(text: &str, name: &str, adds: bool, change: impl FnOnce(&CstObject) -> Result<()>) -> Result<String> {
    let root = CstRootNode::parse(text, &ParseOptions::default()).context("it is not valid JSON; correct it first")?;
    if !adds && root.object_value().and_then(|top| top.object_value(name)).is_none() {
        return Ok(text.into());
    }
    let top = root.object_value_or_create().context("it does not hold a JSON object")?;
    let section = top.object_value_or_create(name).with_context(|| format!("its `{name}` is not an object"))?;
    let was_empty = section.properties().is_empty();
    change(&section)?;
    if section.properties().is_empty() && !was_empty {
        top.get(name).into_iter().for_each(|property| property.remove());
    }
    Ok(root.to_string())
}

fn says(node: Option<CstNode>, path: &[&str]) -> Option<String> {
    path.iter()
        .try_fold(node?, |node, name| node.as_object()?.get(name)?.value())?
        .as_string_lit()?
        .decoded_value()
        .ok()
}

pub fn server(text: &str, launch: Option<&Launch>) -> Result<String> {
    edit_section(text, "mcpServers", launch.is_some(), |servers| {
        let Some(Launch { program, home }) = launch else {
            servers.get(SERVER).into_iter().for_each(|server| server.remove());
            return Ok(());
        };
        // Only what Hive needs is set, so that a role or a timeout added by hand stays.
        let server = servers.object_value_or_set(SERVER);
        set(&server, "command", program);
        if server.get("args").is_none() {
            server.append("args", json!(["mcp"]));
        }
        set(&server.object_value_or_set("env"), "HIVE_HOME", home);
        Ok(())
    })
}

fn set(object: &CstObject, name: &str, text: &str) {
    match object.get(name) {
        Some(property) if says(property.value(), &[]).as_deref() == Some(text) => {}
        Some(property) => property.set_value(text.into()),
        None => _ = object.append(name, text.into()),
    }
}

pub fn hooks(text: &str, launch: Option<&Launch>) -> Result<String> {
    edit_section(text, "hooks", launch.is_some(), |events| {
        for (event, idles) in EVENTS {
            let commands = launch.map(|launch| {
                [HOOK.to_owned(), format!("{HOOK} --wake")].map(|arguments| launch.shell_command(&arguments))
            });
            let wanted: Vec<String> = commands.into_iter().flatten().take(1 + usize::from(idles)).collect();
            let groups = events.array_value(event).map(|groups| groups.elements()).unwrap_or_default();
            let handlers = groups.iter().filter_map(|group| Some((group, group.as_object()?.array_value("hooks")?)));
            let own: Vec<_> = handlers
                .flat_map(|(group, list)| {
                    list.elements().into_iter().map(move |handler| (group, list.clone(), handler))
                })
                .filter_map(|(group, list, handler)| {
                    Some((
                        group,
                        list,
                        says(Some(handler.clone()), &["command"]).filter(|command| command.contains(HOOK))?,
                        handler,
                    ))
                })
                .collect();
            if own.iter().map(|(_, _, command, _)| command).eq(&wanted) {
                continue;
            }
            for (group, list, _, handler) in own {
                if list.elements().len() == 1 { group.clone().remove() } else { handler.remove() }
            }
            let groups =
                events.array_value_or_create(event).with_context(|| format!("its `hooks.{event}` is not a list"))?;
            if !wanted.is_empty() {
                groups.append(CstInputValue::Object(vec![(
                    "hooks".into(),
                    CstInputValue::Array(wanted.into_iter().map(handler).collect()),
                )]));
            } else if groups.elements().is_empty() {
                events.get(event).into_iter().for_each(|property| property.remove());
            }
        }
        Ok(())
    })
}

fn handler(command: String) -> CstInputValue {
    if command.contains(" --wake ") {
        json!({"type": "command", "command": command, "asyncRewake": true, "timeout": WAKER_SECONDS})
    } else {
        json!({"type": "command", "command": command, "timeout": HOOK_SECONDS})
    }
}
