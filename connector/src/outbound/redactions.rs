//! Keeps a restore of the relay from bringing back what was redacted.

use anyhow::Result;
use hive_protocol::{
    problem::Code,
    redaction::{PROOFS_AT_ONCE, Redactions},
};

use crate::{
    home::vault_id::VaultId,
    store::{redactions, vaults},
    workstation::Workstation,
};

/// Brings the relay the proofs, once for each history that its log has had.
#[derive(Default)]
pub struct RedactionHealer {
    healed_epoch: Option<i64>,
}

impl RedactionHealer {
    pub async fn heal(&mut self, workstation: &Workstation, vault: &VaultId) -> Result<()> {
        let epoch = workstation
            .store
            .read(|db| vaults::progress(db, vault))?
            .epoch;
        if self.healed_epoch == Some(epoch) {
            return Ok(());
        }
        let known = workstation.store.read(|db| redactions::proven(db, vault))?;
        for some in known.chunks(PROOFS_AT_ONCE) {
            match workstation
                .routes(vault)?
                .repeat_redactions(&Redactions {
                    redacted: some.into(),
                })
                .await
            {
                // The relay has gone back to a release that knows no redactions.
                Err(failure) if failure.code() == Some(Code::NotFound) => break,
                outcome => outcome?,
            }
        }
        self.healed_epoch = Some(epoch);
        Ok(())
    }
}
