//! Who is working in a vault. Presence is a lease that each machine renews for its workers.

use hive_protocol::{
    address::{Address, Author},
    limits,
    names::{Role, is_plain},
    presence::{DetailedReport, DetailedRoster, PresenceReceipt},
    problem::Code,
};
use sqlx::{PgExecutor, PgPool, types::Json as Jsonb};

use crate::{
    access::Member,
    db::VaultId,
    error::{Error, Result},
};

const DEFAULT_TTL_SECONDS: u32 = 90;

pub async fn report(
    pool: &PgPool,
    writer: &Member,
    report: &DetailedReport,
) -> Result<PresenceReceipt> {
    if report.workers.len() > limits::WORKERS_PER_MACHINE {
        return Err(Error::new(
            Code::LimitReached,
            format!(
                "A machine reports at most {} workers",
                limits::WORKERS_PER_MACHINE
            ),
        ));
    }
    let max_bytes = match writer.vault.is_encrypted {
        true => limits::SEALED_STATUS_BYTES,
        false => limits::STATUS_BYTES,
    };
    let fits = |text: &Option<String>| text.as_deref().is_none_or(|text| is_plain(text, max_bytes));
    if !report
        .workers
        .iter()
        .all(|it| fits(&it.present.status) && fits(&it.present.branch))
    {
        return Err(Error::invalid(format!(
            "A status or branch is 1-{max_bytes} bytes with no control characters"
        )));
    }
    let query = sqlx::query_scalar(
        "with report as (
             select distinct on (worker) *
             from jsonb_to_recordset($3) r (
                 worker text, role text, status text, branch text, idle_seconds bigint, state text
             )
         ),
         finished as (
             delete from presence
             where vault_id = $1 and machine_id = $2 and worker not in (select worker from report)
         ),
         renewed as (
             insert into presence
             select $1, $2, worker, role, status, branch,
                 now() - idle_seconds * interval '1 second', now() + $4 * interval '1 second', state
             from report
             on conflict (vault_id, machine_id, worker)
             do update set role = excluded.role, status = excluded.status,
                 branch = excluded.branch, last_seen_at = excluded.last_seen_at,
                 expires_at = excluded.expires_at, state = excluded.state
         )
         select worker
         from presence join report using (worker)
         where vault_id = $1 and machine_id = $2 and expires_at <= now()",
    )
    .bind(writer.vault.id)
    .bind(writer.machine.id)
    .bind(Jsonb(&report.workers))
    .bind(i64::from(
        report
            .ttl_seconds
            .unwrap_or(DEFAULT_TTL_SECONDS)
            .clamp(1, 3_600),
    ));
    Ok(PresenceReceipt {
        renewed: query.fetch_all(pool).await?,
    })
}

pub async fn roster(pool: &PgPool, vault: VaultId) -> Result<DetailedRoster> {
    let workers = sqlx::query_as(
        "select m.name as machine, worker, role, status, branch, p.last_seen_at,
             expires_at > now() as live, state, person
         from presence p join machines m on m.id = machine_id
         where vault_id = $1 and expires_at > now() - interval '1 day'
         order by 1, 2",
    );
    let machines = sqlx::query_as(
        "select name as machine, joined_at, last_seen_at, greatest(head_seq - fetched_seq, 0) as lag,
             person
         from memberships join logs using (vault_id) join machines on id = machine_id
         where vault_id = $1
         order by 1",
    );
    Ok(DetailedRoster {
        workers: workers.bind(vault).fetch_all(pool).await?,
        machines: machines.bind(vault).fetch_all(pool).await?,
    })
}

/// The live workers that an address means.
pub async fn live_at(
    database: impl PgExecutor<'_>,
    vault: VaultId,
    address: &Address,
) -> Result<Vec<Author>> {
    let query = sqlx::query_as::<_, (_, _, Option<Role>)>(
        "select name, worker, role
         from presence join machines on id = machine_id
         where vault_id = $1 and expires_at > now()",
    );
    let live = query.bind(vault).fetch_all(database).await?.into_iter();
    Ok(live
        .map(|(machine, worker, role)| (Author { machine, worker }, role))
        .filter(|(author, role)| address.includes(author, role.as_ref()))
        .map(|(author, _)| author)
        .collect())
}
