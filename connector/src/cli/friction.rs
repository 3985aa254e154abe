//! `hive friction`.

use anyhow::Result;
use clap::Args;
use hive_protocol::insight::Summary;

use super::context::Context;
use crate::{
    client::{PATIENTLY, in_vault},
    report,
};

#[derive(Args)]
pub struct Options {
    /// How far back to look
    #[arg(long, default_value = "24h", value_name = "DURATION")]
    since: String,
}

pub async fn run(context: &Context, options: Options) -> Result<()> {
    let (station, scope) = context.scope()?;
    let (client, path) = (station.client()?, in_vault(&scope.vault, "friction/summary"));
    let summary: Summary = client.within(PATIENTLY, client.get(&path, &[("since", options.since)])).await?;
    context.show(&summary, report::short(&summary))
}
