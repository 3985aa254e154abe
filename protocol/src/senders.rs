//! Who is behind the `machine_id` of an entry. A name alone does not say, since it can be taken
//! again once its machine has gone.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::names::{MachineName, Person};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "postgres", derive(sqlx::FromRow))]
pub struct Sender {
    pub id: Uuid,
    pub name: MachineName,
    pub person: Option<Person>,
    /// When it was revoked or retired.
    pub ended_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Senders {
    pub senders: Vec<Sender>,
}

#[derive(Debug, Clone, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SenderQuery {
    /// Up to 100 machine ids, with commas between.
    pub ids: String,
}
