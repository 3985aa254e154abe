//! Delivers a notification to the desktop or to a webhook.

use std::time::Duration;

use anyhow::{Result, anyhow};
use hive_protocol::{enrolment::is_loopback, terminal::escape_controls};
use reqwest::{Client, RequestBuilder, StatusCode, header::CONTENT_TYPE, redirect};
use serde_json::json;
use url::Url;

use crate::{
    home::{
        vault_id::VaultId,
        webhook::{Event, Format, Webhook},
    },
    platform::desktop::{self, escape_markup},
    store::notifications::Notification,
    workstation::Workstation,
};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub enum Channel {
    Desktop,
    Webhook(Webhook),
}

/// Trying again would not help.
#[derive(Debug, thiserror::Error)]
#[error("it answered {0}; check its address with `hive notify list`, then run `hive notify test`")]
pub struct Refused(StatusCode);

impl Channel {
    pub fn all(workstation: &Workstation) -> Vec<Self> {
        let config = &workstation.config;
        let webhooks = config.webhooks.iter().cloned().map(Self::Webhook);
        config
            .notifies_desktop()
            .then_some(Self::Desktop)
            .into_iter()
            .chain(webhooks)
            .collect()
    }

    pub fn id(&self) -> String {
        match self {
            Self::Desktop => "desktop".into(),
            Self::Webhook(webhook) => webhook.id(),
        }
    }

    /// Under which `hive status` shows that it has refused a notification.
    pub fn refusal_topic(&self) -> String {
        format!("notify-refused:{}", self.id())
    }

    pub fn name(&self) -> String {
        match self {
            Self::Desktop => "the desktop".into(),
            Self::Webhook(webhook) => format!("the webhook at {}", webhook.origin()),
        }
    }

    pub fn wants(&self, event: Event) -> bool {
        match self {
            Self::Desktop => event == Event::Asked,
            Self::Webhook(webhook) => webhook.on.contains(&event),
        }
    }

    pub async fn deliver(
        &self,
        workstation: &Workstation,
        vault: &VaultId,
        notification: &Notification,
    ) -> Result<()> {
        let title = format!("Hive, {}: {}", vault.name(), notification.title);
        let mut text = escape_controls(&notification.text);
        if !notification.choices.is_empty() {
            text += &format!("\nChoices: {}", notification.choices.join(", "));
        }
        let Self::Webhook(webhook) = self else {
            return desktop::notify(&title, &text).await;
        };
        let page = format!(
            "{}/dashboard/#/vaults/{}",
            workstation.remote(vault.relay())?.url(),
            vault.name()
        );
        let request = post(&webhook.url)?;
        let request = match webhook.format() {
            // In the query, since a header cannot hold every character.
            Format::Ntfy => request
                .query(&[("title", title), ("click", page)])
                .header(CONTENT_TYPE, "text/plain; charset=utf-8")
                .body(text),
            Format::Slack => request.json(&json!({
                "text": escape_markup(&format!("{title}\n{text}\n{page}")),
                "mrkdwn": false,
            })),
            // Slack-like services show `text`, and find nothing in it that they would obey.
            Format::Json => request.json(&json!({
                "event": notification.event,
                "vault": vault.name(),
                "id": notification.id,
                "title": notification.title,
                "body": notification.text,
                "choices": notification.choices,
                "url": page,
                "text": escape_markup(&format!("{title}\n{text}")),
            })),
        };
        match request
            .send()
            .await
            .map_err(reqwest::Error::without_url)?
            .status()
        {
            status if status.is_success() => Ok(()),
            status if status.is_server_error() || [408, 429].contains(&status.as_u16()) => {
                Err(anyhow!("it answered {status}"))
            }
            status => Err(Refused(status).into()),
        }
    }
}

fn post(url: &Url) -> Result<RequestBuilder> {
    let mut client = Client::builder()
        .user_agent(concat!("hive/", env!("CARGO_PKG_VERSION")))
        // A redirect would turn the post into a read, which succeeds and tells nobody.
        .redirect(redirect::Policy::none())
        .timeout(TIMEOUT);
    if is_loopback(url) {
        client = client.no_proxy();
    }
    Ok(client.build()?.post(url.clone()))
}
