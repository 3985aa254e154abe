//! Text that a person or a pipe gives to a command.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use hive_protocol::limits;

/// The parser of an argument that may start with a hyphen, as a list or a diff does. What looks
/// like an option is still taken for a mistyped one, unless it follows `--` or `=`.
pub fn free_text(text: &str) -> Result<String, String> {
    let name = text.strip_prefix("--").or(text.strip_prefix('-'));
    let name = name
        .and_then(|rest| rest.split('=').next())
        .unwrap_or_default();
    let is_option =
        name.starts_with(|c: char| c.is_ascii_alphabetic()) && !name.contains(char::is_whitespace);
    let mut before = std::env::args_os().take_while(|word| word != "--");
    if is_option && before.any(|word| word == text) {
        return Err("there is no such option; to use it as text, put `--` before it".into());
    }
    Ok(text.into())
}

/// The text itself, or standard input for `-`.
pub fn text_argument(text: String) -> Result<String> {
    if text != "-" {
        return Ok(text);
    }
    let mut bytes = Vec::new();
    std::io::stdin()
        .take(limits::BODY_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= limits::BODY_BYTES,
        "not sent: the input is over the limit of {} bytes; shorten it, or save it and send \
         the file with `hive send --attach FILE`",
        limits::BODY_BYTES
    );
    let input = String::from_utf8(bytes).ok().context(
        "not sent: the input is not UTF-8 text; send a picture or other file with `hive send --attach \
         FILE`, or convert text first, for example with iconv",
    )?;
    let input = input.strip_prefix('\u{feff}').unwrap_or(&input);
    ensure!(
        !input.trim().is_empty(),
        "not sent: standard input is empty, so the command before the pipe may have failed; for an \
         empty text, give '' in place of -"
    );
    Ok(input.into())
}
