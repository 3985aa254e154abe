//! The catalogue of errors.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

macro_rules! catalogue {
    ($($code:ident $status:literal $title:literal $next_step:literal;)+) => {
        /// What went wrong, for programs. A code keeps its meaning in every release.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum Code {
            $($code,)+
            /// A code from a newer release.
            #[serde(other)]
            Unknown,
        }

        impl Code {
            fn row(self) -> (u16, &'static str, &'static str) {
                match self {
                    $(Self::$code => ($status, $title, $next_step),)+
                    Self::Unknown => (500, "Unknown error", "Upgrade Hive on this machine."),
                }
            }
        }
    };
}

catalogue! {
    InvalidRequest 400 "The request is not valid"
        "Correct the request; /openapi.json describes every route.";
    InvalidEntry 400 "The entry is not valid" "Correct the entry and send it again.";
    InvalidCursor 400 "The cursor is not one that the relay issued"
        "Pass a cursor exactly as a page returned it, or read with `after`.";
    Unauthenticated 401 "A valid token is needed"
        "Send `Authorization: Bearer TOKEN`; `hive token` or `hive-relay token` prints one.";
    TokenExpired 401 "The token has expired"
        "Get a new one from `hive token` or `hive-relay token`.";
    TokenRevoked 401 "The token was revoked" "Ask the relay's operator for a new one.";
    UnknownCredential 401 "The relay does not know this machine's credential"
        "If the relay's database was restored from a backup older than this enrolment, run `hive \
         join` again with a new invite: the machine keeps its identity and its queue.";
    MachineRevoked 401 "This machine was revoked or retired" "Run `hive join` with a new invite.";
    Forbidden 403 "This token may not do that"
        "Write with a machine's token, and administer with one from `hive-relay token \
         --admin`.";
    CrossSiteRequest 403 "The request did not come from the dashboard"
        "Use the dashboard, or send a bearer token instead of the cookie.";
    InvalidInvite 403 "The invite cannot be used"
        "Ask for a new one: `hive-relay invite --vault VAULT --person NAME`.";
    NotFound 404 "Not found" "Check the name or id.";
    UnknownVault 404 "No such vault"
        "Check the name; GET /v1/vaults lists the vaults that this token can see. If a machine \
        was taken out of the vault, or the vault was deleted, it needs a new invite.";
    UnknownMachine 404 "No such machine"
        "Use one of the names listed; `hive who` shows them with their workers.";
    MethodNotAllowed 405 "The route does not take that method" "See /openapi.json.";
    RequestTimeout 408 "The request arrived too slowly"
        "Send it again, in smaller parts if the link is slow.";
    NameTaken 409 "A machine already has that name"
        "Choose another with `--name`, or reclaim it with an invite from `hive-relay invite \
         --vault VAULT --replace NAME`.";
    MachineCloned 409 "Another copy of this machine's state is using its identity"
        "On the copy, run `hive join URL CODE --new-identity --name NEW-NAME` with a new \
         invite.";
    KeyConflict 409 "The key was already used for other content"
        "Send new content under a new key.";
    CursorDiverged 409 "The log's history differs from the cursor's"
        "The database was restored. Read again from the start, skip ids you have seen, and send \
         your recent entries again.";
    LeaseHeld 409 "Another worker holds the lease"
        "Wait until it ends, or ask the holder for a handoff.";
    LeaseLost 409 "This worker does not hold the lease" "Acquire it again before going on.";
    IllegalStep 409 "That step is not allowed now"
        "Look at the current state and take a step that it allows.";
    OutOfTurn 409 "The step builds on one that the relay does not have"
        "Check the id. After a database restore, try again once the other machines have \
         reconnected.";
    CursorPruned 410 "Retention has removed entries that this cursor had not read"
        "Continue with `after` set to one less than `oldest`.";
    TooLarge 413 "The request is too large"
        "Split it: a request holds at most 1,000 entries and 8 MiB.";
    LimitReached 422 "A limit was reached" "Remove what is no longer needed, or ask for less.";
    RateLimited 429 "Too many requests" "Wait for the seconds given in Retry-After.";
    Internal 500 "The relay failed"
        "Try again. If it lasts, find the request id in the relay's log.";
    Unavailable 503 "The relay cannot serve this now"
        "Try again shortly; sending the same keys again is safe.";
}

impl Code {
    pub fn status(self) -> u16 {
        self.row().0
    }
}

/// An RFC 9457 problem document.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{detail} {next_step}")]
pub struct Problem {
    #[serde(rename = "type")]
    pub type_uri: String,
    pub title: String,
    pub status: u16,
    pub code: Code,
    pub detail: String,
    pub next_step: String,
    /// With `cursor_pruned`: the lowest `seq` that remains.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oldest: Option<u64>,
    /// With `lease_held`: what stands in the way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held: Option<crate::lease::Lease>,
}

impl Problem {
    /// The `type` of a `cursor_pruned` for a place in a deleted vault whose name is in use again.
    pub const VAULT_RECREATED: &str = "urn:hive:problem:vault_recreated";

    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        let (status, title, next_step) = code.row();
        let name = serde_json::json!(code);
        Self {
            type_uri: format!("urn:hive:problem:{}", name.as_str().unwrap_or_default()),
            title: title.into(),
            status,
            code,
            detail: sentence(detail.into()),
            next_step: next_step.into(),
            oldest: None,
            held: None,
        }
    }
}

impl From<Code> for Problem {
    fn from(code: Code) -> Self {
        Self::new(code, code.row().1)
    }
}

/// Why one entry of a batch was not stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{detail} {next_step}")]
pub struct Rejection {
    pub code: Code,
    pub detail: String,
    pub next_step: String,
}

impl Rejection {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self {
            code,
            detail: sentence(detail.into()),
            next_step: code.row().2.into(),
        }
    }

    /// Replaces the code's usual advice.
    pub fn then(mut self, next_step: &str) -> Self {
        self.next_step = next_step.into();
        self
    }
}

impl From<crate::Invalid> for Rejection {
    fn from(invalid: crate::Invalid) -> Self {
        Self::new(Code::InvalidEntry, invalid.0)
    }
}

fn sentence(mut text: String) -> String {
    if !text.ends_with('.') {
        text.push('.');
    }
    text
}
