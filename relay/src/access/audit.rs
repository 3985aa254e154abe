//! The record of who was let in or out.

use std::fmt::Display;

use hive_protocol::{
    admin::Audit,
    names::{MachineName, Person},
};
use sqlx::{PgExecutor, PgPool};
use uuid::Uuid;

use crate::error::Result;

/// Who made a change.
pub struct Actor(String);

impl Actor {
    pub fn command_line() -> Self {
        Self("command line".into())
    }

    pub fn relay() -> Self {
        Self("relay".into())
    }

    pub fn token(id: Uuid) -> Self {
        Self(format!("token {id}"))
    }

    pub fn invite(id: Uuid) -> Self {
        Self(format!("invite {id}"))
    }

    pub fn machine(name: &MachineName) -> Self {
        Self(format!("machine {name}"))
    }
}

/// A subject, with whose it is.
pub fn of_person(subject: impl Display, person: Option<&Person>) -> String {
    match person {
        Some(person) => format!("{subject} ({person})"),
        None => subject.to_string(),
    }
}

pub async fn record(
    database: impl PgExecutor<'_>,
    actor: &Actor,
    action: &str,
    subject: &str,
) -> Result<()> {
    sqlx::query("insert into audit (actor, action, subject) values ($1, $2, $3)")
        .bind(&actor.0)
        .bind(action)
        .bind(subject)
        .execute(database)
        .await?;
    Ok(())
}

pub async fn list(pool: &PgPool, before: Option<i64>) -> Result<Audit> {
    let query = sqlx::query_as("select * from audit where id < $1 order by id desc limit 1000");
    Ok(Audit {
        events: query
            .bind(before.unwrap_or(i64::MAX))
            .fetch_all(pool)
            .await?,
    })
}
