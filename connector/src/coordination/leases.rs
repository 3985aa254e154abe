//! Asks the relay for leases, briefly.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use hive_protocol::{
    lease::{Lease, LeaseRequest, Leases, LeasesRequest, Resource},
    problem::Code,
    terminal::{one_line, table},
    time::stamp,
};
use serde::Serialize;
use uuid::Uuid;

use super::guard;
use crate::{
    encryption::Routes,
    home::vault_id::VaultId,
    outbound::screening,
    platform::{
        files,
        git::{self, Git},
    },
    relay::{Failure, SHORT_TIMEOUT},
    store::lease_requests,
    worker::session::Session,
    workstation::Workstation,
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Acquire,
    Renew,
    Release,
    /// Ends whatever leases overlap a resource, whoever holds them.
    ForceRelease,
}

pub struct Request {
    pub action: Action,
    pub resources: Vec<Resource>,
    pub ttl_seconds: Option<u32>,
    /// How long an acquisition waits for the resources to become free.
    pub wait: Duration,
}

#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub enum Outcome {
    Granted(Lease),
    Released {
        resource: Resource,
        /// False if there was no lease to end.
        was_held: bool,
        /// The leases that were ended by force.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        ended: Vec<Lease>,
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

impl Outcome {
    pub fn is_success(&self) -> bool {
        matches!(self, Self::Granted(_) | Self::Released { .. })
    }

    pub fn text(&self) -> String {
        one_line(&match self {
            Self::Granted(lease) => format!(
                "{} is yours until {} (fencing token {}).",
                lease.resource,
                stamp(lease.expires_at),
                lease.token
            ),
            Self::Released {
                resource,
                was_held: false,
                ..
            } => format!(
                "You held no lease on {resource}, so nothing has changed. `hive lease list` shows \
                 the leases."
            ),
            Self::Released {
                resource, ended, ..
            } => {
                let told = ended.iter().map(|it| {
                    format!(
                        " {} is told that it lost {:?}.",
                        it.holder(),
                        it.resource.reduced()
                    )
                });
                format!("Released {resource}.{}", told.collect::<String>())
            }
            // Reduced, because its holder chose the name.
            Self::Held(lease) => format!(
                "{:?} is leased to {} until {}. Work on something else, or ask them for a handoff.",
                lease.resource.reduced(),
                lease.holder(),
                stamp(lease.expires_at)
            ),
            Self::Lost { resource } => format!(
                "You hold no lease on {resource}: it ran out or was released. Acquire it again \
                 before going on."
            ),
            Self::Unreachable { resource, cause } => {
                format!(
                    "There is no ruling on {resource}, so no other machine is excluded from it. \
                     {cause}"
                )
            }
        })
    }
}

pub fn resources(session: &Session, folder: &Path, texts: &[String]) -> Result<Vec<Resource>> {
    texts
        .iter()
        .map(|text| resource(session, folder, text))
        .collect()
}

/// A path is relative to the repository's root, unless it is absolute, starts with a dot component,
/// or exists only relative to `folder`.
fn resource(session: &Session, folder: &Path, text: &str) -> Result<Resource> {
    let (path, Some(root)) = (Path::new(text), &session.scope.root) else {
        return Ok(text.parse()?);
    };
    let is_from_here = path.starts_with(".")
        || path.starts_with("..")
        || (folder.join(path).exists() && !root.join(path).exists());
    let is_from_root = !path.is_absolute() && !is_from_here;
    let whole = if is_from_root {
        root.join(path)
    } else {
        folder.join(path)
    };
    match files::resolve(&whole)
        .as_deref()
        .and_then(|real| files::with_slashes(real.strip_prefix(root).ok()?))
    {
        Some(inside) => Ok(format!("./{inside}").parse()?),
        None if is_from_root => Ok(text.parse()?),
        None => bail!(
            "{text} is outside the checkout at {}; name a path inside it",
            root.display()
        ),
    }
}

/// One answer for each resource. An acquisition is all or none, so its refusal is a single answer.
pub async fn ask(session: &Session, request: Request) -> Result<Vec<Outcome>> {
    if let Some(credential) = request
        .resources
        .iter()
        .find_map(|it| screening::credential_in(it.as_str().as_bytes()))
    {
        bail!("not sent: the resource holds what looks like {credential}");
    }
    let mut answers = Vec::new();
    if request.action != Action::Acquire {
        for resource in &request.resources {
            answers.extend(ask_once(session, &request, std::slice::from_ref(resource)).await?);
        }
        return Ok(answers);
    }
    let started = Instant::now();
    let time_left = || request.wait.saturating_sub(started.elapsed());
    loop {
        answers = ask_once(session, &request, &request.resources).await?;
        let is_granted = answers.iter().all(Outcome::is_success);
        if is_granted
            || tokio::time::timeout(time_left(), until_free(session, &request.resources))
                .await
                .is_err()
        {
            return Ok(answers);
        }
    }
}

/// It reads the list rather than asking again, so that one wait counts as one refusal.
async fn until_free(session: &Session, wanted: &[Resource]) {
    let is_in_the_way = |lease: &Lease| {
        lease.holder() != session.author() && wanted.iter().any(|it| it.overlaps(&lease.resource))
    };
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        session.record_waiting().ok();
        if list(&session.workstation, &session.scope.vault)
            .await
            .is_ok_and(|all| !all.leases.iter().any(is_in_the_way))
        {
            return;
        }
    }
}

async fn ask_once(
    session: &Session,
    request: &Request,
    resources: &[Resource],
) -> Result<Vec<Outcome>> {
    let routes = session
        .workstation
        .routes(&session.scope.vault)?
        .within(SHORT_TIMEOUT);
    let resource = resources
        .first()
        .context("name a path or a name to lease")?
        .clone();
    let id = Uuid::new_v4();
    let answer = match call_relay(routes, session, request, resources, id).await {
        Ok(answers) => return Ok(answers),
        Err(failure) if failure.is_outage() => {
            if request.action == Action::Acquire {
                session
                    .workstation
                    .store
                    .write(|db| lease_requests::abandon(db, &session.scope.vault, id))?;
            }
            Outcome::Unreachable {
                resource,
                cause: failure.to_string(),
            }
        }
        Err(failure) if failure.code() == Some(Code::LeaseLost) => Outcome::Lost { resource },
        Err(Failure::Refused { problem, .. }) => {
            problem.held.clone().map(Outcome::Held).ok_or(*problem)?
        }
        Err(failure) => return Err(failure.into()),
    };
    Ok(vec![answer])
}

async fn call_relay(
    routes: Routes<'_>,
    session: &Session,
    request: &Request,
    resources: &[Resource],
    id: Uuid,
) -> Result<Vec<Outcome>, Failure> {
    let worker = session.worker.id.clone();
    let role = session.worker.role.clone();
    let ttl_seconds = request.ttl_seconds;
    let [resource] = resources else {
        let body = LeasesRequest {
            resources: resources.into(),
            worker,
            role,
            ttl_seconds,
        };
        let granted: Leases = routes.acquire_leases(&body, id).await?;
        return Ok(granted.leases.into_iter().map(Outcome::Granted).collect());
    };
    let body = LeaseRequest {
        resource: resource.clone(),
        worker,
        role,
        ttl_seconds,
    };
    Ok(vec![match request.action {
        Action::Acquire => Outcome::Granted(routes.acquire_lease(&body, id).await?),
        Action::Renew => Outcome::Granted(routes.renew_lease(&body).await?),
        Action::Release | Action::ForceRelease => {
            // The relay's answer is the same whether or not the worker held it.
            let was_own = routes.leases().await?.leases.iter().any(|lease| {
                lease.holder() == session.author() && lease.resource.pattern() == resource.pattern()
            });
            let ended = match request.action {
                Action::ForceRelease => routes.force_release(&body).await?.leases,
                _ => routes.release_lease(&body).await.map(|()| Vec::new())?,
            };
            Outcome::Released {
                resource: resource.clone(),
                was_held: was_own || !ended.is_empty(),
                ended,
            }
        }
    }])
}

pub async fn list(workstation: &Workstation, vault: &VaultId) -> Result<Leases> {
    Ok(workstation
        .routes(vault)?
        .within(SHORT_TIMEOUT)
        .leases()
        .await?)
}

#[derive(Serialize)]
pub struct Clash {
    pub file: Resource,
    pub lease: Lease,
}

/// The files staged for a commit that another worker holds a lease on.
pub async fn clashes_with_staged(session: &Session) -> Result<Vec<Clash>> {
    let root = session
        .scope
        .root
        .as_ref()
        .context("run this in a linked checkout")?;
    let staged = Git::of_running_hook(root)
        .bytes(
            &["diff", "--cached", "--name-only", "--no-renames", "-z"],
            &[],
        )
        .await?;
    let held = list(&session.workstation, &session.scope.vault)
        .await?
        .leases;
    let clash = |path: &[u8]| {
        let file: Resource = std::str::from_utf8(path).ok()?.parse().ok()?;
        let lease = held
            .iter()
            .find(|lease| guard::protects(lease, &file) && lease.holder() != session.author())?;
        Some(Clash {
            file,
            lease: lease.clone(),
        })
    };
    Ok(git::fields(&staged).filter_map(clash).collect())
}

pub fn list_text(leases: &[Lease]) -> String {
    if leases.is_empty() {
        return "No leases are held.".into();
    }
    table(
        ["RESOURCE", "HOLDER", "UNTIL", "TOKEN"],
        leases.iter().map(|lease| {
            [
                lease.resource.to_string(),
                lease.holder().to_string(),
                stamp(lease.expires_at),
                lease.token.to_string(),
            ]
        }),
    )
}
