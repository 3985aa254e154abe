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
        Some(Self {
            sh: format!(
                r#"sh -c "$(curl {options} {} || echo exit 1)" -- {}{invite}"#,
                shell_word(&format!("{url}/install.sh")),
                shell_word(url)
            ),
            powershell: format!(
                "$script = curl.exe {options} {} | Out-String; if ($LASTEXITCODE) {{ throw 'hive \
                 was not installed' }}; & ([scriptblock]::Create($script)) {}{invite}",
                powershell_word(&format!("{url}/install.ps1")),
                powershell_word(url)
            ),
        })
    }

    pub fn installing_in(self, folder: &str) -> Self {
        Self {
            sh: format!("HIVE_INSTALL_DIR={} {}", shell_word(folder), self.sh),
            powershell: format!(
                "$env:HIVE_INSTALL_DIR = {}; {}",
                powershell_word(folder),
                self.powershell
            ),
        }
    }
}

/// PowerShell takes the typographic single quotes for quotes too.
fn powershell_word(text: &str) -> String {
    let doubled = text.chars().flat_map(|c| {
        let is_quote = matches!(c, '\'' | '\u{2018}'..='\u{201b}');
        std::iter::repeat_n(c, if is_quote { 2 } else { 1 })
    });
    format!("'{}'", String::from_iter(doubled))
}
