//! How a machine gets an identity and tokens.

use std::{collections::BTreeMap, fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::{Host, Url};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    Invalid,
    names::{MachineName, VaultName},
    require,
};

/// On every answer. It survives a restore, so it tells a restored relay from a different one.
pub const RELAY_ID_HEADER: &str = "hive-relay-id";

/// Whether a relay's address works only on the relay's own machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// The SHA-256 of a certificate's public key, in hexadecimal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(String);

impl Fingerprint {
    pub fn of_public_key(subject_public_key_info: &[u8]) -> Self {
        Self(hex::encode(Sha256::digest(subject_public_key_info)))
    }

    pub fn bytes(&self) -> Vec<u8> {
        hex::decode(&self.0).unwrap_or_default()
    }

    /// As `--pinnedpubkey` takes it.
    pub fn for_curl(&self) -> String {
        format!("sha256//{}", BASE64_STANDARD.encode(self.bytes()))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// `hive_invite_SECRET`, followed by `.FINGERPRINT` if the relay made its own certificate.
#[derive(Clone, PartialEq, Eq)]
pub struct InviteCode {
    pub secret: String,
    pub fingerprint: Option<Fingerprint>,
}

impl InviteCode {
    pub const PREFIX: &str = "hive_invite_";
}

impl FromStr for InviteCode {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let (secret, fingerprint) = text
            .split_once('.')
            .map_or((text, None), |(secret, rest)| (secret, Some(rest)));
        let is_hex = |text: &str, length| {
            text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        require!(
            secret
                .strip_prefix(Self::PREFIX)
                .is_some_and(|rest| is_hex(rest, 32))
                && fingerprint.is_none_or(|rest| is_hex(rest, 64)),
            "that is not a whole invite code; copy all of it, starting at {}",
            Self::PREFIX
        );
        Ok(Self {
            secret: secret.into(),
            fingerprint: fingerprint.map(|rest| Fingerprint(rest.to_ascii_lowercase())),
        })
    }
}

impl fmt::Display for InviteCode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.secret)?;
        self.fingerprint
            .iter()
            .try_for_each(|fingerprint| write!(out, ".{fingerprint}"))
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct EnrolRequest {
    pub invite: String,
    /// Not needed with a machine's token or a `--replace` invite.
    #[serde(default)]
    pub name: Option<MachineName>,
    /// 16 to 256 random bytes of text. A client that brings its own can repeat the request safely.
    #[serde(default)]
    pub secret: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Enrolment {
    pub machine_id: Uuid,
    pub name: MachineName,
    /// Absent when an enrolled machine adds a vault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    pub vaults: Vec<VaultName>,
    /// The vault that the invite was for.
    pub vault: VaultName,
    pub relay_id: Uuid,
    /// For each vault, the time from which its entries are for this machine. It lies in the past
    /// for a machine that replaces one which had not fetched everything.
    pub starts_at: BTreeMap<VaultName, DateTime<Utc>>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct TokenRequest {
    pub machine_id: Uuid,
    pub secret: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
}

/// A connector's claim to be the only one under its identity. It counts its tokens and draws a new
/// nonce for each, so two copies of one state folder soon offer one number with different nonces.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Claim {
    pub number: u32,
    pub nonce: Uuid,
    /// A hash of where the connector runs, so that the original wins over a copy started beside it.
    pub host: Uuid,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub token: String,
    pub expires_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Health {
    pub status: String,
    pub version: String,
    pub relay_id: Uuid,
    pub now: DateTime<Utc>,
}
