//! Command lines for the shells in which hosts run hooks.

use hive_protocol::terminal::shell_word;

pub use super::os::shell_command as command;

/// The shell that a host which names one uses here.
pub const NAME: &str = if cfg!(windows) { "powershell" } else { "bash" };
/// Follows a command whose failure is to be passed over.
pub const NEVER_FAIL: &str = if cfg!(windows) {
    "; exit 0"
} else {
    " || true"
};

/// `text` as one word of a command line.
pub fn word(text: &str) -> String {
    if cfg!(windows) {
        word_for_any_shell(text)
    } else {
        shell_word(text)
    }
}

/// On Windows a host may use Git's bash, PowerShell or cmd. PowerShell takes a word that begins
/// with a quote for a string and not for a program, so only the parts that need it are quoted.
fn word_for_any_shell(text: &str) -> String {
    let quote_for = |c: char| match c {
        '/' | ':' | '.' | '_' | '-' => "",
        _ if c.is_alphanumeric() => "",
        // These keep a meaning between double quotes. cmd knows no others, so it cannot run them.
        '$' | '`' | '\\' | '"' | '\u{201c}'..='\u{201e}' => "'",
        _ => "\"",
    };
    let characters: Vec<char> = text.chars().collect();
    let runs = characters.chunk_by(|one, next| quote_for(*one) == quote_for(*next));
    runs.map(|run| format!("{0}{1}{0}", quote_for(run[0]), String::from_iter(run)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_word_begins_bare_and_is_read_back_as_it_was() {
        for (text, written) in [
            ("C:/Users/dev/hive.exe", "C:/Users/dev/hive.exe"),
            (
                "C:/Program Files (x86)/é",
                r#"C:/Program" "Files" ("x86")"/é"#,
            ),
            ("C:/it's $5", r#"C:/it"'"s" "'$'5"#),
        ] {
            assert_eq!(word_for_any_shell(text), written);
            assert_eq!(shlex::split(written).unwrap(), [text]);
        }
    }
}
