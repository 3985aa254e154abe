//! A webhook in `config.toml`.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    /// An entry for `human` has come
    Asked,
    /// A task has lost its worker, or the time for a handoff or a run's phase is up
    Stalled,
    /// The radar predicts a new conflict in a worktree on this machine
    Conflict,
}

impl Event {
    pub const ALL: [Self; 3] = [Self::Asked, Self::Stalled, Self::Conflict];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Asked => "asked",
            Self::Stalled => "stalled",
            Self::Conflict => "conflict",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// The text as the body, for an ntfy topic
    Ntfy,
    /// A message for a Slack incoming webhook
    Slack,
    /// Hive's own JSON object
    Json,
}

impl Format {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ntfy => "ntfy",
            Self::Slack => "slack",
            Self::Json => "json",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: Url,
    /// If absent, it follows from the host's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    #[serde(default = "all_events")]
    pub on: Vec<Event>,
}

fn all_events() -> Vec<Event> {
    Event::ALL.into()
}

impl Webhook {
    pub fn format(&self) -> Format {
        self.format
            .unwrap_or(match self.url.host_str().unwrap_or_default() {
                "hooks.slack.com" => Format::Slack,
                host if host.contains("ntfy") => Format::Ntfy,
                _ => Format::Json,
            })
    }

    /// For logs and messages. The rest of the address is as good as a password.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Names it in the state.
    pub fn id(&self) -> String {
        hex::encode(&Sha256::digest(self.url.as_str())[..8])
    }
}
