//! Messages from a token that only posts. No connector has screened them, so the relay does.

use hive_protocol::{
    blob::Files,
    log::AppendResponse,
    names::{Kind, Role},
    problem::{Code, Rejection},
    question::Question,
    raw::RawEntry,
    screening::{credential_in, credential_in_entry},
};

use crate::{
    access::Member,
    error::{Error, Result},
    log::ParseResult,
    state::App,
};

pub async fn append(
    app: &App,
    poster: &Member,
    entries: Vec<ParseResult>,
) -> Result<AppendResponse> {
    let screening = move || {
        entries
            .into_iter()
            .map(|parsed| parsed.and_then(check))
            .collect()
    };
    let entries = tokio::task::spawn_blocking(screening)
        .await
        .map_err(Error::internal)?;
    let mut response = app.log.append(poster, entries, None).await?;
    for error in response
        .results
        .iter_mut()
        .filter_map(|result| result.error.as_mut())
    {
        // The usual refusal lists the vault's machines.
        if error.code == Code::UnknownMachine {
            *error = Rejection::new(
                Code::UnknownMachine,
                "The vault has no machine of that name",
            );
        }
    }
    Ok(response)
}

fn check(entry: RawEntry) -> ParseResult {
    // The raw text also has the fields that Hive does not know.
    let credential = credential_in_entry(&entry).or_else(|| credential_in(entry.json().as_bytes()));
    let fault = match credential {
        Some(credential) => format!("it holds what looks like {credential}, and was withheld"),
        None if entry.kind.as_str() != Kind::MESSAGE => "this token posts only messages".into(),
        None if entry.declared_role().is_some_and(|role| role.is_human()) => {
            format!("a token cannot have the role {}", Role::HUMAN)
        }
        None if Question::of(&entry).is_some() => {
            "this token cannot ask a question, since it cannot read the answer".into()
        }
        None if !Files::of(&entry).is_empty() => "this token cannot attach files".into(),
        None => return Ok(entry),
    };
    Err((entry.key.to_string(), fault))
}
