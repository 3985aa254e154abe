//! Tells one channel of each notification, in order, and tries again while it is away.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};

use super::Shared;
use crate::{
    outbound::channels::{Channel, Refused},
    store::{notifications, problems},
    workstation::Workstation,
};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub async fn run(shared: Arc<Shared>, channel: Channel) {
    let mut work = shared.work.subscribe();
    let topic = format!("notify:{}", channel.id());
    let mut pause = FIRST_PAUSE;
    loop {
        work.mark_unchanged();
        let outcome = tell_all(&shared.workstation, &channel).await;
        shared.record(&topic, &outcome);
        if outcome.is_ok() {
            pause = FIRST_PAUSE;
            tokio::time::sleep(FIRST_PAUSE / 10).await;
            work.changed().await.ok();
        } else {
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}

async fn tell_all(workstation: &Workstation, channel: &Channel) -> Result<()> {
    let (store, id) = (&workstation.store, channel.id());
    while let Some(due) = store.read(|db| notifications::next(db, &id))? {
        if channel.wants(due.notification.event) && workstation.has_joined(&due.vault) {
            let delivered = channel
                .deliver(workstation, &due.vault, &due.notification)
                .await;
            match delivered.with_context(|| format!("Cannot notify {}", channel.name())) {
                // Many machines have no desktop.
                Err(error) if matches!(channel, Channel::Desktop) => tracing::debug!("{error:#}"),
                Err(error) if error.is::<Refused>() => {
                    store.write_lazily(|db| {
                        problems::event(db, &channel.refusal_topic(), &format!("{error:#}"))
                    })?;
                }
                outcome => outcome?,
            }
        }
        store.write_lazily(|db| notifications::record_told(db, &id, due.number))?;
    }
    Ok(())
}
