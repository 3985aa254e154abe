//! Has systemd or launchd keep the service.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use service_manager::{
    RestartPolicy, ServiceInstallCtx, ServiceLabel, ServiceLevel, ServiceManager, ServiceStartCtx,
    ServiceStopCtx, ServiceUninstallCtx,
};

use super::{Service, launchd, systemd};
use crate::platform::files::replace_file;

const HAS_LAUNCHD: bool = cfg!(target_os = "macos");
const RESTART_SECONDS: u32 = 5;
const NO_SESSION: &str = "the service manager refused. Over ssh or in a container there may be no \
    user session: run `loginctl enable-linger`, or have a supervisor run `hive connect`";

fn manager() -> Result<Box<dyn ServiceManager>> {
    let mut manager: Box<dyn ServiceManager> = if HAS_LAUNCHD {
        Box::new(service_manager::LaunchdServiceManager::user())
    } else {
        Box::new(service_manager::SystemdServiceManager::user())
    };
    manager.set_level(ServiceLevel::User)?;
    anyhow::ensure!(
        manager.available()?,
        "this system has neither systemd nor launchd; have its supervisor run `hive connect`"
    );
    Ok(manager)
}

fn label(name: &str) -> ServiceLabel {
    ServiceLabel {
        qualifier: None,
        organization: None,
        application: name.into(),
    }
}

/// `None` if there is no home folder.
pub fn file(name: &str) -> Option<PathBuf> {
    if HAS_LAUNCHD {
        launchd::file(name)
    } else {
        systemd::file(name)
    }
}

pub fn is_installed(name: &str) -> bool {
    file(name).is_some_and(|file| file.exists())
}

pub fn install(service: &Service) -> Result<()> {
    let manager = manager()?;
    let mut variables = service.environment.clone();
    variables.push(("HIVE_HOME".into(), service.home.to_string_lossy().into()));
    // The library does not quote what it writes into a unit, and gives an agent no log.
    let contents = if HAS_LAUNCHD {
        launchd::agent(service, &variables, RESTART_SECONDS)?
    } else {
        systemd::unit(&service.program, &variables, RESTART_SECONDS)
    };
    create_private(&service.name)?;
    let installation = ServiceInstallCtx {
        label: label(&service.name),
        args: Vec::new(),
        contents: Some(contents),
        program: service.program.clone(),
        username: None,
        working_directory: None,
        environment: None,
        autostart: true,
        restart_policy: RestartPolicy::default(),
    };
    manager.install(installation).context(NO_SESSION)
}

pub fn start(service: &Service) -> Result<()> {
    let label = label(&service.name);
    manager()?
        .start(ServiceStartCtx { label })
        .context(NO_SESSION)
}

pub fn uninstall(name: &str) -> Result<()> {
    let manager = manager()?;
    // It may already be stopped.
    manager.stop(ServiceStopCtx { label: label(name) }).ok();
    manager
        .uninstall(ServiceUninstallCtx { label: label(name) })
        // With no user session the manager refuses, and did so when the file was written too.
        .or_else(|refusal| {
            file(name)
                .and_then(|file| fs::remove_file(file).ok())
                .ok_or(refusal)
        })
        .with_context(|| format!("cannot remove the service {name}; it may not be installed"))
}

/// A proxy's URL can hold a password. The library would create the file readable by all, but keeps
/// an existing mode.
fn create_private(name: &str) -> Result<()> {
    let file = file(name).context("there is no home folder; set HOME")?;
    if let Some(folder) = file.parent() {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    // An earlier release left an agent's file readable.
    fs::remove_file(&file).ok();
    replace_file(&file, b"")
}
