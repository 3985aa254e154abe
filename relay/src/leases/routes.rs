//! Acquiring, renewing and releasing leases.

use axum::{Json, extract::State, http::StatusCode};
use chrono::{DateTime, TimeDelta, Utc};
use hive_protocol::{
    address::Author,
    friction::CLAIM_REFUSED,
    lease::{Lease, LeaseRequest, Leases},
    limits,
    problem::Code,
    time::stamp,
};

use super::store;
use crate::{
    access::{Reader, Writer},
    app::App,
    error::{Error, Result},
    friction,
    http::Body,
    log::Ledger,
};

/// A request, and what it meets once the vault is locked.
struct Contest {
    ledger: Ledger,
    asker: Author,
    until: DateTime<Utc>,
    own: Option<Lease>,
    obstacle: Option<Lease>,
    in_force: usize,
}

impl Contest {
    async fn open(app: &App, writer: &Writer, request: &LeaseRequest) -> Result<Self> {
        let seconds = request.ttl_seconds.unwrap_or(limits::DEFAULT_LEASE_SECONDS);
        if !(1..=limits::MAX_LEASE_SECONDS).contains(&seconds) {
            return Err(Error::invalid("A lease lasts between one second and 24 hours"));
        }
        app.limits.charge(writer.machine.id, 1)?;
        let mut ledger = Ledger::open(&app.hub, &writer.vault).await?;
        let asker = Author { machine: writer.machine.name.clone(), worker: request.worker.clone() };
        let leases = store::current(&mut ledger).await?;
        let own = leases.iter().find(|lease| lease.resource == request.resource && lease.holder() == asker).cloned();
        let obstacles =
            leases.iter().filter(|lease| lease.resource.overlaps(&request.resource) && lease.holder() != asker);
        let obstacle = obstacles.max_by_key(|lease| lease.expires_at).cloned();
        Ok(Self {
            until: ledger.now + TimeDelta::seconds(seconds.into()),
            ledger,
            asker,
            own,
            obstacle,
            in_force: leases.len(),
        })
    }

    /// Commits even a refusal, because it has been counted.
    async fn close<T>(self, app: &App, outcome: Result<T>) -> Result<T> {
        self.ledger.commit(&app.hub).await?;
        outcome
    }
}

fn held(lease: Lease) -> Error {
    let mut error = Error::new(
        Code::LeaseHeld,
        format!("{} is leased to {} until {}", lease.resource, lease.holder(), stamp(lease.expires_at)),
    );
    error.problem.held = Some(lease);
    error
}

/// Take a lease. Its holder may ask again, which extends it and keeps its token.
#[utoipa::path(post, path = "/v1/vaults/{vault}/leases/acquire", tag = "leases", params(("vault" = String, Path)), request_body = LeaseRequest, responses((status = 200, description = "Granted", body = Lease)))]
pub async fn acquire_lease(
    State(app): State<App>,
    writer: Writer,
    Body(request): Body<LeaseRequest>,
) -> Result<Json<Lease>> {
    let mut contest = Contest::open(&app, &writer, &request).await?;
    let ledger = &mut contest.ledger;
    if let Some(obstacle) = contest.obstacle.take() {
        let now = ledger.now;
        friction::contention::count(ledger, &obstacle.resource).await?;
        friction::observe(
            ledger.connection(),
            writer.vault.id,
            &contest.asker,
            request.role.as_ref(),
            CLAIM_REFUSED,
            now,
        )
        .await?;
        return contest.close(&app, Err(held(obstacle))).await;
    }
    let token = match &contest.own {
        Some(own) => own.token,
        None if contest.in_force < limits::LEASES_PER_VAULT => store::next_token(ledger).await?,
        None => {
            return Err(Error::new(
                Code::LimitReached,
                format!("A vault has at most {} leases; lease a folder instead", limits::LEASES_PER_VAULT),
            ));
        }
    };
    let LeaseRequest { resource, worker, role, .. } = request;
    let lease = Lease { resource, machine: writer.machine.name, worker, role, token, expires_at: contest.until };
    store::save(ledger, writer.machine.id, &lease).await?;
    contest.close(&app, Ok(Json(lease))).await
}

/// Extend a lease that this worker still holds.
#[utoipa::path(post, path = "/v1/vaults/{vault}/leases/renew", tag = "leases", params(("vault" = String, Path)), request_body = LeaseRequest, responses((status = 200, description = "Extended", body = Lease)))]
pub async fn renew_lease(
    State(app): State<App>,
    writer: Writer,
    Body(request): Body<LeaseRequest>,
) -> Result<Json<Lease>> {
    let mut contest = Contest::open(&app, &writer, &request).await?;
    let outcome = match (contest.own.take(), contest.obstacle.take()) {
        (Some(own), _) => {
            store::extend(&mut contest.ledger, &own.resource, contest.until).await?;
            Ok(Json(Lease { expires_at: contest.until, ..own }))
        }
        (None, Some(obstacle)) => Err(held(obstacle)),
        (None, None) => Err(Error::new(
            Code::LeaseLost,
            format!("{} holds no lease on {}; it ran out or was released", contest.asker, request.resource),
        )),
    };
    contest.close(&app, outcome).await
}

/// Give a lease up. Releasing one that nobody holds succeeds.
#[utoipa::path(post, path = "/v1/vaults/{vault}/leases/release", tag = "leases", params(("vault" = String, Path)), request_body = LeaseRequest, responses((status = 204, description = "Released")))]
pub async fn release_lease(
    State(app): State<App>,
    writer: Writer,
    Body(request): Body<LeaseRequest>,
) -> Result<StatusCode> {
    let mut contest = Contest::open(&app, &writer, &request).await?;
    if let Some(own) = &contest.own {
        store::remove(&mut contest.ledger, &own.resource).await?;
    }
    let outcome = contest.obstacle.take().map_or(Ok(StatusCode::NO_CONTENT), |obstacle| Err(held(obstacle)));
    contest.close(&app, outcome).await
}

/// List the leases in force.
#[utoipa::path(get, path = "/v1/vaults/{vault}/leases", tag = "leases", params(("vault" = String, Path)), responses((status = 200, description = "The leases", body = Leases)))]
pub async fn list_leases(State(app): State<App>, reader: Reader) -> Result<Json<Leases>> {
    let now: DateTime<Utc> = sqlx::query_scalar("select now()").fetch_one(&app.pool).await?;
    let mut leases = store::all(&app.pool, reader.vault.id).await?;
    leases.retain(|lease| lease.expires_at > now);
    Ok(Json(Leases { leases }))
}
