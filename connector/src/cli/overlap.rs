//! `hive overlap`.

use anyhow::Result;
use clap::Args;

use super::context::{Context, Exit, IdentityArgs};
use crate::{coordination::leases, radar::overlap::Report};

#[derive(Args)]
#[command(
    after_help = "It exits 3 if there is a conflict, and otherwise 4 if the relay gave no \
    answer.\n\nExample:\n  hive overlap src/billing"
)]
pub struct Options {
    /// Only these files or folders, also if you have not changed them yet
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    #[command(flatten)]
    acting: IdentityArgs,
}

pub async fn run(context: &Context, options: Options) -> Result<()> {
    let session = context.session(&options.acting)?;
    let paths = leases::resources(&session, &context.folder(), &options.paths)?;
    let report = Report::of(&session, &paths).await?;
    context.show(
        &report,
        report.text(|table| context.fenced(table, "the vault's overlaps")),
    )?;
    match (report.has_conflict(), report.is_offline) {
        (true, _) => Err(Exit::NO.into()),
        (_, true) => Err(Exit::NO_RULING.into()),
        _ => Ok(()),
    }
}
