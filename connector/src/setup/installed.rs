//! Reads from a host's settings what it runs of Hive.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{
    Launch,
    hooks::Hooks,
    launch::{has_joined, is_by_hand, option},
    parse, plugin,
    server::ServerEntry,
    target,
};
use crate::{
    home::Home,
    hosts::{
        Host,
        settings::{Content, SERVER, Setting, SettingsFile, Target},
    },
    platform::{checkout::Checkout, files::read_text, shell},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Server,
    Hook,
}

#[derive(PartialEq)]
pub struct Installed {
    pub part: Part,
    pub file: PathBuf,
    /// The program, then its arguments.
    pub words: Vec<String>,
    /// The same for a shell. That of a hook may use variables.
    pub command: String,
    pub home: Option<String>,
}

impl Installed {
    pub fn quoted_words(&self) -> String {
        quoted(&self.words)
    }

    /// A teammate's entry, or that of a program that has moved, does not. Any home is as good as
    /// one that has not joined.
    fn works_for(&self, launch: &Launch) -> bool {
        let can_start = |program: &String| is_by_hand(program) || Path::new(program).exists();
        let is_served = |first: &String| launch.is_served(first, &self.words);
        self.words.first().is_some_and(can_start)
            && (self.home.as_ref().is_none_or(is_served) || !has_joined(&launch.home))
    }
}

pub fn has_hooks(found: &[Installed]) -> bool {
    found.iter().any(|installed| installed.part == Part::Hook)
}

fn quoted(words: &[String]) -> String {
    words
        .iter()
        .map(|word| shell::word(word))
        .collect::<Vec<_>>()
        .join(" ")
}

pub fn find(host: &'static Host, target: &Target, launch: &Launch) -> Result<Vec<Installed>> {
    let mut found = Vec::new();
    for file in (host.settings)(target) {
        let in_file = find_in(&file, host, launch)
            .with_context(|| format!("{} cannot be used", file.path.display()))?;
        for installed in in_file {
            if !found.contains(&installed) {
                found.push(installed);
            }
        }
    }
    Ok(found)
}

/// Whether setup has put this part in the user's settings, or in those of the checkout at `folder`.
pub fn has_part(host: &'static Host, part: Part, folder: &Path, home: &Home) -> Result<bool> {
    let launch = Launch::new(home, None)?;
    let is_for_part = |setting: &Setting| {
        matches!(
            (setting, part),
            (Setting::Server(_), Part::Server) | (Setting::Hooks(_), Part::Hook)
        )
    };
    let checkout = Checkout::containing(folder).map(|checkout| checkout.root);
    let targets = [None, checkout]
        .into_iter()
        .flat_map(|root| target(host, root.as_deref()));
    // A hook has no time to parse the other files, which can be large.
    let files = targets.flat_map(|target| (host.settings)(&target));
    Ok(files
        .filter(|file| matches!(&file.content, Content::Settings(_, all) if all.iter().any(is_for_part)))
        .flat_map(|file| find_in(&file, host, &launch).unwrap_or_default())
        .any(|installed| installed.part == part && installed.works_for(&launch)))
}

/// A file that does not mention Hive is not its business, whatever state it is in.
pub(super) fn text_that_names_hive(file: &Path) -> Option<String> {
    read_text(file).ok()?.filter(|text| text.contains(SERVER))
}

fn find_in(file: &SettingsFile, host: &'static Host, launch: &Launch) -> Result<Vec<Installed>> {
    let Some(text) = text_that_names_hive(&file.path) else {
        return Ok(Vec::new());
    };
    let running = |part, words: Vec<String>| Installed {
        part,
        file: file.path.clone(),
        command: quoted(&words),
        home: option(&words, "--home").map(str::to_owned),
        words,
    };
    let Content::Settings(format, settings) = &file.content else {
        return Ok(plugin::find(&text)
            .map(|words| running(Part::Hook, words))
            .into_iter()
            .collect());
    };
    let document = parse(*format, &text)?;
    let mut found = Vec::new();
    for setting in settings {
        match setting {
            Setting::Server(server) => found.extend(
                ServerEntry { server, launch }
                    .find(&*document)
                    .map(|entry| {
                        let server = running(Part::Server, entry.words);
                        Installed {
                            home: server.home.clone().or(entry.home),
                            ..server
                        }
                    }),
            ),
            Setting::Hooks(layout) => {
                for own in (Hooks {
                    host,
                    layout,
                    launch,
                })
                .find_all(&*document)
                {
                    found.push(Installed {
                        command: own.command.call().into(),
                        ..running(Part::Hook, own.command.without_redirections())
                    });
                }
            }
            _ => {}
        }
    }
    Ok(found)
}
