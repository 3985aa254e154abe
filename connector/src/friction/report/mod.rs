//! Friction for people and agents to read. Times are in UTC, so that a report means the same wherever it is pasted.

mod markdown;
mod text;
mod timeline;
mod words;

use anyhow::Result;
use chrono::Utc;
use hive_protocol::{
    friction::{Format, FrictionQuery, FrictionTable},
    insight::Summary,
    names::VaultName,
    presence::Roster,
};
use reqwest::Method;

pub use self::text::short;
use self::timeline::Timeline;
use crate::client::{Client, PATIENTLY, in_vault};

pub struct Report {
    vault: VaultName,
    /// As in `role coder`.
    filters: Vec<String>,
    pub summary: Summary,
    timeline: Timeline,
}

impl Report {
    pub async fn fetch(client: &Client, vault: &VaultName, query: &FrictionQuery) -> Result<Self> {
        let summary = summary(client, vault, query).await?;
        let table: FrictionTable = client.within(PATIENTLY, client.get(&in_vault(vault, "friction"), query)).await?;
        let Roster { mut machines, .. } = client.ask(vault, "workers").await?;
        if let Some(wanted) = &query.machine {
            machines.retain(|member| wanted.split(',').any(|name| name.trim() == member.machine.as_str()));
        }
        let filters =
            [("signal", &query.signal), ("worker", &query.worker), ("role", &query.role), ("machine", &query.machine)];
        Ok(Self {
            vault: vault.clone(),
            filters: filters
                .into_iter()
                .filter_map(|(name, value)| Some(format!("{name} {}", value.as_ref()?)))
                .collect(),
            timeline: Timeline::of(&table, &summary.previous, &machines, Utc::now()),
            summary,
        })
    }

    /// The window, and the filters if there are any.
    fn scope(&self) -> String {
        std::iter::once(words::window(&self.summary)).chain(self.filters.iter().cloned()).collect::<Vec<_>>().join(", ")
    }
}

pub async fn summary(client: &Client, vault: &VaultName, query: &FrictionQuery) -> Result<Summary> {
    Ok(client.within(PATIENTLY, client.get(&in_vault(vault, "friction/summary"), query)).await?)
}

/// A row for each hour, worker and signal.
pub async fn csv(client: &Client, vault: &VaultName, query: FrictionQuery) -> Result<String> {
    let group_by = Some("machine,worker,role,signal".into());
    let query = FrictionQuery { group_by, format: Some(Format::Csv), ..query };
    let download = async {
        let response = client.send(Method::GET, &in_vault(vault, "friction"), |request| request.query(&query)).await?;
        response.text().await.map_err(|_| client.transport.unreachable("the answer was cut short"))
    };
    Ok(client.within(PATIENTLY, download).await?)
}
