//! Hive's hooks in a host's settings.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    document::{Document, KeyPath},
    hook_command::HookCommand,
    launch::Launch,
};
use crate::{
    hosts::{
        Host,
        event::{Event, Hook},
        settings::HookLayout,
    },
    platform::shell,
};

const SECTION: &str = "hooks";
const IDENTITY_OPTIONS: [&str; 3] = ["--as", "--role", "--vault"];

pub struct Hooks<'a> {
    pub host: &'static Host,
    pub layout: &'a HookLayout,
    pub launch: &'a Launch,
}

pub struct OwnHook {
    path: KeyPath,
    pub command: HookCommand,
}

impl Hooks<'_> {
    /// Under any event, since a person may have added one.
    pub fn find_all(&self, document: &dyn Document) -> Vec<OwnHook> {
        let events = document.get(&KeyPath::of(&[SECTION])).unwrap_or_default();
        let names = events
            .as_object()
            .into_iter()
            .flat_map(|events| events.keys());
        names.flat_map(|event| self.find(document, event)).collect()
    }

    fn find(&self, document: &dyn Document, event: &str) -> Vec<OwnHook> {
        let items = |list: KeyPath| {
            let items = document.list(&list).unwrap_or_default();
            items
                .into_iter()
                .enumerate()
                .map(move |(index, item)| (list.join(index), item))
        };
        let mut handlers: Vec<(KeyPath, Value)> = items(KeyPath::of(&[SECTION, event])).collect();
        if self.layout.is_grouped {
            handlers = handlers
                .into_iter()
                .flat_map(|(group, _)| items(group.join(SECTION)))
                .collect();
        }
        let own = |(path, handler): (KeyPath, Value)| {
            let text = handler.get(self.layout.command_key)?.as_str()?;
            Some(OwnHook {
                path,
                command: HookCommand::find(text, self.host.name, self.launch)?,
            })
        };
        handlers.into_iter().filter_map(own).collect()
    }

    pub fn add(&self, document: &mut dyn Document) -> Result<()> {
        for own in self.find_all(document) {
            document.set(
                &own.path.join(self.layout.command_key),
                own.command.updated(self.launch).into(),
            )?;
        }
        for hook in self.host.hooks {
            self.add_if_missing(document, hook, false)?;
            // A turn that is interrupted or fails has no stop, so the prompt starts a waker too.
            if self.layout.waker_fields.is_some()
                && matches!(hook.event, Event::Start | Event::Prompt | Event::Stop)
            {
                self.add_if_missing(document, hook, true)?;
            }
        }
        Ok(())
    }

    fn add_if_missing(
        &self,
        document: &mut dyn Document,
        hook: &Hook,
        is_waker: bool,
    ) -> Result<()> {
        let present = self.find(document, hook.name);
        if present.iter().any(|own| own.command.is_waker() == is_waker) {
            return Ok(());
        }
        let fields = self
            .layout
            .waker_fields
            .as_ref()
            .filter(|_| is_waker)
            .unwrap_or(&self.layout.fields);
        let mut item = fields.clone();
        item[self.layout.command_key] = self.new_command(document, hook, is_waker).into();
        if let Some((own_list, _)) = present.first().and_then(|own| own.path.split_last()) {
            return document.push(&own_list, item);
        }
        if self.layout.is_grouped {
            item = json!({SECTION: [item]});
        }
        if let Some(matcher) = hook.matcher {
            item["matcher"] = matcher.into();
        }
        document.push(&KeyPath::of(&[SECTION, hook.name]), item)
    }

    /// It takes the options of the hooks that are there, or they would act as different workers.
    fn new_command(&self, document: &dyn Document, hook: &Hook, is_waker: bool) -> String {
        let mut arguments = vec!["hook", self.host.name];
        arguments.extend(is_waker.then_some("--wake"));
        if self.layout.names_event {
            arguments.extend(["--event", hook.name]);
        }
        let present = self.find_all(document);
        let words = present
            .first()
            .map(|own| own.command.without_redirections())
            .unwrap_or_default();
        let mut command = self.launch.shell_command_like(&arguments.join(" "), &words);
        match (present.first(), &self.launch.role) {
            (Some(own), _) => IDENTITY_OPTIONS
                .iter()
                .for_each(|name| command += &own.command.written_option(name)),
            (None, Some(role)) if !role.is_empty() => {
                command += &format!(" --role {}", shell::word(role))
            }
            (None, _) => {}
        }
        if self.layout.failure_denies {
            command + shell::NEVER_FAIL
        } else {
            command
        }
    }

    /// Returns what is left for the person to do.
    pub fn remove(&self, document: &mut dyn Document, file: &Path) -> Result<Vec<String>> {
        let mut steps = Vec::new();
        let mut has_moved_others = false;
        for OwnHook { path, command } in self.find_all(document).into_iter().rev() {
            if let Some(for_others) = command.without_home(self.launch) {
                document.set(&path.join(self.layout.command_key), for_others.into())?;
                continue;
            }
            if !command.runs_only_hive() {
                let file = file.display();
                steps.push(format!(
                    "Take `{}` out of {path} in {file}, which runs more than Hive.",
                    command.call()
                ));
                continue;
            }
            let only_in_group = path.split_last().filter(|(list, _)| {
                let is_only = document
                    .list(list)
                    .is_ok_and(|handlers| handlers.len() == 1);
                self.layout.is_grouped && is_only && !document.has_comment_in(list)
            });
            let removed = only_in_group
                .as_ref()
                .and_then(|(list, _)| list.split_last())
                .map_or(path.clone(), |it| it.0);
            document.remove(&removed);
            has_moved_others |= document.get(&removed).is_some();
        }
        steps.extend(
            self.layout
                .step_after_moving
                .filter(|_| has_moved_others)
                .map(str::to_owned),
        );
        Ok(steps)
    }
}
