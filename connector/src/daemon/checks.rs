//! What only the running connector can find out for `hive status`.

use std::{fs, io::ErrorKind};

use anyhow::{Result, bail};
use hive_protocol::install::InstallLines;
use semver::Version;

use crate::{
    home::config::Config,
    platform::{advice, shell},
    relay::Remote,
};

const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

/// Fails with the way to upgrade if `relay_version` is the newer.
pub fn is_up_to_date(remote: &Remote, relay_version: &str) -> Result<()> {
    let Ok(relay) = Version::parse(relay_version) else {
        return Ok(());
    };
    // Its other parts are free text from another machine.
    let relay = Version::new(relay.major, relay.minor, relay.patch);
    let own = Version::parse(OWN_VERSION)?;
    if relay <= Version::new(own.major, own.minor, own.patch) {
        return Ok(());
    }
    let key = remote.credentials.relay.fingerprint.as_ref();
    let from_relay = InstallLines::new(remote.url(), key, None)
        .map(|lines| {
            if shell::NAME == "powershell" {
                lines.powershell
            } else {
                lines.sh
            }
        })
        .map_or(".".into(), |line| format!(", or from the relay: {line}"));
    bail!(
        "The relay at {} runs Hive {relay}, which is newer than this connector's {own}. Entries \
         still cross. Upgrade hive in the way that you installed it{from_relay}",
        remote.url()
    )
}

/// A service can be denied a folder that the user's terminal may read.
pub fn can_read_checkouts(config: &Config) -> Result<()> {
    for link in &config.links {
        if fs::read_dir(&link.path).is_err_and(|it| it.kind() == ErrorKind::PermissionDenied) {
            let path = link.path.display();
            bail!(
                "The connector may not read {path}. {}.",
                advice::FOLDER_DENIED
            );
        }
    }
    Ok(())
}
