//! Friction for people and agents to read. Times are in UTC, so that a report means the same
//! wherever it is pasted.

mod markdown;
mod text;
mod timeline;
mod words;

use anyhow::Result;
use chrono::Utc;
use hive_protocol::{
    friction::{FrictionQuery, FrictionTable},
    insight::Insight,
    names::VaultName,
    presence::Roster,
};

pub use self::text::short;
use self::timeline::Timeline;
use crate::encryption::Routes;

pub struct Report {
    vault: VaultName,
    /// As in `role coder`.
    filters: Vec<String>,
    pub insight: Insight,
    timeline: Timeline,
}

impl Report {
    pub async fn fetch(
        routes: Routes<'_>,
        vault: &VaultName,
        query: &FrictionQuery,
    ) -> Result<Self> {
        let insight = routes.friction_summary(query).await?;
        let table: FrictionTable = routes.friction(query).await?;
        let Roster { mut machines, .. } = routes.roster().await?;
        if let Some(wanted) = &query.machine {
            machines.retain(|member| {
                wanted
                    .split(',')
                    .any(|name| name.trim() == member.machine.as_str())
            });
        }
        let filters = [
            ("signal", &query.signal),
            ("worker", &query.worker),
            ("role", &query.role),
            ("machine", &query.machine),
        ];
        Ok(Self {
            vault: vault.clone(),
            filters: filters
                .into_iter()
                .filter_map(|(name, value)| Some(format!("{name} {}", value.as_ref()?)))
                .collect(),
            timeline: Timeline::of(&table, &insight.summary.previous, &machines, Utc::now()),
            insight,
        })
    }

    /// The window, and the filters if there are any.
    fn scope(&self) -> String {
        std::iter::once(words::window(&self.insight.summary))
            .chain(self.filters.iter().cloned())
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// A row for each hour, worker and signal.
pub async fn csv(routes: Routes<'_>, query: FrictionQuery) -> Result<String> {
    Ok(routes
        .friction_csv(FrictionQuery {
            group_by: Some("machine,worker,role,signal".into()),
            ..query
        })
        .await?)
}
