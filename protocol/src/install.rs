//! The line that installs the connector from a relay.
//!
//! The script comes over a connection that is checked as `hive join` would check it, and holds the
//! checksum of the program that it then downloads.

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use crate::{
    enrolment::{Fingerprint, InviteCode, is_loopback},
    terminal::shell_word,
};

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct InstallLines {
    /// For Linux and macOS.
    pub sh: String,
    /// For Windows.
    pub powershell: String,
}

impl InstallLines {
    /// With an invite they also join. `None` if anybody on the way could change the script.
    pub fn new(url: &str, key: Option<&Fingerprint>, invite: Option<&InviteCode>) -> Option<Self> {
        Url::parse(url)
            .ok()
            .filter(|url| url.scheme() == "https" || is_loopback(url))?;
        // With a pin, `-k` turns off only the check against public authorities.
        let options = key.map_or("-fsS".into(), |key| {
            format!("-fsSk --pinnedpubkey {}", key.for_curl())
        });
        let invite = invite.map(|code| format!(" {code}")).unwrap_or_default();
        let in_quotes = url.replace('\'', "''");
        Some(Self {
            sh: format!(
                r#"sh -c "$(curl {options} {} || echo exit 1)" -- {}{invite}"#,
                shell_word(&format!("{url}/install.sh")),
                shell_word(url)
            ),
            powershell: format!(
                "& ([scriptblock]::Create((curl.exe {options} '{in_quotes}/install.ps1' | \
                 Out-String))) '{in_quotes}'{invite}"
            ),
        })
    }
}
