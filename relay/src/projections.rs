//! Sends each entry that changes shared state to the module that applies it.

use futures_util::future::BoxFuture;
use hive_protocol::{
    names::Kind,
    problem::{Code, Rejection},
    raw::RawEntry,
};

use crate::{
    error::{Error, Result},
    log::{Applied, PendingAppend, Projection, VaultTransaction},
    notes, people, redactions, runs, tasks,
};

pub struct Projections;

impl Projection for Projections {
    fn applies_to(&self, entry: &RawEntry) -> bool {
        entry.kind.is_applied() || people::concerns(entry)
    }

    fn apply<'a>(
        &self,
        transaction: &'a mut VaultTransaction,
        pending: PendingAppend<'a>,
    ) -> BoxFuture<'a, Result<Applied>> {
        Box::pin(async move {
            let kind = &pending.entry.kind;
            match kind.as_str() {
                Kind::MESSAGE => people::apply(transaction, &pending).await,
                _ if pending.entry.is_private() => Ok(Err(Rejection::new(
                    Code::InvalidEntry,
                    format!("A {kind} entry is shared with the vault and cannot be private"),
                ))),
                Kind::NOTE => notes::apply(transaction, &pending).await,
                Kind::HANDOFF => tasks::handoffs::apply(transaction, &pending).await,
                Kind::RUN => runs::apply(transaction, &pending).await,
                Kind::TASK => tasks::steps::apply(transaction, &pending).await,
                Kind::REDACTION => redactions::apply(transaction, &pending).await,
                _ => Err(Error::internal("a kind in Kind::APPLIED is not applied")),
            }
        })
    }
}
