//! `hive dashboard`.

use anyhow::Result;
use serde_json::json;

use super::context::{Context, warn};
use crate::dashboard::Dashboard;

pub async fn run(context: &Context) -> Result<()> {
    let workstation = context.workstation()?;
    let folder = context.folder();
    let scope = match workstation.scope(&context.choice, &folder) {
        Err(error) if context.choice.vault.is_some() => return Err(error),
        scope => scope.ok(),
    };
    let vaults = workstation.vaults();
    let meant = scope
        .as_ref()
        .map(|it| &it.vault)
        .or(vaults.first().filter(|_| vaults.len() == 1));
    if let Some(vault) = meant.filter(|it| workstation.is_encrypted(it)).cloned() {
        return serve(context, Dashboard::bind(workstation, vault).await?).await;
    }
    let remote = workstation.chosen_remote(&context.choice, &folder)?;
    let credentials = &remote.credentials;
    let mut link = remote.client()?.sign_in_link(&credentials.secret).await?;
    // The address that this machine uses is known to work from here, and the relay's own idea of it
    // is not.
    let page = scope
        .map(|scope| format!("#/vaults/{}", scope.vault))
        .unwrap_or_default();
    link.url = format!("{}{}{page}", remote.url(), link.path);
    if !context.json {
        warn(&format!(
            "Open this within ten minutes. It works once, and signs you in as @{}.",
            credentials.name
        ));
    }
    context.show(&link, &link.url)
}

async fn serve(context: &Context, dashboard: Dashboard) -> Result<()> {
    if !context.json {
        warn(
            "The vault is encrypted, so this machine serves its pages, until you sign out or press Ctrl-C.",
        );
    }
    context.show(
        &json!({"url": dashboard.url, "expires_at": dashboard.expires_at}),
        &dashboard.url,
    )?;
    dashboard.serve().await
}
