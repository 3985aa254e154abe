//! Finds Hive's call in a hook's shell command, so that whatever a person has put around it can
//! stay.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::Regex;

use super::launch::{Launch, find_option, option, set_option};
use crate::platform::shell;

/// A redirection with its target, a word, or anything else that is not a space, which ends a simple
/// command.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let word = r#"(?:[^ \t\r\n'"\\;&|<>()]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+"#;
    Regex::new(&format!(
        r"(?s-u)#[^\n]*|(?<redirection>[0-9]*[<>]+&?[ \t]*{word})|(?<word>{word})|[^ \t\r]"
    ))
    .expect("it is a constant")
});

#[derive(Clone)]
struct Word {
    value: String,
    place: Range<usize>,
    is_redirection: bool,
}

pub struct HookCommand {
    text: String,
    /// From Hive's program to its last argument.
    words: Vec<Word>,
}

impl HookCommand {
    /// `None` unless `text` runs Hive's hook for this host.
    pub fn find(text: &str, host: &str, launch: &Launch) -> Option<Self> {
        let words = simple_commands(text).into_iter().find_map(|words| {
            let start = (0..words.len()).find(|start| is_own_call(&words, *start, host, launch))?;
            Some(words[start..].to_vec())
        })?;
        Some(Self {
            text: text.into(),
            words,
        })
    }

    pub fn without_redirections(&self) -> Vec<String> {
        self.words
            .iter()
            .filter(|word| !word.is_redirection)
            .map(|word| word.value.clone())
            .collect()
    }

    fn words(&self) -> Vec<String> {
        values(&self.words)
    }

    pub fn is_waker(&self) -> bool {
        self.words.iter().any(|word| word.value == "--wake")
    }

    /// Hive's call as it is written.
    pub fn call(&self) -> &str {
        &self.text[self.place()]
    }

    /// An option as it is written, after a space; empty if the command lacks it.
    pub fn written_option(&self, name: &str) -> String {
        let place = find_option(&self.words(), name)
            .map(|(place, _)| place)
            .unwrap_or_default();
        self.words[place]
            .iter()
            .flat_map(|word| [" ", &self.text[word.place.clone()]])
            .collect()
    }

    fn place(&self) -> Range<usize> {
        self.words[0].place.start..self.words[self.words.len() - 1].place.end
    }

    /// Whether removing the hook would take nothing of another program's with it.
    pub fn runs_only_hive(&self) -> bool {
        let rest = [
            &self.text[..self.place().start],
            &self.text[self.place().end..],
        ]
        .concat();
        let is_harmless =
            |word: &Word| is_assignment(word) || word.is_redirection || word.value == "true";
        simple_commands(rest.trim_end_matches(shell::NEVER_FAIL))
            .iter()
            .flatten()
            .all(is_harmless)
    }

    pub fn updated(&self, launch: &Launch) -> String {
        let mut words = self.words();
        update_words(&mut words, launch);
        self.with_words(&words)
    }

    /// `None` if it works for no other home.
    pub fn without_home(&self, launch: &Launch) -> Option<String> {
        without_home(self.words(), launch).map(|words| self.with_words(&words))
    }

    fn with_words(&self, words: &[String]) -> String {
        if words == self.words() {
            return self.text.clone();
        }
        // A word that has not changed keeps its quoting, and so its variables.
        let written = |value: &String| match self.words.iter().find(|word| word.value == *value) {
            Some(word) => self.text[word.place.clone()].to_owned(),
            None => shell::word(value),
        };
        let mut text = self.text.clone();
        text.replace_range(
            self.place(),
            &words.iter().map(written).collect::<Vec<_>>().join(" "),
        );
        text
    }
}

/// Brings the program, home and role of a hook's command line up to date.
pub fn update_words(words: &mut Vec<String>, launch: &Launch) {
    if let Some(program) = words.first_mut() {
        *program = launch.updated_program(program);
    }
    let first = option(words, "--home").map(str::to_owned);
    let first = launch.add_home(first.as_deref(), words);
    set_option(words, "--home", &first);
    launch.set_role(words);
}

/// The command line without this home. `None` if it works for no other.
pub fn without_home(mut words: Vec<String>, launch: &Launch) -> Option<Vec<String>> {
    let first = option(&words, "--home").map(str::to_owned);
    let first = launch.remove_home(first.as_deref(), &mut words)?;
    set_option(&mut words, "--home", &first);
    Some(words)
}

fn values(words: &[Word]) -> Vec<String> {
    words.iter().map(|word| word.value.clone()).collect()
}

fn is_assignment(word: &Word) -> bool {
    word.value.split_once('=').is_some_and(|(name, _)| {
        name.chars()
            .all(|it| it.is_ascii_alphanumeric() || it == '_')
    })
}

/// After another program's name, such as `timeout`, only the form that setup writes is taken for
/// Hive's.
fn is_own_call(words: &[Word], start: usize, host: &str, launch: &Launch) -> bool {
    let call = values(&words[start..]);
    let Some(position) = call.windows(2).position(|pair| pair == ["hook", host]) else {
        return false;
    };
    let home = option(&call, "--home");
    (position == 1 || (position > 1 && call[1].starts_with("--")))
        && launch.is_own(&call[0], home)
        && (home.is_some() || words[..start].iter().all(is_assignment))
}

fn simple_commands(text: &str) -> Vec<Vec<Word>> {
    let mut commands = Vec::new();
    let mut words = Vec::new();
    for token in TOKEN.captures_iter(text.as_bytes()) {
        let decoded = token.name("word").and_then(|word| {
            Some(Word {
                value: shlex::split(text.get(word.range())?)?.concat(),
                place: word.range(),
                is_redirection: false,
            })
        });
        let redirection = token.name("redirection").and_then(|it| {
            Some(Word {
                value: text.get(it.range())?.into(),
                place: it.range(),
                is_redirection: true,
            })
        });
        match decoded.or(redirection) {
            Some(word) => words.push(word),
            None => commands.push(std::mem::take(&mut words)),
        }
    }
    commands.push(words);
    commands
}

// Their paths have no drive.
#[cfg(unix)]
#[cfg(test)]
mod tests {
    use super::*;

    fn launch() -> Launch {
        Launch {
            program: "/new/hive".into(),
            home: "/it's home".into(),
            role: None,
        }
    }

    fn find(text: &str) -> Option<HookCommand> {
        HookCommand::find(text, "codex", &launch())
    }

    #[test]
    fn other_tools_commands_are_not_hives() {
        for text in [
            "histlog hook codex",
            "/bin/archive hook codex --home /h",
            "/opt/other/hive hook codex",
            "logger hive hook codex",
            "echo 'hive hook codex --home /h'",
            "say done # /old/hive hook codex --home /h",
            "/old/hive hook codex-next --home /h",
            "/old/hive hook cursor --home /h",
            "/old/hive hook 'codex",
            "",
        ] {
            assert!(find(text).is_none(), "{text}");
        }
    }

    #[test]
    fn only_the_program_and_the_home_are_brought_up_to_date() {
        let home = shell::word(&launch().home);
        for (before, after, runs_only_hive) in [
            (
                "/old/hive hook codex --home /h",
                "/new/hive hook codex --home HOME",
                true,
            ),
            (
                "'/a b/hive' hook codex --home=/h --as \"$USER\"",
                "/new/hive hook codex --home HOME --as \"$USER\"",
                true,
            ),
            (
                "A=é /old/hive hook codex --home /h 2>>log || true",
                "A=é /new/hive hook codex --home HOME 2>>log || true",
                true,
            ),
            (
                "~/bin/hive hook codex --home $HOME/h",
                "~/bin/hive hook codex --home $HOME/h",
                true,
            ),
            (
                "hive --home /h hook codex",
                "hive --home HOME hook codex",
                true,
            ),
            (
                "hive hook codex 2>/dev/null --home /h",
                "hive hook codex 2>/dev/null --home HOME",
                true,
            ),
            (
                "/old/hive-amd64 hook codex --home \"/it's home\"",
                "/new/hive hook codex --home \"/it's home\"",
                true,
            ),
            ("hive hook codex", "hive hook codex --home HOME", true),
            (
                "timeout 5 /old/hive hook codex --home /h",
                "timeout 5 /new/hive hook codex --home HOME",
                false,
            ),
            (
                "a;/old/hive hook codex --home /h&&say 'b'",
                "a;/new/hive hook codex --home HOME&&say 'b'",
                false,
            ),
        ] {
            let command = find(before).unwrap();
            assert_eq!(
                command.updated(&launch()),
                after.replace(" HOME", &format!(" {home}"))
            );
            assert_eq!(command.runs_only_hive(), runs_only_hive, "{before}");
        }
    }
}
