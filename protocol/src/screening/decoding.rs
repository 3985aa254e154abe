//! Undoes what terminals, serialisers and encoders do to a text on its way into a message.

use std::{borrow::Cow, sync::LazyLock};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use regex::bytes::{Captures, Regex};

/// Shorter runs cannot hold the shortest credential.
const MIN_ENCODED_BYTES: usize = 26;
const MIN_DECODED_BYTES: usize = 18;

/// Each is only made if the one before it held nothing.
pub fn decodings(text: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    type Decoder = fn(&[u8]) -> Option<Vec<u8>>;
    // Markup may stand inside a token, or be all that parts it from the word before.
    let decoders: [Decoder; 4] = [
        |it| without_markup(it, b""),
        |it| without_markup(it, b" "),
        unescaped,
        embedded_text,
    ];
    decoders.into_iter().filter_map(|decode| decode(text))
}

/// Without line breaks and the indentation around them. A line such as `API_URL=...` continues
/// nothing.
pub fn unwrapped(text: &[u8]) -> Option<Vec<u8>> {
    let is_assignment = |line: &[u8]| {
        let is_in_name = |byte: &&u8| byte.is_ascii_uppercase() || **byte == b'_';
        let (name, rest) = line.split_at(line.iter().take_while(is_in_name).count());
        name.contains(&b'_') && rest.starts_with(b"=")
    };
    let lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    let bytes = lines.flat_map(|line| is_assignment(line).then_some(&b' ').into_iter().chain(line));
    text.contains(&b'\n').then(|| bytes.copied().collect())
}

/// Colours, also where a log has escaped them, HTML's inline tags, and invisible characters.
fn without_markup(text: &[u8], replacement: &[u8]) -> Option<Vec<u8>> {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?:\x1b|\\+(?:u001[bB]|x1[bB]|033|e)|\^\[)\[[0-9;:?]*[A-Za-z]|\x1b\(B|\[[0-9;]+m",
            r"|</?(?:span|b|i|em|strong|code|mark|wbr)(?: [^<>]{0,200})?/?>",
            r"|\x00|\xe2\x80[\x8b-\x8d]|\xc2\xad|\*\*",
        ))
    });
    let may_hold_any = text.iter().any(|byte| b"\x1b[<\0*\xe2\xc2".contains(byte));
    changed(may_hold_any.then(|| MARKUP.replace_all(text, replacement))?)
}

/// The escapes of JSON, shells, Markdown, URLs and HTML.
fn unescaped(text: &[u8]) -> Option<Vec<u8>> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?:\\+u00|\\+x|%)(?<hex>[[:xdigit:]]{2})|&#x(?<entity>[[:xdigit:]]{2});",
            r"|&#(?<decimal>[0-9]{2,3});|\\+(?<space>[nrt])|\\+(?<itself>[[:punct:]])|&quot;",
        ))
    });
    let byte = |found: &Captures| {
        let number = |name, radix| {
            u8::from_str_radix(str::from_utf8(found.name(name)?.as_bytes()).ok()?, radix).ok()
        };
        let numbered = number("hex", 16)
            .or(number("entity", 16))
            .or(number("decimal", 10));
        let escaped = found.name("itself").map(|it| it.as_bytes()[0]);
        [numbered
            .or(escaped)
            .unwrap_or(if found.name("space").is_some() {
                b'\n'
            } else {
                b'"'
            })]
    };
    let may_hold_any = text.iter().any(|byte| b"\\%&".contains(byte));
    changed(may_hold_any.then(|| ESCAPE.replace_all(text, byte))?)
}

/// The readable parts of whatever decodes as base64 or hexadecimal.
fn embedded_text(text: &[u8]) -> Option<Vec<u8>> {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent);
    const BASE64: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, LENIENT);
    let standard = |byte: &u8| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => *other,
    };
    let joined = unwrapped(text).map_or(Cow::Borrowed(text), Cow::Owned);
    let runs = joined.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/-_".contains(byte));
    let mut readable = Vec::new();
    for run in runs.filter(|run| run.len() >= MIN_ENCODED_BYTES) {
        let run: Vec<u8> = run.iter().map(standard).collect();
        // A word or a path may run straight into it, so it can start anywhere.
        for rest in (0..4).map(|skipped| &run[skipped..]) {
            let whole = &rest[..rest.len() - usize::from(rest.len() % 4 == 1)];
            keep_readable(&BASE64.decode(whole).unwrap_or_default(), &mut readable);
        }
        let digits = run.split(|byte| !byte.is_ascii_hexdigit());
        for digits in digits.filter(|digits| digits.len() >= 2 * MIN_DECODED_BYTES) {
            for rest in [digits, &digits[1..]] {
                keep_readable(
                    &hex::decode(&rest[..rest.len() & !1]).unwrap_or_default(),
                    &mut readable,
                );
            }
        }
    }
    (!readable.is_empty()).then_some(readable)
}

fn keep_readable(bytes: &[u8], readable: &mut Vec<u8>) {
    let parts = bytes.split(|byte| !byte.is_ascii_graphic() && !byte.is_ascii_whitespace());
    for part in parts.filter(|part| part.len() >= MIN_DECODED_BYTES) {
        readable.extend(part.iter().chain(b" "));
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?-u){text}")).expect("a test compiles every pattern")
}

fn changed(text: Cow<[u8]>) -> Option<Vec<u8>> {
    match text {
        Cow::Owned(changed) => Some(changed),
        Cow::Borrowed(_) => None,
    }
}
