//! Asks the relay for leases, briefly.

use std::path::Path;

use anyhow::{Context, Result, bail};
use hive_protocol::{
    lease::{Lease, LeaseRequest, Leases, Resource},
    names::VaultName,
    problem::Code,
    terminal::{one_line, table},
    time::stamp,
};
use reqwest::Method;
use serde::Serialize;

use crate::{
    client::{BRIEFLY, Failure, in_vault},
    delivery::screening,
    station::Station,
    system::git,
    worker::session::Session,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Acquire,
    Renew,
    Release,
}

#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub enum Answer {
    Granted(Lease),
    Released {
        resource: Resource,
    },
    /// The lease that stands in the way.
    Held(Lease),
    /// The worker does not hold what it tried to renew.
    Lost {
        resource: Resource,
    },
    Unreachable {
        resource: Resource,
        cause: String,
    },
}

impl Answer {
    pub fn text(&self) -> String {
        one_line(&match self {
            Self::Granted(lease) => format!(
                "{} is yours until {} (fencing token {}).",
                lease.resource,
                stamp(lease.expires_at),
                lease.token
            ),
            Self::Released { resource } => format!("Released {resource}."),
            // Quoted, because its holder chose the name.
            Self::Held(lease) => format!(
                "{:?} is leased to {} until {}. Work on something else, or ask them for a handoff.",
                lease.resource.as_str(),
                lease.holder(),
                stamp(lease.expires_at)
            ),
            Self::Lost { resource } => format!(
                "You hold no lease on {resource}: it ran out or was released. Acquire it again before going on."
            ),
            Self::Unreachable { resource, cause } => {
                format!("There is no ruling on {resource}, so no other machine is excluded from it. {cause}")
            }
        })
    }
}

/// A path is relative to the repository's root, unless it is absolute, starts with a dot component,
/// or exists only relative to `folder`.
pub fn resource(session: &Session, folder: &Path, text: &str) -> Result<Resource> {
    let (path, Some(root)) = (Path::new(text), &session.scope.root) else { return Ok(text.parse()?) };
    let is_from_here =
        path.starts_with(".") || path.starts_with("..") || (folder.join(path).exists() && !root.join(path).exists());
    if !path.is_absolute() && !is_from_here {
        return Ok(text.parse()?);
    }
    // The file need not exist yet, so symlinks are resolved in as much of the path as does.
    let whole = folder.join(path);
    let real = whole.ancestors().find_map(|part| Some(part.canonicalize().ok()?.join(whole.strip_prefix(part).ok()?)));
    match real.as_deref().and_then(|real| real.strip_prefix(root).ok()?.to_str()) {
        Some(inside) => Ok(format!("./{inside}").parse()?),
        None => bail!("{text} is outside the checkout at {}; lease a path inside it, or a name", root.display()),
    }
}

pub async fn ask(session: &Session, action: Action, resource: Resource, ttl_seconds: Option<u32>) -> Result<Answer> {
    if let Some(credential) = screening::credential_in(resource.as_str().as_bytes()) {
        bail!("not sent: the resource holds what looks like {credential}");
    }
    let route = match action {
        Action::Acquire => "leases/acquire",
        Action::Renew => "leases/renew",
        Action::Release => "leases/release",
    };
    let (client, worker, path) = (session.station.client()?, &session.worker, in_vault(&session.scope.vault, route));
    let request =
        LeaseRequest { resource: resource.clone(), worker: worker.id.clone(), role: worker.role.clone(), ttl_seconds };
    Ok(match client.within(BRIEFLY, client.call::<Option<Lease>>(Method::POST, &path, &request)).await {
        Ok(lease) => lease.map_or(Answer::Released { resource }, Answer::Granted),
        Err(failure) if failure.is_outage() => Answer::Unreachable { resource, cause: failure.to_string() },
        Err(failure) if failure.code() == Some(Code::LeaseLost) => Answer::Lost { resource },
        Err(Failure::Refused { problem, .. }) => problem.held.clone().map(Answer::Held).ok_or(*problem)?,
        Err(failure) => return Err(failure.into()),
    })
}

pub async fn list(station: &Station, vault: &VaultName) -> Result<Leases> {
    let client = station.client()?;
    Ok(client.within(BRIEFLY, client.ask(vault, "leases")).await?)
}

#[derive(Serialize)]
pub struct Clash {
    pub file: Resource,
    pub lease: Lease,
}

/// The files staged for a commit that another worker holds a lease on.
pub async fn clashes_with_staged(session: &Session) -> Result<Vec<Clash>> {
    let root = session.scope.root.as_ref().context("run this in a linked checkout")?;
    let staged = git::output(root, &["diff", "--cached", "--name-only", "--no-renames", "-z"])?;
    let held = list(&session.station, &session.scope.vault).await?.leases;
    let clash = |path: &[u8]| {
        let file: Resource = std::str::from_utf8(path).ok()?.parse().ok()?;
        let lease = held.iter().find(|lease| lease.resource.covers(&file) && lease.holder() != session.author())?;
        Some(Clash { file, lease: lease.clone() })
    };
    Ok(staged.split(|byte| *byte == 0).filter_map(clash).collect())
}

pub fn list_text(leases: &[Lease]) -> String {
    if leases.is_empty() {
        return "No leases are held.".into();
    }
    table(
        ["RESOURCE", "HOLDER", "UNTIL", "TOKEN"],
        leases.iter().map(|lease| {
            [lease.resource.to_string(), lease.holder().to_string(), stamp(lease.expires_at), lease.token.to_string()]
        }),
    )
}
