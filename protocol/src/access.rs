//! What a connector keeps of a vault's access, so that a restore of the relay cannot undo it.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::names::MachineName;

/// The most proofs that a relay lists, or takes in one request.
pub const MAX_REVOCATIONS: usize = 10_000;
pub const REVOCATIONS_KEPT_DAYS: i64 = 400;

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct KnownRevocations {
    /// Proofs that this relay has listed before. It ends any credential that one of them matches.
    pub revocations: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Access {
    pub members: Vec<MemberId>,
    /// One proof, in hexadecimal, for each credential that was ended. It shows nothing about whose.
    pub revocations: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MemberId {
    pub id: Uuid,
    pub name: MachineName,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
pub struct EpochQuery {
    /// The `access_epoch` of the last page, or the nil UUID. The page then has that field, which
    /// changes whenever access is taken away. If that concerns this vault, the wait ends.
    pub access_epoch: Option<Uuid>,
    /// The same for `live_epoch`, which changes with the vault's leases and worktrees.
    pub live_epoch: Option<Uuid>,
}
