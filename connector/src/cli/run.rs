//! `hive run`.

use super::context::Context;

#[derive(clap::Args)]
pub struct Options {}

pub async fn run(_: &Context, _: Options) -> anyhow::Result<()> {
    anyhow::bail!("this build has no run command")
}
