//! What someone asks for when opening a run, from flags, a TOML file or both.

use std::path::Path;

use anyhow::{Context, Result};
use hive_protocol::{
    address::Address,
    names::MachineName,
    run::{CheckName, RunTerms},
    terminal::one_line,
    time,
};
use serde::Deserialize;

use super::changes;
use crate::platform::{files::read_text, git::Git};

#[derive(Debug, Default, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Plan {
    /// What is to be done
    pub task: Option<String>,
    /// The commit to start from; every participant must be able to fetch it [default: HEAD]
    #[arg(long)]
    pub base: Option<String>,
    /// Who writes a candidate: @machine or @machine/worker. Repeat it for a competition
    #[arg(long = "implementer", value_name = "ADDRESS", value_delimiter = ',')]
    pub implementers: Vec<Address>,
    /// Who reviews: @machine, @machine/worker or @*/role [default: the implementers review each
    /// other]
    #[arg(long = "reviewer", value_name = "ADDRESS", value_delimiter = ',')]
    pub reviewers: Vec<Address>,
    /// A machine that may run the check [default: this one and the reviewers']
    #[arg(long = "verifier", value_name = "MACHINE", value_delimiter = ',')]
    pub verifiers: Vec<String>,
    /// The name of the check, as each verifier has defined it with `hive run allow`
    #[arg(long)]
    pub check: Option<CheckName>,
    /// A path or glob that the check takes from the base, such as tests
    #[arg(long, value_name = "PATH")]
    pub protect: Vec<String>,
    /// How often each candidate may be revised [default: 2]
    #[arg(long)]
    pub revisions: Option<u32>,
    /// The time for first submissions [default: 1h]
    #[arg(long, value_name = "DURATION")]
    pub submit_within: Option<String>,
    /// The time after that for reviews, checks and revisions [default: 2h]
    #[arg(long, value_name = "DURATION")]
    pub review_within: Option<String>,
}

impl Plan {
    /// Fills in from a file what this plan leaves out.
    pub fn over_file(self, path: &Path) -> Result<Self> {
        let text =
            read_text(path)?.with_context(|| format!("there is no file {}", path.display()))?;
        let file: Self = toml::from_str(&text.replace("\r\n", "\n"))
            .with_context(|| format!("{} does not describe a run", path.display()))?;
        Ok(Self {
            task: self.task.or(file.task),
            base: self.base.or(file.base),
            implementers: or(self.implementers, file.implementers),
            reviewers: or(self.reviewers, file.reviewers),
            verifiers: or(self.verifiers, file.verifiers),
            check: self.check.or(file.check),
            protect: or(self.protect, file.protect),
            revisions: self.revisions.or(file.revisions),
            submit_within: self.submit_within.or(file.submit_within),
            review_within: self.review_within.or(file.review_within),
        })
    }

    /// The task and the terms, with the defaults filled in.
    pub async fn pin(self, checkout: &Git, opener: &MachineName) -> Result<(String, RunTerms)> {
        let task = self
            .task
            .context("a run needs a task; say what is to be done")?;
        let reviewers = or(self.reviewers, self.implementers.clone());
        let mut at_hand: Vec<_> = reviewers
            .iter()
            .filter_map(Address::machine)
            .chain([opener])
            .cloned()
            .collect();
        at_hand.sort();
        at_hand.dedup();
        let verifiers = self
            .verifiers
            .iter()
            .map(|name| name.strip_prefix('@').unwrap_or(name).parse());
        let seconds = |given: Option<String>, default| {
            time::parse_duration(given.as_deref().unwrap_or(default)).map(time::seconds)
        };
        let terms = RunTerms {
            rules: RunTerms::RULES,
            base: checkout
                .commit(self.base.as_deref().unwrap_or("HEAD"))
                .await?,
            implementers: self.implementers,
            reviewers,
            verifiers: or(verifiers.collect::<Result<_, _>>()?, at_hand),
            check: self
                .check
                .context("a run needs a check; name one with --check")?,
            protect: self.protect,
            revisions: self.revisions.unwrap_or(2),
            submit_seconds: seconds(self.submit_within, "1h")?,
            review_seconds: seconds(self.review_within, "2h")?,
        };
        terms.validate()?;
        Ok((task, terms))
    }
}

/// What is allowed in these terms, and probably not meant.
pub async fn warnings(checkout: &Git, terms: &RunTerms) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    if terms.protect.is_empty() {
        warnings.push(
            "This run protects no path, so a candidate could pass by changing the tests.".into(),
        );
    }
    for path in &terms.protect {
        if !changes::has_match(checkout, &terms.base, path).await? {
            warnings.push(format!(
                "The protected path {} matches no file of the base.",
                one_line(path)
            ));
        }
    }
    let pushed_to = checkout
        .text(&[
            "for-each-ref",
            "--count=1",
            "--contains",
            terms.base.as_str(),
            "refs/remotes",
        ])
        .await?;
    if pushed_to.is_empty() && !checkout.text(&["remote"]).await?.is_empty() {
        warnings.push(format!(
            "The base, {}, is on no remote branch. Push it, so that the other machines can fetch it.",
            terms.base.short()
        ));
    }
    Ok(warnings)
}

fn or<T>(given: Vec<T>, otherwise: Vec<T>) -> Vec<T> {
    if given.is_empty() { otherwise } else { given }
}
