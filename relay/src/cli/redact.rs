//! `hive-relay redact`.

use anyhow::Context;
use clap::Args;
use hive_protocol::{
    names::{NoteName, VaultName},
    redaction::Request,
    terminal::pluralize,
};
use serde_json::json;
use sqlx::PgPool;
use uuid::Uuid;

use super::Common;
use crate::{access::vaults, log::LogService, projections::Projections, redactions};

#[derive(Args)]
pub struct Options {
    #[arg(long)]
    vault: VaultName,
    /// The entry's whole id, as `hive log` shows it
    #[arg(required_unless_present = "note")]
    id: Option<Uuid>,
    /// Redact every version of this note instead
    #[arg(long, conflicts_with = "id", value_name = "NAME")]
    note: Option<NoteName>,
}

pub async fn run(common: &Common, pool: &PgPool, options: Options) -> anyhow::Result<()> {
    let request = options
        .id
        .map(Request::Entry)
        .or(options.note.map(Request::Note));
    let request = request.context("name an entry or a note")?;
    let vault = vaults::load(pool, &options.vault).await?;
    let log = LogService::new(pool.clone(), &Projections);
    let outcome = redactions::as_operator(log.begin(&vault).await?, &log, &request).await?;
    let ids = outcome.map_err(|refusal| anyhow::anyhow!("{refusal}"))?;
    let text = format!(
        "Redacted {}. Each machine removes its copy when it next connects. Backups keep theirs.",
        pluralize(ids.len() as u64, "entry", "entries")
    );
    common.show(&json!({"redacted": ids}), text)
}
