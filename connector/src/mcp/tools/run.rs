//! The `run` tool. Applying a winner and allowing a check are for people, so it offers neither.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hive_protocol::{
    address::Address,
    run::{CheckName, Decision},
};
use rmcp::model::JsonObject;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Tool;
use crate::{
    inbound::fence,
    runs::{self, Participant, Plan, view},
    worker::session::Session,
};

const PAGE_BYTES: usize = 24_000;
/// For each task, review and output in `show`.
const QUOTE_BYTES: usize = 2_000;

#[derive(Deserialize, JsonSchema)]
pub struct Run {
    action: Action,
    id: Option<String>,
    commit: Option<String>,
    approve: Option<bool>,
    prefer: Option<bool>,
    text: Option<String>,
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    implementers: Vec<Address>,
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    reviewers: Vec<Address>,
    #[serde(default)]
    verifiers: Vec<String>,
    #[schemars(with = "Option<String>")]
    check: Option<CheckName>,
    #[serde(default)]
    protect: Vec<String>,
    #[serde(flatten)]
    #[schemars(skip)]
    other_terms: JsonObject,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Action {
    Open,
    Take,
    Submit,
    Withdraw,
    Diff,
    Review,
    Check,
    Show,
    List,
    Cancel,
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

impl Tool for Run {
    const NAME: &str = "run";
    const DESCRIPTION: &str = "Competing changes, reviewed and checked; your turns come to your \
        inbox. take: get the task and a worktree; commit there, then submit. diff, review \
        (approve, prefer, text) and check take a commit. open: text is the task; implementers and \
        reviewers are addresses, check a name, protect paths.";

    async fn call(self, session: &Session, _: &Path) -> Result<String> {
        let Self {
            action,
            id,
            commit,
            approve,
            prefer,
            text,
            implementers,
            reviewers,
            verifiers,
            check,
            protect,
            other_terms,
        } = self;
        let other_terms: Plan =
            serde_json::from_value(other_terms.into()).context("the arguments are not valid")?;
        let find = async || {
            Participant::find(session, id.as_deref().context("this needs the run's `id`")?).await
        };
        let exact = || {
            commit
                .as_deref()
                .context("this needs the candidate's `commit`")
        };
        match action {
            Action::Open => {
                let task = text.filter(|text| !text.is_empty()).or(other_terms.task);
                let plan = Plan {
                    task,
                    implementers,
                    reviewers,
                    verifiers,
                    check,
                    protect,
                    ..other_terms
                };
                let (it, warnings) = Participant::open(session, plan).await?;
                Ok([warnings, vec![view::progress(&it.run)]]
                    .concat()
                    .join("\n"))
            }
            Action::Take => {
                let mut it = find().await?;
                it.take(None)
                    .await
                    .map(|taken| view::taken(&it.run, &taken))
            }
            Action::Submit => {
                let mut it = find().await?;
                it.submit(commit.as_deref())
                    .await
                    .map(|done| format!("{done}\n{}", view::progress(&it.run)))
            }
            Action::Withdraw => {
                let mut it = find().await?;
                it.withdraw().await.map(|()| view::progress(&it.run))
            }
            Action::Diff => {
                let it = find().await?;
                it.diff(exact()?)
                    .await
                    .map(|(submission, patch)| view::diff(&it.run, &submission, &patch, PAGE_BYTES))
            }
            Action::Review if prefer == Some(true) => {
                ensure!(
                    approve != Some(false),
                    "`prefer` approves the commit; leave it out to ask for changes"
                );
                let mut it = find().await?;
                it.prefer(exact()?, &text.unwrap_or_default())
                    .await
                    .map(|()| view::progress(&it.run))
            }
            Action::Review => {
                let approves = approve.context(
                    "this needs `approve`: true, or false with `text` saying what should change",
                )?;
                let decision = if approves {
                    Decision::Approve
                } else {
                    Decision::RequestChanges
                };
                let mut it = find().await?;
                it.review(exact()?, decision, &text.unwrap_or_default())
                    .await
                    .map(|()| view::progress(&it.run))
            }
            Action::Check => {
                let mut it = find().await?;
                it.check(commit.as_deref())
                    .await
                    .map(|checks| view::checks(&it.run, &checks))
            }
            Action::Show => find()
                .await
                .map(|it| view::whole(&it.run, &it.journal, QUOTE_BYTES)),
            Action::List => {
                let table =
                    view::list(&runs::list(&session.workstation, &session.scope.vault).await?);
                Ok(fence::preview(
                    &table,
                    "the vault's runs",
                    "",
                    QUOTE_BYTES,
                    "hive run list",
                ))
            }
            Action::Unknown => bail!("there is no such action; only a person applies a winner"),
            Action::Cancel => {
                let mut it = find().await?;
                it.cancel().await.map(|()| view::progress(&it.run))
            }
        }
    }
}
