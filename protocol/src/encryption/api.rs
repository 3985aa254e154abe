//! What machines and the relay tell each other about an encrypted vault's keys.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Bytes32, key_log::Record};
use crate::{
    access::MemberId,
    enrolment::{EnrolRequest, Enrolment},
    names::VaultName,
};

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct EnrolRequestDetail {
    #[serde(flatten)]
    pub request: EnrolRequest,
    /// Make the invite's vault an encrypted one. It must be unused.
    #[serde(default)]
    pub encrypt: bool,
    /// The machine has been given a key along with the invite.
    #[serde(default)]
    pub has_key: bool,
    /// The vaults whose keys the machine has already.
    #[serde(default)]
    pub encrypted_vaults: Vec<VaultName>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct EnrolmentDetail {
    #[serde(flatten)]
    pub enrolment: Enrolment,
    /// Those of the machine's vaults that are encrypted.
    #[serde(default)]
    pub encrypted_vaults: Vec<VaultName>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct KeyLogQuery {
    /// How many records the machine has.
    pub after: u32,
    /// The machines that hold the key by those records.
    pub machines: Vec<Uuid>,
    /// The invites that do.
    pub invites: Vec<Uuid>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct KeyLogPage {
    /// How many records the relay has.
    pub length: u32,
    /// The hash of its last record among the first `after`.
    pub last_shared: Option<Bytes32>,
    /// Those that follow, as many as fit.
    pub records: Vec<Record>,
    /// The `machines` and `invites` that have left the vault, were revoked or have expired.
    pub ended: Vec<Uuid>,
    /// The vault's machines that are not among `machines`, unless they have only just enrolled.
    pub without_key: Vec<MemberId>,
    /// The relay's clock.
    pub now: DateTime<Utc>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NewRecords {
    /// The first follows the relay's last.
    pub records: Vec<Record>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct InviteQuery {
    /// Its code, as the relay gave it.
    pub invite: String,
}
