//! `hive dashboard`.

use anyhow::Result;

use super::context::{Context, warn};
use crate::client::PATIENTLY;

pub async fn run(context: &Context) -> Result<()> {
    let station = context.station()?;
    let scope = match &context.vault {
        Some(vault) => Some(station.scope(Some(vault), &context.folder())?),
        None => station.linked(&context.folder()),
    };
    let (client, credentials) = (station.client()?, &station.credentials);
    let mut link = client.within(PATIENTLY, client.sign_in_link(credentials)).await?;
    // The address that this machine uses is known to work from here, and the relay's own idea of it is not.
    let page = scope.map(|scope| format!("#/vaults/{}", scope.vault)).unwrap_or_default();
    link.url = format!("{}{}{page}", credentials.relay.url.as_str().trim_end_matches('/'), link.path);
    if !context.json {
        warn(&format!("Open this within ten minutes. It works once, and signs you in as @{}.", credentials.name));
    }
    context.show(&link, &link.url)
}
