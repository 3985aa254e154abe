//! Works out the edits that add Hive to an agent host's settings, or take it out. Only Hive's own
//! entries change.

mod document;
mod edit;
pub mod git_hook;
mod hook_command;
mod hooks;
pub mod installed;
mod launch;
mod plugin;
pub mod record;
mod server;
pub mod service;
mod values;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use self::{
    document::{Document, JsonDocument, KeyPath, TomlDocument},
    hooks::Hooks,
    record::Place,
    server::{Removal, ServerEntry},
};
pub use self::{edit::Edit, launch::Launch};
use crate::{
    hosts::{
        self, Host,
        settings::{Content, Format, SERVER, Setting, SettingsFile, Target},
    },
    platform::program,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Add(Prompts),
    Remove,
}

/// What becomes of the host's permission prompts for Hive's tools.
#[derive(Clone, Copy, PartialEq)]
pub enum Prompts {
    Skip,
    /// Takes back what an earlier setup allowed.
    Keep,
    Unchanged,
}

#[derive(Default)]
pub struct Plan {
    /// Only the files that would change.
    pub edits: Vec<Edit>,
    pub allows_tools: bool,
    /// What is left for the person to do.
    pub steps: Vec<String>,
}

/// A host's settings for the user, or for the checkout at `project`.
pub fn target(host: &Host, project: Option<&Path>) -> Result<Target> {
    let home = std::env::home_dir().context("there is no home folder to configure; set HOME")?;
    Ok(Target {
        user_folder: (host.user_folder)(&home),
        home,
        project: project.map(Into::into),
    })
}

/// An editor has no command on the `PATH`, and a host that was never started has no folder.
pub fn is_on_this_machine(host: &Host, target: &Target) -> bool {
    target.user_folder.is_dir() || !program::on_path(host.program).is_empty()
}

/// It fails if any of the host's files cannot be edited, since half a set-up works worse than none.
pub fn plan(host: &'static Host, target: &Target, launch: &Launch, change: Change) -> Result<Plan> {
    plan_files(host, target, (host.settings)(target), launch, change)
}

/// Takes Hive out of the files that an earlier setup wrote.
pub fn plan_removal(host: &'static Host, place: &Place, launch: &Launch) -> Result<Plan> {
    let target = target(host, place.project.as_deref())?;
    let mut files = (host.settings)(&target);
    for (file, recorded) in files.iter_mut().zip(&place.files) {
        file.path.clone_from(recorded);
    }
    files.retain(|file| installed::text_that_names_hive(&file.path).is_some());
    plan_files(host, &target, files, launch, Change::Remove)
}

fn plan_files(
    host: &'static Host,
    target: &Target,
    files: Vec<SettingsFile>,
    launch: &Launch,
    change: Change,
) -> Result<Plan> {
    let mut planner = Planner {
        host,
        launch,
        change,
        server: Removal::NotFound,
        plan: Plan::default(),
    };
    let shared = if change == Change::Remove {
        files_of_other_hosts(host, target, launch)
    } else {
        Vec::new()
    };
    for file in files
        .into_iter()
        .filter(|file| !shared.contains(&file.path))
    {
        let edit = Edit::of(&file.path, |text| planner.edit(&file, text))?;
        planner.plan.edits.extend(edit);
    }
    let mut plan = planner.plan;
    if change != Change::Remove {
        let changed: Vec<&Path> = plan.edits.iter().map(|edit| edit.path.as_path()).collect();
        plan.steps
            .extend((host.remaining_step)(target, &changed).map(str::to_owned));
    }
    Ok(plan)
}

/// Two hosts can take their servers from one file in a project.
fn files_of_other_hosts(host: &Host, target: &Target, launch: &Launch) -> Vec<PathBuf> {
    let has_hooks = |other| {
        installed::find(other, target, launch).is_ok_and(|found| installed::has_hooks(&found))
    };
    let others = hosts::ALL
        .iter()
        .copied()
        .filter(|other| target.project.is_some() && *other != host && has_hooks(other));
    others
        .flat_map(|other| (other.settings)(target))
        .map(|file| file.path)
        .collect()
}

fn parse(format: Format, text: &str) -> Result<Box<dyn Document>> {
    Ok(match format {
        Format::Json => Box::new(JsonDocument::parse(text)?),
        Format::Toml => Box::new(TomlDocument::parse(text)?),
    })
}

struct Planner<'a> {
    host: &'static Host,
    launch: &'a Launch,
    change: Change,
    server: Removal,
    plan: Plan,
}

impl Planner<'_> {
    fn edit(&mut self, file: &SettingsFile, text: &str) -> Result<String> {
        let (format, settings) = match (&file.content, self.change) {
            (Content::Settings(format, settings), _) => (*format, settings),
            (Content::Plugin(template), Change::Add(_)) => {
                return plugin::write(text, template, self.host, self.launch);
            }
            (Content::Plugin(template), Change::Remove) => {
                return plugin::remove(text, template, self.launch);
            }
        };
        let mut document = parse(format, text)?;
        for setting in settings {
            match self.change {
                Change::Add(prompts) => self.add(document.as_mut(), setting, prompts)?,
                Change::Remove => self.remove(document.as_mut(), setting, &file.path)?,
            }
        }
        let is_named_for_hive = file.path.file_stem() == Some(SERVER.as_ref());
        let is_spent = self.change == Change::Remove
            && is_named_for_hive
            && holds_only_required(&*document, settings);
        Ok(if is_spent {
            String::new()
        } else {
            document.text()
        })
    }

    fn add(
        &mut self,
        document: &mut dyn Document,
        setting: &Setting,
        prompts: Prompts,
    ) -> Result<()> {
        let Self { host, launch, .. } = *self;
        match setting {
            Setting::Server(server) => ServerEntry { server, launch }.add(document)?,
            Setting::Hooks(layout) => Hooks {
                host,
                layout,
                launch,
            }
            .add(document)?,
            Setting::Required { key, value } => {
                document.set_if_missing(&KeyPath::of(&[key]), value.clone())?
            }
            Setting::Ask(asked) if prompts != Prompts::Unchanged => values::add(document, asked)?,
            Setting::Allow(allowed) if prompts == Prompts::Skip => {
                values::add(document, allowed)?;
                self.plan.allows_tools = true;
            }
            // A part of them was allowed by the person.
            Setting::Allow(allowed)
                if prompts == Prompts::Keep && values::are_all_present(document, allowed) =>
            {
                values::remove(document, allowed);
            }
            Setting::Allow(_) | Setting::Ask(_) => {}
        }
        Ok(())
    }

    fn remove(
        &mut self,
        document: &mut dyn Document,
        setting: &Setting,
        path: &Path,
    ) -> Result<()> {
        let Self { host, launch, .. } = *self;
        match setting {
            Setting::Server(server) => {
                self.server = ServerEntry { server, launch }.remove(document)?
            }
            Setting::Hooks(layout) => self.plan.steps.extend(
                Hooks {
                    host,
                    layout,
                    launch,
                }
                .remove(document, path)?,
            ),
            Setting::Allow(values) | Setting::Ask(values) => match self.server {
                Removal::KeptForOtherHome => {}
                // They are the person's, perhaps for another server of this name.
                Removal::NotFound if !values::are_all_present(document, values) => {}
                Removal::NotFound | Removal::Removed => values::remove(document, values),
            },
            Setting::Required { .. } => {}
        }
        Ok(())
    }
}

fn holds_only_required(document: &dyn Document, settings: &[Setting]) -> bool {
    let is_required = |name: &String| {
        settings
            .iter()
            .any(|it| matches!(it, Setting::Required { key, .. } if key == name))
    };
    document.get(&KeyPath::default()).is_some_and(|top| {
        top.as_object()
            .is_some_and(|top| top.keys().all(is_required))
    })
}
