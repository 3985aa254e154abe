//! The connector's part in runs: the checks that it may take unattended.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::Shared;
use crate::{
    home::vault_id::VaultId,
    runs::{self, Definitions},
    store::vaults,
};

const PACE: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(10);

/// It asks the relay what is due, so a check that was cut short is simply due again.
pub async fn run(shared: Arc<Shared>, vault: VaultId) {
    let vault = &vault;
    let workstation = &shared.workstation;
    let mut work = shared.work.subscribe();
    let mut handled = None;
    loop {
        let step = async {
            let definitions = Definitions::load(&workstation.home)?
                .vaults
                .remove(vault.as_str())
                .unwrap_or_default();
            let allowed: Vec<_> = definitions
                .into_iter()
                .filter(|(_, it)| it.unattended)
                .map(|(name, _)| name)
                .collect();
            let progress = workstation.store.read(|db| vaults::progress(db, vault))?;
            let situation = Some((progress.epoch, progress.fetched_seq, allowed.clone()));
            if !allowed.is_empty() && situation != handled {
                runs::take_due_checks(workstation, vault, &allowed).await?;
            }
            handled = situation;
            Ok(())
        };
        let outcome = step.await;
        shared.record(&format!("checks:{}", vault.as_str()), &outcome);
        sleep(if outcome.is_ok() { PACE } else { AFTER_FAILURE }).await;
        work.changed().await.ok();
    }
}
