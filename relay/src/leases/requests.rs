//! Acquiring, renewing and releasing leases.

use chrono::{DateTime, TimeDelta, Utc};
use hive_protocol::{
    address::Author,
    friction::CLAIM_REFUSED,
    lease::{Lease, LeaseRequest, Leases, LeasesRequest, Resource},
    limits,
    names::WorkerId,
    path_pattern::PathPattern,
    problem::Code,
    ruling::Ruling,
    time::stamp,
};
use sqlx::PgPool;
use uuid::Uuid;

use super::store;
use crate::{
    access::Member,
    db::VaultId,
    error::{Error, Result},
    friction,
    log::{LogService, VaultTransaction},
};

/// A request, and the leases that it meets once the vault is locked.
struct LeaseTransaction {
    transaction: VaultTransaction,
    asker: Author,
    until: DateTime<Utc>,
    in_force: Vec<(PathPattern, Lease)>,
}

impl LeaseTransaction {
    async fn open(
        log: &LogService,
        writer: &Member,
        worker: &WorkerId,
        ttl_seconds: Option<u32>,
    ) -> Result<Self> {
        let seconds = ttl_seconds.unwrap_or(limits::DEFAULT_LEASE_SECONDS);
        if !(1..=limits::MAX_LEASE_SECONDS).contains(&seconds) {
            return Err(Error::invalid(
                "A lease lasts between one second and 24 hours",
            ));
        }
        let mut transaction = log.begin(&writer.vault).await?;
        Ok(Self {
            asker: Author {
                machine: writer.machine.name.clone(),
                worker: worker.clone(),
            },
            until: transaction.now + TimeDelta::seconds(seconds.into()),
            in_force: store::current(&mut transaction)
                .await?
                .into_iter()
                .map(|lease| (lease.resource.pattern(), lease))
                .collect(),
            transaction,
        })
    }

    fn own(&self, resource: &Resource) -> Option<Lease> {
        let wanted = resource.pattern();
        self.in_force
            .iter()
            .find(|(pattern, lease)| *pattern == wanted && lease.holder() == self.asker)
            .map(|(_, lease)| lease.clone())
    }

    /// Other workers' leases that overlap it.
    fn obstacles(&self, resource: &Resource) -> Vec<Lease> {
        let wanted = resource.pattern();
        self.in_force
            .iter()
            .filter(|(pattern, lease)| pattern.overlaps(&wanted) && lease.holder() != self.asker)
            .map(|(_, lease)| lease.clone())
            .collect()
    }

    /// The obstacle that lasts longest.
    fn obstacle(&self, resources: &[Resource]) -> Option<Lease> {
        resources
            .iter()
            .flat_map(|resource| self.obstacles(resource))
            .max_by_key(|lease| lease.expires_at)
    }

    /// Commits even a refusal, because it has been counted.
    async fn close<T>(self, log: &LogService, outcome: Result<T>) -> Result<T> {
        log.commit(self.transaction).await?;
        outcome
    }
}

pub(super) fn describe(lease: &Lease) -> String {
    format!(
        "{} is leased to {} until {}",
        lease.resource.reduced(),
        lease.holder(),
        stamp(lease.expires_at)
    )
}

fn held(lease: Lease) -> Error {
    let mut error = Error::new(Code::LeaseHeld, describe(&lease));
    error.problem.held = Some(lease);
    error
}

pub async fn acquire(
    log: &LogService,
    writer: &Member,
    request: LeasesRequest,
    request_id: Option<Uuid>,
) -> Result<Vec<Lease>> {
    let LeasesRequest {
        resources,
        worker,
        role,
        ttl_seconds,
    } = request;
    let mut contest = LeaseTransaction::open(log, writer, &worker, ttl_seconds).await?;
    if let Some(id) = request_id
        && store::is_withdrawn(&mut contest.transaction, writer.machine.id, id).await?
    {
        return Err(Error::invalid(
            "The request was withdrawn before it arrived",
        ));
    }
    if let Some(obstacle) = contest.obstacle(&resources) {
        let transaction = &mut contest.transaction;
        let now = transaction.now;
        friction::contention::count(transaction, &obstacle.resource).await?;
        friction::observe(
            transaction.connection(),
            writer.vault.id,
            &contest.asker,
            role.as_ref(),
            CLAIM_REFUSED,
            now,
        )
        .await?;
        return contest.close(log, Err(held(obstacle))).await;
    }
    let mut granted = Vec::new();
    for resource in resources {
        let (resource, token) = match contest.own(&resource) {
            Some(own) => (own.resource, own.token),
            None if contest.in_force.len() < limits::LEASES_PER_VAULT => {
                (resource, store::next_token(&mut contest.transaction).await?)
            }
            None => {
                return Err(Error::new(
                    Code::LimitReached,
                    format!(
                        "A vault has at most {} leases; lease a folder instead",
                        limits::LEASES_PER_VAULT
                    ),
                ));
            }
        };
        let Author { machine, worker } = contest.asker.clone();
        let mut lease = Lease {
            resource,
            machine,
            worker,
            role: role.clone(),
            token,
            expires_at: contest.until,
        };
        lease.expires_at = store::save(
            &mut contest.transaction,
            writer.machine.id,
            &lease,
            request_id,
        )
        .await?;
        contest
            .in_force
            .retain(|(_, earlier)| earlier.resource != lease.resource);
        contest
            .in_force
            .push((lease.resource.pattern(), lease.clone()));
        granted.push(lease);
    }
    contest.close(log, Ok(granted)).await
}

pub async fn renew(log: &LogService, writer: &Member, request: LeaseRequest) -> Result<Lease> {
    let mut contest =
        LeaseTransaction::open(log, writer, &request.worker, request.ttl_seconds).await?;
    let outcome = match (
        contest.own(&request.resource),
        contest.obstacle(std::slice::from_ref(&request.resource)),
    ) {
        (Some(own), _) => {
            let lease = Lease {
                expires_at: contest.until,
                ..own
            };
            let expires_at =
                store::save(&mut contest.transaction, writer.machine.id, &lease, None).await?;
            Ok(Lease {
                expires_at,
                ..lease
            })
        }
        (None, Some(obstacle)) => Err(held(obstacle)),
        (None, None) => Err(Error::new(
            Code::LeaseLost,
            format!(
                "{} holds no lease on {}; it ran out or was released",
                contest.asker, request.resource
            ),
        )),
    };
    contest.close(log, outcome).await
}

pub async fn release(log: &LogService, writer: &Member, request: LeaseRequest) -> Result<()> {
    let mut contest =
        LeaseTransaction::open(log, writer, &request.worker, request.ttl_seconds).await?;
    if let Some(own) = contest.own(&request.resource) {
        store::remove(&mut contest.transaction, &own.resource).await?;
    }
    let outcome = contest
        .obstacle(&[request.resource])
        .map_or(Ok(()), |obstacle| Err(held(obstacle)));
    contest.close(log, outcome).await
}

/// Leaves the leases as if this request had never been made, except for how long they last.
pub async fn withdraw(log: &LogService, writer: &Member, request_id: Uuid) -> Result<()> {
    let mut transaction = log.begin(&writer.vault).await?;
    store::withdraw(&mut transaction, writer.machine.id, request_id).await?;
    log.commit(transaction).await
}

pub async fn force_release(
    log: &LogService,
    writer: &Member,
    request: LeaseRequest,
) -> Result<Leases> {
    let mut contest =
        LeaseTransaction::open(log, writer, &request.worker, request.ttl_seconds).await?;
    let leases = contest.obstacles(&request.resource);
    for lease in leases.iter().chain(&contest.own(&request.resource)) {
        store::remove(&mut contest.transaction, &lease.resource).await?;
    }
    for lease in &leases {
        let ruling = Ruling::LeaseEnded {
            resource: lease.resource.clone(),
            token: lease.token,
            holder: lease.holder(),
            by: contest.asker.clone(),
        };
        contest.transaction.announce(&ruling.entry()).await?;
    }
    contest.close(log, Ok(Leases { leases })).await
}

pub async fn list(pool: &PgPool, vault: VaultId) -> Result<Leases> {
    let now: DateTime<Utc> = sqlx::query_scalar("select now()").fetch_one(pool).await?;
    let mut leases = store::all(pool, vault).await?;
    leases.retain(|lease| lease.expires_at > now);
    Ok(Leases { leases })
}
