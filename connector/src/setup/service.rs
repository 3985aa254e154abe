//! Installs the connector as a service of its user.

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::record::Record;
use crate::{
    home::{Home, control},
    platform::{
        environment, program,
        service::{self, Service},
    },
};

/// A service starts with none of the shell's environment.
const CARRIED_VARIABLES: [&str; 3] = ["PATH", "LEAN_CTX_DATA_DIR", "LEAN_CTX_CONFIG_DIR"];

/// Each home has a service of its own.
fn service_name(home: &Home) -> String {
    if let Some(name) = Record::load(home).service {
        return name;
    }
    if Home::locate(None).is_ok_and(|usual| usual.folder() == home.folder()) {
        return "hive".into();
    }
    format!(
        "hive-{}",
        hex::encode(&Sha256::digest(home.folder().as_os_str().as_encoded_bytes())[..4])
    )
}

/// Returns the service's name.
pub fn install(home: &Home) -> Result<String> {
    let carried = CARRIED_VARIABLES.iter().chain(&environment::NETWORK);
    let service = Service {
        name: service_name(home),
        program: program::own()?,
        home: home.folder().into(),
        log: home.path(control::LOG_FILE),
        environment: carried
            .filter_map(|name| Some((name.to_string(), std::env::var(name).ok()?)))
            .collect(),
    };
    Record::add(home, service::file(&service.name).as_deref(), |record| {
        record.service = Some(service.name.clone())
    })?;
    service::install(&service)?;
    control::stop(home)?;
    service::start(&service)?;
    Ok(service.name)
}

pub fn is_installed(home: &Home) -> bool {
    service::is_installed(&service_name(home))
}

pub fn uninstall(home: &Home) -> Result<String> {
    let name = service_name(home);
    service::uninstall(&name)?;
    // On Windows no manager has stopped it.
    control::stop(home)?;
    Ok(name)
}
