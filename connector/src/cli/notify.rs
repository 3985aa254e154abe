//! `hive notify`.

use anyhow::{Context as _, Result, ensure};
use clap::Subcommand;
use hive_protocol::terminal::table;
use serde::Serialize;
use serde_json::json;
use url::Url;

use super::context::{Context, Exit};
use crate::{
    home::{
        config::Config,
        webhook::{Event, Format, Webhook},
    },
    outbound::channels::Channel,
    store::{
        notifications::{self, Notification},
        problems,
    },
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Have this machine's connector post to a webhook, or change what it posts there
    #[command(after_help = "\
Examples:
  hive notify add https://ntfy.example/a-topic-that-nobody-guesses
  hive notify add https://chat.example/hooks/abc --format slack --on asked,stalled")]
    Add {
        #[arg(value_parser = web_address)]
        url: Url,
        /// What to post, with commas between [default: all]
        #[arg(long, value_delimiter = ',', ignore_case = true, value_name = "EVENTS")]
        on: Vec<Event>,
        /// [default: by the host's name, else json]
        #[arg(long, ignore_case = true)]
        format: Option<Format>,
    },
    /// List this machine's webhooks
    List,
    /// Remove a webhook
    Rm {
        /// Its number in the list, or its address
        webhook: String,
    },
    /// Send a trial notification to the desktop and each webhook. Exits 1 if a webhook fails
    Test,
}

fn web_address(text: &str) -> Result<Url, &'static str> {
    let url = text.trim().parse::<Url>().ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("a webhook's address starts with https:// or http://")
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    match command {
        Command::Add { url, on, format } => {
            let on = Event::ALL
                .into_iter()
                .filter(|event| on.is_empty() || on.contains(event));
            add(
                context,
                Webhook {
                    url,
                    format,
                    on: on.collect(),
                },
            )?
        }
        Command::Rm { webhook } => remove(context, webhook.trim())?,
        Command::List => {}
        Command::Test => return test(context).await,
    }
    list(context)
}

fn add(context: &Context, webhook: Webhook) -> Result<()> {
    let store = context.workstation()?.store;
    Config::update(&context.home, |config| {
        match config.webhooks.iter_mut().find(|it| it.url == webhook.url) {
            Some(known) => *known = webhook,
            None => {
                store.write(|db| notifications::start_now(db, &webhook.id()))?;
                config.webhooks.push(webhook);
            }
        }
        Ok(())
    })
}

fn remove(context: &Context, named: &str) -> Result<()> {
    let removed = Config::update(&context.home, |config| {
        let url = named.parse::<Url>().ok();
        let mut numbered = config.webhooks.iter().zip(1_usize..);
        let found = numbered
            .position(|(it, number)| named.parse() == Ok(number) || url.as_ref() == Some(&it.url));
        let found = found.context("there is no such webhook; `hive notify list` shows them")?;
        Ok(config.webhooks.remove(found))
    })?;
    let topic = Channel::Webhook(removed).refusal_topic();
    let store = context.open()?.store;
    store.write(|db| problems::condition(db, &topic, None))
}

fn list(context: &Context) -> Result<()> {
    let mut webhooks = Config::load(&context.home)?.webhooks;
    for webhook in &mut webhooks {
        webhook.format = Some(webhook.format());
        webhook.url.set_password(None).ok();
    }
    let rows = webhooks.iter().zip(1_usize..).map(|(webhook, number)| {
        let events: Vec<_> = webhook.on.iter().map(|event| event.as_str()).collect();
        [
            number.to_string(),
            webhook.format().as_str().into(),
            events.join(","),
            webhook.url.to_string(),
        ]
    });
    let text = match webhooks.is_empty() {
        true => "No webhooks. Add one with `hive notify add URL`.".into(),
        false => table(["NUMBER", "FORMAT", "ON", "URL"], rows),
    };
    context.show(&json!({"webhooks": webhooks}), text)
}

async fn test(context: &Context) -> Result<()> {
    #[derive(Serialize)]
    struct Trial {
        channel: String,
        error: Option<String>,
    }
    let workstation = context.open()?;
    let scope = workstation.scope(&context.choice, &context.folder());
    let vault = scope.map(|it| it.vault).ok().or(workstation.vaults().pop());
    let vault = vault.context("this machine is in no vault; run `hive join`")?;
    let notification = Notification::new(
        Event::Asked,
        "A test".into(),
        "Notifications reach you here.",
    );
    let channels = Channel::all(&workstation);
    ensure!(
        !channels.is_empty(),
        "there is nothing to notify; add a webhook with `hive notify add URL`"
    );
    let mut trials = Vec::new();
    let mut has_failed = false;
    for channel in &channels {
        let error = channel
            .deliver(&workstation, &vault, &notification)
            .await
            .err();
        // A machine with a webhook need not have a desktop.
        has_failed |=
            error.is_some() && (channels.len() == 1 || !matches!(channel, Channel::Desktop));
        trials.push(Trial {
            channel: channel.name(),
            error: error.map(|error| format!("{error:#}")),
        });
    }
    let lines = trials.iter().map(|Trial { channel, error }| match error {
        Some(error) => format!("Cannot notify {channel}: {error}"),
        None => format!("Notified {channel}."),
    });
    let text = lines.collect::<Vec<_>>().join("\n");
    context.show(&json!({"results": trials}), text)?;
    if has_failed {
        Err(Exit(1).into())
    } else {
        Ok(())
    }
}
