//! Chooses a worker's next task.
//!
//! The choice is only reserved, so that many takers do not all try for the same task. The entry that
//! takes it is what counts.

use hive_protocol::{
    address::Author,
    lease::Resource,
    limits,
    path_pattern::PathPattern,
    task::{NextRequest, NextTask, Task},
};
use sqlx::{FromRow, PgPool};
use uuid::Uuid;

use super::{
    restores,
    store::{self, TaskRow},
};
use crate::{access::Member, db::VaultId, error::Result, leases, log::VaultTransaction, worktrees};

/// How far down the queue it looks at a time, and so how far for a task that nobody's edits touch.
const CANDIDATES: i64 = 64;

#[derive(FromRow)]
struct Candidate {
    id: Uuid,
    rank: i16,
    seq: i64,
    paths: Vec<Resource>,
}

impl Candidate {
    fn touches(&self, others: &[PathPattern]) -> bool {
        let mut own = self.paths.iter().map(Resource::pattern);
        own.any(|path| others.iter().any(|other| other.overlaps(&path)))
    }
}

/// What other workers have leased, and what they are changing.
struct Obstacles {
    leased: Vec<PathPattern>,
    changed: Vec<PathPattern>,
}

impl Obstacles {
    async fn load(
        pool: &PgPool,
        vault: VaultId,
        asker: &Author,
        reported: &[Resource],
    ) -> Result<Self> {
        let mut changed = worktrees::changed_by_others(pool, vault, asker).await?;
        changed.extend(
            reported
                .iter()
                .take(limits::LEASES_PER_REQUEST)
                .map(Resource::pattern),
        );
        let leases = leases::list(pool, vault).await?.leases;
        let others = leases.iter().filter(|lease| lease.holder() != *asker);
        Ok(Self {
            leased: others.map(|lease| lease.resource.pattern()).collect(),
            changed,
        })
    }
}

pub async fn reserve(pool: &PgPool, member: &Member, request: &NextRequest) -> Result<NextTask> {
    let is_paused = restores::is_paused(pool, member.vault.id).await?;
    let task = match is_paused {
        true => None,
        false => choose(pool, member, request).await?,
    };
    Ok(NextTask { task, is_paused })
}

async fn choose(pool: &PgPool, member: &Member, request: &NextRequest) -> Result<Option<Task>> {
    let vault = member.vault.id;
    let asker = Author {
        machine: member.machine.name.clone(),
        worker: request.worker.clone(),
    };
    let is_offered = |task: &&Task| {
        task.from != asker
            && task.handoff.as_ref().is_some_and(|terms| {
                terms.to.includes(&asker, request.role.as_ref())
                    && !terms.declined_by.contains(&asker)
            })
    };
    let handoffs = store::open_handoffs(pool, vault).await?;
    let offered = handoffs.iter().filter(is_offered).map(|task| task.id);
    if let Some(handoff) = reserve_first(pool, vault, offered.collect()).await? {
        return Ok(Some(handoff));
    }

    let role = request.role.as_ref().map(|role| role.as_str());
    let mut obstacles = None;
    let mut after = (-1, 0);
    loop {
        let mut page = candidates(pool, vault, role, after).await?;
        let Some(last) = page.last() else {
            return Ok(None);
        };
        after = (last.rank, last.seq);
        if obstacles.is_none() && page.iter().any(|it| !it.paths.is_empty()) {
            obstacles = Some(Obstacles::load(pool, vault, &asker, &request.changed).await?);
        }
        if let Some(Obstacles { leased, changed }) = &obstacles {
            page.retain(|it| !it.touches(leased));
            page.sort_by_cached_key(|it| (it.rank, it.touches(changed)));
        }
        let ids = page.iter().map(|it| it.id).collect();
        if let Some(task) = reserve_first(pool, vault, ids).await? {
            return Ok(Some(task));
        }
    }
}

async fn candidates(
    pool: &PgPool,
    vault: VaultId,
    role: Option<&str>,
    (rank, seq): (i16, i64),
) -> Result<Vec<Candidate>> {
    let query = sqlx::query_as(
        "select ready.*
         from unnest(array['', $2]) roles (name),
             lateral (
                 select id, rank, seq, paths
                 from tasks
                 where vault_id = $1 and role = name and is_queued and waiting_for = '{}'
                     and (rank, seq) > ($3, $4) and reserved_until < now()
                 order by rank, seq limit $5
             ) ready
         order by rank, seq limit $5",
    );
    let query = query.bind(vault).bind(role).bind(rank).bind(seq);
    Ok(query.bind(CANDIDATES).fetch_all(pool).await?)
}

async fn reserve_first(pool: &PgPool, vault: VaultId, ids: Vec<Uuid>) -> Result<Option<Task>> {
    if ids.is_empty() {
        return Ok(None);
    }
    let query = sqlx::query_as::<_, TaskRow>(
        "update tasks
         set reserved_until = now() + interval '10 seconds'
         where vault_id = $1 and id = (
             select free.id
             from unnest($2::uuid[]) wanted (id),
                 lateral (
                     select id
                     from tasks
                     where vault_id = $1 and id = wanted.id and reserved_until < now()
                         and (is_queued or open_until is not null)
                     for update skip locked
                 ) free
             limit 1
         )
         returning *",
    );
    let row = query.bind(vault).bind(ids).fetch_optional(pool).await?;
    Ok(row.map(Task::from))
}

pub(super) async fn end_reservation(transaction: &mut VaultTransaction, id: Uuid) -> Result<()> {
    sqlx::query("update tasks set reserved_until = default where vault_id = $1 and id = $2")
        .bind(transaction.vault.id)
        .bind(id)
        .execute(transaction.connection())
        .await?;
    Ok(())
}
