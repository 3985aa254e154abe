//! The `run` tool. Applying a winner and allowing a check are for people, so it offers neither.

use anyhow::{Context, Result, bail};
use hive_protocol::run::Decision;
use rmcp::model::{JsonObject, Tool};
use serde::Deserialize;
use serde_json::json;

use super::tools::tool;
use crate::{
    delivery::fence,
    runs::{self, Participant, Plan, view},
    worker::session::Session,
};

const ACTIONS: [&str; 10] = ["open", "take", "submit", "withdraw", "diff", "review", "check", "show", "list", "cancel"];
const PAGE_BYTES: usize = 24_000;
/// For each task, review and output in `show`.
const QUOTE_BYTES: usize = 2_000;

pub fn tools() -> Vec<Tool> {
    let (text, list) = (json!({"type": "string"}), json!({"type": "array", "items": {"type": "string"}}));
    vec![tool(
        "run",
        "Competing changes, reviewed and checked; your turns come to your inbox. take: get the task and a worktree; commit there, then submit. diff, review (approve, text) and check take a commit. open: text is the task; implementers and reviewers are addresses, check a name, protect paths.",
        json!({
            "action": {"type": "string", "enum": ACTIONS}, "id": text, "commit": text, "approve": {"type": "boolean"}, "text": text,
            "implementers": list, "reviewers": list, "verifiers": list, "check": text, "protect": list,
        }),
        &["action"],
    )]
}

#[derive(Deserialize)]
struct Arguments {
    action: String,
    id: Option<String>,
    commit: Option<String>,
    approve: Option<bool>,
    text: Option<String>,
    /// The terms, for `open`.
    #[serde(flatten)]
    rest: JsonObject,
}

pub async fn call(session: &Session, mut arguments: JsonObject) -> Result<String> {
    // Models fill in arguments that they do not need.
    arguments.retain(|_, value| !value.is_null() && value != "");
    let invalid = "the arguments are `action`, the run's `id`, `commit`, `approve`, `text` and, for open, the terms";
    let Arguments { action, id, commit, approve, text, rest } =
        serde_json::from_value(arguments.into()).context(invalid)?;
    let plan: Plan = serde_json::from_value(rest.into()).context(invalid)?;
    let find = async || Participant::find(session, id.as_deref().context("this needs the run's `id`")?).await;
    let exact = || commit.as_deref().context("this needs the candidate's `commit`");
    match action.as_str() {
        "open" => {
            let (it, doubts) = Participant::open(session, Plan { task: text.or(plan.task), ..plan }).await?;
            Ok([doubts, vec![view::progress(&it.run)]].concat().join("\n"))
        }
        "take" => {
            let mut it = find().await?;
            it.take(None).await.map(|taken| view::taken(&it.run, &taken))
        }
        "submit" => {
            let mut it = find().await?;
            it.submit(commit.as_deref()).await.map(|done| format!("{done}\n{}", view::progress(&it.run)))
        }
        "withdraw" => {
            let mut it = find().await?;
            it.withdraw().await.map(|()| view::progress(&it.run))
        }
        "diff" => {
            let it = find().await?;
            it.diff(exact()?).await.map(|(submission, patch)| view::diff(&it.run, &submission, &patch, PAGE_BYTES))
        }
        "review" => {
            let approves =
                approve.context("this needs `approve`: true, or false with `text` saying what should change")?;
            let decision = if approves { Decision::Approve } else { Decision::RequestChanges };
            let mut it = find().await?;
            it.review(exact()?, decision, &text.unwrap_or_default()).await.map(|()| view::progress(&it.run))
        }
        "check" => {
            let mut it = find().await?;
            it.check(commit.as_deref()).await.map(|checks| view::checks(&it.run, &checks))
        }
        "show" => Ok(view::whole(&find().await?.run, QUOTE_BYTES)),
        "list" => {
            let table = view::list(&runs::list(&session.station, &session.scope.vault).await?);
            Ok(fence::preview(&table, "the vault's runs", "", QUOTE_BYTES, "hive run list"))
        }
        "cancel" => {
            let mut it = find().await?;
            it.cancel().await.map(|()| view::progress(&it.run))
        }
        _ => bail!("action is one of {}; only a person applies a winner", ACTIONS.join(", ")),
    }
}
