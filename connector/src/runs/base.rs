//! Fetches a run's base, and the history that a shallow clone lacks to merge on it.

use anyhow::{Context, Result};
use hive_protocol::run::CommitId;

use crate::platform::git::{Git, fetch};

/// How many more commits a shallow clone gets at each attempt.
const DEEPENINGS: [&str; 3] = ["--deepen=32", "--deepen=256", "--deepen=2048"];

#[derive(Debug, thiserror::Error)]
#[error(
    "this checkout lacks the run's base, {}, and could not fetch it from a remote; have the opener \
     push it, or `git fetch` it by hand",
    .0.short()
)]
pub struct MissingBase(CommitId);

/// Afterwards the checkout holds the base with all its files.
pub async fn fetch(checkout: &Git, base: &CommitId) -> Result<()> {
    fetch::commit(checkout, base)
        .await
        .context(MissingBase(base.clone()))?;
    fetch::files(checkout, base).await
}

/// Deepens a shallow clone until it shows whether `target` contains `base`.
pub async fn fetch_history(checkout: &Git, base: &CommitId, target: &CommitId) -> Result<()> {
    let advice = || {
        format!(
            "this shallow clone lacks the history between the run's base, {}, and the target; \
             run `git fetch --unshallow`",
            base.short()
        )
    };
    let mut deepenings = DEEPENINGS.into_iter();
    while checkout.path_of("shallow").await?.exists()
        && !checkout
            .holds(&["merge-base", base.as_str(), target.as_str()])
            .await?
    {
        let deepening = deepenings.next().with_context(advice)?;
        fetch::from_remotes(checkout, base, Some(deepening))
            .await
            .with_context(advice)?;
    }
    Ok(())
}
