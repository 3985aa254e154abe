//! Learns what other relays and the admin commands have changed.
//!
//! NOTIFY only makes this prompt. A poll every second makes it certain.

use std::time::Duration;

use sqlx::postgres::PgListener;

use crate::{
    db::{CHANNEL, VaultId},
    state::App,
};

/// The sender in what the triggers on leases and worktrees announce.
const LIVE_STATE: &str = "live";
const POLL: Duration = Duration::from_secs(1);
/// Bounds what notifications cost under load. The first after a pause goes out at once.
const ANNOUNCE_SPACING: Duration = Duration::from_millis(10);

pub async fn run(app: App) {
    let process = format!("{:08x}", rand::random::<u32>());
    tokio::join!(
        listen(&app, &process),
        announce(&app, &process),
        poll(&app),
        app.log.tails().catch_up()
    );
}

async fn listen(app: &App, process: &str) {
    loop {
        if let Err(error) = listen_until_cut(app, process).await {
            tracing::debug!(%error, "not listening; relying on the poll");
        }
        tokio::time::sleep(POLL / 4).await;
    }
}

async fn listen_until_cut(app: &App, process: &str) -> sqlx::Result<()> {
    let mut listener = PgListener::connect_with(&app.pool).await?;
    listener.listen(CHANNEL).await?;
    check_for_changes(app).await;
    // `recv` would reconnect without saying that notifications were lost.
    while let Some(notification) = listener.try_recv().await? {
        match notification.payload().split_once(' ') {
            Some((sender, _)) if sender == process => {}
            Some((LIVE_STATE, vault)) => {
                let vaults = Vec::from_iter(vault.parse().map(VaultId));
                // The poll makes up for a failure.
                app.live_epochs.refresh(&vaults).await.ok();
            }
            Some((_, vault)) => vault
                .parse()
                .into_iter()
                .for_each(|id| app.log.tails().mark_stale(VaultId(id))),
            None => check_for_changes(app).await,
        }
    }
    Ok(())
}

/// NOTIFY takes a database-wide lock at commit, so it runs after the append and not inside it.
async fn announce(app: &App, process: &str) {
    loop {
        let vaults = app.log.tails().grown.take().await;
        let sent = sqlx::query(
            "select pg_notify($1, $2 || ' ' || vault) from unnest($3::integer[]) vault",
        )
        .bind(CHANNEL)
        .bind(process)
        .bind(vaults.iter().map(|vault| vault.0).collect::<Vec<_>>())
        .execute(&app.pool)
        .await;
        if let Err(error) = sent {
            tracing::debug!(%error, "could not notify; other relays will poll");
        }
        tokio::time::sleep(ANNOUNCE_SPACING).await;
    }
}

async fn poll(app: &App) {
    loop {
        tokio::time::sleep(POLL).await;
        check_for_changes(app).await;
    }
}

async fn check_for_changes(app: &App) {
    let all = async {
        app.authenticator.refresh().await?;
        app.log.tails().compare_heads().await?;
        app.live_epochs.refresh_all().await
    };
    if !matches!(tokio::time::timeout(10 * POLL, all).await, Ok(Ok(()))) {
        // The database may come back as an older copy, so nothing remembered can be trusted.
        app.authenticator.forget();
        app.log.forget();
    }
}
