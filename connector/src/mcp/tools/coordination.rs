//! The tools for who is there, leases, notes and friction.

use std::path::Path;

use anyhow::{Result, bail};
use hive_protocol::{
    friction::FrictionQuery,
    names::{Key, NoteName},
    note::NoteType,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, needed, table, wait};
use crate::{
    coordination::{
        leases::{self, Action},
        notes::{self, Change},
        roster,
    },
    friction::report,
    outbound,
    relay::SHORT_TIMEOUT,
    worker::session::Session,
};

const LISTED_NOTES: usize = 60;

// The server applies these as it begins the session.
#[derive(Deserialize, JsonSchema, Default)]
pub struct Who {
    pub role: Option<String>,
    pub status: Option<String>,
}

impl Tool for Who {
    const NAME: &str = "who";
    const DESCRIPTION: &str = "List workers on all machines. Optionally set your role (others \
        address you by it) and status.";
    const IS_ALWAYS_LOADED: bool = true;

    async fn call(self, session: &Session, _: &Path) -> Result<String> {
        let workstation = &session.workstation;
        let vault = &session.scope.vault;
        // So that the list shows what this call has just declared.
        let present = outbound::report::present(workstation, vault)?;
        tokio::time::timeout(
            SHORT_TIMEOUT,
            outbound::report::presence(workstation, vault, present),
        )
        .await
        .ok();
        Ok(format!(
            "You are {}.\n{}",
            session.author(),
            table(
                &roster::fetch(workstation, vault).await?.1,
                "workers",
                "hive who"
            )
        ))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lease {
    action: LeaseAction,
    resource: Option<String>,
    #[serde(default)]
    resources: Vec<String>,
    ttl_seconds: Option<u32>,
    #[serde(default)]
    wait_seconds: u64,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum LeaseAction {
    Acquire,
    Renew,
    Release,
    List,
}

impl Tool for Lease {
    const NAME: &str = "lease";
    const DESCRIPTION: &str = "Hold a repo path (a folder covers its files) or a name so no other \
        agent edits it. Lasts ttl_seconds (default 600). resources: several, all or none.";
    const IS_ALWAYS_LOADED: bool = true;

    async fn call(self, session: &Session, folder: &Path) -> Result<String> {
        let action = match self.action {
            LeaseAction::Acquire => Action::Acquire,
            LeaseAction::Renew => Action::Renew,
            LeaseAction::Release => Action::Release,
            LeaseAction::List => {
                return Ok(table(
                    &leases::list_text(
                        &leases::list(&session.workstation, &session.scope.vault)
                            .await?
                            .leases,
                    ),
                    "leases",
                    "hive lease list",
                ));
            }
        };
        let named: Vec<String> = self.resource.into_iter().chain(self.resources).collect();
        let request = leases::Request {
            action,
            resources: leases::resources(
                session,
                folder,
                needed(Some(&named).filter(|it| !it.is_empty()), "resource")?,
            )?,
            ttl_seconds: self.ttl_seconds,
            wait: wait(self.wait_seconds),
        };
        let answers = leases::ask(session, request).await?;
        let text = answers
            .iter()
            .map(leases::Outcome::text)
            .collect::<Vec<_>>()
            .join("\n");
        if answers.iter().all(leases::Outcome::is_success) {
            Ok(text)
        } else {
            bail!("{text}")
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Note {
    action: NoteAction,
    #[schemars(with = "Option<String>")]
    name: Option<NoteName>,
    text: Option<String>,
    #[serde(rename = "type")]
    #[schemars(
        with = "Option<String>",
        extend("enum" = ["decision", "discovery", "blocker", "progress"]),
    )]
    note_type: Option<NoteType>,
    #[schemars(skip)]
    key: Option<Key>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum NoteAction {
    Set,
    Get,
    List,
    Rm,
}

impl Tool for Note {
    const NAME: &str = "note";
    const DESCRIPTION: &str = "Shared, versioned project notes. Get a note before you set it; a \
        stale edit is kept as a conflict.";

    async fn call(self, session: &Session, _: &Path) -> Result<String> {
        let workstation = &session.workstation;
        let vault = &session.scope.vault;
        notes::ensure_fetched(workstation, vault).await;
        let body = match self.action {
            NoteAction::Set => Some(needed(self.text, "text")?),
            NoteAction::Rm => None,
            NoteAction::Get => {
                return Ok(notes::text(
                    &notes::get(session, &needed(self.name, "name")?)?,
                    hive_protocol::limits::BODY_BYTES,
                ));
            }
            NoteAction::List => {
                let all = notes::list(workstation, vault)?;
                return Ok(if all.is_empty() {
                    "No notes.".into()
                } else {
                    notes::overview(&all, all.len(), LISTED_NOTES)
                });
            }
        };
        let change = Change {
            name: needed(self.name, "name")?,
            body,
            note_type: self.note_type,
            base: None,
            key: self.key,
        };
        Ok(notes::change(session, change).await?.text())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Friction {
    since: Option<String>,
}

impl Tool for Friction {
    const NAME: &str = "friction";
    const DESCRIPTION: &str = "Where agents obstructed each other, and what helps. since: e.g. 7d.";

    async fn call(self, session: &Session, _: &Path) -> Result<String> {
        let query = FrictionQuery {
            since: self.since.or(Some("24h".into())),
            ..FrictionQuery::default()
        };
        Ok(report::short(
            &session
                .workstation
                .routes(&session.scope.vault)?
                .friction_summary(&query)
                .await?,
        ))
    }
}
