//! `hive dashboard`.

use anyhow::Result;
use hive_protocol::admin::SignInLink;
use reqwest::Method;
use serde_json::json;

use super::context::{Context, warn};
use crate::client::PATIENTLY;

#[derive(clap::Args)]
pub struct Options {}

pub async fn run(context: &Context, _: Options) -> Result<()> {
    let station = context.station()?;
    let scope = match &context.vault {
        Some(vault) => Some(station.scope(Some(vault), &context.folder())?),
        None => station.linked(&context.folder()),
    };
    let (client, credentials) = (station.client()?, &station.credentials);
    // Asked first, so that the secret never goes to a different relay.
    client.within(PATIENTLY, client.transport.health()).await?;
    // With the token alone, the session would end when the token does, within 15 minutes.
    let proof = json!({"secret": credentials.secret});
    let mut link: SignInLink = client.within(PATIENTLY, client.call(Method::POST, "v1/sign-in-links", &proof)).await?;
    // The address that this machine uses is known to work from here, and the relay's own idea of it is not.
    let page = scope.map(|scope| format!("#/vaults/{}", scope.vault)).unwrap_or_default();
    link.url = format!("{}{}{page}", credentials.relay.url.as_str().trim_end_matches('/'), link.path);
    if !context.json {
        warn(&format!("Open this within ten minutes. It works once, and signs you in as @{}.", credentials.name));
    }
    context.show(&link, &link.url)
}
