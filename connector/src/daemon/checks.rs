//! What only the running connector can find out for `hive status`.

use std::{fs, io::ErrorKind};

use anyhow::{Result, bail};
use hive_protocol::install::InstallLines;
use semver::Version;

use crate::{
    home::{Home, config::Config},
    platform::{advice, program},
    relay::Remote,
    setup::{Launch, service},
};

const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

/// Fails with the way to upgrade if `relay_version` is the newer.
pub fn is_up_to_date(home: &Home, remote: &Remote, relay_version: &str) -> Result<()> {
    let Ok(relay) = Version::parse(relay_version) else {
        return Ok(());
    };
    // Its other parts are free text from another machine.
    let relay = Version::new(relay.major, relay.minor, relay.patch);
    let own = Version::parse(OWN_VERSION)?;
    if relay <= Version::new(own.major, own.minor, own.patch) {
        return Ok(());
    }
    let upgrade = match upgrade_line(home, remote) {
        Some(line) => format!("Upgrade hive from the relay: {line}"),
        None => "Upgrade hive in the way that you installed it.".into(),
    };
    bail!(
        "The relay at {} runs Hive {relay}, which is newer than this connector's {own}. Entries \
         still cross. {upgrade}",
        remote.url()
    )
}

/// `None` if the relay's script would not replace this program.
fn upgrade_line(home: &Home, remote: &Remote) -> Option<String> {
    let program = program::installed_from_relay()?;
    let folder = program.parent()?.to_str()?;
    let key = remote.credentials.relay.fingerprint.as_ref();
    let lines = InstallLines::new(remote.url(), key, None)?.installing_in(folder);
    if cfg!(windows) {
        return Some(lines.powershell);
    }
    if !service::is_installed(home) {
        return Some(lines.sh);
    }
    // The script would leave a connector that the service manager does not watch.
    let restart = Launch::new(home, None)
        .ok()?
        .shell_command("service install");
    Some(format!("{} && {restart}", lines.sh))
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
