//! Keeps each encrypted vault's key log in order. The relay can check a record, but not read a key.

use chrono::Utc;
use hive_protocol::{
    access::MemberId,
    encryption::{
        api::{KeyLogPage, KeyLogQuery},
        key_log::{KeyLog, Record},
    },
    limits,
    names::MachineName,
    problem::Code,
};
use sqlx::PgPool;
use uuid::Uuid;

use crate::{
    access::{Member, audit::Actor, vaults},
    db::VaultId,
    error::{Error, Result},
};

#[derive(sqlx::FromRow)]
struct Standing {
    length: i32,
    last_shared: Option<String>,
    ended: Vec<Uuid>,
    /// Of the machines without a key.
    ids: Option<Vec<Uuid>>,
    names: Option<Vec<MachineName>>,
}

pub async fn page(pool: &PgPool, vault: VaultId, query: &KeyLogQuery) -> Result<KeyLogPage> {
    if query.machines.len() + query.invites.len() > limits::HOLDERS_PER_VAULT {
        let detail = format!(
            "A vault's key has at most {} holders",
            limits::HOLDERS_PER_VAULT
        );
        return Err(Error::new(Code::TooLarge, detail));
    }
    let after = i64::from(query.after);
    // A machine that the relay does not know has not ended: a restore has lost it, and it will be
    // back. An invite that is used up has not either, since its machine may be signing itself in.
    let statement = sqlx::query_as(
        "select coalesce((select max(number) + 1 from key_log where vault_id = $1), 0) as length,
             (
                 select hash from key_log where vault_id = $1 and number < $2
                 order by number desc limit 1
             ) as last_shared,
             array(
                 select id from machines
                 where id = any($3)
                     and not exists (select from memberships where vault_id = $1 and machine_id = id)
                 union all
                 select id from unnest($4::uuid[]) wanted (id)
                 where not exists (select from invites i where i.id = wanted.id and expires_at > now())
             ) as ended,
             array_agg(id order by id) as ids, array_agg(name order by id) as names
         from memberships join machines on id = machine_id
         where vault_id = $1 and id <> all($3) and joined_at < now() - interval '15 seconds'",
    );
    let statement = statement
        .bind(vault)
        .bind(after)
        .bind(&query.machines)
        .bind(&query.invites);
    let Standing {
        length,
        last_shared,
        ended,
        ids,
        names,
    } = statement.fetch_one(pool).await?;
    let without_key = ids.into_iter().flatten().zip(names.into_iter().flatten());
    Ok(KeyLogPage {
        length: length.unsigned_abs(),
        last_shared: last_shared
            .map(|hash| hash.parse())
            .transpose()
            .map_err(Error::internal)?,
        records: match i64::from(length) > after {
            true => records(pool, vault, after, limits::KEY_LOG_PAGE_BYTES as i64).await?,
            false => Vec::new(),
        },
        ended,
        without_key: without_key
            .map(|(id, name)| MemberId { id, name })
            .collect(),
        now: Utc::now(),
    })
}

async fn records(pool: &PgPool, vault: VaultId, first: i64, max_bytes: i64) -> Result<Vec<Record>> {
    let query = sqlx::query_as(
        "select statement, signature
         from (
             select *, sum(octet_length(statement)) over (order by number) - octet_length(statement) as bytes_before
             from key_log
             where vault_id = $1 and number >= $2
         ) page
         where bytes_before < $3
         order by number",
    );
    Ok(query
        .bind(vault)
        .bind(first)
        .bind(max_bytes)
        .fetch_all(pool)
        .await?)
}

/// A machine that the records remove is also taken out of the vault here.
pub async fn append(pool: &PgPool, member: &Member, new: Vec<Record>) -> Result<()> {
    let vault = &member.vault;
    if !vault.is_encrypted {
        return Err(Error::invalid(format!("{} is not encrypted", vault.name)));
    }
    let stored = records(pool, vault.id, 0, i64::MAX).await?;
    let first = stored.len();
    let mut log = KeyLog::of_stored(vault.name.clone(), stored).map_err(Error::internal)?;
    let overtaken = || {
        Error::new(
            Code::OutOfTurn,
            "The records do not follow the relay's last one",
        )
        .then("Read the key log again, and sign the change anew.")
    };
    if new
        .first()
        .is_some_and(|record| !log.is_followed_by(record))
    {
        return Err(overtaken());
    }
    for record in new {
        log.append(record)
            .map_err(|fault| Error::invalid(format!("A record is refused: {fault}")))?;
    }
    let added = &log.records()[first..];
    let query = sqlx::query(
        "insert into key_log
         select $1, $2 + place - 1, hash, statement, signature
         from unnest($3::text[], $4::text[], $5::text[])
             with ordinality new (hash, statement, signature, place)",
    );
    let query = query
        .bind(vault.id)
        .bind(first as i64)
        .bind(Vec::from_iter(
            added.iter().map(|it| String::from(it.hash())),
        ))
        .bind(Vec::from_iter(added.iter().map(|it| it.statement.as_str())))
        .bind(Vec::from_iter(added.iter().map(|it| it.signature.as_str())));
    match query.execute(pool).await {
        Err(sqlx::Error::Database(refusal)) if refusal.is_unique_violation() => {
            return Err(overtaken());
        }
        outcome => outcome?,
    };

    let actor = Actor::machine(&member.machine.name);
    let is_removed = |id: &Uuid| {
        let mut removed = log.former().filter(|it| it.removed_in >= Some(first));
        removed.any(|it| it.holder.relay_id() == Some(*id)) && log.machines().all(|it| it.0 != *id)
    };
    for machine in vaults::members(pool, vault.id)
        .await?
        .iter()
        .filter(|it| is_removed(&it.id))
    {
        match vaults::end_membership(pool, &actor, vault.id, machine.id).await {
            Err(error) if error.code() == Code::NotFound => {}
            outcome => outcome?,
        }
    }
    Ok(())
}
