//! Recognises credentials in text that is about to reach a vault.
//!
//! It knows formats with a distinctive shape. It cannot recognise an ordinary password.

mod decoding;
mod placeholders;
mod rules;

use serde_json::Value;

use self::rules::Form;
use crate::entry::NewEntry;

/// How many encodings, one inside the other, are undone.
const MAX_DEPTH: usize = 3;

/// What `text` seems to hold, such as "a GitHub token".
pub fn credential_in(text: &[u8]) -> Option<&'static str> {
    search(text, MAX_DEPTH)
}

fn search(text: &[u8], depth: usize) -> Option<&'static str> {
    // Without its line breaks, an address with a port could pass for one with a password.
    let in_wrapped_token =
        || rules::first_match(&decoding::unwrapped(text)?, &[Form::Token, Form::Named]);
    let encoded = || {
        let depth = depth.checked_sub(1)?;
        decoding::decodings(text).find_map(|decoded| search(&decoded, depth))
    };
    rules::first_match(text, &[Form::Token, Form::Named, Form::Password])
        .or_else(in_wrapped_token)
        .or_else(encoded)
}

/// Looks at every field that a sender can write.
pub fn credential_in_entry(entry: &NewEntry) -> Option<&'static str> {
    fn search(value: &Value) -> Option<&'static str> {
        match value {
            Value::String(text) => credential_in(text.as_bytes()),
            Value::Array(items) => items.iter().find_map(search),
            Value::Object(fields) => fields
                .iter()
                .find_map(|(name, value)| credential_in(name.as_bytes()).or_else(|| search(value))),
            _ => None,
        }
    }
    serde_json::to_value(entry).map_or(Some("something that could not be screened"), |fields| {
        search(&fields)
    })
}

#[cfg(test)]
mod tests {
    use crate::names::{Key, WorkerId};
    use base64::prelude::*;

    use super::{rules::FILLER, *};

    #[test]
    fn a_token_is_found_in_the_forms_that_tools_print() {
        let token = format!("ghp_{FILLER}");
        let (start, end) = token.split_at(9);
        let in_yaml = BASE64_STANDARD.encode(format!("password: {token}\n"));
        for text in [
            format!("token\x1b[1;31m{token}\x1b[0m"),
            format!("\x1b[01;31m\x1b[K{start}\x1b[m\x1b[K{end}"),
            format!(r#"{{"log": "a\u001b[32m{token}\u001b[0m"}}"#),
            format!(r#"{{"out": "{{\"text\": \"first\\n{token}\"}}"}}"#),
            format!("?next=%2Flogin%3Ftoken%3D{token}"),
            format!("_{token}_"),
            token.replace('_', r"\_"),
            token.replace('_', "&#95;"),
            format!("<b>{start}</b>{end}"),
            format!("{start}\r\n    {end}"),
            format!("data:\n  {}\n  {}", &in_yaml[..30], &in_yaml[30..]),
            format!(
                "auth=/v2/{}",
                BASE64_URL_SAFE_NO_PAD.encode(format!("x:{token}"))
            ),
            hex::encode(&token),
            token.chars().flat_map(|c| [c, '\0']).collect(),
        ] {
            assert_eq!(
                credential_in(text.as_bytes()),
                Some("a GitHub token"),
                "{text:?}"
            );
        }
    }

    #[test]
    fn placeholders_and_talk_about_credentials_pass() {
        for text in [
            "set the password in .env, then export GITHUB_TOKEN=$(gh auth token)",
            "commit 9fceb02d0ae598e95dc970b74767f19372d61af8 on \
             task-reconcile-the-ledger-against-the-bank-feed",
            "postgres://app:${DB_PASSWORD}@db/app or postgres://app:<password>@db or \
             https://example.com:8443/a@b",
            "postgres://user:password@localhost/db, amqp://guest:guest@mq, \
             mysql://app:my_db_pass1@db",
            "postgres://payments:payments@db redis://:changeme@cache https://u:%(password)s@host",
            "see http://localhost:8080\nann@example.com",
            "curl -H \"Authorization: Bearer $TOKEN\" -H 'Authorization: Bearer \
             your-access-token-goes-here'",
            "ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx and AKIAIOSFODNN7EXAMPLE",
            "if pem.starts_with(\"-----BEGIN PRIVATE KEY-----\") { parse(pem) }",
            "-----BEGIN PRIVATE KEY-----\nMIIEvQ...\n-----END PRIVATE KEY-----",
            "ANTHROPIC_API_KEY=sk-ant-xxx\nANTHROPIC_DEFAULT_MODEL_FOR_PLANNING=large",
            "postgres://app:change-me-in-production@db postgres://%s:%s@%s/%s",
            "heroku release: 3f9a1c2b-7d4e-4a6b-9c8d-0e1f2a3b4c5d",
        ] {
            assert_eq!(credential_in(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn a_passphrase_in_a_url_and_a_key_with_numbered_lines_are_found() {
        let header = "-----BEGIN RSA PRIVATE KEY-----";
        for text in [
            "postgres://app:correct-horse-battery-staple@db".to_owned(),
            "postgres://app:7%s9yourQ2@db".to_owned(),
            format!("     1\t{header}\n     2\t{FILLER}"),
            format!("     1\u{2192}{header}\n     2\u{2192}{FILLER}"),
            format!("keys/a.pem:1:{header}\nkeys/a.pem-2-{FILLER}"),
        ] {
            assert!(credential_in(text.as_bytes()).is_some(), "{text}");
        }
    }

    #[test]
    fn every_field_is_screened() {
        let clean = NewEntry::message(Key::nearest("k"), WorkerId::nearest("w"), "text");
        let secret = format!("ghp_{FILLER}");
        assert_eq!(credential_in_entry(&clean), None);
        for entry in [
            NewEntry {
                key: Key::nearest(&secret),
                ..clean.clone()
            },
            NewEntry {
                category: Some(secret.clone()),
                ..clean.clone()
            },
            NewEntry {
                metadata: [(secret.clone(), String::new())].into(),
                ..clean.clone()
            },
            NewEntry {
                data: Some(serde_json::json!({"a": [format!("\n{secret}")]})),
                ..clean.clone()
            },
        ] {
            assert_eq!(credential_in_entry(&entry), Some("a GitHub token"));
        }
    }
}
