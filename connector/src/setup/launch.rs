//! How a host starts Hive, and how such a command is told from another tool's.

use std::path::Path;

use anyhow::{Context, Result};

use crate::{
    home::{Home, credentials::Credentials},
    platform::{
        files::{self, RealPath},
        program, shell,
    },
    store,
};

const PROGRAM_NAME: &str = "hive";
const OTHER_HOME: &str = "--other-home";

/// Both paths are absolute, since hosts pass on little of the environment.
pub struct Launch {
    pub program: String,
    pub home: String,
    /// `None` keeps the role that the settings have, and an empty one takes it out.
    pub role: Option<String>,
}

impl Launch {
    pub fn new(home: &Home, role: Option<String>) -> Result<Self> {
        let text = |path: &Path| {
            files::with_slashes(path)
                .with_context(|| format!("{} is not valid UTF-8", path.display()))
        };
        Ok(Self {
            program: text(&program::own()?)?,
            home: text(home.folder())?,
            role,
        })
    }

    pub fn shell_command(&self, arguments: &str) -> String {
        self.shell_command_like(arguments, &[])
    }

    /// With the homes of `sibling`, a command that already works for this one.
    pub fn shell_command_like(&self, arguments: &str, sibling: &[String]) -> String {
        let first = option(sibling, "--home")
            .filter(|home| !is_by_hand(home))
            .unwrap_or(&self.home);
        let others: String = other_homes(sibling)
            .map(|home| format!(" {OTHER_HOME} {}", shell::word(home)))
            .collect();
        format!(
            "{} {arguments} --home {}{others}",
            shell::word(&self.program),
            shell::word(first)
        )
    }

    pub fn has_own_name(&self, program: &str) -> bool {
        let name = Path::new(program).file_name();
        name == Some(PROGRAM_NAME.as_ref()) || name == Path::new(&self.program).file_name()
    }

    /// Other programs are called `hive` too, and this one may have been renamed. Setup has always
    /// given it its home.
    pub fn is_own(&self, program: &str, given_home: Option<&str>) -> bool {
        if self.has_own_name(program) {
            return given_home.is_some() || is_by_hand(program) || self.is_same_file(program);
        }
        let name = Path::new(program)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        given_home == Some(&self.home) && !is_by_hand(program) && name.starts_with(PROGRAM_NAME)
    }

    /// Apache Hive has a `HIVE_HOME` too.
    pub fn is_hive_home(&self, folder: &str) -> bool {
        folder == self.home || Path::new(folder).join(store::FILE).exists()
    }

    pub fn is_same_file(&self, program: &str) -> bool {
        let file = |path| Path::new(path).real_path().ok();
        file(program).is_some_and(|it| Some(it) == file(&self.program))
    }

    /// What to run in place of `program`. A symlink to this program stays, since it outlasts an
    /// upgrade.
    pub fn updated_program(&self, program: &str) -> String {
        let is_link = self.is_same_file(program)
            && Path::new(program)
                .real_path()
                .is_ok_and(|file| file != *program);
        if is_link || is_by_hand(program) {
            program.into()
        } else {
            self.program.clone()
        }
    }

    /// Whether a command with this first home, and these arguments, works for this one.
    pub fn is_served(&self, first: &str, arguments: &[String]) -> bool {
        is_by_hand(first) || self.is_named(first, arguments)
    }

    /// The same, for a command that spells this home out.
    pub fn is_named(&self, first: &str, arguments: &[String]) -> bool {
        self.is_this_home(first) || other_homes(arguments).any(|home| self.is_this_home(home))
    }

    fn is_this_home(&self, folder: &str) -> bool {
        folder == self.home
            || Path::new(folder)
                .real_path()
                .is_ok_and(|it| Path::new(&self.home).real_path().is_ok_and(|own| own == it))
    }

    /// Makes a command work for this home too, and returns its first home. One that is still in use
    /// stays.
    pub fn add_home(&self, first: Option<&str>, arguments: &mut Vec<String>) -> String {
        match first {
            Some(first) if is_by_hand(first) => first.into(),
            Some(first) if !self.is_this_home(first) && has_joined(first) => {
                if !self.is_served(first, arguments) {
                    arguments.extend([OTHER_HOME.into(), self.home.clone()]);
                }
                first.into()
            }
            _ => {
                self.remove_other_home(arguments);
                self.home.clone()
            }
        }
    }

    /// Takes this home out of a command, and returns its first home. `None` if it is left with none
    /// that is in use.
    pub fn remove_home(&self, first: Option<&str>, arguments: &mut Vec<String>) -> Option<String> {
        self.remove_other_home(arguments);
        if let Some(first) = first.filter(|first| !self.is_this_home(first) && has_joined(first)) {
            return Some(first.into());
        }
        let next = option(arguments, OTHER_HOME)?.to_owned();
        set_option(arguments, OTHER_HOME, "");
        Some(next)
    }

    fn remove_other_home(&self, arguments: &mut Vec<String>) {
        if let Some(at) = arguments
            .windows(2)
            .position(|pair| pair[0] == OTHER_HOME && self.is_this_home(&pair[1]))
        {
            arguments.drain(at..at + 2);
        }
    }

    /// Brings the role in a list of arguments up to date.
    pub fn set_role(&self, arguments: &mut Vec<String>) {
        if let Some(role) = &self.role {
            set_option(arguments, "--role", role);
        }
    }
}

fn other_homes(arguments: &[String]) -> impl Iterator<Item = &String> {
    arguments
        .windows(2)
        .filter(|pair| pair[0] == OTHER_HOME)
        .map(|pair| &pair[1])
}

pub fn has_joined(folder: &str) -> bool {
    !is_by_hand(folder)
        && Home::locate(Some(folder.into()))
            .is_ok_and(|home| !Credentials::relays(&home).is_empty())
}

/// Setup writes no path such as `hive` or `$HOME/bin/hive`, so it is a person's choice.
pub fn is_by_hand(path: &str) -> bool {
    !path.is_empty() && !Path::new(path).is_absolute()
}

/// The arguments that give an option, and its value.
pub fn find_option<'a>(
    arguments: &'a [String],
    name: &str,
) -> Option<(std::ops::Range<usize>, &'a str)> {
    arguments.iter().enumerate().find_map(|(index, argument)| {
        match argument.strip_prefix(name)? {
            "" => Some((index..index + 2, arguments.get(index + 1)?.as_str())),
            rest => Some((index..index + 1, rest.strip_prefix('=')?)),
        }
    })
}

pub fn option<'a>(arguments: &'a [String], name: &str) -> Option<&'a str> {
    find_option(arguments, name).map(|(_, value)| value)
}

/// An empty value takes the option out.
pub fn set_option(arguments: &mut Vec<String>, name: &str, value: &str) {
    let place = match find_option(arguments, name) {
        Some((_, old)) if old == value => return,
        Some((place, _)) => place,
        None => arguments.len()..arguments.len(),
    };
    arguments.splice(
        place,
        [name.into(), value.into()]
            .into_iter()
            .filter(|_| !value.is_empty()),
    );
}
