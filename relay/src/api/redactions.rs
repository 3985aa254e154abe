//! The route by which machines bring back the redactions that a restore has undone.

use axum::{extract::State, http::StatusCode};
use hive_protocol::{
    problem::Code,
    redaction::{PROOFS_AT_ONCE, Redactions},
};

use super::{auth::Writer, request::Body};
use crate::{
    error::{Error, Result},
    redactions,
    state::App,
};

/// Repeat up to 400 redactions, each with the proof that the log gave for it.
#[utoipa::path(
    put,
    path = "/v1/vaults/{vault}/redactions",
    tag = "log",
    params(("vault" = String, Path)),
    request_body = Redactions,
    responses((status = 204, description = "Those whose proofs hold are in force")),
)]
pub async fn repeat_redactions(
    State(app): State<App>,
    Writer(member): Writer,
    Body(known): Body<Redactions>,
) -> Result<StatusCode> {
    if known.redacted.len() > PROOFS_AT_ONCE {
        return Err(Error::new(
            Code::TooLarge,
            format!("The request holds more than {PROOFS_AT_ONCE} redactions"),
        ));
    }
    app.limits.charge(member.machine.id, 1)?;
    redactions::heal(&app.log, &member, &known.redacted).await?;
    Ok(StatusCode::NO_CONTENT)
}
